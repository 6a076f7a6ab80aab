//! Reading `.npy`, `.npz` and `.safetensors`, and matching their keys to arguments.

use zip::CompressionMethod::Deflated;

use crate::fixtures::*;
use crate::harness::{Invocation, exla};

/// Passes a file through a program that takes these types.
fn read(types: &[&str], file: Vec<u8>) -> Invocation {
    exla("run p.mlir --input data").file("p.mlir", identity(types)).file("data", file)
}

/// Runs `x * w + b` on a file of weights and `x.npy`.
fn weights(file: Vec<u8>) -> Invocation {
    exla("run affine.mlir --input weights --input x.npy").file("weights", file)
}

fn pair() -> Vec<u8> {
    vector(&[1.0, 2.5])
}

/// Changes the last byte of the data of `pair()`.
fn damaged(mut archive: Vec<u8>) -> Vec<u8> {
    let start = archive.windows(8).position(|window| window == floats(&[1.0, 2.5])).unwrap();
    archive[start + 7] ^= 1;
    archive
}

const B: [f32; 2] = [100.0, 200.0];
const W: [f32; 2] = [3.0, 4.0];
const AFFINE: &str = "[103.0, 210.0]\n";
const FORTRAN: &str = "{'descr': '|u1', 'fortran_order': True, 'shape': (2, 3, 2), }";

cases! {
    a_compressed_archive_is_read: read(&["2xf32"], archive(&[("arr_0", pair())], Deflated)).prints("[1.0, 2.5]\n");
    fortran_order_is_transposed:
        read(&["2x3x2xui8"], npy_with_header(FORTRAN, &[0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11]))
            .prints("[[[0, 1], [2, 3], [4, 5]], [[6, 7], [8, 9], [10, 11]]]\n");
    big_endian_is_swapped: read(&["2xi16"], npy(">i2", "(2,)", &[1, 2, 0xff, 0xfe])).prints("[258, -2]\n");
    big_endian_complex_is_swapped_by_part:
        read(&["complex<f32>"], npy(">c8", "()", &[1f32.to_be_bytes(), 2f32.to_be_bytes()].concat()))
            .prints("[1.0, 2.0]\n");
    a_scalar_is_read: read(&["f32"], scalar(0.1)).prints("0.1\n");
    an_empty_tensor_is_read: read(&["2x0xf32"], npy("<f4", "(2, 0)", &[])).prints("[[], []]\n");
    bf16_is_a_two_byte_void: read(&["2xbf16"], npy("<V2", "(2,)", &[0x80, 0x3f, 0x20, 0xc0])).prints("[1.0, -2.5]\n");
    booleans_are_read: read(&["2xi1"], npy("|b1", "(2,)", &[1, 0])).prints("[true, false]\n");
    positions_sort_as_numbers: {
        let keys: Vec<_> = (0..11).map(|position| format!("arr_{position}")).collect();
        let arrays: Vec<_> = keys.iter().zip(0u8..).map(|(key, n)| (&**key, npy("|u1", "()", &[n]))).collect();
        read(&["ui8"; 11], npz(&arrays)).prints("0\n1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n")
    };
    a_file_may_be_a_pipe: {
        let mut running = exla("run p --input /dev/stdin").file("p", identity(&["2xui8"])).interactive();
        running.send(&npy("|u1", "(2,)", &[7, 8]));
        running.close_input();
        running.finish().printed("[7, 8]\n")
    };

    safetensors_keys_fit_names: weights(safetensors(&[("h.0.w", W), ("h.0.b", B)])).prints(AFFINE);
    keys_may_be_whole_paths: weights(npz(&[("p/h/0/w", vector(&W)), ("p/h/0/b", vector(&B))])).prints(AFFINE);
    spare_keys_are_ignored: weights(safetensors(&[("h.0.w", W), ("h.0.b", B), ("h.1.b", W)])).prints(AFFINE);
    several_files_follow_one_another: weights(npz(&[("arr_0", vector(&B)), ("arr_1", vector(&W))])).prints(AFFINE);

    f64_for_f32_says_how_to_save_it: exla("run double.mlir --input wide.npy --output y.npy")
        .file("wide.npy", npy("<f8", "(2,)", &[0; 16]))
        .fails(&["wide.npy", "argument 0 (x)", "expected f32[2], got f64[2]", "astype(np.float32)"]);
    the_same_size_in_another_shape_is_refused:
        read(&["1x2xf32"], npz(&[("arr_0", pair())])).fails(&["data", "argument 0", "expected f32[1,2], got f32[2]"]);
    no_input_names_the_argument: exla("run double.mlir").fails(&["argument 0 (x)", "f32[2]", "no file"]);
    too_few_positions_name_the_last: weights(pair()).fails(&["no tensor for argument 2 (x) of f32[2];"]);
    a_gap_in_the_positions_is_named:
        read(&["2xf32"; 2], npz(&[("arr_0", pair()), ("arr_2", pair())])).fails(&["data", "no arr_1"]);
    a_missing_key_lists_the_names: exla("run affine.mlir --input w")
        .file("w", safetensors(&[("h.0.w", W), ("h.0.bias", B), ("x", B)]))
        .fails(&["argument 0 (p['h'][0]['b'])", "h.0.bias, h.0.w, x"]);
    a_missing_key_is_not_blamed_on_a_position:
        weights(safetensors(&[("h.0.w", W)])).fails(&["1 of these", "argument 0 (p['h'][0]['b'])"]);
    named_keys_for_a_nameless_program_say_how_to_get_names:
        read(&["2xf32"], safetensors(&[("x", W)])).fails(&["records no names", "arr_0", "debug_info=True"]);
    two_keys_for_one_argument_are_ambiguous:
        weights(safetensors(&[("h.0.w", W), ("h.0.b", B), ("p.h.0.b", B)]))
            .fails(&["ambiguous", "\"h.0.b\"", "\"p.h.0.b\""]);
    one_key_for_two_arguments_is_ambiguous: exla("run p --input w")
        .file("p", r#"func.func @main(%a: tensor<2xf32> loc("a['w']"), %b: tensor<2xf32> loc("b['w']")) { return }"#)
        .file("w", safetensors(&[("w", W)]))
        .fails(&["ambiguous", "a['w']", "b['w']"]);

    a_missing_file_is_named: exla("run double.mlir --input absent.npy").fails(&["absent.npy", "No such file"]);
    an_empty_file_says_so: read(&["2xf32"], Vec::new()).fails(&["data", "empty"]);
    text_is_no_tensor_file: read(&["2xf32"], b"1.0,2.5\n3.0,4.0\n".into()).fails(&["data", "not an .npy"]);
    an_endless_device_is_refused_at_once:
        exla("run double.mlir --input /dev/zero").with_file_size(16 << 20).fails(&["/dev/zero", "not an .npy"]);
    pickled_objects_are_refused: read(&["f32"], npy("|O", "()", b"pickle")).fails(&["data", "|O", "not supported"]);
    an_array_cut_in_its_header_says_so: read(&["2xf32"], cut(pair(), 100)).fails(&["data", "cut off"]);
    an_array_cut_in_its_data_says_so: read(&["2xf32"], cut(pair(), 1)).fails(&["data", "8 bytes", "only 7"]);
    a_cut_off_archive_says_so: read(&["2xf32"], cut(npz(&[("arr_0", pair())]), 30)).fails(&["data", "cut off"]);
    a_damaged_archive_fails_its_checksum:
        read(&["2xf32"], damaged(npz(&[("arr_0", pair())]))).fails(&["data", "arr_0", "checksum"]);
    cut_off_safetensors_say_so: read(&["2xf32"], cut(safetensors(&[("arr_0", W)]), 1)).fails(&["data", "cut off"]);
    an_array_may_not_claim_more_than_it_holds:
        read(&["200000000000xf32"], npy("<f4", "(200000000000,)", &[0; 8])).fails(&["data", "claims", "only 8"]);
    a_shape_may_not_overflow:
        read(&["2xf32"], npy("<f4", "(4294967296, 4294967296)", &[0; 8])).fails(&["data", "claims"]);
    a_safetensors_header_may_not_claim_more_than_it_holds:
        read(&["2xf32"], [&u64::MAX.to_le_bytes()[..], b"{}"].concat()).fails(&["data", "claims"]);
}
