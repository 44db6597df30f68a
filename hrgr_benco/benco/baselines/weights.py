"""Finding, reading and strictly checking the starting weights of a baseline."""

from collections.abc import Collection, Mapping
from pathlib import Path

from huggingface_hub import hf_hub_download
from torch import Tensor, nn

from hrgr_benco.errors import UserError
from hrgr_benco.nn.weights import read_weight_file, state_in

_FROM_SCRATCH = "or start from random weights with --pretrained false."


def one_file(model: str, pretrained: str, named: str | None, hub_repo: str) -> Path:
    """The file given by `--pretrained`, else the one `named` by BenCo's own flag, else the hub's."""
    if pretrained != "true":
        if named:
            raise UserError(f"{model} was given two starting weights, {pretrained} and {named}. Keep one.")
        return Path(pretrained).expanduser()
    if named:
        return Path(named)
    try:
        return Path(hf_hub_download(hub_repo, "model.safetensors"))
    except Exception as error:  # The hub client's errors share no other base class.
        raise UserError(
            f"Could not fetch {model}'s starting weights ({type(error).__name__}). Download "
            f"model.safetensors from https://huggingface.co/{hub_repo} and pass --pretrained FILE, " + _FROM_SCRATCH
        ) from error


def several_files(model: str, pretrained: str, named: Mapping[str, str | None], source: str) -> list[Path]:
    """One path for each file name in `named`: the path given there, else that name in `--pretrained`.

    `--pretrained` is the folder that holds the files, or any one of them.
    """
    if pretrained == "true":
        found = {name: Path(path) for name, path in named.items() if path}
    else:
        given = Path(pretrained).expanduser()
        if not given.is_dir() and not (given.is_file() and given.name in named):
            raise UserError(
                f"--pretrained {given} is not a folder that holds {model}'s {' and '.join(named)}, "
                f"nor one of those files. They come from {source}."
            )
        folder = given if given.is_dir() else given.parent
        found = {name: Path(path) if path else folder / name for name, path in named.items()}
    missing = [str(found.get(name, name)) for name in named if name not in found or not found[name].is_file()]
    if missing:
        raise UserError(
            f"{model} needs starting weights that are not here: {' and '.join(missing)}. Get them from "
            f"{source}. Put {' and '.join(named)} in one folder and pass --pretrained FILE "
            f"(either of them, or the folder), {_FROM_SCRATCH}"
        )
    return list(found.values())


def read_weights(path: Path) -> dict[str, Tensor]:
    """The tensors of a weights file, out of the wrappers that the baselines' authors use."""
    content = read_weight_file(path)
    state = state_in(content.get("network", content))
    return {key.removeprefix("model."): value for key, value in state.items() if isinstance(value, Tensor)}


def load_part(
    module: nn.Module, weights: Mapping[str, Tensor], path: Path, what: str, keys: Collection[str] = ()
) -> None:
    """Fill the tensors `keys` of `module` (by default all). Each must be in `weights`, in the right shape."""
    own = module.state_dict()
    # Older files have no batch counters, and nothing that is computed depends on them.
    wanted = [key for key in keys or own if not key.endswith("num_batches_tracked")]
    wrong = [key for key in wanted if key not in weights or weights[key].shape != own[key].shape]
    if wrong:
        raise UserError(
            f"{path} does not hold {what}: {len(wrong)} of {len(wanted)} tensors are missing or have "
            f"another shape, such as {wrong[0]}. Give the right file, {_FROM_SCRATCH}"
        )
    module.load_state_dict(own | {key: weights[key] for key in wanted})
