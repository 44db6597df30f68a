import pytest

from hrgr_benco.benco import catalog
from hrgr_benco.cli.flags import read_flags
from hrgr_benco.config.recipes import load_recipe, shipped_recipes
from hrgr_benco.config.settings import TrainSettings, merge, validate
from hrgr_benco.errors import UserError

CLEAN = "lr: 0.00006\nmax_iters: 10\ndata_path: data/café\npretrained: false\n"


def settings(recipe, flags=""):
    return validate(
        TrainSettings,
        merge(TrainSettings, load_recipe(str(recipe)), read_flags(flags.split(), TrainSettings, "")),
    )


@pytest.mark.parametrize("name", shipped_recipes())
def test_shipped_recipes_are_valid(name):
    recipe = settings(name)
    arguments = catalog.typed_arguments(catalog.find_spec(recipe.model or "HRGR_InternT"), recipe.model_arguments)
    assert arguments.keys() >= recipe.model_arguments.keys()


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("/", "\\").encode(),
        CLEAN.replace("0.00006", "6e-5").replace("10", "010").replace("false", "False").encode(),
        CLEAN.replace("false", "no").encode(),
    ],
)
def test_a_recipe_as_people_save_it(saved, tmp_path):
    (tmp_path / "clean.yaml").write_bytes(CLEAN.encode())
    (tmp_path / "saved.yaml").write_bytes(saved)
    assert settings(tmp_path / "saved.yaml") == settings(tmp_path / "clean.yaml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lr: !!python/object/apply:os.getcwd []", "plain text"),
        ("lr: 1\nlr: 2", "line 2: lr is set twice"),
        ("extends: a.yaml", "extends itself"),
        ("extends: pretrian", "Did you mean pretrain"),
        ("lr: [", "not valid YAML"),
        ("", "setting: value"),
        ("lr: fast", "--lr fast"),
        ("lr: nan", "--lr nan"),
        ("epochs: 1\nmax_iters: 2", "not both"),
    ],
)
def test_a_bad_recipe_names_its_fault(text, message, tmp_path):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        settings(tmp_path / "a.yaml")


def test_flags_beat_the_recipe_even_under_another_name():
    assert settings("hgcn_coverage", "--max_iters 5").epochs is None
    chosen = settings("finetune_nist16", "--if_padding --lr=1e-3 --if_not_amp False")
    assert (chosen.chosen_resize, chosen.lr, chosen.if_not_amp, chosen.max_iters) == (
        "pad",
        1e-3,
        False,
        16000,
    )
