"""Flags and help from a settings class. Flags that it lacks are kept, since they may be the model's."""

import sys
import textwrap
import typing
from collections.abc import Sequence
from typing import Any

from hrgr_benco.config.settings import AnySettings, Settings, merge, validate
from hrgr_benco.errors import UserError

_BOOLEAN_WORDS = ("true", "false", "yes", "no", "1", "0")


def _choices(annotation: Any) -> list[str]:
    if typing.get_origin(annotation) is typing.Literal:
        return list(typing.get_args(annotation))
    return [choice for part in typing.get_args(annotation) for choice in _choices(part)]


def _help(usage: str, kind: type[Settings]) -> str:
    lines = [f"usage: benco {usage}", ""]
    for name, field in sorted(kind.model_fields.items(), key=lambda item: not item[1].is_required()):
        if field.description:
            default = "" if field.is_required() or not field.default else f" Default: {field.default}."
            lines.append(f"  --{name} {'|'.join(_choices(field.annotation))}".rstrip())
            lines += textwrap.wrap(field.description + default, 100, initial_indent=" " * 8, subsequent_indent=" " * 8)
    return "\n".join([*lines, "", "A model's own arguments are flags too: `benco models NAME` lists them."])


def read_flags(
    argv: Sequence[str], kind: type[Settings], usage: str, positional: list[str] | None = None
) -> dict[str, Any]:
    """The flags in `argv`, as text. Other words go to `positional`, or are refused without it."""
    if "--help" in argv or "-h" in argv:
        print(_help(usage, kind))
        sys.exit(0)
    flags: dict[str, Any] = {}
    words, loose = list(argv), []
    while words:
        word = words.pop(0)
        if word == "--":
            loose += words
            break
        if not word.startswith("--"):
            loose.append(word)
            continue
        name, equals, value = word[2:].partition("=")
        name = name.replace("-", "_")
        annotation = kind.model_fields[name].annotation if name in kind.model_fields else None
        values = [value] if equals else []
        # A list takes every word up to the next flag, unless those might be the command's own inputs.
        is_list = annotation == list[str]
        while words and not words[0].startswith("--") and (not values or (is_list and positional is None)):
            if annotation is bool and words[0].lower() not in _BOOLEAN_WORDS:
                break
            values.append(words.pop(0))
        if not values and annotation not in (bool, None):
            raise UserError(f"--{name} needs a value.")
        text = values[0] if values else "true"
        flags[name] = values if is_list else text.lower() if text.lower() in ("true", "false") else text
    if positional is not None:
        positional += loose
    elif loose:
        raise UserError(f"Unexpected argument {loose[0]}. Usage: benco {usage}")
    return flags


def read_settings(
    argv: Sequence[str], kind: type[AnySettings], usage: str, positional: list[str] | None = None
) -> AnySettings:
    return validate(kind, merge(kind, read_flags(argv, kind, usage, positional)))
