"""The HRGR paper's ablation on CASIA."""

from harness.command import reproduce

if __name__ == "__main__":
    raise SystemExit(reproduce("hrgr_ablation"))
