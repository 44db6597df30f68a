#!/bin/sh
# The CPU recipe with and without the neck, on the development split in DATA_ROOT. Flags are passed on.
. "$(dirname -- "$0")/../runs/common.sh"

export DATA_ROOT
need CASIA1
need COVERAGE
need IMD2020
output=$(flag output_dir outputs/cpu_casia1 "$@")
for model in HRGR_DINO UPerNet_DINO; do
    benco train --config cpu_casia1 --device cpu --resume auto \
        --test_data_path "$DATA_ROOT/casia1_test.json" "$DATA_ROOT/COVERAGE" "$DATA_ROOT/IMD2020" \
        "$@" --model "$model" --output_dir "$output/$model"
done
benco compare "$output/HRGR_DINO" "$output/UPerNet_DINO" --reference UPerNet_DINO --output_dir "$output/report"
