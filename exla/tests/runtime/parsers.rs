//! The parsers that we wrote, on seeded mutations of good input: they may refuse, but never panic.
//! `cargo xtask fuzz` runs many more cases.

use exla::files::{TensorFile, save};
use exla::prelude::*;
use exla::{DumpInfo, limits};
use rand::prelude::*;

use crate::common::programs::{ADD, seed, setting};
use crate::common::{Outcome, assert_error, each_cpu_plugin};
use crate::dumps::resealed;

const TEXT: &str = r#"#loc1 = loc("w['a']")
module @m attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 2 : i32} {
  func.func public @main(%a: tensor<2x0xcomplex<f32>> {tf.aliasing_output = 0 : i32, exla.axes = ["é\22", ""]} loc(#loc1),
      %b: tensor<i1> {mhlo.layout_mode = "auto"} loc("b"(#loc1))) -> (tensor<2x0xcomplex<f32>> {jax.result_info = "r"}) attributes {x} { // }
    stablehlo.custom_call @exla_hook(%b) {mhlo.backend_config = {name = "h\\"}} : (tensor<i1>) -> ()
    return %a : tensor<2x0xcomplex<f32>>
  }
}"#;
/// `(x @ w, 2 * x)` over a mesh of two by two, as JAX exports it. `fixtures/README.md` has the script.
const BYTECODE: &[u8] = include_bytes!("../fixtures/sharded.mlirbc");

/// Calls `parse` on mutations, and returns how many it accepted and how many it refused.
fn mutate(good: &[u8], share: usize, mut parse: impl FnMut(&[u8]) -> bool) -> [usize; 2] {
    let pieces: [&[u8]; 12] = [
        b"\"",
        b"\\",
        b"(",
        b"}",
        b"<",
        b"x",
        b"?",
        b"\0",
        b"\xff",
        "é".as_bytes(),
        b"18446744073709551615",
        b"-1",
    ];
    let mut random = StdRng::seed_from_u64(seed());
    let mut counts = [0; 2];
    for _ in 0..setting("EXLA_FUZZ_CASES", 5000) / share {
        let mut bytes = good.to_vec();
        for _ in 0..random.random_range(1..4) {
            let start = random.random_range(0..=bytes.len());
            let end =
                (start + [0, 1, 1, 1, 9, 1 << 20].choose(&mut random).unwrap()).min(bytes.len());
            let from = random.random_range(0..good.len());
            let inserted = match random.random_range(0..4) {
                0 => vec![random.random()],
                1 => good[from..good.len().min(from + 30)].to_vec(),
                2 => pieces.choose(&mut random).unwrap().to_vec(),
                _ => Vec::new(),
            };
            bytes.splice(start..end, inserted);
        }
        counts[usize::from(!parse(&bytes))] += 1;
    }
    counts
}

#[test]
fn mutated_text_and_bytecode_never_panic() {
    for good in [TEXT.as_bytes(), BYTECODE] {
        Program::from_bytes(good).unwrap();
        let counts = mutate(good, 1, |bytes| Program::from_bytes(bytes).is_ok());
        assert!(!counts.contains(&0), "{counts:?}");
    }
}

#[test]
fn mutated_dumps_with_a_right_checksum_never_panic() {
    let dump = resealed(include_bytes!("../fixtures/program-v1.exla"), |_| {});
    let counts = mutate(&dump[..dump.len() - 32], 1, |bytes| {
        DumpInfo::read(&resealed(&dump, |all| *all = bytes.into())).is_ok()
    });
    assert!(!counts.contains(&0), "{counts:?}");
}

#[test]
fn mutated_tensor_files_never_panic() -> Outcome {
    let folder = tempfile::tempdir()?;
    for name in ["a.npy", "a.npz", "a.safetensors"] {
        let path = folder.path().join(name);
        save(&path, Tensor::new([2, 3], &[1.5f32; 6])?)?;
        let counts = mutate(&std::fs::read(&path)?, 5, |bytes| {
            std::fs::write(&path, bytes).unwrap();
            TensorFile::open(&path).and_then(|mut file| file.read("arr_0")).is_ok()
        });
        assert!(!counts.contains(&0), "{name}: {counts:?}");
    }
    Ok(())
}

#[test]
fn random_signatures_are_read_back_however_they_are_spaced() {
    let mut random = StdRng::seed_from_u64(seed());
    for _ in 0..setting("EXLA_FUZZ_CASES", 5000) / 10 {
        let mut spec = || {
            let dims: Vec<usize> =
                (0..random.random_range(0..5)).map(|_| random.random_range(0..200)).collect();
            Typespec::new(*ElementType::ALL.choose(&mut random).unwrap(), dims)
        };
        let specs = [spec(), spec(), spec()];
        let [a, b, c] = specs.each_ref().map(Typespec::mlir);
        let spaced = format!(
            "func.func~@main~(~%a~:~{a}~{{~k~=~\"),{{\"~}}~,~%b~:~{b}~loc~(~\"b\"~)~)~->~(~{c}~)~{{~}}"
        );
        let gaps = [" ", "\r\n", "\t", " // @main(\"\n"];
        let text: String = spaced
            .split('~')
            .flat_map(|token| [token, gaps.choose(&mut random).unwrap()])
            .collect();
        let program = Program::from_text(&text).unwrap();
        assert_eq!(
            program.signature().unwrap().to_string(),
            format!("({}, {}) -> ({})", specs[0], specs[1], specs[2])
        );
    }
}

#[test]
fn bytecode_gives_its_device_counts_and_after_a_compile_its_signature() {
    each_cpu_plugin(|client| {
        let program = Program::from_bytes(BYTECODE)?;
        assert_eq!((program.replicas(), program.partitions()), (1, 4));
        let executable = client.compile(&program)?;
        assert_eq!(
            executable.signature().to_string(),
            "(f32[4,8], f32[8,2]) -> (f32[4,2], f32[4,8])"
        );
        let counting = |dims: [usize; 2]| {
            Tensor::new(dims, &(0..dims[0] * dims[1]).map(|x| x as f32).collect::<Vec<_>>())
        };
        let results = executable.run((counting([4, 8])?, counting([8, 2])?))?.to_host()?;
        assert_eq!(
            results[0].to_vec::<f32>()?,
            [280.0, 308.0, 728.0, 820.0, 1176.0, 1332.0, 1624.0, 1844.0]
        );
        assert!(results[1].to_vec::<f32>()?.into_iter().eq((0..32).map(|x| 2.0 * x as f32)));
        assert!((4..BYTECODE.len()).all(|end| {
            Program::from_bytes(&BYTECODE[..end]).and_then(|cut| client.compile(&cut)).is_err()
        }));
        Ok(())
    });
}

#[test]
fn programs_past_the_limits_are_refused() -> Outcome {
    assert_error(
        Program::from_text(&format!("{ADD} {}", "[".repeat(1 << 20))),
        &["nested brackets", "256"],
    );
    assert_error(
        Program::from_text(&ADD.replace("<i32>", &format!("<{}i32>", "1x".repeat(33)))),
        &["line 1", "axes"],
    );
    let sparse = tempfile::NamedTempFile::new()?;
    sparse.as_file().set_len(limits::PROGRAM_BYTES + 1)?;
    assert_error(Program::from_file(sparse.path()), &["bytes in a program", "limit"]);
    Ok(())
}
