//! A lone stream's steps may run on the caller's thread. Nothing else may depend on that.

use std::sync::mpsc::{Receiver, channel};
use std::thread::{self, ThreadId};
use std::time::Duration;

use exla::block_on;
use exla::prelude::*;

use crate::common::programs::*;
use crate::common::{Outcome, each_cpu_plugin};

const PAUSE: Duration = Duration::from_micros(300);

/// A running sum whose hook reports its thread.
struct Watched {
    stream: Stream<Tensor, Buffer>,
    threads: Receiver<ThreadId>,
    total: i32,
}

impl Watched {
    fn open(client: &Client, options: StreamOptions) -> Outcome<Self> {
        let (report, threads) = channel();
        let note = move |_: TensorView| report.send(thread::current().id()).unwrap();
        let step =
            client.step(|x: Expr, total: Expr, ()| sum(x.hook("x"), total), s32(), s32(), ())?;
        Ok(Self {
            stream: step.with_options(options.with_hook("x", note)).open(0, ())?,
            threads,
            total: 0,
        })
    }

    fn send(&mut self) -> Outcome {
        Ok(self.stream.send(1)?)
    }

    fn check(&mut self, output: Tensor) -> Outcome {
        assert_eq!(output.scalar::<i32>()?, self.total);
        self.total += 1;
        Ok(())
    }

    /// Whether the step ran on this thread.
    fn exchange(&mut self) -> Outcome<bool> {
        self.send()?;
        let output = self.stream.recv()?;
        self.check(output)?;
        Ok(self.threads.try_iter().last() == Some(thread::current().id()))
    }

    /// Goes on until the caller has just begun to take the turns, so that it is given the next too.
    fn until_the_caller_steps(&mut self) -> Outcome {
        while !self.exchange()? {
            // The loop falls asleep meanwhile.
            thread::sleep(PAUSE);
        }
        Ok(())
    }
}

#[test]
fn a_step_is_made_though_its_sender_does_not_wait_for_it() {
    type Instead = fn(&mut Watched) -> Outcome<Tensor>;
    let instead_of_blocking: [Instead; 6] = [
        |watched| {
            watched.threads.recv()?;
            Ok(watched.stream.recv()?)
        },
        |watched| loop {
            if let Some(output) = watched.stream.try_recv()? {
                return Ok(output);
            }
        },
        |watched| Ok(watched.stream.recv_timeout(Duration::from_secs(600))?),
        |watched| Ok(block_on(watched.stream.recv_async())?),
        |watched| {
            assert_eq!(watched.stream.snapshot()?.scalar::<i32>()?, watched.total + 1);
            Ok(watched.stream.recv()?)
        },
        |watched| {
            watched.send()?;
            let first = watched.stream.recv()?;
            watched.check(first)?;
            Ok(watched.stream.recv()?)
        },
    ];
    each_cpu_plugin(|client| {
        for receive in instead_of_blocking {
            let mut watched = Watched::open(client, StreamOptions::new())?;
            watched.until_the_caller_steps()?;
            watched.send()?;
            let output = receive(&mut watched)?;
            watched.check(output)?;
            watched.exchange()?;
            assert_eq!(int(&watched.stream.done()?), watched.total);
        }
        Ok(())
    });
}

#[test]
fn a_stream_that_asks_to_spin_keeps_its_loop() {
    each_cpu_plugin(|client| {
        let mut watched =
            Watched::open(client, StreamOptions::new().spin(Duration::from_micros(10)))?;
        for _ in 0..50 {
            thread::sleep(PAUSE);
            assert!(!watched.exchange()?);
        }
        Ok(())
    });
}
