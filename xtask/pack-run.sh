#!/usr/bin/env bash
# Runs the packed tests and the benchmark. It needs no Rust and no network.
#
#   ./run                         everything, the most basic first, with one report
#   ./run tests|bench [ARGUMENT]  the tests or the benchmark alone, with no limit of time
#   ./run unpack
#
# The plugin is CUDA, from the installed JAX, unless EXLA_PLUGIN names another. The tests also use
# the CPU plugin if it is installed: ./exla plugin install cpu --wheel FILE
set -uo pipefail
cd "$(dirname "$0")" || exit
tar -xzf programs.tar.gz --no-overwrite-dir || exit
export EXLA_OFFLINE=1 EXLA_PLUGIN="${EXLA_PLUGIN:-cuda}" EXLA_TEST_BINARY="$PWD/exla"
export RUST_BACKTRACE=0 TF_CPP_MIN_LOG_LEVEL=2

python="${EXLA_PYTHON:-python3}"
report="${OUT:-.}/report.txt"
speed=(./speed --exla exla --script jax_rows.py --torch-python "$python")
if "$python" -c 'import importlib.util as u; exit(not u.find_spec("jax"))' 2>/dev/null; then
    speed+=(--python "$python")
fi
summary=()
status=0

# The summary comes first, and then what each step printed. It is whole after every step.
write_report() {
    { printf '%s\n' "${summary[@]}"; cat details.txt; } >"$report"
}

note() {
    summary+=("$1")
    echo "$1"
    write_report
}

# step SECONDS NAME COMMAND... gives a command that long, or what is left until $deadline.
step() {
    local limit=$1 name=$2 began=$SECONDS left=$((deadline - SECONDS)) outcome
    shift 2
    if ((left < 3)); then
        note "not run  $name"
        return
    fi
    timeout --kill-after=3 $((limit < left ? limit : left)) "$@" >step.txt 2>&1 </dev/null
    case $? in
        0) outcome="ok      " ;;
        124 | 137) if ((limit < left)); then outcome="TOO SLOW" status=1; else outcome="cut off "; fi ;;
        *) outcome="FAILED  " status=1 ;;
    esac
    { printf '\n== %s\n' "$name"; grep -v '^on Plugin' step.txt | head -c 20000; } >>details.txt
    note "$outcome $name ($((SECONDS - began)) s)"
}

# A process for each module, so that a crash or a hang costs only that.
test_modules() {
    local binary=$1 module names
    for module in "${@:2}"; do
        mapfile -t names < <("tests/$binary" --list | sed -n "s/^\(${module}::.*\): test$/\1/p")
        step 90 "$binary $module" "tests/$binary" --nocapture --exact "${names[@]:-no such module}"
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
    local first=(transfers streams hooks lazy updates sharing)
    : >details.txt
    deadline=$total
    command -v nvidia-smi >/dev/null && step 10 nvidia-smi nvidia-smi
    step 60 devices ./exla devices
    for name in a_run a_hook a_loop a_loop_that_stops_and_starts_again; do
        step 30 "$name" tests/runtime --nocapture --exact "basics::$name"
    done

    # Each part leaves time for those after it.
    deadline=$((total * 30 / 100))
    test_modules runtime "${first[@]}"
    deadline=$((total * 70 / 100))
    step 30 "bench stream_step" "${speed[@]}" --brief stream_step
    step 150 "bench smol_shape" "${speed[@]}" --brief smol_shape
    for name in decode dispatch host_roundtrip hook stream_large stream_shared pool_filters; do
        step 45 "bench $name" "${speed[@]}" --brief "$name"
    done
    deadline=$total
    for binary in runtime ops gradients processes cli; do
        can_run "$binary" || { note "not run  $binary: it needs the CPU plugin"; continue; }
        for name in $(modules_of "$binary"); do
            [[ "$binary" = runtime && " basics ${first[*]} " = *" $name "* ]] || test_modules "$binary" "$name"
        done
    done
    echo "the report is $report"
}

case "${1:-all}" in
    unpack) ;;
    all) everything ;;
    bench) "${speed[@]}" --json "${OUT:-.}/speed.json" "${@:2}" || status=1 ;;
    tests)
        for path in tests/*; do
            if can_run "${path#tests/}"; then
                "$path" "${@:2}" || status=1
            else
                echo "skipped the command line's tests: they need the CPU plugin" >&2
            fi
        done
        ;;
    *) echo "usage: ./run [unpack|tests|bench] [ARGUMENT]..." >&2 && status=2 ;;
esac
exit "$status"
