//! State, constants and the ways in which a stream ends.

use crate::fixtures::*;
use crate::harness::{closed_pipe, exla, full_disk};

const COUNTER: &str = "func.func @main(%n: tensor<i32>) -> (tensor<i32>, tensor<i32>) {
  %one = stablehlo.constant dense<1> : tensor<i32>
  %0 = stablehlo.add %n, %one : tensor<i32>
  return %n, %0 : tensor<i32>, tensor<i32>
}";

/// What JAX makes of a step that does not use its state.
const DROPPED_STATE: &str = "func.func @main(%x: tensor<f32>) -> (tensor<f32>, tensor<f32>) {
  return %x, %x : tensor<f32>, tensor<f32>
}";

#[test]
fn each_output_comes_before_more_input_is_given() {
    let mut running = exla("stream sum.mlir").interactive();
    running.step("1", &["1.0"]);
    running.step("2", &["3.0"]);
    running.close_input();
    running.finish().printed("");
}

#[test]
fn many_lines_keep_their_order() {
    let sums: String = (1..=5000).map(|sum| format!("{sum}.0\n")).collect();
    exla("stream sum.mlir").stdin("1\n".repeat(5000)).prints(&sums);
}

#[test]
fn one_file_may_be_both_the_first_and_the_last_state() {
    for name in ["s.npy", "s.npz", "s.safetensors"] {
        let folder =
            exla("stream sum.mlir --save-state").arg(name).stdin("1\n2\n").prints("1.0\n3.0\n");
        let again = folder.exla(&format!("stream sum.mlir --state {name} --save-state {name}"));
        assert_eq!(again.stdin("4\n").prints("7.0\n").saved_sum(name), 7.0);
    }
}

#[test]
fn no_input_saves_the_first_state() {
    let folder = exla("stream sum.mlir --state ten.npy --save-state s.npz").prints("");
    assert_eq!(folder.saved_sum("s.npz"), 10.0);
}

#[test]
fn a_bad_line_keeps_the_outputs_and_the_state_before_it() {
    let folder = exla("stream sum.mlir --save-state s.npz")
        .stdin("1\n2\n[3]\n4\n")
        .fails_after("1.0\n3.0\n", &["line 3", "input 0 (x)"]);
    assert_eq!(folder.saved_sum("s.npz"), 3.0);
}

#[test]
fn a_closed_pipe_ends_the_stream_and_saves_the_state() {
    let folder = exla("stream sum.mlir --save-state s.npz")
        .stdin("1\n".repeat(1_000_000))
        .stdout(closed_pipe())
        .fails_after("", &["standard output", "Broken pipe"]);
    assert!((1.0..1e6).contains(&folder.saved_sum("s.npz")));
}

#[test]
fn a_full_disk_ends_a_stream_whose_input_stays_open() {
    let mut running = exla("stream sum.mlir").stdout(full_disk()).interactive();
    running.step("1", &[]);
    let ended = running.finish();
    assert_eq!(ended.code, Some(1));
    crate::harness::assert_has(&ended.stderr, &["standard output", "No space left"]);
}

cases! {
    state_and_constants_come_from_files:
        exla("stream weighted.mlir --state ten.npy --const w.npy").file("w.npy", scalar(2.0)).stdin("1\n2\n").prints("12.0\n16.0\n");
    one_file_may_name_both_state_and_constants: exla("stream weighted.mlir --state all.npz --const all.npz")
        .file("all.npz", npz(&[("w", scalar(2.0)), ("sum", scalar(5.0))]))
        .stdin("1\n")
        .prints("7.0\n");
    a_step_may_have_no_inputs: exla("stream p --inputs 0").file("p", COUNTER).stdin("[]\n[]\n").prints("0\n1\n");
    a_step_may_have_no_outputs: exla("stream p --inputs 0 --outputs 0").file("p", identity(&["f32"])).stdin("[]\n").prints("[]\n");

    missing_constants_are_named: exla("stream weighted.mlir").stdin("1\n").fails(&["--const", "constant 0 (w)"]);
    a_state_of_the_wrong_shape_is_named:
        exla("stream sum.mlir --state x.npy --save-state s.npz").fails(&["--state", "x.npy", "expected f32[], got f32[2]"]);
    an_unwritable_state_fails_before_any_step: exla("stream sum.mlir --save-state no/s.npz").stdin("1\n").fails(&["no/s.npz"]);
    a_state_on_a_full_disk_is_an_error: exla("stream sum.mlir --save-state s.npz")
        .link("s.npz", "/dev/full")
        .stdin("1\n")
        .fails_after("1.0\n", &["s.npz", "No space left"]);
    a_dropped_state_says_to_keep_it: exla("stream p").file("p", DROPPED_STATE).fails(&["too few arguments", "keep_unused=True"]);
    too_many_outputs_are_counted: exla("stream sum.mlir --outputs 3").fails(&["sum.mlir", "2 results", "3 outputs"]);
    bytecode_is_no_step: exla("stream p").file("p", include_bytes!("double.mlirbc")).fails(&["text", "mlir_module()"]);
    a_state_too_large_for_memory_is_an_error: exla("stream p --save-state s.npz")
        .file("p", identity(&["f32", "200000000000xf32"]))
        .with_memory(256 << 30)
        .fails(&["--state", "out of memory"]);
}
