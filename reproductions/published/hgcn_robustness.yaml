# The paper plots these results and prints no numbers, so there are none here.
title: HGCN-Net paper, Figure 4, robustness
suite: hgcn
scores: {F1: f1, MCC: mcc}
decimals: 2
columns:
  - {dataset: CASIA, plan: hgcn}
  - {dataset: COVERAGE, plan: hgcn}
notes:
  - In percent, at a threshold of 0.5.
  - HGCN-Net has no public code; its widths, edge weights and head are our choices.
  - The paper's text names the five attacks but not their levels; the levels are ours.
rows:
  - id: hgcn
    name: HGCN-Net
    model: HGCN_Net
  - id: cr_cnn
    name: CR-CNN
  - id: gsr
    name: GSR-Net
