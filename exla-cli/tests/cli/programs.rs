//! Program files: the forms that work, and those that must name their fix.

use crate::fixtures::{DOUBLE, DOUBLED, cut, identity, vector};
use crate::harness::{Invocation, assert_has, exla};

/// `DOUBLE` as a portable artifact of StableHLO 1.0.0.
const BYTECODE: &[u8] = include_bytes!("double.mlirbc");

fn run(program: impl AsRef<[u8]>) -> Invocation {
    exla("run p.mlir --input x.npy").file("p.mlir", program)
}

/// `DOUBLE`, with another operation on its third line.
fn with_operation(operation: &str) -> Invocation {
    run(DOUBLE.replace("stablehlo.add %arg0, %arg0 : tensor<2xf32>", operation))
}

fn custom_call(target: &str) -> Invocation {
    with_operation(&format!(
        "stablehlo.custom_call @{target}(%arg0) : (tensor<2xf32>) -> tensor<2xf32>"
    ))
}

const GENERIC: &str = r#""builtin.module"() ({
  "func.func"() <{function_type = (tensor<2xf32>) -> tensor<2xf32>, sym_name = "main"}> ({
  ^bb0(%x: tensor<2xf32>):
    %0 = "stablehlo.add"(%x, %x) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
    "func.return"(%0) : (tensor<2xf32>) -> ()
  }) : () -> ()
}) : () -> ()"#;

const HUGE_RESULT: &str = "func.func @main() -> tensor<200000000000xf32> {
  %0 = stablehlo.iota dim = 0 : tensor<200000000000xf32>
  return %0 : tensor<200000000000xf32>
}";

/// XLA's `TopK` takes a tuple for granted.
const CRASHING: &str = "func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = stablehlo.custom_call @TopK(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}";

const SPREAD: &str = r#"module attributes {mhlo.num_partitions = 2 : i32, mhlo.num_replicas = 2 : i32} {
  func.func @main(%x: tensor<2xf32> {mhlo.sharding = "{devices=[2]<=[2]}"}) -> (tensor<2xf32> {mhlo.sharding = "{devices=[2]<=[2]}"}) {
    %0 = stablehlo.add %x, %x : tensor<2xf32>
    return %0 : tensor<2xf32>
  }
}"#;

cases! {
    crlf_runs: run(DOUBLE.replace('\n', "\r\n")).prints(DOUBLED);
    a_byte_order_mark_runs: run(format!("\u{feff}{DOUBLE}")).prints(DOUBLED);
    no_final_newline_runs: run(DOUBLE.trim_end()).prints(DOUBLED);
    a_comment_may_hold_anything: run(format!("// é \" {{ stablehlo.outfeed @main\n{DOUBLE}")).prints(DOUBLED);
    the_generic_form_runs: run(GENERIC).prints(DOUBLED);
    bytecode_runs_whatever_it_is_called: run(BYTECODE).prints(DOUBLED);
    bytecode_is_inspected: exla("inspect p").file("p", BYTECODE).shows(&["MLIR bytecode", "arguments: 1\n  0  f32[2]"]);
    a_program_may_take_and_give_nothing: exla("run p").file("p", identity(&[])).prints("");
    a_program_may_come_from_standard_input: exla("run /dev/stdin --input x.npy").stdin(DOUBLE).prints(DOUBLED);
    paths_may_have_spaces_and_accents: exla("run --input x.npy")
        .arg("mes modèles/à deux.mlir")
        .file("mes modèles/à deux.mlir", DOUBLE)
        .prints(DOUBLED);

    a_missing_program_is_named: exla("run absent.mlir").fails(&["absent.mlir", "No such file"]);
    an_empty_program_says_so: run("").fails(&["p.mlir", "empty"]);
    cut_off_text_gives_the_line: run(cut(DOUBLE, 12)).fails(&["p.mlir", "line 4", "cut off"]);
    cut_off_bytecode_says_so: run(cut(BYTECODE, 20)).fails(&["p.mlir", "cut off"]);
    a_tensor_file_is_no_program: exla("run x.npy").fails(&["x.npy", "neither StableHLO"]);
    utf_16_says_to_save_as_utf_8: run(b"\xff\xfem\0o\0d\0").fails(&["p.mlir", "UTF-16", "UTF-8"]);
    a_no_break_space_is_shown: run(DOUBLE.replace("%0 =", "%0\u{a0}=")).fails(&["line 3", r"'\u{a0}'"]);
    colour_codes_are_not_taken_for_a_cut:
        run(DOUBLE.replace("return", "\x1b[31mreturn\x1b[0m")).fails(&["line 4", r"'\u{1b}'"]);
    a_program_needs_main: run(DOUBLE.replace("@main", "@other")).fails(&["p.mlir", "@main"]);
    hlo_says_what_to_save: run("HloModule jit_f\n").fails(&["HLO", "as_text()"]);
    an_unknown_operation_gives_the_line:
        with_operation("stablehlo.twice %arg0 : tensor<2xf32>").fails(&["p.mlir", "line 3", "stablehlo.twice"]);
    an_unsupported_type_is_named: run(identity(&["2xi4"])).fails(&["line 1", "`i4`"]);
    an_unknown_custom_call_is_named: custom_call("elsewhere").fails(&["p.mlir", "elsewhere"]);

    infeed_points_to_streams:
        with_operation(r#""stablehlo.infeed"(%t) : (!stablehlo.token) -> tensor<2xf32>"#)
            .fails(&["line 3", "infeed", "stream"]);
    outfeed_points_to_hooks:
        with_operation(r#""stablehlo.outfeed"(%arg0, %t) : (tensor<2xf32>, !stablehlo.token) -> !stablehlo.token"#)
            .fails(&["line 3", "outfeed", "exla_hook"]);
    lapack_points_to_another_platform: custom_call("lapack_spotrf_ffi").fails(&["line 3", "lapack", r#"platforms=["tpu"]"#]);
    python_callbacks_point_to_hooks: custom_call("xla_ffi_python_cpu_callback").fails(&["Python", "exla_hook"]);
    several_platforms_say_to_export_for_one:
        run(DOUBLE.replace("@main(", r#"@main(%p: tensor<i32> {jax.global_constant = "_platform_index"}, "#))
            .fails(&["_platform_index", "one platform"]);
    symbolic_shapes_say_to_fix_them: run(identity(&["?xf32"])).fails(&["symbolic", "fixed shapes"]);
    a_serialized_export_says_to_save_the_module:
        run([b"\x30\0\0\0\0\0\x2a\0", BYTECODE, b"\0\0"].concat()).fails(&["Exported.serialize()", "mlir_module()"]);
    a_dropped_argument_says_to_keep_it:
        exla("run double.mlir --input x.npy --input ten.npy").fails(&["ten.npy", "too many", "keep_unused=True"]);

    onnx_says_what_to_export: run(b"\x08\x09\x12\x07pytorch\x1a\0").fails(&["p.mlir", "ONNX", "as StableHLO"]);
    gguf_says_what_it_holds: run(b"GGUF\x03\0\0\0").fails(&["GGUF", "weights only"]);
    a_pytorch_archive_says_what_to_export: run(b"PK\x03\x04\0\0model/data.pkl").fails(&["PyTorch", "torch_xla"]);
    resource_constants_say_what_to_export:
        with_operation("stablehlo.constant dense_resource<__elided__> : tensor<2xf32>").fails(&["p.mlir", "dense_resource", "as arguments"]);
    a_right_program_passes_its_check: exla("run double.mlir --input x.npy --check").prints(DOUBLED);
    replicas_and_partitions_go_together: exla("run p --input x.npy ten.npy")
        .file("ten.npy", vector(&[10.0, 20.0]))
        .file("p", SPREAD)
        .prints("[2.0, 5.0]\n[20.0, 40.0]\n");
    endless_brackets_are_refused: exla("run p").file("p", HUGE_RESULT.replace("0xf32", "0x0xf32")).fails(&["empty arrays"]);

    a_result_too_large_for_memory_is_an_error: exla("run p --output y.npy")
        .file("p", HUGE_RESULT)
        .with_memory(256 << 30)
        .fails(&["out of memory"]);
    a_tensor_past_the_limit_gives_the_line: run(identity(&["4294967296x4294967296xf32"])).fails(&["p.mlir", "line 1"]);
}

#[test]
fn a_crash_of_the_plugin_names_the_program() {
    let ended = exla("run p.mlir --input x.npy").file("p.mlir", CRASHING).finish();
    // The plugin's own last words come first.
    let last_line = ended.stderr.lines().last().unwrap_or_default();
    assert_has(last_line, &["error: p.mlir: the plugin crashed (SIGABRT)"]);
    assert_eq!(ended.code, Some(1));
}
