# One recipe for every model: HRGR's CASIA schedule, from each model's own starting weights.
extends: pretrain
max_iters: 40000
val_every: 2000
