# Figures as printed in arXiv:2201.05730, in percent.
title: HGCN-Net paper, Table 1, architecture
scores: {F1: f1, MCC: mcc}
decimals: 2
columns:
  - {dataset: CASIA, plan: hgcn}
notes:
  - In percent, at a threshold of 0.5.
  - HGCN-Net has no public code; its widths, edge weights and head are our choices.
rows:
  - id: fpn
    name: ResNet-101 FPN
    model: HGCN_Net
    flags: ["--graph_levels", "none"]
    published: [38.29, 37.85]
  - id: z1
    name: Graph Z1 alone, added
    model: HGCN_Net
    flags: ["--graph_levels", "1", "--fusion", "add", "--alpha", "0"]
    published: [38.79, 37.99]
  - id: z2
    name: Graph Z2 alone, added
    model: HGCN_Net
    flags: ["--graph_levels", "2", "--fusion", "add", "--alpha", "0"]
    published: [38.79, 38.16]
  - id: z3
    name: Graph Z3 alone, added
    model: HGCN_Net
    flags: ["--graph_levels", "3", "--fusion", "add", "--alpha", "0"]
    published: [39.56, 38.89]
  - id: z4
    name: Graph Z4 alone, added
    model: HGCN_Net
    flags: ["--graph_levels", "4", "--fusion", "add", "--alpha", "0"]
    published: [39.70, 38.96]
  - id: add
    name: All graphs, added
    model: HGCN_Net
    flags: ["--fusion", "add", "--alpha", "0"]
    published: [39.71, 39.30]
  - id: add_loss
    name: All graphs, added, both losses
    model: HGCN_Net
    flags: ["--fusion", "add"]
    published: [40.06, 39.19]
  - id: full
    name: All graphs, concatenated, both losses
    model: HGCN_Net
    published: [40.81, 39.39]
