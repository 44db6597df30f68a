"""The HRGR paper's table without fine-tuning."""

from harness.command import reproduce

if __name__ == "__main__":
    raise SystemExit(reproduce("hrgr_pretrained"))
