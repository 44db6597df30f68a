# The paper plots these results and prints no numbers, so there are none here.
title: HRGR paper, robustness on CASIA
suite: hrgr
scores: {AUC: auc, F1: f1_eer}
columns:
  - {dataset: CASIA, plan: finetuned}
notes:
  - In percent. F1 is taken at each image's own equal-error threshold, which uses its ground truth.
  - The paper's text does not say whether it plots the pre-trained or the fine-tuned models, so both are here.
rows:
  - id: hrgr
    name: HRGR
    model: HRGR_InternT
  - id: hrgr_pretrained
    name: HRGR, pre-trained
    model: HRGR_InternT
    plan: pretrained
  - id: pscc
    name: PSCC-Net
    model: PSCC_Net
  - id: pscc_pretrained
    name: PSCC-Net, pre-trained
    model: PSCC_Net
    plan: pretrained
  - id: hifi
    name: HiFi-Net
