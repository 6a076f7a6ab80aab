//! XLA's options for one compile beside `XLA_FLAGS`, and a client's threads.

use std::path::Path;

use exla::Platform;
use exla::kernel::Kernel;
use exla::prelude::*;

use crate::child::{Footprint, alone, succeeded, two_sides};
use crate::common::programs::*;
use crate::common::{Outcome, assert_error, each_plugin};

/// The text of the files that XLA dumped whose names have this ending.
fn dumped(folder: &Path, ending: &str) -> Outcome<Vec<String>> {
    let mut texts = Vec::new();
    for entry in std::fs::read_dir(folder)? {
        let path = entry?.path();
        if path.to_string_lossy().ends_with(ending) {
            texts.push(std::fs::read_to_string(path)?);
        }
    }
    Ok(texts)
}

#[test]
fn options_add_to_the_flags_and_never_replace_them() {
    two_sides(
        |_, child| {
            let flags = format!(
                "--xla_dump_to={} --xla_disable_hlo_passes=algsimp",
                child.folder.display()
            );
            succeeded(child.command().env("XLA_FLAGS", flags).spawn()?)
        },
        |plugin, folder| {
            let client = Client::builder(plugin).build()?;
            let elsewhere = folder.join("elsewhere");
            let asking = client
                .with_xla_option("xla_dump_to", elsewhere.display())
                .with_xla_option("xla_disable_hlo_passes", "cse");
            // One pass would merge the two products, and the other the two sines.
            let function = |x: Expr| x.sin() * 3 * 5 - x.sin();
            asking.jit(function).call(Tensor::from([1f32; 3]))?;

            assert!(!elsewhere.exists());
            let [optimized] = &dumped(folder, "after_optimizations.txt")?[..] else { panic!() };
            assert_eq!(optimized.matches(" multiply(").count(), 2, "{optimized}");
            assert_eq!(optimized.matches(" sine(").count(), 2, "{optimized}");
            Ok(())
        },
    );
}

#[test]
fn an_option_is_for_its_own_compiles_only() {
    each_plugin(|client| {
        let folder = tempfile::tempdir()?;
        let dumping = client.with_xla_option("xla_dump_to", folder.path().display());
        assert_eq!(int(&client.jit(add).call((1, 2))?), 3);
        assert_eq!(dumped(folder.path(), "after_optimizations.txt")?.len(), 0);
        assert_eq!(int(&dumping.jit(add).call((1, 2))?), 3);
        assert_eq!(dumped(folder.path(), "after_optimizations.txt")?.len(), 1);

        let compile = |name, value| client.with_xla_option(name, value).jit(add).call((1, 2));
        assert_eq!(int(&compile("xla_backend_optimization_level", "1")?), 3);
        assert_error(compile("xla_no_such_option", "true"), &["xla_no_such_option"]);
        assert_error(compile("xla_backend_optimization_level", "high"), &["high"]);
        Ok(())
    });
}

#[test]
fn a_client_of_one_thread_starts_fewer_and_gives_kernels_one() {
    static THREADS: Kernel = Kernel::new("tests.threads", |x, _| Ok(x.to_vec())).cpu(|call| {
        call.results[0].as_mut_slice()?[0] = call.threads.count() as i32;
        Ok(())
    });
    alone(|client| {
        let builder = || Client::builder(client.plugin());
        assert_error(builder().threads(0).build(), &["at least one thread"]);
        if client.platform() != Platform::Cpu {
            return Ok(());
        }
        let cores = std::thread::available_parallelism()?.get();
        let start = Footprint::now().threads;
        let single = builder().threads(1).build()?;
        let of_single = Footprint::now().threads - start;
        let _usual = builder().build()?;
        let of_usual = Footprint::now().threads - start - of_single;
        assert!(of_single < of_usual, "{of_single} threads against {of_usual}");
        assert_eq!(std::thread::available_parallelism()?.get(), cores);

        let count = |x| THREADS.call::<1>(&[x], &[])[0];
        assert_eq!(int(&single.jit(count).call(0)?), 1);
        assert_eq!(int(&client.jit(count).call(0)?), cores as i32);
        let mut stream = heavy_sum(&single)?.open(4, identity(&single)?)?;
        stream.send(1)?;
        assert_eq!(next(&mut stream)?, 4);
        Ok(())
    });
}

#[test]
fn a_device_that_comes_late_to_a_collective_operation_is_waited_for() {
    // The plugin would abort 40 s after its warning.
    const LATE: std::time::Duration = std::time::Duration::from_secs(43);
    two_sides(
        |client, child| {
            if client.plugin().path() != crate::common::PLUGINS[0].path()
                || client.platform() != Platform::Cpu
            {
                return Ok(());
            }
            let flags = "--xla_cpu_collective_call_warn_stuck_timeout_seconds=1";
            succeeded(child.command().env("XLA_FLAGS", flags).spawn()?)
        },
        |plugin, _| {
            let client = Client::builder(plugin).build()?;
            let sum = |x: Expr| cond(x.greater(1), || x.hook("slow"), || x).all_reduce_sum();
            let function = client.jit(sum).replicas(2);
            let slow = |_: TensorView| std::thread::sleep(LATE);
            assert_eq!(int(&function.with_hook("slow", slow).call_each([1, 2])?[0]), 3);
            assert!(!std::env::var("XLA_FLAGS")?.contains("terminate"));
            Ok(())
        },
    );
}

#[test]
fn opens_that_wait_for_a_pools_compile_take_no_thread_each() {
    alone(|client| {
        let step = |x: Expr, total: Expr, ()| sum(x.hook("x"), total);
        let pool =
            client.step(step, s32(), s32(), ())?.pool((), exla::PoolOptions::new().slots(512))?;
        let before = Footprint::now().threads;
        let mut context = std::task::Context::from_waker(std::task::Waker::noop());
        let mut most = before;
        for _ in 0..300 {
            let options = StreamOptions::new().with_hook("x", |_: TensorView| ());
            drop(std::pin::pin!(pool.with_options(options).open_async(0)).poll(&mut context));
            most = most.max(Footprint::now().threads);
        }
        let cores = std::thread::available_parallelism()?.get();
        assert!(most < before + 32 + 4 * cores, "{most} threads, from {before}");
        Ok(())
    });
}
