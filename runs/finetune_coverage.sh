#!/bin/sh
# Fine-tune and test on the published split of COVERAGE. Flags are passed on to `benco train`.
. "$(dirname -- "$0")/common.sh"

need COVERAGE
finetune finetune_coverage "$DATA_ROOT/COVERAGE@train@tampered" "$DATA_ROOT/COVERAGE@test" "$@"
