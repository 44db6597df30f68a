#!/bin/sh
# Train, test and compare MODELS under one recipe, skipping what is finished. Flags are passed on.
. "$(dirname -- "$0")/common.sh"

MODELS=${MODELS:-HRGR_InternT UPerNet_InternT HGCN_Net Cat_Net MVSSNet ObjectFormer Trufor}
[ -n "$(flag data_path '' "$@")" ] || need CASIA2
[ -n "$(flag test_data_path '' "$@")" ] || need CASIA1
output=$(flag output_dir outputs/compare "$@")
find_python

finished= failed=
for model in $MODELS; do
    weights=
    # WEIGHTS holds a file or folder named after each model whose starting weights cannot be downloaded.
    for candidate in "${WEIGHTS:-weights}/$model" "${WEIGHTS:-weights}/$model".*; do
        [ ! -e "$candidate" ] || weights=$candidate
    done
    status=0
    benco train --config compare --data_path "$DATA_ROOT/CASIA2@tampered" --test_data_path "$DATA_ROOT/CASIA1" \
        ${weights:+--pretrained "$weights"} --resume auto "$@" --model "$model" --output_dir "$output/$model" ||
        status=$?
    [ "$status" -lt 128 ] || exit "$status"
    if [ "$status" -eq 0 ]; then finished="$finished $model"; else failed="$failed $model"; fi
done

set --
for model in $finished; do
    set -- "$@" "$output/$model"
done
[ $# -eq 0 ] || benco compare "$@" --output_dir "$output/report"
[ -z "$failed" ] || fail "These did not finish and are not in the comparison:$failed"
