"""The HGCN-Net paper's Table 1: the parts of the network."""

from harness.command import reproduce

if __name__ == "__main__":
    raise SystemExit(reproduce("hgcn_table1"))
