"""What `benco data check` finds out about a set, in one pass over its files."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hrgr_benco.data.duplicates import fingerprint, near_duplicates
from hrgr_benco.data.images import decode_rgb, open_image, turn_upright
from hrgr_benco.data.masks import Header, read_mask
from hrgr_benco.data.samples import Sample, SampleSet
from hrgr_benco.data.vetting import examine, require_marks

# The balanced accuracy from which guessing the label by the file format counts as a leak.
_LEAK_ACCURACY = 0.6


class Measurement(NamedTuple):
    pixels: int
    format: str
    area: float
    """The tampered share of the image."""
    fingerprint: bytes


@dataclass(frozen=True)
class Survey:
    usable: SampleSet
    measurements: list[Measurement]
    """One for each sample."""

    def summary(self) -> dict[str, Any]:
        forged = [item for item in self.measurements if item.area]
        areas = [item.area for item in forged]
        formats = {
            "tampered": Counter(item.format for item in forged),
            "authentic": Counter(item.format for item in self.measurements if not item.area),
        }
        return {
            "source": self.usable.source,
            "layout": self.usable.layout,
            "tampered": len(forged),
            "authentic": len(self.measurements) - len(forged),
            "unusable": len(self.usable.problems),
            "source_photos": len({sample.group for sample in self.usable.samples}),
            "megapixels": _spread([item.pixels / 1e6 for item in self.measurements]),
            "mask_area": _spread(areas),
            "masks_over_half": sum(area > 0.5 for area in areas),
            "formats": formats,
            "format_leak": format_leak(formats["tampered"], formats["authentic"]),
            "corrections": list(self.usable.corrections),
            "problems": [{"path": str(item.path), "cause": item.cause} for item in self.usable.problems],
        }

    def duplicates_in(self, others: "list[Survey]") -> list[dict[str, Any]]:
        """Each of our images that has a near-duplicate among the others', with the nearest one."""
        their_samples = [sample for other in others for sample in other.usable.samples]
        theirs = [item.fingerprint for other in others for item in other.measurements]
        return [
            {
                "image": str(self.usable.samples[ours].image),
                "nearest": str(their_samples[nearest].image),
                "similarity": round(similarity, 3),
            }
            for ours, nearest, similarity in near_duplicates([m.fingerprint for m in self.measurements], theirs)
        ]


def survey(sample_set: SampleSet, *, fingerprints: bool = False) -> Survey:
    def measure(sample: Sample) -> Measurement:
        with open_image(sample.image) as picture:
            header = Header.of(picture)
            image = decode_rgb(picture)
        mask, _ = read_mask(sample, header)
        require_marks(sample, mask)
        mark = fingerprint(turn_upright(image, header.orientation)) if fingerprints else b""
        return Measurement(mask.size, header.format, np.count_nonzero(mask) / mask.size, mark)

    return Survey(*examine(sample_set, measure))


def format_leak(tampered: Counter[str], authentic: Counter[str]) -> float | None:
    """The balanced accuracy of guessing the label from the format alone, if it is well over chance."""
    if not tampered or not authentic:
        return None
    accuracy = sum(
        max(tampered[name] / tampered.total(), authentic[name] / authentic.total()) / 2 for name in tampered | authentic
    )
    return accuracy if accuracy >= _LEAK_ACCURACY else None


def _spread(values: list[float]) -> dict[str, float] | None:
    if not values:
        return None
    return {"min": min(values), "median": float(np.median(values)), "max": max(values)}
