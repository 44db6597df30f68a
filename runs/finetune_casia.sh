#!/bin/sh
# Fine-tune on CASIA v2 and test on CASIA v1. Flags are passed on to `benco train`.
. "$(dirname -- "$0")/common.sh"

need CASIA2
need CASIA1
finetune finetune_casia "$DATA_ROOT/CASIA2@tampered" "$DATA_ROOT/CASIA1" "$@"
