# Figures as printed in arXiv:2410.21861, in percent.
title: HRGR paper, without fine-tuning
scores: {AUC: auc, F1: f1_eer}
columns:
  - {dataset: CASIA, plan: pretrained}
  - {dataset: COVERAGE, plan: pretrained}
  - {dataset: NIST16, plan: pretrained}
  - {dataset: Columbia, plan: pretrained}
  - {dataset: IMD2020, plan: pretrained}
average: true
notes:
  - In percent. F1 is taken at each image's own equal-error threshold, which uses its ground truth.
  - Ours are on the whole of each dataset.
rows:
  - id: res50
    name: ResNet-50
    model: UPerNet_Res50
    published: [82.0, 41.2, 78.3, 42.5, 80.6, 28.1, 92.8, 80.3, 78.6, 26.3, 82.4, 43.6]
  - id: hrgr_res50
    name: ResNet-50 + HRGR
    model: HRGR_Res50
    published: [82.3, 42.6, 78.9, 43.0, 80.7, 29.0, 92.1, 80.1, 79.2, 27.1, 82.6, 44.3]
  - id: hrnet
    name: HRNet
    model: UPerNet_HRNet
    published: [82.7, 44.9, 80.3, 45.6, 81.7, 31.5, 95.1, 87.2, 79.6, 28.4, 83.8, 47.5]
  - id: hrgr_hrnet
    name: HRNet + HRGR
    model: HRGR_HRNet
    published: [84.0, 46.3, 81.0, 46.0, 82.3, 34.6, 95.7, 88.2, 80.4, 29.9, 84.6, 49.0]
  - id: effb4
    name: EfficientNet-B4
    model: UPerNet_EffB4
    published: [82.1, 43.3, 74.3, 35.6, 83.2, 30.1, 85.8, 68.5, 81.3, 31.5, 81.3, 41.8]
  - id: hrgr_effb4
    name: EfficientNet-B4 + HRGR
    model: HRGR_EffB4
    published: [83.5, 44.9, 75.8, 37.8, 81.9, 32.2, 86.4, 68.7, 80.9, 31.7, 81.7, 43.0]
  - id: internt
    name: InternImage-T
    model: UPerNet_InternT
    published: [84.1, 48.3, 80.3, 49.3, 86.6, 39.3, 94.7, 88.8, 79.5, 29.5, 85.0, 51.0]
  - id: hrgr_internt
    name: InternImage-T + HRGR
    model: HRGR_InternT
    published: [86.3, 52.4, 83.9, 54.7, 86.2, 39.4, 96.4, 91.2, 79.8, 30.4, 86.5, 53.6]
