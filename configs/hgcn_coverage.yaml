extends: hgcn_casia
image_size: 480
batch_size: 8
