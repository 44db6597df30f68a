# Figures as printed in arXiv:2410.21861, in percent.
title: HRGR paper, ablation on CASIA
scores: {AUC: auc, F1: f1_eer}
columns:
  - {dataset: CASIA, plan: pretrained, heading: Pre-trained}
  - {dataset: CASIA, plan: finetuned, heading: Fine-tuned}
notes:
  - In percent. F1 is taken at each image's own equal-error threshold, which uses its ground truth.
rows:
  - id: baseline
    name: No neck
    model: UPerNet_InternT
    published: [84.1, 48.3, 91.4, 66.0]
  - id: grid
    name: Regions → grid
    model: HRGR_InternT
    flags: ["--ablation", "grid"]
    published: [85.1, 49.6, 92.1, 67.0]
  - id: linear
    name: Graph → linear
    model: HRGR_InternT
    flags: ["--ablation", "linear"]
    published: [85.8, 50.8, 92.1, 67.3]
  - id: mhsa
    name: Graph → self-attention
    model: HRGR_InternT
    flags: ["--ablation", "mhsa"]
    published: [85.3, 49.1, 91.7, 66.8]
  - id: layerwise
    name: Hierarchy → each level alone
    model: HRGR_InternT
    flags: ["--ablation", "layerwise"]
    published: [85.6, 50.6, 92.5, 68.0]
  - id: no_coords
    name: No coordinates
    model: HRGR_InternT
    flags: ["--ablation", "no_coords"]
    published: [85.4, 49.5, 93.3, 68.9]
  - id: full
    name: Full
    model: HRGR_InternT
    published: [86.3, 52.4, 93.4, 69.9]
