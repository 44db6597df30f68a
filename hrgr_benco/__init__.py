"""HRGR and HGCN-Net for IMDL-BenCo: find the tampered pixels of a photo."""

import importlib
from typing import Any

__version__ = "0.1.0"

_LAZY = {"Detector": "hrgr_benco.engine.detector", "HRGRNeck": "hrgr_benco.nn.neck"}


def register() -> None:
    """Add HRGR, UPerNet and HGCN-Net to `IMDLBenCo.MODELS`."""
    from hrgr_benco.benco import catalog

    catalog.register()


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `benco --help` does not wait for PyTorch.
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY[name]), name)
