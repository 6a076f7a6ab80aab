#!/usr/bin/env bash
# Runs the packed tests and the benchmark. It needs no Rust and no network.
#
#   ./run                         everything, the most basic first, with one report
#   ./run tests|bench [ARGUMENT]  the tests or the benchmark alone, with no limit of time
#   ./run commands                each command of `exla` once
#   ./run unpack
#
# The plugin is CUDA, from the installed JAX, unless EXLA_PLUGIN names another. The tests also use
# the CPU plugin if it is installed: ./exla plugin install cpu --wheel FILE
set -uo pipefail
cd "$(dirname "$0")" || exit
python="${EXLA_PYTHON:-python3}"
# The machine has Python for its JAX, and may have no xz.
[ exla -nt programs.tar.xz ] || { "$python" -W ignore -m tarfile --extract programs.tar.xz && touch exla; } || exit
export EXLA_OFFLINE=1 EXLA_PLUGIN="${EXLA_PLUGIN:-cuda}" EXLA_TEST_BINARY="$PWD/exla"
export EXLA_TEST_REFERENCE="$PWD/reference" RUST_BACKTRACE=0 TF_CPP_MIN_LOG_LEVEL=2
# The driver compiles our kernels' PTX, and the home folder may not take what it makes.
export CUDA_CACHE_PATH="${CUDA_CACHE_PATH:-$PWD/cuda-cache}"

report="${OUT:-.}/report.txt"
speed=(./speed --exla exla --script jax_rows.py --torch-python "$python")
with_jax=()
if "$python" -c 'import importlib.util as u; exit(not u.find_spec("jax"))' 2>/dev/null; then
    with_jax=(--python "$python")
fi
# Compiling takes a second core now and then.
at_once=$((($(nproc) + 1) / 2))

# The summary comes first, and then what each step printed. It is whole after every step.
note() {
    local draft="$report.$BASHPID"
    echo "$1" | tee -a summary.txt
    flock summary.txt cat summary.txt details.txt >"$draft"
    mv "$draft" "$report"
}

# step SECONDS NAME COMMAND... gives a command that long, or what is left until $deadline.
# While $is_needed, to run out of time is a failure, since that is how a hang looks.
step() {
    local limit=$1 name=$2 began=$SECONDS left=$((deadline - SECONDS)) printed="step.$BASHPID" outcome
    shift 2
    if ((left < 3)); then
        if ((is_needed)); then note "TOO SLOW $name: it was not started"; else note "not run  $name"; fi
        return
    fi
    timeout --kill-after=3 $((limit < left ? limit : left)) "$@" >"$printed" 2>&1 </dev/null
    case $? in
        0) outcome="ok      " ;;
        124 | 137) if ((is_needed || limit < left)); then outcome="TOO SLOW"; else outcome="cut off "; fi ;;
        *) outcome="FAILED  " ;;
    esac
    { printf '\n== %s\n' "$name"; grep -v '^on Plugin' "$printed" | head -c 20000; } | flock summary.txt tee -a details.txt >/dev/null
    rm "$printed"
    note "$outcome $name ($((SECONDS - began)) s)"
}

# A step beside the others that run, once a core is free. `wait` ends them all.
beside() {
    while (($(jobs -rp | wc -l) >= at_once)); do wait -n; done
    step "$@" &
}

# A process for each module, so that a crash or a hang costs only that.
test_modules() {
    local binary=$1 module names
    for module in "${@:2}"; do
        mapfile -t names < <("tests/$binary" --list | sed -n "s/^\(${module}::.*\): test$/\1/p")
        beside 120 "$binary $module" "tests/$binary" --nocapture --test-threads=2 --exact "${names[@]:-no such module}"
    done
}

modules_of() {
    "tests/$1" --list | sed -n 's/::.*: test$//p' | sort -u
}

can_run() {
    [ "$1" != cli ] || ! ./exla plugin list | grep -q '^cpu: not installed'
}

everything() {
    local total="${EXLA_PACK_SECONDS:-525}" name binary
    : >summary.txt >details.txt
    deadline=$((total * 20 / 100)) is_needed=1
    command -v nvidia-smi >/dev/null && step 10 nvidia-smi nvidia-smi
    step 60 devices ./exla devices
    test_modules ops cuda::linear cuda::attention cuda::own
    beside 120 "bf16 against transformers" tests/models --nocapture --ignored decoders_in_bf16
    for name in a_run a_hook a_loop a_loop_that_stops_and_starts_again; do
        beside 30 "$name" tests/runtime --nocapture --exact "basics::$name"
    done
    wait

    # Nothing runs beside a timing. Each part leaves time for those after it.
    deadline=$((total * 65 / 100))
    step 120 "bench gpu_1b" "${speed[@]}" --brief gpu_1b
    step 200 "bench gpu_8b" "${speed[@]}" --brief gpu_8b
    deadline=$((total * 72 / 100)) is_needed=0
    for name in stream_step dispatch host_roundtrip hook smol_shape; do
        step 60 "bench $name" "${speed[@]}" "${with_jax[@]}" --brief "$name"
    done

    deadline=$total
    beside 120 commands ./run commands
    beside 120 "f32 against transformers" tests/models --nocapture --ignored decoders_give
    beside 120 "encoders against sentence-transformers" tests/models --nocapture --ignored encoders_
    for binary in runtime models ops gradients processes cli; do
        can_run "$binary" || { note "not run  $binary: it needs the CPU plugin"; continue; }
        for name in $(modules_of "$binary"); do
            [[ " basics cuda reference " = *" $name "* ]] || test_modules "$binary" "$name"
        done
    done
    wait
    cat summary.txt details.txt >"$report"
    echo "the report is $report"
    ! grep -qE '^(FAILED|TOO SLOW)' summary.txt
}

# The tests of the command line keep to the CPU plugin, so this tries it on the chosen one.
commands() {
    set -ex
    local model="reference/Qwen 3" address
    ./exla compile --stream examples/sum.mlir --output sum.exla
    ./exla inspect sum.exla
    [ "$(seq 4 | ./exla stream sum.exla | tail -1)" = 6 ]
    "$python" -c 'import numpy as np; np.savez("two.npz", np.int32(2), np.int32(3))'
    [ "$(./exla run examples/sum.mlir --input two.npz | tail -1)" = 5 ]
    ./exla generate --model "$model" --prompt "Once upon" --tokens 8
    echo Hello | ./exla chat --model "$model" --tokens 8
    echo "A cat sleeps." | ./exla embed --model reference/MPNet | grep '^\['

    ./exla serve --model "$model" --cache-tokens 16 --listen 127.0.0.1:0 >served.txt 2>&1 &
    trap 'kill %1; cat served.txt' EXIT
    for _ in $(seq 300); do
        address=$(sed -n 's/.*listening on //p' served.txt)
        [ -z "$address" ] || break
        sleep 0.2
    done
    no_proxy=127.0.0.1 "$python" - "$address/v1/completions" "$model" <<'END'
import json, sys
from urllib.request import Request, urlopen
body = json.dumps({"model": sys.argv[2], "prompt": "Once upon", "max_tokens": 8, "ignore_eos": True})
answer = json.load(urlopen(Request(sys.argv[1], body.encode(), {"Content-Type": "application/json"})))
assert answer["usage"]["completion_tokens"] == 8, answer
END
}

all_tests() {
    local path status=0
    for path in tests/*; do
        if can_run "${path#tests/}"; then
            "$path" "$@" || status=1
        else
            echo "skipped the command line's tests: they need the CPU plugin" >&2
        fi
    done
    return "$status"
}

case "${1:-all}" in
    unpack) ;;
    all) everything ;;
    commands) commands ;;
    bench) "${speed[@]}" "${with_jax[@]}" --json "${OUT:-.}/speed.json" "${@:2}" ;;
    tests) all_tests "${@:2}" ;;
    *) echo "usage: ./run [unpack|tests|bench|commands] [ARGUMENT]..." >&2 && exit 2 ;;
esac
