import csv

from hypothesis import given
from hypothesis import strategies as st

from hrgr_benco.report.csv_text import read_csv, write_csv


@given(st.lists(st.text("'=+-@\t\r\n\",a é\udcff", max_size=5), max_size=8))
def test_text_reads_back_unchanged(tmp_path_factory, names):
    path = tmp_path_factory.getbasetemp() / "names.csv"
    write_csv(path, [{"name": name} for name in names], ["name"])
    assert [row["name"] for row in read_csv(path)] == names


def test_formulas_are_text_and_numbers_are_numbers(tmp_path):
    path = tmp_path / "a.csv"
    write_csv(path, [{"name": "=1+1.jpg", "mcc": -0.25, "auc": None}], ["name", "mcc", "auc", "f1"])
    assert list(csv.reader(path.read_text().splitlines()))[1] == ["'=1+1.jpg", "-0.25", "", ""]


def test_a_byte_order_mark_is_not_part_of_a_column(tmp_path):
    (tmp_path / "a.csv").write_text("name\r\na\r\n\r\n", encoding="utf-8-sig")
    assert read_csv(tmp_path / "a.csv") == [{"name": "a"}]
