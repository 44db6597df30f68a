"""Near-duplicates across two sets. Pixels are read once per image; only fingerprints meet in pairs."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

THRESHOLD = 0.5
_SIDE = 24
_BLOCK = 1024


def fingerprint(image: np.ndarray) -> bytes:
    """For each cell of a coarse grid, whether it is brighter or darker than its neighbours.

    Contrast saturates, so a pasted object costs only the cells that it covers, however vivid it is.
    """
    small = cv2.resize(image, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    grey = cv2.cvtColor(small.astype(np.float32), cv2.COLOR_RGB2GRAY)
    contrast = (grey - cv2.blur(grey, (3, 3)))[1:-1, 1:-1]
    # Without the row and column means, a horizon or a frame would make unrelated photos alike.
    cells = contrast.clip(-3, 3)
    cells -= cells.mean(axis=0)
    cells -= cells.mean(axis=1, keepdims=True)
    return np.rint(cells * 10).astype(np.int8).tobytes()


def _unit_blocks(fingerprints: Sequence[bytes]) -> Iterator[tuple[int, np.ndarray]]:
    for start in range(0, len(fingerprints), _BLOCK):
        chunk = fingerprints[start : start + _BLOCK]
        block = np.frombuffer(b"".join(chunk), np.int8).reshape(len(chunk), -1).astype(np.float32)
        yield start, block / np.maximum(np.linalg.norm(block, axis=1, keepdims=True), 1)


def near_duplicates(ours: Sequence[bytes], theirs: Sequence[bytes]) -> list[tuple[int, int, float]]:
    """For each of ours that has a near-duplicate: its index, that of the nearest, and their similarity."""
    found = []
    for start, block in _unit_blocks(ours):
        best, nearest = np.zeros(len(block)), np.zeros(len(block), int)
        for other_start, other in _unit_blocks(theirs):
            similarity = block @ other.T
            top = similarity.max(axis=1)
            nearest = np.where(top > best, other_start + similarity.argmax(axis=1), nearest)
            best = np.maximum(top, best)
        found += [(start + int(i), int(nearest[i]), float(best[i])) for i in np.flatnonzero(best >= THRESHOLD)]
    return found
