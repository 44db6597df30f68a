#!/bin/sh
# Pre-train on PSCC-Net's synthetic set, then test on each benchmark present. Flags are passed on.
. "$(dirname -- "$0")/common.sh"

need PSCC
model=$(flag model HRGR_InternT "$@")
set -- --config pretrain --data_path "$DATA_ROOT/PSCC" --output_dir "outputs/pretrain_$model" --resume auto "$@"
found=$(flag test_data_path '' "$@")
for name in IMD2020 Columbia NIST16 COVERAGE CASIA1; do
    if [ -d "$DATA_ROOT/$name" ]; then
        set -- "$DATA_ROOT/$name" "$@"
        found=listed
    fi
done
case $found in
'') need CASIA1 ;;
listed) set -- --test_data_path "$@" ;;
esac
benco train "$@"
