//! The rows about how the runtime behaves: its tails, its idling and how its costs grow.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Result, ensure};
use exla::prelude::*;

use crate::calls::totaller;
use crate::harness::{Bench, again, filled, time};
use crate::report::quantile;
use crate::settings::on_one_core;
use crate::streams::{Sum, in_turn};

fn chain(length: usize) -> impl Fn(Expr) -> Expr {
    move |first| (0..length / 2).fold(first, |x, _| (x * first).tanh())
}

/// Tracing, emitting and dropping a chain of operations.
pub fn trace(bench: &mut Bench) -> Result<()> {
    let client = bench.client.clone();
    let lower = |length| {
        time(1, || {
            let lowered = client.jit(chain(length)).lower(filled(0.0))?;
            ensure!(lowered.used_inputs()[0].depth == length);
            Ok(())
        })
    };
    let contenders = &mut [
        ("exla", &mut (|| lower(100_000)) as _),
        ("ten_short_chains", &mut (|| Ok(10.0 * lower(10_000)?)) as _),
        ("one_second", &mut (|| Ok(1e6)) as _),
    ];
    bench
        .race("trace_100k", contenders, &[])?
        .at_most(1.0, "one_second")
        .at_most(LINEAR, "ten_short_chains");
    Ok(())
}

/// Single steps, each timed: alone, and while another thread compiles.
pub fn latency(bench: &mut Bench) -> Result<()> {
    let client = bench.client.clone();
    let mut sum = Sum::small(&bench.client)?;
    let done = AtomicBool::new(false);
    let mut measure = |row| -> Result<()> {
        sum.advance()?;
        let mut times = Vec::with_capacity(1 << 22);
        let start = std::time::Instant::now();
        while start.elapsed() < Duration::from_secs(2) && times.len() < times.capacity() {
            times.push(time(1, || sum.advance())?);
        }
        bench.record(
            row,
            [("median", 0.5), ("p99", 0.99), ("max", 1.0)]
                .map(|(name, share)| (name, quantile(&times, share))),
        );
        Ok(())
    };
    measure("step_alone")?;
    std::thread::scope(|scope| {
        let mut lengths = (200..).step_by(2).take_while(|_| !done.load(Relaxed));
        let compiles = scope.spawn(move || {
            lengths.try_for_each(|length| {
                client.jit(chain(length)).lower(filled(0.0))?.compile().map(drop)
            })
        });
        let measured = measure("step_by_compile");
        done.store(true, Relaxed);
        measured.and(Ok(compiles.join().expect("the compiles")?))
    })
}

/// The share of a core, in percent, that the process uses with a stream open and waiting.
pub fn idle(bench: &mut Bench) -> Result<()> {
    let used = || {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the call only writes `time`.
        unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &raw mut time) };
        time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
    };
    let mut sum = Sum::small(&bench.client)?;
    sum.advance()?;
    let before = used();
    std::thread::sleep(Duration::from_secs(2));
    bench
        .record("idle_percent", [("exla", (used() - before) / 2.0 * 100.0), ("one_percent", 1.0)])
        .at_most(1.0, "one_percent");
    sum.advance()
}

/// The default spinning against none, with a heavy step and with a light one.
pub fn spinning(bench: &mut Bench) -> Result<()> {
    let cores = std::thread::available_parallelism()?.get();
    for (weight, size, steps) in [("heavy", 384, 30), ("light", 4, 1000)] {
        let identity = bench.client.jit(|()| eye::<f32>(size)).call(())?;
        let multiply =
            |x: Expr, power: Expr, by: Expr| ((power.matmul(by) * x).sum(..), power.matmul(by));
        let step = bench.client.step(multiply, 1.0f32, &identity, &identity)?;
        let stepper = |options| -> Result<_> {
            let mut stream = step.with_options(options).open(&identity, &identity)?;
            Ok(move || {
                time(steps, || {
                    stream.send(1.0f32)?;
                    crate::harness::check(stream.recv()?.as_slice()?, size as f32)
                })
            })
        };
        let mut exla = stepper(StreamOptions::new())?;
        let mut sleeping = stepper(StreamOptions::new().spin(Duration::ZERO))?;
        let row = format!("spin_{weight}_{cores}_cores");
        bench
            .race(&row, &mut [("exla", &mut exla), ("no_spin", &mut sleeping)], &[])?
            .at_most(1.1, "no_spin");
    }
    Ok(())
}

/// The same, in a process that may use one core only.
pub fn one_core(bench: &mut Bench) -> Result<()> {
    let mut command = again(bench, "spinning")?;
    on_one_core(&mut command);
    ensure!(command.status()?.success());
    Ok(())
}

/// How much dearer each unit may get at ten times the number, for growth to count as linear.
pub const LINEAR: f64 = 1.5;

/// The cost of each leaf, stream and step, at ten times as many.
pub fn scaling(bench: &mut Bench) -> Result<()> {
    let compare = |row,
                   mut few: &mut dyn FnMut() -> Result<f64>,
                   mut many: &mut dyn FnMut() -> Result<f64>,
                   bench: &mut Bench| {
        bench
            .race(row, &mut [("exla", &mut many), ("a_tenth", &mut few)], &[])
            .map(|row| _ = row.at_most(LINEAR, "a_tenth"))
    };
    let client = bench.client.clone();
    let mut few = totaller(&client, 100)?;
    let mut many = totaller(&client, 1000)?;
    compare("per_leaf", &mut || Ok(few()? / 100.0), &mut || Ok(many()? / 1000.0), bench)?;
    compare("per_stream", &mut in_turn(&client, 100)?, &mut in_turn(&client, 1000)?, bench)?;
    let mut short = Sum::small(&client)?;
    let mut long = Sum::small(&client)?;
    compare(
        "per_step",
        &mut || time(5000, || short.advance()),
        &mut || time(50_000, || long.advance()),
        bench,
    )
}
