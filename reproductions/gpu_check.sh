#!/bin/sh
# The GPU tests, the GPU benchmarks and a short real training run, within 10 minutes and with no network.
#
#   sh reproductions/gpu_check.sh pack    on a machine with a network, if the GPU machine lacks IMDLBenCo
#   sh reproductions/gpu_check.sh         on the GPU machine; OUT names the folder for the logs
set -u
cd "$(dirname -- "$0")/.." || exit
PYTHON=${PYTHON:-python3}
PACKED=build/gpu_packages

if [ "${1:-}" = pack ]; then
    set -e
    rm -rf "$PACKED"
    "$PYTHON" -m pip install --no-deps --no-compile --target "$PACKED" imdlbenco==0.1.45 albumentations==1.3.0 \
        qudida fvcore iopath yacs termcolor grad-cam==1.5.7 ttach appdirs
    "$PYTHON" -m pip install --no-compile --target "$PACKED" --only-binary :all: \
        --python-version "${GPU_PYTHON_VERSION:-3.12}" --platform manylinux2014_x86_64 pydantic
    echo "Copy the checkout, with $PACKED, to the GPU machine."
    exit
fi

OUT=${OUT:-outputs/gpu_check}
mkdir -p "$OUT"
export HF_HUB_OFFLINE=1 PYTHONUNBUFFERED=1 PYTHONPATH="$PWD:$PWD/$PACKED"
# Run from a checkout that is not installed, the package finds its recipes through this link.
if [ -d "$PACKED" ] && [ ! -e hrgr_benco/configs ]; then
    ln -s ../configs hrgr_benco/configs
    trap 'rm hrgr_benco/configs' EXIT
fi
"$PYTHON" -c 'import sys, torch; sys.exit(0 if torch.cuda.is_available() else "PyTorch finds no GPU here.")' || exit

deadline=$(($(date +%s) + 580))
failed=
# stage NAME SECONDS COMMAND...: one stage's failure or slowness does not cost the others their turn.
stage() {
    name=$1 limit=$2
    shift 2
    left=$((deadline - $(date +%s)))
    [ "$limit" -le "$left" ] || limit=$left
    [ "$limit" -gt 0 ] && timeout "$limit" "$@" >"$OUT/$name.log" 2>&1 || failed="$failed $name"
    echo "== $name"
    tail -n 25 "$OUT/$name.log"
}

stage tests 170 "$PYTHON" -m pytest -q tests/ops tests/nn/test_recorded.py --ignore tests/ops/test_ahead_of_time.py
stage training 110 "$PYTHON" -m hrgr_benco train --model HRGR_InternT --pretrained false --max_iters 300 \
    --output_dir outputs/gpu_check_run --overwrite --traceback
stage speed 140 "$PYTHON" reproductions/speed.py --rows adjacency operations inference training
stage compiled 580 "$PYTHON" reproductions/speed.py --rows compiled_training
[ -z "$failed" ] || { echo "Failed or out of time:$failed" && exit 1; }
