import json

import pytest

from hrgr_benco.data.sources import open_sets
from hrgr_benco.errors import UserError
from tests.data.trees import images, one_set, pairs, simple, write_list

ROWS = [["Tp/0.jpg", "Gt/0_gt.png"], ["./Tp/1.jpg", "Gt/1_gt.png"], ["Au/clean.jpg", "Negative"]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_list_saved_on_windows_equals_the_folder(tmp_path, encoding):
    rows = [[path.replace("/", "\\").upper() for path in row] for row in ROWS]
    (simple(tmp_path) / "list.json").write_text(json.dumps(rows, indent=1), encoding, newline="\r\n")
    assert one_set(tmp_path / "list.json").samples == one_set(tmp_path).samples


def test_paths_start_at_the_list_then_at_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(simple(tmp_path / "work"))
    file = write_list(tmp_path / "lists/a.json", ROWS)
    assert {sample.image.parents[1].name for sample in one_set(file).samples} == {"work"}
    simple(tmp_path / "lists")
    assert {sample.image.parents[1].name for sample in one_set(file).samples} == {"lists"}


def test_names_never_climb_out_of_an_output_folder(tmp_path):
    images(tmp_path, "a/1.jpg", "b/1.jpg")
    file = write_list(tmp_path / "lists/a.json", [["../a/1.jpg", "Negative"], ["../b/1.jpg", "Negative"]])
    assert list(pairs(file)) == ["a/1.jpg", "b/1.jpg"]


def test_every_row_is_checked_and_counted_once(tmp_path):
    extra = [ROWS[0], ["Tp/1.jpg", "Negative"], ["Tp/9.jpg", "Negative"], ["Tp/2.jpg", "Gt/9.png"]]
    found = one_set(write_list(simple(tmp_path, 3) / "a.json", ROWS + extra))
    assert [sample.name for sample in found.samples] == ["Au/clean.jpg", "Tp/0.jpg"]
    assert [problem.path.name for problem in found.problems] == ["1.jpg", "2.jpg", "9.jpg"]


def test_named_and_balanced_forms(tmp_path):
    write_list(simple(tmp_path / "a/data") / "pairs.json", ROWS)
    simple(tmp_path / "b/data", 3)
    named = write_list(tmp_path / "named.json", {"A": "a/data/pairs.json", "B": "b\\data@tampered"})
    assert [(s.name, len(s.samples), s.balanced) for s in open_sets(named)] == [
        ("A", 3, False),
        ("B", 3, False),
    ]
    balanced = write_list(tmp_path / "mix.json", [["ManiDataset", "a/data"], ["ManiDataset", "b/data"]])
    assert [(s.name, s.balanced) for s in open_sets(balanced)] == [("data", True), ("data-2", True)]
    assert [len(found.samples) for found in open_sets(f"{balanced}@tampered")] == [2, 3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[]", "lists nothing"),
        ('[["Tp\\0.jpg", "Negative"]]', "backslash doubled"),
        ('[["Tp/0.jpg", "Negative"], ["Tp/1.jpg", null]]', "entry 2"),
        ('[["elsewhere/0.jpg", "Negative"]]', "None of the images"),
        ('{"A": ".", "A": "."}', "name A twice"),
        ('{"A": "bad.json"}', "another list of datasets"),
        ('{"A": "nowhere"}', "does not exist"),
    ],
)
def test_bad_lists_name_the_file_and_the_cause(tmp_path, text, message):
    (simple(tmp_path) / "bad.json").write_text(text)
    with pytest.raises(UserError, match=message) as error:
        open_sets(tmp_path / "bad.json")
    assert "bad.json" in str(error.value)
