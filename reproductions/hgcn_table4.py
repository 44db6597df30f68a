"""The HGCN-Net paper's Table 4: four datasets."""

from harness.command import reproduce

if __name__ == "__main__":
    raise SystemExit(reproduce("hgcn_table4"))
