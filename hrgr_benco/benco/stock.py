"""Driving any model of BenCo's registry that has no adapter: the rest of its zoo, or a user's own."""

import contextlib
import inspect
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from inspect import Parameter
from pathlib import Path
from typing import Any, get_args
from unittest import mock

import torch
from IMDLBenCo.registry import MODELS, POSTFUNCS
from torch import nn
from torch.overrides import TorchFunctionMode

from hrgr_benco.benco.spec import ModelSpec
from hrgr_benco.errors import UserError, did_you_mean

_SIZE_ARGUMENTS = ("image_size", "input_size", "img_size")
_SCALARS = (bool, int, float, str)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


@dataclass(frozen=True)
class _ZooFacts:
    """What the signature of one of BenCo's own models does not tell."""

    weights_argument: str | None = None
    weights_source: str = ""
    size_multiple: int = 1
    only_size: int | None = None
    download_switch: str | None = None
    warning: str | None = None


_SEGFORMER = "https://github.com/NVlabs/SegFormer"
_ZOO = {
    "IML_ViT": _ZooFacts(
        "vit_pretrain_path", "https://dl.fbaipublicfiles.com/mae/pretrain/mae_pretrain_vit_base.pth", 32
    ),
    "Mesorch": _ZooFacts(
        "seg_pretrain_path", f"MiT-B3 from {_SEGFORMER}", only_size=512, download_switch="conv_pretrain"
    ),
    "MSCDI_Net": _ZooFacts("backbone_weights_path", f"mit_b4 from {_SEGFORMER}", 256),
    "SparseViT": _ZooFacts(
        "pretrained_path", "uniformer_base_in1k.pth from https://huggingface.co/Sense-X/uniformer_image", 512
    ),
    "SPAN": _ZooFacts(
        "weight_path",
        "IMTFEv4.pt from https://github.com/RonyAbecidan/ManTraNet-pytorch",
        warning="BenCo's SPAN draws new random weights for its last four layers on every forward pass, "
        "so its predictions and scores are noise.",
    ),
}


def registered_names() -> list[str]:
    return sorted(MODELS.module_dict)


def spec_for_registered(name: str) -> ModelSpec:
    """The spec of a class or factory function in BenCo's MODELS, fed squares as stock BenCo feeds it."""
    if not MODELS.has(name):
        raise UserError(f"There is no model {name}.{did_you_mean(name, registered_names())}")
    factory = MODELS.get(name)
    post_funcs = {key.lower(): function for key, function in POSTFUNCS.module_dict.items()}
    # What a factory function returns is unknown until it is called.
    forward = getattr(factory, "forward", None)
    reads_edges = forward is None or "edge_mask" in inspect.signature(forward).parameters
    return ModelSpec(
        name,
        _builder(name, factory),
        f"Registered with BenCo by {factory.__module__}",
        post_func=post_funcs.get(f"{name.lower()}_post_func"),
        edge_mask_width=7 if reads_edges else None,
        fixed_size=True,
        has_unused_parameters=True,
    )


class CudaMeansCpu(TorchFunctionMode):
    """Within this context, and in this thread only, tensors and modules sent to CUDA stay on the CPU."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if func is torch.Tensor.cuda:
            return args[0]
        kwargs = dict(kwargs or {})
        if func is torch.Tensor.to:
            args = tuple(map(_cpu_for_cuda, args))
        if "device" in kwargs:
            kwargs["device"] = _cpu_for_cuda(kwargs["device"])
        return func(*args, **kwargs)


def _cpu_for_cuda(value: Any) -> Any:
    return "cpu" if isinstance(value, str | torch.device) and str(value).startswith("cuda") else value


def _builder(name: str, factory: Callable[..., nn.Module]) -> Callable[..., nn.Module]:
    """`factory` behind a signature of annotated, JSON-like keywords that all have defaults."""
    signature = inspect.signature(factory)
    with contextlib.suppress(NameError):  # An annotation may name what only a type checker imports.
        signature = inspect.signature(factory, eval_str=True)
    own = {key: value for key, value in signature.parameters.items() if value.kind not in _VARIADIC}
    facts = _ZOO.get(name, _ZooFacts()) if factory.__module__.startswith("IMDLBenCo.") else _ZooFacts()
    size_arguments = [key for key in _SIZE_ARGUMENTS if key in own]

    flags = {key: flag for key, parameter in own.items() if (flag := _as_flag(parameter))}
    for key in size_arguments:
        flags[key] = _keyword(key, int | None, None)
    usual_size = next((own[key].default for key in size_arguments if isinstance(own[key].default, int)), 512)
    flags["image_size"] = _keyword("image_size", int, usual_size)
    starts_random = "pretrained" in own and own["pretrained"].default in (False, None, "", "false")
    usual_weights = "false" if starts_random else "true"
    if "pretrained" in own or facts.weights_argument:
        flags["pretrained"] = _keyword("pretrained", str, usual_weights)
    public = inspect.Signature(list(flags.values()))

    def build(**given: Any) -> nn.Module:
        public.bind(**given)
        size, pretrained = given.pop("image_size", usual_size), given.pop("pretrained", usual_weights)
        _check_size(name, facts, size, {key: given.get(key) for key in size_arguments})
        arguments = given | dict.fromkeys(size_arguments, size)
        if "pretrained" in own:
            arguments["pretrained"] = _own_pretrained(name, own["pretrained"], pretrained)
        if facts.download_switch and pretrained == "false":
            arguments[facts.download_switch] = False
        with contextlib.ExitStack() as scope:
            if facts.weights_argument and pretrained == "false":
                arguments[facts.weights_argument] = "no file"
                scope.enter_context(_skipping_weight_files())
            elif facts.weights_argument:
                named = arguments.get(facts.weights_argument)
                arguments[facts.weights_argument] = _weights_file(name, facts, pretrained, named)
            for key, parameter in own.items():
                if parameter.default is Parameter.empty and arguments.get(key) is None:
                    raise UserError(f"{name} needs --{key}.")
            if not torch.cuda.is_available():
                scope.enter_context(CudaMeansCpu())
            try:
                model = factory(**arguments)
            except OSError as error:
                raise UserError(f"{name} could not get a file that it needs: {error}") from error
        if facts.warning:
            warnings.warn(facts.warning, stacklevel=1)
        return _adapt_forward(model)

    build.__signature__ = public  # type: ignore[attr-defined]
    build.__annotations__ = {key: flag.annotation for key, flag in flags.items()}
    return build


def _keyword(name: str, annotation: Any, default: Any) -> Parameter:
    return Parameter(name, Parameter.KEYWORD_ONLY, annotation=annotation, default=default)


def _as_flag(parameter: Parameter) -> Parameter | None:
    """None for an argument that a command line cannot give, such as a layer class: it keeps its default."""
    default = None if parameter.default is Parameter.empty else parameter.default
    annotation = parameter.annotation
    if isinstance(default, list | tuple) and all(isinstance(item, _SCALARS) for item in default):
        # BenCo annotates a tuple of floats as List[int], so the items decide.
        kinds = {type(item) for item in default}
        item_type: Any = float if kinds == {int, float} else kinds.pop() if len(kinds) == 1 else Any
        return _keyword(parameter.name, list[item_type], list(default))
    if default is not None and not isinstance(default, _SCALARS):
        return None
    if not any(kind in _SCALARS for kind in (annotation, *get_args(annotation))):
        annotation = str if default is None else type(default)  # Stock BenCo also reads these as text.
    return _keyword(parameter.name, annotation | None if default is None else annotation, default)


def _check_size(name: str, facts: _ZooFacts, size: int, aliases: dict[str, int | None]) -> None:
    for key, value in aliases.items():
        if value not in (None, size):
            raise UserError(f"--{key} {value} differs from --image_size {size}. Give --image_size alone.")
    multiple = facts.size_multiple
    works = facts.only_size or max(1, round(size / multiple)) * multiple
    if size != works:
        rule = facts.only_size or f"a multiple of {multiple}"
        raise UserError(f"{name} cannot take an image size of {size}: it must be {rule}. Try --image_size {works}.")


def _own_pretrained(name: str, parameter: Parameter, pretrained: str) -> Any:
    """`--pretrained` as a constructor's own argument expects it: "false" would count as true."""
    if parameter.annotation is bool or isinstance(parameter.default, bool):
        if pretrained not in ("true", "false"):
            raise UserError(f"{name} takes --pretrained true or false, not a file ({pretrained}).")
        return pretrained == "true"
    if parameter.default in ("true", "false") or pretrained not in ("true", "false"):
        return pretrained
    # The argument is a path.
    if pretrained == "true" and parameter.default in (None, "", Parameter.empty):
        raise UserError(f"{name} has no default weights. Pass --pretrained FILE or --pretrained false.")
    return parameter.default if pretrained == "true" else None


def _weights_file(name: str, facts: _ZooFacts, pretrained: str, named: str | None) -> str:
    path = named if pretrained == "true" else pretrained
    if named and named != path:
        raise UserError(f"{name} was given two starting weights, {pretrained} and {named}. Keep one.")
    if not path or not Path(path).is_file():
        cause = f"There is no weights file {path}" if path else f"{name} needs starting weights"
        raise UserError(
            f"{cause}. Get {facts.weights_source} and pass --pretrained FILE, "
            "or start from random weights with --pretrained false."
        )
    return path


@contextlib.contextmanager
def _skipping_weight_files() -> Iterator[None]:
    """SPAN and MSCDI-Net insist on a weights file even when a checkpoint is about to replace it."""
    with (
        mock.patch.object(torch, "load", return_value={"model": {}}),
        mock.patch.object(nn.Module, "load_state_dict", return_value=([], [])),
        contextlib.redirect_stdout(None),  # They would say that they loaded it.
    ):
        yield


def _adapt_forward(model: nn.Module) -> nn.Module:
    """Give `model` a subclass with a tolerant forward pass. A wrapper would change its state-dict keys."""
    original: Any = type(model)
    accepted = inspect.signature(model.forward).parameters
    takes_any = any(parameter.kind is Parameter.VAR_KEYWORD for parameter in accepted.values())

    def forward(self: nn.Module, image: torch.Tensor, **inputs: Any) -> dict[str, Any]:
        inputs = {key: value for key, value in inputs.items() if takes_any or key in accepted}
        with contextlib.ExitStack() as scope:
            if image.is_cpu:
                scope.enter_context(CudaMeansCpu())
            if not self.training:
                # Half-precision probabilities are full of ties, which distort an AUC.
                scope.enter_context(torch.autocast(image.device.type, enabled=False))
            # Code written for stock BenCo may call `view`, which a channels-last image does not allow.
            return original.forward(self, image=image.contiguous(), **inputs)

    model.__class__ = type(original.__name__, (original,), {"forward": forward})
    return model
