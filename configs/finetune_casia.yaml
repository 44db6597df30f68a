# Train on CASIA v2, test on v1.
extends: pretrain
max_iters: 40000
val_every: 500
freeze_partition: auto
