# What `benco train` runs on a CPU when it is given no data.
image_size: 128
augmentation: flip
batch_size: 4
lr: 5e-4
max_iters: 60
val_every: 30
val_fraction: 0.05
