#!/bin/sh
# Fine-tune and test on the published split of NIST16. Flags are passed on to `benco train`.
. "$(dirname -- "$0")/common.sh"

need NIST16
finetune finetune_nist16 "$DATA_ROOT/NIST16@train@tampered" "$DATA_ROOT/NIST16@test" "$@"
