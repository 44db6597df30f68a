# DINOv3-L with LoRA under the CASIA v2 protocol, for one GPU. It has not been run or tuned.
model: HRGR_DINO
backbone: dinov3_large
tuning: lora
lora_rank: 32
detail: noise
loss: bce_dice
image_size: 512
augmentation: benco
batch_size: 8
accum_iter: 2
lr: 3e-4
clip_grad: 1
schedule: cosine
epochs: 50
warmup_epochs: 2
test_period: 2
val_metric: f1
