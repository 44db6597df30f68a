# Train on COVERAGE's 75 forgeries, test on its 25 at 1024×1024.
extends: finetune_casia
max_iters: 4000
val_every: 50
test_scale: 2
