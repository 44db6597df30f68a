"""The HRGR paper's comparison of fine-tuned methods."""

from harness.command import reproduce

if __name__ == "__main__":
    raise SystemExit(reproduce("hrgr_finetuned"))
