"""Recipes: flat YAML files of settings, which may extend one another."""

import os
from importlib import resources
from pathlib import Path
from typing import Any

import yaml

from hrgr_benco.config.settings import TrainSettings, merge
from hrgr_benco.errors import UserError, did_you_mean


def shipped_recipes() -> dict[str, Path]:
    files = (Path(str(file)) for file in resources.files("hrgr_benco.configs").iterdir())
    return {file.stem: file for file in sorted(files) if file.suffix == ".yaml"}


def _find(name: str, beside: Path) -> Path:
    if (beside / name).is_file():
        return beside / name
    shipped = shipped_recipes()
    short_name = name.removeprefix("configs/").removesuffix(".yaml")
    if short_name not in shipped:
        raise UserError(f"There is no recipe {name}.{did_you_mean(short_name, shipped)} Shipped: {', '.join(shipped)}.")
    return shipped[short_name]


def _value(node: yaml.Node, path: Path) -> Any:
    """Text stays text, as on the command line: YAML's own typing reads 6e-5 as a string and 010 as eight."""
    if isinstance(node, yaml.MappingNode) or "python" in node.tag or node.tag.startswith("!"):
        raise UserError(f"{path}, line {node.start_mark.line + 1}: a value must be plain text, a number or a list.")
    if isinstance(node, yaml.SequenceNode):
        return [_value(item, path) for item in node.value]
    if node.tag.endswith(":null"):
        return None
    # A recipe saved on Windows has backslashes in its paths, and no other setting has any.
    text = node.value.replace("\\", "/")
    if node.tag.endswith(":bool"):
        return "true" if text.lower() in ("true", "yes", "on") else "false"
    return text.replace("${DATA_ROOT}", os.environ.get("DATA_ROOT", "data"))


def _read(path: Path) -> dict[str, Any]:
    try:
        root = yaml.compose(path.read_bytes(), Loader=yaml.SafeLoader)
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(root, yaml.MappingNode):
        raise UserError(f"{path} must hold lines of the form `setting: value`.")
    values = {}
    for key, node in root.value:
        name = str(key.value)
        if name in values:
            raise UserError(f"{path}, line {key.start_mark.line + 1}: {name} is set twice.")
        values[name] = _value(node, path)
    return values


def load_recipe(name: str, _chain: tuple[Path, ...] = ()) -> dict[str, Any]:
    """The settings of a recipe file or a shipped recipe, over those of the one it `extends`."""
    path = _find(name, _chain[-1].parent if _chain else Path()).resolve()
    if path in _chain:
        raise UserError(f"The recipe {path} extends itself.")
    values = _read(path)
    parent = values.pop("extends", None)
    return merge(TrainSettings, load_recipe(str(parent), (*_chain, path)) if parent else {}, values)
