# Figures as printed in arXiv:2410.21861, in percent.
title: HRGR paper, comparison after fine-tuning
scores: {AUC: auc, F1: f1_eer}
columns:
  - {dataset: CASIA, plan: finetuned}
  - {dataset: COVERAGE, plan: finetuned}
  - {dataset: NIST16, plan: finetuned}
average: true
notes:
  - In percent. F1 is taken at each image's own equal-error threshold, which uses its ground truth.
  - HGCN-Net's published row is its own paper's F1 at 0.5, so ours uses that recipe and that threshold.
  - Quoted rows come from other papers. The HRGR authors trained the rerun rows themselves, and ours follow HRGR's recipes.
  - ObjectFormer, PSCC-Net and MVSS-Net are tested at the square size that they were trained at.
  - The published averages are as printed; not all equal the mean of their row.
rows:
  - id: hgcn
    name: HGCN-Net
    model: HGCN_Net
    plan: hgcn
    scores: {F1: f1}
    published: [null, 40.8, null, 39.3, null, 71.0, null, 50.4]
  - id: pscc_quoted
    name: PSCC-Net (quoted)
    published: [87.5, 55.4, 94.1, 72.3, 99.1, 74.2, 93.7, 69.8]
  - id: objectformer_quoted
    name: ObjectFormer (quoted)
    published: [88.2, 57.9, 95.7, 75.8, 99.6, 82.4, 94.5, 72.0]
  - id: evp
    name: EVP (quoted)
    published: [86.2, 63.6, null, null, null, null, 86.2, 63.6]
  - id: pcl
    name: PCL (quoted)
    published: [75.1, 46.7, 91.7, 62.0, 94.6, 78.0, 87.1, 62.2]
  - id: ncl
    name: NCL (quoted)
    published: [86.4, 59.8, 92.8, 80.1, 91.2, 83.1, 90.1, 74.3]
  - id: hifi_quoted
    name: HiFi-Net (quoted)
    published: [88.5, 61.6, 96.1, 80.1, 98.9, 85.0, 94.6, 75.5]
  - id: ermpc
    name: ERMPC (quoted)
    published: [90.4, 58.6, 98.4, 77.3, 99.7, 83.6, 96.1, 73.1]
  - id: acbg
    name: ACBG (quoted)
    published: [null, 66.9, null, 71.1, null, 93.3, null, 77.1]
  - id: pscc
    name: PSCC-Net (rerun)
    model: PSCC_Net
    published: [85.2, 53.6, 91.1, 71.6, 96.4, 70.1, 90.3, 65.1]
  - id: hifi
    name: HiFi-Net (rerun)
    published: [85.9, 59.0, 86.2, 63.4, 87.4, 62.8, 86.5, 61.7]
  - id: cat_net
    name: CAT-Net (rerun)
    model: Cat_Net
    published: [77.3, 40.6, 79.2, 47.8, 89.2, 61.5, 81.9, 50.0]
  - id: mvss
    name: MVSS-Net (rerun)
    model: MVSSNet
    published: [86.4, 60.2, 92.7, 76.3, 96.1, 69.3, 91.7, 68.6]
  - id: objectformer
    name: ObjectFormer (rerun)
    model: ObjectFormer
    published: [71.9, 42.6, 68.4, 41.3, 91.4, 68.2, 77.2, 50.7]
  - id: trufor
    name: TruFor (rerun)
    model: Trufor
    published: [92.4, 67.2, 96.2, 79.0, 98.6, 82.6, 95.7, 76.2]
  - id: res50
    name: ResNet-50
    model: UPerNet_Res50
    published: [87.0, 54.0, 90.5, 69.8, 97.1, 64.7, 91.5, 62.8]
  - id: hrgr_res50
    name: ResNet-50 + HRGR
    model: HRGR_Res50
    published: [88.5, 56.2, 92.7, 71.3, 97.2, 64.1, 92.8, 63.9]
  - id: hrnet
    name: HRNet
    model: UPerNet_HRNet
    published: [90.1, 62.2, 90.3, 68.6, 97.4, 66.5, 92.6, 65.8]
  - id: hrgr_hrnet
    name: HRNet + HRGR
    model: HRGR_HRNet
    published: [91.4, 64.2, 90.9, 69.5, 98.4, 67.1, 93.6, 66.9]
  - id: effb4
    name: EfficientNet-B4
    model: UPerNet_EffB4
    published: [92.5, 66.2, 93.3, 76.1, 97.5, 61.7, 94.4, 68.0]
  - id: hrgr_effb4
    name: EfficientNet-B4 + HRGR
    model: HRGR_EffB4
    published: [92.9, 66.7, 93.9, 74.8, 97.2, 63.4, 94.7, 68.3]
  - id: internt
    name: InternImage-T
    model: UPerNet_InternT
    published: [91.4, 66.0, 94.5, 78.7, 99.3, 79.3, 95.1, 74.7]
  - id: hrgr_internt
    name: InternImage-T + HRGR
    model: HRGR_InternT
    published: [93.4, 69.9, 94.8, 82.1, 99.3, 84.6, 95.8, 78.9]
