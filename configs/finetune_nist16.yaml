# Train on NIST16's 404 forgeries, test on its 160 with their aspect kept.
extends: finetune_casia
max_iters: 16000
val_every: 50
resize: aspect
