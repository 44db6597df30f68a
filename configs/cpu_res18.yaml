# The light model with the authors' loss, in a few minutes on a CPU.
model: HRGR_Res18
image_size: 256
augmentation: flip
batch_size: 4
lr: 1e-3
backbone_lr_scale: 0.3
max_iters: 600
val_every: 150
