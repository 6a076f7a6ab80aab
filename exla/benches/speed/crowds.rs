//! The rows about many waiters at once, and about programs with many transfers.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use exla::Server;
use exla::prelude::*;
use exla_core::internal::Upload;
use tokio::task::JoinSet;

use crate::calls::add;
use crate::habits::LINEAR;
use crate::harness::{Bench, check, filled, take_turns, time};

/// The requests that the tasks or the threads of one batch share.
const REQUESTS: usize = 20_000;

/// The cost of a request with ten times as many tasks or threads, and how evenly tasks are served.
pub fn waiters(bench: &mut Bench) -> Result<()> {
    let add = bench.client.jit(add).lower((filled(0.0), filled(0.0)))?.compile()?;
    let server = bench.client.server()?;
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;

    let on_tasks = |tasks: usize| {
        let has_more = move |done| done < REQUESTS / tasks;
        let total = time(1, || runtime.block_on(serve(&server, &add, tasks, has_more)).map(drop))?;
        Ok(total / REQUESTS as f64)
    };
    let mut many = || on_tasks(10_000);
    let mut few = || on_tasks(1000);
    let row = bench.race("per_task", &mut [("exla", &mut many), ("a_tenth", &mut few)], &[])?;
    row.at_most(LINEAR, "a_tenth");

    let mut many = || on_threads(&add, 100);
    let mut few = || on_threads(&add, 10);
    let row = bench.race("per_thread", &mut [("exla", &mut many), ("a_tenth", &mut few)], &[])?;
    row.at_most(LINEAR, "a_tenth");

    let end = Instant::now() + Duration::from_secs(5);
    let counts = runtime.block_on(serve(&server, &add, 200, move |_| Instant::now() < end))?;
    let fewest = counts.iter().copied().min().unwrap_or_default();
    let most = counts.iter().copied().max().unwrap_or_default();
    bench.record("requests_of_a_task", [("fewest", fewest as f64), ("most", most as f64)]);
    Ok(())
}

/// Lets each task create, execute and read while it has more to do. Gives their counts of requests.
async fn serve(
    server: &Server,
    add: &Executable,
    tasks: usize,
    has_more: impl Fn(usize) -> bool + Copy + Send + 'static,
) -> Result<Vec<usize>> {
    let mut running = JoinSet::new();
    for _ in 0..tasks {
        let server = server.clone();
        let add = add.clone();
        running.spawn(async move {
            let mut done = 0;
            while has_more(done) {
                let one = server.create(filled(1.0)).await?;
                let sum = server.execute(add.clone(), vec![one.clone(), one]).await?;
                check(server.read(&sum).await?[0].as_slice()?, 2.0)?;
                done += 1;
            }
            Ok(done)
        });
    }
    running.join_all().await.into_iter().collect()
}

/// Microseconds for each direct run.
fn on_threads(add: &Executable, threads: usize) -> Result<f64> {
    let one = add.device().upload(&filled(1.0))?;
    let run = || check(add.run((&one, &one))?[0].to_host()?.as_slice()?, 2.0);
    let total = time(1, || {
        std::thread::scope(|scope| {
            let start = |_| scope.spawn(|| time(REQUESTS / threads, run));
            let running: Vec<_> = (0..threads).map(start).collect();
            running.into_iter().try_for_each(|thread| thread.join().expect("a caller").map(drop))
        })
    })?;
    Ok(total / REQUESTS as f64)
}

/// The first call, with its compile, for each hook and each lazy argument, at ten times as many.
pub fn transfers(bench: &mut Bench) -> Result<()> {
    type FirstCall = fn(&Client, usize, f32) -> Result<()>;
    const ROUNDS: usize = 3;
    let rows: [(&str, FirstCall, usize); 2] =
        [("per_hook", with_hooks, 4000), ("per_lazy_argument", with_lazy_arguments, 3000)];
    for (row, first_call, many) in rows {
        // Each program starts from another number, so that no cache knows it.
        let mut start = 0.0;
        let samples = take_turns(ROUNDS, 2, |turn| {
            let (name, count) = [("exla", many), ("a_tenth", many / 10)][turn];
            start += 1.0;
            let total = time(1, || first_call(&bench.client, count, start))?;
            Ok(vec![(name, total / count as f64)])
        })?;
        bench.record_samples(row, samples).at_most(LINEAR, "a_tenth");
    }
    Ok(())
}

fn with_hooks(client: &Client, hooks: usize, start: f32) -> Result<()> {
    let count = client.jit(|x: Expr| (0..hooks).fold(x + start, |x, _| x.hook("x")));
    let calls = AtomicUsize::new(0);
    let watch = |_: TensorView| _ = calls.fetch_add(1, Relaxed);
    let last = count.with_hook("x", watch).call(filled(0.0))?;
    ensure!(calls.load(Relaxed) == hooks);
    check(last.to_host()?.as_slice()?, start)
}

fn with_lazy_arguments(client: &Client, arguments: usize, start: f32) -> Result<()> {
    let sum = client.jit(|all: Vec<Expr>| all.iter().fold(constant(start), |sum, x| sum + x));
    let total = sum.call(Lazy(vec![filled(1.0); arguments]))?;
    check(total.to_host()?.as_slice()?, start + arguments as f32)
}
