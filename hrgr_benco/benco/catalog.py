"""Every model by name: ours, the adapted baselines, and whatever else is in BenCo's registry."""

import importlib
import inspect
import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError
from torch import nn

from hrgr_benco.benco.quiet import quietly
from hrgr_benco.benco.spec import ModelSpec
from hrgr_benco.errors import UserError, did_you_mean
from hrgr_benco.nn.hgcn import HGCNNet
from hrgr_benco.nn.hrgr import VARIANTS

_FILLED_BY_HARNESS = ("image_size", "pretrained")


def _own_spec(name: str, build: Any) -> ModelSpec:
    backbone = {
        "InternT": "InternImage-T",
        "Res50": "ResNet-50",
        "HRNet": "HRNet-w48",
        "EffB4": "EfficientNet-B4",
        "Res18": "ResNet-18, with a narrow head for CPUs",
        "DINO": "DINOv3 or DINOv2",
        "": "any timm model (--backbone)",
    }[name.partition("_")[2]]
    family = "HRGR" if name.startswith("HRGR") else "The same without the neck,"
    return ModelSpec(
        name,
        build,
        f"{family} on {backbone}",
        needs_targets=False,
        has_unused_parameters="backbone" in inspect.signature(build).parameters,
    )


OURS = {name: _own_spec(name, build) for name, build in VARIANTS.items()} | {
    "HGCN_Net": ModelSpec(
        "HGCN_Net",
        HGCNNet,
        "HGCN-Net on a ResNet-101 FPN",
        needs_targets=False,
        has_unused_parameters=True,
        channels_last=True,
    )
}


def register() -> None:
    with quietly():
        from IMDLBenCo import MODELS
    for name, spec in OURS.items():
        if not MODELS.has(name):
            MODELS.register_module(name, module=spec.build)


def import_user_modules(names: Iterable[str]) -> None:
    """Import modules, or .py files, for the models they register."""
    for name in names:
        register()
        is_file = name.endswith(".py")
        folder, module = (Path(name).resolve().parent, Path(name).stem) if is_file else (Path.cwd(), name)
        # It stays on the path: loader processes import the module again, and it may import its neighbours.
        if str(folder) not in sys.path:
            sys.path.insert(0, str(folder))
        try:
            importlib.import_module(module)
        except ModuleNotFoundError as error:
            raise UserError(f"Could not import {name}: {error}.") from error


def all_specs() -> dict[str, ModelSpec]:
    register()
    with quietly():
        from hrgr_benco.benco.baselines import BASELINES
        from hrgr_benco.benco.stock import registered_names, spec_for_registered

    adapted = OURS | {name: replace(spec, channels_last=True) for name, spec in BASELINES.items()}
    return adapted | {name: spec_for_registered(name) for name in registered_names() if name not in adapted}


def find_spec(name: str) -> ModelSpec:
    # Our own models need none of BenCo's zoo, which takes seconds to import.
    specs = OURS if name in OURS else all_specs()
    if name not in specs:
        raise UserError(
            f"There is no model {name}.{did_you_mean(name, specs)} `benco models` lists them; "
            "--import_module adds your own."
        )
    return specs[name]


def model_flags(spec: ModelSpec) -> dict[str, inspect.Parameter]:
    parameters = inspect.signature(spec.build, eval_str=True).parameters
    return {name: parameter for name, parameter in parameters.items() if name not in _FILLED_BY_HARNESS}


def typed_arguments(spec: ModelSpec, given: Mapping[str, Any], other_flags: Iterable[str] = ()) -> dict[str, Any]:
    """All of the model's arguments: those `given`, converted to their types, and the defaults of the rest."""
    flags = model_flags(spec)
    arguments = {name: parameter.default for name, parameter in flags.items()}
    for name, value in given.items():
        if name not in flags:
            nearest = did_you_mean(f"--{name}", [f"--{flag}" for flag in (*flags, *other_flags)])
            raise UserError(f"--{name} is neither a setting nor an argument of {spec.name}.{nearest}")
        annotation = flags[name].annotation
        if str(annotation).startswith("list") and isinstance(value, str):
            value = value.strip("[]").replace(",", " ").split()
        try:
            arguments[name] = TypeAdapter(annotation).validate_python(value)
        except ValidationError as error:
            raise UserError(f"--{name} {value}: {error.errors()[0]['msg']}.") from None
    return arguments


def build_model(spec: ModelSpec, arguments: Mapping[str, Any], image_size: int, pretrained: str | None) -> nn.Module:
    """`pretrained` None leaves the choice to the model."""
    accepted = inspect.signature(spec.build).parameters
    if "pretrained" not in accepted and pretrained not in (None, "false"):
        raise UserError(f"{spec.name} has no --pretrained. Give its weights by its own flags, or by --init_from.")
    filled = {"image_size": image_size, "pretrained": pretrained}
    return spec.build(**arguments, **{key: value for key, value in filled.items() if key in accepted and value})
