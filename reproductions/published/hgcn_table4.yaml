# Figures as printed in arXiv:2201.05730, in percent.
title: HGCN-Net paper, Table 4, comparison
scores: {F1: f1, MCC: mcc}
decimals: 2
columns:
  - {dataset: CASIA, plan: hgcn}
  - {dataset: NIST16, plan: hgcn}
  - {dataset: COVERAGE, plan: hgcn}
  - {dataset: Columbia, plan: hgcn}
notes:
  - In percent, at a threshold of 0.5.
  - HGCN-Net has no public code; its widths, edge weights and head are our choices.
  - The paper lists no images for its splits, so ours have its sizes but may hold other images.
rows:
  - id: fpn
    name: ResNet-101 FPN
    model: HGCN_Net
    flags: ["--graph_levels", "none"]
    published: [38.29, 37.85, 66.26, 65.86, 36.85, 30.65, 91.80, 89.41]
  - id: exif
    name: EXIF-Consistency
    published: [null, null, null, null, null, null, 88.00, 80.00]
  - id: cr_cnn
    name: CR-CNN
    published: [24.68, 26.12, 89.87, 89.59, 26.64, 19.90, 91.18, 88.07]
  - id: gsr
    name: GSR-Net
    published: [35.80, 35.97, null, null, 25.27, 23.34, null, null]
  - id: hgcn
    name: HGCN-Net
    model: HGCN_Net
    published: [40.81, 39.39, 71.02, 70.79, 39.32, 36.94, 91.81, 89.76]
