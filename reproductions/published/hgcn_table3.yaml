# Figures as printed in arXiv:2201.05730, in percent.
title: HGCN-Net paper, Table 3, loss weight
scores: {F1: f1, MCC: mcc}
decimals: 2
columns:
  - {dataset: CASIA, plan: hgcn}
notes:
  - In percent, at a threshold of 0.5.
  - HGCN-Net has no public code; its widths, edge weights and head are our choices.
rows:
  - id: alpha_0.1
    name: α = 0.1
    model: HGCN_Net
    flags: ["--alpha", "0.1"]
    published: [39.17, 38.41]
  - id: alpha_0.3
    name: α = 0.3
    model: HGCN_Net
    flags: ["--alpha", "0.3"]
    published: [39.11, 37.17]
  - id: alpha_0.5
    name: α = 0.5
    model: HGCN_Net
    published: [40.81, 39.39]
  - id: alpha_0.7
    name: α = 0.7
    model: HGCN_Net
    flags: ["--alpha", "0.7"]
    published: [38.88, 38.24]
  - id: alpha_0.9
    name: α = 0.9
    model: HGCN_Net
    flags: ["--alpha", "0.9"]
    published: [39.53, 38.83]
