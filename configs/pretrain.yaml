# HRGR's pre-training on PSCC-Net's synthetic set, as its authors ran it.
image_size: 512
augmentation: paper
batch_size: 10
lr: 6e-5
weight_decay: 0.05
schedule: linear
warmup_iters: 1500
max_iters: 160000
val_every: 16000
