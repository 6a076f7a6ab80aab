//! Weights as other tools leave them: in several files, tied, in 8-bit floats, or in other formats.

use std::fs::File;

use crate::fixtures::{identity, npy, safetensors};
use crate::harness::{Folder, Invocation, exla};

const AFFINE: &str = "[12.0, 27.5]\n";

fn sharded(arguments: &str) -> Invocation {
    let index = r#"{"weight_map": {"h.0.w": "one.safetensors", "h.0.b": "two.safetensors"}}"#;
    exla(arguments)
        .file("model/model.safetensors.index.json", index)
        .file("model/one.safetensors", safetensors(&[("h.0.w", [2.0, 3.0])]))
        .file("model/two.safetensors", safetensors(&[("h.0.b", [10.0, 20.0])]))
}

/// The byte 0x44 is 3 in one type, and 4 in the other.
fn eight_bits(descr: &str, wanted: &str) -> Invocation {
    exla("run p --input b.npy")
        .file("p", identity(&[wanted]))
        .file("b.npy", npy(descr, "()", &[0x44]))
}

cases! {
    an_index_is_read: sharded("run affine.mlir --input model/model.safetensors.index.json --input x.npy").prints(AFFINE);
    a_folder_is_read: sharded("run affine.mlir --input model --input x.npy").prints(AFFINE);
    a_glob_is_read: sharded("run affine.mlir --input model/one.safetensors model/two.safetensors x.npy").prints(AFFINE);
    the_program_may_still_follow_an_input: sharded("run --input model affine.mlir --input x.npy").prints(AFFINE);
    a_folder_without_weights_says_so: exla("run double.mlir --input empty").file("empty/notes", "").fails(&["empty", "no .safetensors"]);

    numpys_e4m3_is_no_e5m2: eight_bits("<V1", "f8E5M2").fails(&["expected f8e5m2[], got f8e4m3fn[]"]);
    numpys_e5m2_is_no_e4m3: eight_bits("<f1", "f8E4M3FN").fails(&["expected f8e4m3fn[], got f8e5m2[]"]);
    plain_bytes_serve_as_e4m3: eight_bits("|V1", "f8E4M3FN").prints("3.0\n");
    plain_bytes_serve_as_e5m2: eight_bits("|V1", "f8E5M2").prints("4.0\n");

    pytorchs_weights_say_what_to_save:
        exla("run double.mlir --input w.pt").file("w.pt", b"PK\x03\x04\0\0w/data.pkl").fails(&["w.pt", "PyTorch", "safetensors.torch"]);
    gguf_weights_say_what_to_use: exla("run double.mlir --input w").file("w", "GGUF1234").fails(&["GGUF", "original .safetensors"]);
}

#[test]
fn our_own_eight_bit_floats_keep_their_types() {
    for (ours, other) in [("f8E4M3FN", "f8E5M2"), ("f8E5M2", "f8E4M3FN")] {
        let folder = eight_bits("|V1", ours).arg("--output=y.npy").prints("");
        folder.exla("run p --input y.npy").shows(&[".0"]);
        folder
            .exla("run q --input y.npy")
            .file("q", identity(&[other]))
            .fails(&["nothing is cast"]);
    }
}

#[test]
fn a_tied_weight_is_named_with_the_keys_that_could_fit() {
    let program = r#"func.func @main(%a: tensor<2xf32> loc("p['embed']"), %b: tensor<2xf32> loc("p['head']"),
        %x: tensor<f32> loc("x")) -> tensor<2xf32> { return %b : tensor<2xf32> }"#;
    let call = exla("run p --input w ten.npy")
        .file("p", program)
        .file("w", safetensors(&[("embed", [1.0, 2.0])]));
    let message = call.finish().stderr;
    assert!(message.contains("no tensor for argument 1 (p['head']) of f32[2]; "), "{message}");
    assert!(
        message.contains("that could fit are embed; ") && !message.contains("arr_0"),
        "{message}"
    );
}

#[test]
fn the_state_may_not_go_where_the_outputs_go() {
    let folder = Folder::new();
    let output = File::create(folder.path("s.npz")).unwrap();
    folder
        .exla("stream sum.mlir --save-state s.npz")
        .stdin("1\n")
        .stdout(output)
        .fails(&["s.npz", "standard output"]);
}
