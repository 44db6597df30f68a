"""Whether results can be ranked against each other, and if not, why."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from hrgr_benco.report.results import Result, dataset_names

_MAY_DIFFER = ("starting_weights", "model_needs", "versions")
_MAY_BE_UNKNOWN = ("resizing", "training_data", "training", "checkpoint_choice")


def describe(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{key}={describe(item)}" for key, item in value.items())
    return value if isinstance(value, str) else json.dumps(value)


def _describe_source(source: Mapping[str, Any]) -> str:
    skipped = f", {source['skipped']} skipped" if source.get("skipped") else ""
    authentic = f" and {source['authentic']} authentic" if source.get("authentic") else ""
    counts = f"{source['images']} images{authentic}{skipped}"
    return f"{source['name']}, {counts}, content {source['fingerprint'][:8]}"


def describe_setting(key: str, value: Any) -> str:
    if value is None:
        return "unknown"
    return " + ".join(map(_describe_source, value)) if key == "training_data" else describe(value)


def _disagreement(subject: str, views: Iterable[tuple[str, Any, str]]) -> list[str]:
    """One sentence if the (label, value, wording) triples hold more than one value."""
    camps: list[tuple[Any, str, list[str]]] = []
    for label, value, wording in views:
        camp = next((camp for camp in camps if camp[0] == value), None)
        if camp:
            camp[2].append(label)
        else:
            camps.append((value, wording, [label]))
    sides = "; ".join(f"{wording} for {', '.join(labels)}" for _, wording, labels in camps)
    return [f"{subject}: {sides}"] if len(camps) > 1 else []


def _setting_differences(key: str, values: Mapping[str, Any]) -> list[str]:
    if values and all(isinstance(value, Mapping) for value in values.values()):
        return [
            difference
            for inner in dict.fromkeys(inner for value in values.values() for inner in value)
            for difference in _setting_differences(
                f"{key}.{inner}", {label: value.get(inner, "not set") for label, value in values.items()}
            )
        ]
    if key == "training_data":
        # The same images under another folder name are the same training data.
        return _disagreement(
            key,
            (
                (label, sorted(source["fingerprint"] for source in value), describe_setting(key, value))
                for label, value in values.items()
            ),
        )
    return _disagreement(key, ((label, value, describe(value)) for label, value in values.items()))


def same_images(first: Result, second: Result, dataset: str) -> bool:
    """Whether two tests can be paired image by image."""
    if dataset not in first.datasets or dataset not in second.datasets:
        return False
    ours, theirs = first.images[dataset], second.images[dataset]
    same_content = first.datasets[dataset]["fingerprint"] == second.datasets[dataset]["fingerprint"]
    return same_content and (ours.tampered, ours.authentic) == (theirs.tampered, theirs.authentic)


def _image_differences(results: Sequence[Result], dataset: str) -> list[str]:
    having = [result for result in results if dataset in result.datasets]
    lacking = [result.label for result in results if dataset not in result.datasets]
    found = [f"{dataset}: no result for {', '.join(lacking)}"] if lacking else []
    views = []
    for result in having:
        entry = result.datasets[dataset]
        wording = _describe_source(entry) if result.images else f"content {entry['fingerprint'][:8]}"
        views.append((result.label, entry["fingerprint"], wording))
    found += _disagreement(f"images of {dataset}", views)
    first = having[0]
    for other in having[1:] if first.images else ():
        ours, theirs = first.images[dataset], other.images[dataset]
        odd = sorted({*ours.tampered} ^ {*theirs.tampered} | {*ours.authentic} ^ {*theirs.authentic})
        if odd:
            found.append(
                f"images of {dataset}: {len(odd)} scored for only one of {first.label} and {other.label}, "
                f"such as {odd[0]}"
            )
    return found


def differences(results: Sequence[Result]) -> list[str]:
    """Everything that would make a ranking unfair. A setting that is unknown is not a difference."""
    found = []
    for key in dict.fromkeys(key for result in results for key in result.protocol if key not in _MAY_DIFFER):
        known = {r.label: r.protocol[key] for r in results if r.protocol.get(key) is not None}
        found += _setting_differences("protocol" if key == "name" else key, known)
    found += _setting_differences("noise seed", {result.label: result.seed for result in results})
    for dataset in dataset_names(results):
        found += _image_differences(results, dataset)
    return found


def unknowns(results: Sequence[Result]) -> list[str]:
    """A sentence for each result whose fairness cannot be checked in full."""
    missing = {r.label: [key for key in _MAY_BE_UNKNOWN if r.protocol.get(key) is None] for r in results}
    return [f"Unknown for {label}, so not checked: {', '.join(keys)}." for label, keys in missing.items() if keys]
