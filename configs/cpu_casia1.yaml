# A detector that learns on a CPU, on a development split of CASIA v1. Chosen on casia1_val.json alone.
model: HRGR_DINO
backbone: dinov2_small
tuning: lora
detail: noise
head_channels: 64
loss: bce_dice

data_path: ${DATA_ROOT}/casia1_train.json
val_data_path: ${DATA_ROOT}/casia1_val.json
synthetic_photos: ${DATA_ROOT}/CASIA1/Au
synthetic_fraction: 0.3

image_size: 256
augmentation: crop
resize: native
batch_size: 4
lr: 1e-3
clip_grad: 1
max_iters: 1800
val_every: 300
val_metric: f1
# On a processor without bf16 instructions (AVX-512 BF16 or AMX), --precision fp32 is much faster.
precision: bf16
