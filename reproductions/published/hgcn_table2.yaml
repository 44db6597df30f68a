# Figures as printed in arXiv:2201.05730, in percent.
title: HGCN-Net paper, Table 2, down-sampling factors
scores: {F1: f1, MCC: mcc, time: ms_per_image}
decimals: 2
columns:
  - {dataset: CASIA, plan: hgcn}
notes:
  - In percent, at a threshold of 0.5.
  - HGCN-Net has no public code; its widths, edge weights and head are our choices.
  - The paper gives its inference time no unit. Ours is in ms per image on this machine, so compare only the ratios.
rows:
  - id: s1
    name: Factors 16, 8, 4, 2
    model: HGCN_Net
    flags: ["--downsampling", "16,8,4,2"]
    published: [40.13, 38.64, 497.23]
  - id: s2
    name: Factors 8, 4, 2, 1
    model: HGCN_Net
    published: [40.81, 39.39, 682.98]
  - id: s3
    name: Factors 4, 2, 1, 1
    model: HGCN_Net
    flags: ["--downsampling", "4,2,1,1"]
    published: [39.10, 38.36, 3613.52]
