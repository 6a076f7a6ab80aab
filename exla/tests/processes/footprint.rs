//! Memory and threads do not grow with the work done. Each test has a process to itself.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use exla::Platform;
use exla::optim::{Adam, AdamState};
use exla::prelude::*;
use tracing_subscriber::layer::SubscriberExt;

use crate::child::{Footprint, alone};
use crate::common::Outcome;
use crate::common::programs::*;

/// Repeats an operation after a tenth as many to warm up.
fn assert_flat(count: usize, mib: usize, mut operation: impl FnMut() -> Outcome) -> Outcome {
    (0..count / 10).try_for_each(|_| operation())?;
    let before = Footprint::now();
    (0..count).try_for_each(|_| operation())?;
    before.assert_flat(mib, 0);
    Ok(())
}

#[test]
fn calls_with_fresh_closures() {
    alone(|client| {
        let program = client.jit(|x: Expr| x.hook("inline").hook("background"));
        let mut calls = 0;
        assert_flat(25_000, 2, || {
            let held = vec![1u8; 4096];
            let call = program.with_hook("inline", |_: TensorView| calls += 1);
            Ok(call
                .with_background_hook("background", move |_: Tensor| assert!(!held.is_empty()))
                .call(1)
                .map(drop)?)
        })?;
        assert_eq!(calls, 27_500);
        Ok(())
    });
}

#[test]
fn runs_with_a_large_host_argument() {
    alone(|client| {
        let first = client.jit(|x: Expr| x.slice(0, ..1));
        let bytes = vec![7u8; 4 << 20];
        assert_flat(2000, 32, || Ok(first.call(Tensor::from(&bytes[..])).map(drop)?))
    });
}

#[test]
fn a_million_small_steps() {
    alone(|client| {
        let mut stream = open_sum(client, 0)?;
        (0..32).try_for_each(|_| stream.send(1))?;
        let steps = if client.platform() == Platform::Cpu { 1_000_000 } else { 50_000 };
        assert_flat(steps, 2, || {
            stream.send(1)?;
            Ok(stream.recv().map(drop)?)
        })
    });
}

#[test]
fn a_fast_sender_and_no_receiver() {
    alone(|client| {
        let input = || Tensor::from(vec![1u8; 1 << 20]);
        let (mut sender, _receiver) =
            client.stream(|x: Expr, ()| (x + 1, ()), input(), ())?.split();
        let mut accepted = 0;
        assert_flat(2000, 80, || {
            accepted += usize::from(sender.try_send(input()).is_ok());
            Ok(())
        })?;
        assert_eq!(accepted, 64);
        Ok(())
    });
}

#[test]
fn training_steps() {
    alone(|client| {
        let weights = Tensor::from(vec![0.1f32; 1 << 16]);
        let batch = Tensor::from(vec![1f32; 1 << 16]);
        let train = |batch: Expr, (weights, state): (Expr, AdamState<Expr, Expr>), ()| {
            let gradient =
                grad(&weights, |weights| (weights * batch - 1).square().mean(..).hook("loss"));
            ((), Adam::default().update(0.01, &weights, &gradient, &state))
        };
        let state = (weights.clone(), Adam::init(&weights)?);
        let options = StreamOptions::new().with_background_hook("loss", |_: Tensor| {});
        let mut stream =
            client.step(train, &batch, &state, ())?.with_options(options).open(state, ())?;
        assert_flat(2000, 8, || {
            stream.send(batch.clone())?;
            Ok(stream.recv()?)
        })
    });
}

#[test]
fn threads_grow_with_devices_and_end_when_they_have_no_work() {
    let thread_names = || {
        let tasks = std::fs::read_dir("/proc/self/task").unwrap();
        tasks.filter_map(|task| std::fs::read_to_string(task.ok()?.path().join("comm")).ok())
    };
    let ours = || {
        thread_names()
            .filter(|name| {
                ["exla-stream\n", "exla-watcher\n", "exla-hooks\n", "exla-server\n"]
                    .contains(&&**name)
            })
            .count()
    };
    alone(|client| {
        let step = client.step(|x: Expr, total, ()| sum(x.hook("x"), total), s32(), 0, ())?;
        let options = StreamOptions::new().with_background_hook("x", |_: Tensor| {});
        let mut streams = (0..200)
            .map(|_| step.with_options(options.clone()).open(0, ()))
            .collect::<Result<Vec<_>, _>>()?;
        let servers = [client.server()?, client.server()?];
        exla::block_on(servers[0].sync())?;
        for stream in &mut streams {
            stream.send(1)?;
            stream.snapshot()?;
        }
        assert_eq!(ours(), 3);
        // A thread that sends to a pool and blocks is soon left the turns, which are watched.
        let mut pooled = step.pool((), exla::PoolOptions::new().slots(1))?.open(0)?;
        let is_watched = || thread_names().any(|name| name == "exla-watcher\n");
        while !is_watched() {
            pooled.send(1)?;
            pooled.recv()?;
        }
        streams[0].send(1)?;
        drop(servers);
        while ours() > 0 {
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
        streams[0].send(1)?;
        assert_eq!(
            [next(&mut streams[0])?, next(&mut streams[0])?, next(&mut streams[0])?],
            [0, 1, 2]
        );
        Ok(())
    });
}

#[test]
fn a_thousand_steps_are_one_run_of_the_loop() {
    static RUNS: AtomicUsize = AtomicUsize::new(0);
    alone(|client| {
        let count = Spans(|name| _ = RUNS.fetch_add(usize::from(name == "run"), Relaxed));
        tracing::subscriber::set_global_default(tracing_subscriber::registry().with(count))?;
        // A reserved loop stays even if this thread is held up for long.
        let mut stream = client
            .step(|x, total, ()| sum(x, total), s32(), 0, ())?
            .with_options(StreamOptions::new().reserve(true))
            .open(0, ())?;
        for count in 0..1000 {
            stream.send(1)?;
            assert_eq!(next(&mut stream)?, count);
        }
        assert_eq!(RUNS.load(Relaxed), 1);
        Ok(())
    });
}
