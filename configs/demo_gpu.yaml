# What `benco train` runs on a GPU when it is given no data.
extends: demo_cpu
image_size: 256
batch_size: 8
lr: 3e-4
max_iters: 600
val_every: 200
