extends: hgcn_casia
image_size: 512
batch_size: 8
