"""The HGCN-Net paper's robustness figure."""

from harness.command import reproduce

if __name__ == "__main__":
    raise SystemExit(reproduce("hgcn_robustness"))
