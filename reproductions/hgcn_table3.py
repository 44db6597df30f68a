"""The HGCN-Net paper's Table 3: the weight between the two losses."""

from harness.command import reproduce

if __name__ == "__main__":
    raise SystemExit(reproduce("hgcn_table3"))
