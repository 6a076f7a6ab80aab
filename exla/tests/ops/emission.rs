//! The StableHLO that a trace becomes.

use exla::prelude::*;
use exla::{Platform, Tracer};

use crate::common::{assert_error, each_cpu_plugin, each_plugin};

fn lowered(function: impl Fn(Expr) -> Expr) -> String {
    format!("{:#}", Tracer::new().trace(function, Typespec::of::<f32>([4])).unwrap())
}

#[test]
fn a_shared_subexpression_is_emitted_once() {
    // As a tree, this would have 2^60 leaves.
    let text = lowered(|x| (0..60).fold(x.tanh(), |x, _| x + x));
    assert_eq!(text.matches("stablehlo.tanh").count(), 1, "{text}");
    assert_eq!(text.matches("stablehlo.add").count(), 60, "{text}");
}

#[test]
fn a_captured_value_is_emitted_once_and_an_unused_one_never() {
    let text = lowered(|x| {
        let shared = x.tanh();
        let _unused = x.cos();
        fori_loop(3, shared, |round, x| cond(round.less(1), || x + shared, || shared))
    });
    assert_eq!(text.matches("stablehlo.tanh").count(), 1, "{text}");
    assert!(!text.contains("stablehlo.cosine"), "{text}");
}

#[test]
fn a_long_chain_is_lowered_and_dropped_on_a_small_stack() {
    let lower = || lowered(|x| (0..100_000).fold(x, |x, _| x.sin()));
    let text = std::thread::Builder::new().stack_size(256 << 10).spawn(lower).unwrap().join();
    assert_eq!(text.unwrap().matches("stablehlo.sine").count(), 100_000);
}

#[test]
fn large_constants_are_written_in_hexadecimal() {
    let text = lowered(|_| constant((0..10_000).map(|k| 1.0 + k as f32 / 7.0).collect::<Vec<_>>()));
    assert!(text.contains("dense<\"0x0000803F"));
    assert!(text.len() < 8 * 10_000 + 1000, "{} bytes", text.len());
}

#[test]
fn a_tracer_gives_the_program_that_a_client_would() {
    let function = |(x, _unused, weights): (Expr, Expr, Expr)| x.matmul(weights).hook("y");
    let x = Typespec::of::<f32>([1, 64]);
    let arguments = (Donate(&x), &x, Lazy(Typespec::of::<f32>([64, 64])));
    let program = Tracer::new().trace(function, &arguments).unwrap();
    assert!(program.to_string().contains("exla.matmul"));
    let plain = Tracer::new().platform(Platform::Cuda).trace(function, &arguments).unwrap();
    assert!(!plain.to_string().contains("exla.matmul"));
    assert_error(Tracer::new().replicas(0).trace(function, &arguments), &["0 replicas"]);
    each_cpu_plugin(|client| {
        let jit = client.jit(function);
        let lowered = jit.with_hook("y", |_: TensorView| ()).lower(&arguments)?;
        assert_eq!(lowered.to_string(), program.to_string());
        assert_eq!(lowered.program().signature(), program.signature());
        Ok(())
    });
}

#[test]
fn an_operation_carries_its_line_also_into_its_gradient() {
    let line = line!() + 1;
    let sine = |x: Expr| x.sin();
    let program = Tracer::new().trace(|x| grad(&x, sine), 1f32).unwrap();
    let text = program.to_string();
    let cosine = text.lines().find(|line| line.contains("stablehlo.cosine")).unwrap();
    assert!(cosine.contains(&format!("loc(\"sin\"({:?}:{line}:", file!())), "{cosine}");
    assert!(!format!("{program:#}").contains(file!()));
}

#[test]
fn the_plugins_errors_point_at_the_users_line() {
    let line = line!() + 1;
    let program = Tracer::new().trace(|x: Expr| x.sin(), 1f32).unwrap();
    // Tracing lets no such mistake through, so it is put in afterwards.
    let wrong = program.to_string().replace("stablehlo.sine", "stablehlo.not");
    each_plugin(|client| {
        assert_error(
            client.compile(&Program::from_text(&wrong)?),
            &[file!(), &format!(":{line}:")],
        );
        Ok(())
    });
}

#[test]
fn code_that_has_moved_to_other_lines_is_not_compiled_again() {
    let here = |x: Expr| subroutine("f", || x.sin() + 1);
    let there = |x: Expr| subroutine("f", || x.sin() + 1);
    let other = |x: Expr| subroutine("f", || x.sin() + 2);
    each_plugin(|client| {
        let folder = tempfile::tempdir()?;
        let start = || {
            Client::builder(client.plugin()).disk_cache(exla::DiskCache::new(folder.path())).build()
        };
        let first = start()?;
        first.jit(here).call(1f32)?;
        first.jit(there).call(1f32)?;
        assert_eq!(first.compile_stats().compiles, 1);
        let second = start()?;
        second.jit(there).call(1f32)?;
        assert_eq!((second.compile_stats().compiles, second.compile_stats().loads), (0, 1));
        second.jit(other).call(1f32)?;
        assert_eq!(second.compile_stats().compiles, 1);
        Ok(())
    });
}
