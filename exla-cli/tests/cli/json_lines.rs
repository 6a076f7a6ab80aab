//! The lines that `stream` reads and prints.

use crate::fixtures::identity;
use crate::harness::{Invocation, exla};

/// Feeds a step that returns its inputs, which have these types.
fn echo(types: &[&str], lines: impl AsRef<[u8]>) -> Invocation {
    let count = types.len();
    exla(&format!("stream p --inputs {count} --outputs {count}"))
        .file("p", identity(types))
        .stdin(lines)
}

#[track_caller]
fn round_trip(types: &[&str], lines: &str) {
    echo(types, lines).prints(lines);
}

cases! {
    floats_may_be_written_any_way: echo(&["f32"], "1\n1e3\n-2.5E-1\n -0.0 \n").prints("1.0\n1000.0\n-0.25\n-0.0\n");
    whole_floats_serve_as_integers: echo(&["i32"], "2.0\n1e3\n").prints("2\n1000\n");
    crlf_blank_lines_and_no_final_newline_work: echo(&["i32"], "\u{feff}1\r\n\r\n \t\n\n2\r\n3").prints("1\n2\n3\n");
    no_lines_give_no_lines: echo(&["i32"], "").prints("");
    non_finite_floats_are_strings: round_trip(&["3xf32"], "[\"NaN\", \"Infinity\", \"-Infinity\"]\n");
    floats_keep_every_digit: round_trip(&["f32", "f64"], "[0.1, 0.30000000000000004]\n[3.4028235e38, 5e-324]\n");
    wide_integers_keep_every_digit: round_trip(&["i64", "ui64"], "[-9223372036854775808, 18446744073709551615]\n");
    small_floats_pass: round_trip(&["f16", "bf16", "f8E4M3FN", "f8E5M2"], "[0.5, -2.0, 448.0, 1.5]\n");
    complex_numbers_are_pairs: round_trip(&["2xcomplex<f32>"], "[[1.0, -2.0], [\"NaN\", 0.5]]\n");
    several_values_are_an_array: round_trip(&["2x2xi8", "i1"], "[[[1, 2], [3, -4]], true]\n");
    empty_tensors_pass: round_trip(&["0xf32", "2x0xi32"], "[[], [[], []]]\n");
    no_values_are_an_empty_array: round_trip(&[], "[]\n[]\n");

    blank_lines_count_in_an_error: echo(&["i32"], "1\n\nten\n2\n").fails_after("1\n", &["standard input, line 3", "ten"]);
    a_cut_off_line_is_an_error: echo(&["2xi32"], "[1, 2]\n[3,").fails_after("[1, 2]\n", &["line 2", "EOF"]);
    two_values_on_a_line_are_an_error: echo(&["i32"], "1 2\n").fails(&["line 1", "not one JSON value"]);
    bytes_that_are_no_text_are_an_error: echo(&["i32"], b"\xff\xfe1\0\n").fails(&["line 1", "not one JSON value"]);
    bare_non_finite_floats_are_read_as_python_writes_them:
        echo(&["f32", "3xf32"], "[NaN,[ -Infinity, \"NaN\", Infinity ]]\n").prints("[\"NaN\", [\"-Infinity\", \"NaN\", \"Infinity\"]]\n");
    a_bare_nan_is_no_integer: echo(&["i32"], "NaN\n").fails(&["line 1", "expected a number", "NaN"]);
    endless_brackets_are_refused: echo(&["100000000000x0xf32"], "").fails(&["empty arrays", "limit"]);
    null_is_no_number: echo(&["f32"], "null\n").fails(&["line 1", "expected a number, got null"]);
    a_number_is_no_boolean: echo(&["i1"], "1\n").fails(&["line 1", "true or false"]);
    a_fraction_is_no_integer: echo(&["i32"], "1.5\n").fails(&["line 1", "1.5", "s32"]);
    an_integer_must_fit: echo(&["ui8"], "256\n").fails(&["line 1", "256", "range of u8"]);
    a_float_must_fit: echo(&["f16"], "70000\n").fails(&["line 1", "70000", "range of f16"]);
    a_complex_number_needs_both_parts: echo(&["complex<f32>"], "1\n").fails(&["line 1", "[re, im]"]);
    a_ragged_array_names_its_input: echo(&["i32", "2x2xi32"], "[0, [[1, 2], [3]]]\n")
        .fails(&["line 1", "input 1", "s32[2,2]", "expected an array of 2, got an array of 1"]);
    too_few_values_are_counted: echo(&["i32", "i32"], "[1]\n").fails(&["line 1", "2 inputs", "array of 1"]);
    deep_nesting_is_an_error:
        echo(&["i32"], "[".repeat(100_000) + &"]".repeat(100_000)).fails(&["line 1", "expected a number, got an array"]);
    an_over_long_line_is_an_error:
        echo(&["i32"], format!("1\n{}", "7".repeat(2 << 20))).fails_after("1\n", &["line 2", "longer than"]);
}
