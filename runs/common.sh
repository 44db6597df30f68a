# Shared by the scripts beside it. PYTHON picks the interpreter, NPROC the number of GPUs.
set -eu
ROOT=$(CDPATH='' cd -- "$(dirname -- "$0")/.." && pwd)

fail() {
    printf 'error: %s\n' "$1" >&2
    exit 1
}

# install EXTRA: make .venv and install the project into it, unless that is done for this setup.cfg.
install() {
    PYTHON=$ROOT/.venv/bin/python
    if [ ! -x "$PYTHON" ]; then
        for candidate in python3 python3.12 python3.11 python3.10 none; do
            # BenCo needs numpy 1, which has no wheels past Python 3.12.
            "$candidate" -c 'import sys; sys.exit(not (3, 10) <= sys.version_info < (3, 13))' 2>/dev/null && break
        done
        [ "$candidate" != none ] || fail "Python 3.10, 3.11 or 3.12 is needed, and none is on the PATH."
        "$candidate" -m venv "$ROOT/.venv"
    fi
    stamp=$ROOT/.venv/installed-$1-$(cksum <"$ROOT/setup.cfg" | cut -d ' ' -f 1)
    if [ ! -e "$stamp" ]; then
        (cd "$ROOT" && "$PYTHON" -m pip install --editable ".[$1]")
        touch "$stamp"
    fi
}

# Use PYTHON, else .venv, else the active environment if it has the project, else install.
find_python() {
    [ -z "${PYTHON:-}" ] || return 0
    if [ ! -x "$ROOT/.venv/bin/python" ] && python3 -I -c 'import hrgr_benco' 2>/dev/null; then
        PYTHON=python3
    else
        install onnx
    fi
}

benco() {
    find_python
    if [ "$1" = train ] && [ "${NPROC:-1}" -gt 1 ]; then
        "$PYTHON" -m torch.distributed.run --standalone --nproc_per_node "$NPROC" -m hrgr_benco "$@"
    else
        "$PYTHON" -m hrgr_benco "$@"
    fi
}

# flag NAME DEFAULT ARGUMENTS...: print the last value given for --NAME.
flag() {
    name=--$1 value=$2 previous=
    shift 2
    for word; do
        [ "$previous" != "$name" ] || value=$word
        case $word in "$name"=*) value=${word#*=} ;; esac
        previous=$word
    done
    printf '%s\n' "$value"
}

DATA_ROOT=${DATA_ROOT:-data}

# need FOLDER: stop unless DATA_ROOT has this dataset.
need() {
    [ ! -d "$DATA_ROOT/$1" ] || return 0
    case $1 in
    CASIA1) about="CASIA v1: Sp/ or Modified Tp/, Au/ and CASIA 1.0 groundtruth/, from github.com/namtpham/casia1groundtruth" ;;
    CASIA2) about="CASIA v2: Tp/, Au/ and CASIA2.0_Groundtruth/, from github.com/namtpham/casia2groundtruth" ;;
    COVERAGE) about="COVERAGE: image/ and mask/, from github.com/wenbihan/coverage" ;;
    IMD2020) about="IMD2020's real-life set, one folder per photo, from staff.utia.cas.cz/novozada/db" ;;
    NIST16) about="NIST's Nimble Challenge 2016 set: probe/ and reference/, on request from mfc.nist.gov" ;;
    PSCC) about="PSCC-Net's synthetic set: authentic/, splice/, splice_randmask/, copymove/ and inpainting/, from
github.com/proteus1991/PSCC-Net (or make your own from any photos: see docs/training.md)" ;;
    esac
    fail "$DATA_ROOT/$1 is missing. It should hold $about.
Unpack or link it there as downloaded, or set DATA_ROOT to the folder that has $1/."
}

# finetune RECIPE TRAINING_SET TEST_SET FLAGS...
finetune() {
    recipe=$1 training=$2 testing=$3
    shift 3
    model=$(flag model HRGR_InternT "$@")
    pretraining=outputs/pretrain_$model
    if [ -z "$(flag init_from '' "$@")$(flag pretrained '' "$@")" ]; then
        if [ -f "$pretraining/results.json" ]; then
            set -- --init_from "$pretraining/best.pth" "$@"
        else
            echo "There is no finished pre-training in $pretraining, so this starts from ImageNet weights."
        fi
    fi
    benco train --config "$recipe" --data_path "$training" --test_data_path "$testing" \
        --output_dir "outputs/${recipe}_$model" --resume auto "$@"
}
