#!/bin/sh
# Install, train a light model on the demo's forgeries, score it and draw overlays. Flags are passed on.
. "$(dirname -- "$0")/common.sh"

install onnx
output=$(flag output_dir outputs/quickstart "$@")
benco train --model HRGR_Res18 --detail noise --loss bce_dice --lr 1e-3 --backbone_lr_scale 0.3 \
    --image_size 128 --batch_size 8 --max_iters 400 --val_every 100 --output_dir "$output" --resume auto "$@"
benco predict --checkpoint "$output/best.pth" "$output/demo_data/demo_test/Tp" --draw_regions \
    --output_dir "$output/predictions" --overwrite
echo "Next: . $ROOT/.venv/bin/activate && benco --help"
