"""The HGCN-Net paper's Table 2: the down-sampling factors."""

from harness.command import reproduce

if __name__ == "__main__":
    raise SystemExit(reproduce("hgcn_table2"))
