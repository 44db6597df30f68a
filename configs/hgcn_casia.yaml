# HGCN-Net's recipe. AdamW without weight decay is the paper's Adam.
model: HGCN_Net
image_size: 320
augmentation: hgcn
batch_size: 64
lr: 1e-4
weight_decay: 0
schedule: step
warmup_iters: 0
epochs: 100
test_period: 1
val_metric: f1
