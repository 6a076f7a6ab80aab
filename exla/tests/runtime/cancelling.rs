//! Futures that are dropped half way, and many that wait at once. A hook holds the device
//! meanwhile, so a future that blocked would hang the test.

use std::pin::{Pin, pin};
use std::sync::mpsc;
use std::task::{Context, Waker};

use exla::prelude::*;
use exla::server::QUEUE_LENGTH;
use exla::{Error, Server, block_on};

use crate::common::programs::*;
use crate::common::{Outcome, assert_error, each_plugin};

fn is_pending(future: Pin<&mut impl Future>) -> bool {
    future.poll(&mut Context::from_waker(Waker::noop())).is_pending()
}

/// Callbacks for the hook `hold`, the news that it has begun, and what ends it by being dropped.
fn holding() -> (Hooks<'static>, mpsc::Receiver<()>, mpsc::Sender<()>) {
    let (began, has_begun) = mpsc::channel();
    let (release, released) = mpsc::channel();
    let hold = move |_: TensorView| {
        let _ = began.send(());
        let _ = released.recv();
    };
    (Hooks::new().with_hook("hold", hold), has_begun, release)
}

/// Keeps the server in a run until the result is dropped.
fn stall(client: &Client, server: &Server) -> Outcome<mpsc::Sender<()>> {
    let (hooks, has_begun, release) = holding();
    let held =
        client.jit(|x: Expr| x.hook("hold")).with_hooks(hooks.clone()).lower(0)?.compile()?;
    block_on(server.execute(held.with_hooks(hooks), vec![client.upload(0i32)?.into()]))?;
    has_begun.recv()?;
    Ok(release)
}

#[test]
fn a_sync_that_is_dropped_leaves_the_failure_and_the_time_for_the_next() {
    each_plugin(|client| {
        let server = client.server()?;
        block_on(server.set_timestamps(true))?;
        let release = stall(client, &server)?;
        block_on(server.execute(client.compile(&Program::from_text(ADD)?)?, vec![]))?;
        assert!(is_pending(pin!(server.sync())) && is_pending(pin!(server.sync_elapsed())));
        drop(release);
        assert_error(block_on(server.sync()), &["wrong number of arguments"]);
        assert!(!block_on(server.sync_elapsed())?.is_zero());
        Ok(())
    });
}

#[test]
fn places_in_the_queue_go_to_those_who_came_first() {
    each_plugin(|client| {
        let server = client.server()?;
        let release = stall(client, &server)?;
        for _ in 0..QUEUE_LENGTH {
            server.try_create(0.into())?;
        }
        let mut waiting: Vec<_> =
            (0..3 * QUEUE_LENGTH).map(|_| Box::pin(server.create(0.into()))).collect();
        assert!(waiting.iter_mut().all(|task| is_pending(task.as_mut())));
        // One that gives up passes its place on.
        drop(waiting.remove(5));
        drop(release);

        // Nobody else has used a place yet, so the last to get one can go first.
        block_on(&mut waiting[QUEUE_LENGTH - 1])?;
        block_on(&mut waiting[QUEUE_LENGTH])?;
        assert!(waiting[QUEUE_LENGTH + 2..].iter_mut().all(|task| is_pending(task.as_mut())));
        assert!(matches!(server.try_create(0.into()).map_err(Error::from), Err(Error::Full(_))));
        waiting.drain(QUEUE_LENGTH - 1..=QUEUE_LENGTH);
        waiting.into_iter().try_for_each(|task| block_on(task).map(drop))?;
        Ok(())
    });
}

#[test]
fn no_future_of_a_stream_blocks_or_loses_a_step() {
    each_plugin(|client| {
        let large = Tensor::from(vec![0; 1 << 20]);
        let step = client.step(
            |x: Expr, total: Expr, ()| (x, total + x.hook("hold")),
            s32(),
            &large,
            (),
        )?;
        let (hooks, has_begun, release) = holding();
        let mut stream =
            step.with_options(StreamOptions::new().with_hooks(hooks)).open(&large, ())?;
        stream.send(2)?;
        has_begun.recv()?;
        assert!(is_pending(pin!(stream.recv_async())) && is_pending(pin!(stream.snapshot_async())));
        release.send(())?;
        assert_eq!(block_on(stream.snapshot_async())?, vec![2; 1 << 20].into());
        assert_eq!(block_on(stream.recv_async())?.scalar::<i32>()?, 2);

        stream.send(3)?;
        has_begun.recv()?;
        // A drop that waits for the step gives up after five seconds. Then this has fired.
        let (cancel, cancelled) = mpsc::channel::<()>();
        let alarm =
            std::thread::spawn(move || cancelled.recv_timeout(std::time::Duration::from_secs(4)));
        assert!(is_pending(pin!(stream.done_async())));
        cancel.send(())?;
        assert_eq!(alarm.join().unwrap(), Ok(()));
        Ok(())
    });
}

#[test]
fn an_async_call_does_not_block_and_is_left_out_if_it_is_dropped_in_time() {
    each_plugin(|client| {
        let (seen, all_seen) = mpsc::channel();
        let note = move |x: TensorView| seen.send(x.scalar::<i32>().unwrap()).unwrap();
        let hooks = Hooks::new().with_hook("x", note);
        let function = client.jit(|x: Expr| x.hook("x") + 1);
        let executable = function.with_hooks(hooks.clone()).lower(0)?.compile()?;
        function.with_hooks(hooks.clone()).call(0)?;

        let release = stall(client, &client.server()?)?;
        assert!(is_pending(pin!(function.with_hooks(hooks.clone()).call_async(1))));
        assert!(is_pending(pin!(executable.with_hooks(hooks.clone()).run_async(2))));
        let mut kept = function.with_hooks(hooks).call_async(3);
        assert!(is_pending(Pin::new(&mut kept)));
        drop(release);
        assert_eq!(int(&block_on(kept)?), 4);
        assert_eq!(Vec::from_iter(all_seen.try_iter()), [0, 3]);
        Ok(())
    });
}
