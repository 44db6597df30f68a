"""HRGR and HGCN-Net for IMDL-BenCo: find the tampered pixels of a photo."""

__version__ = "0.1.0"
