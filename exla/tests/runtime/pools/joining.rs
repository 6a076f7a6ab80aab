//! Joining and leaving, and the calls that any stream has.

use std::pin::pin;
use std::sync::mpsc::channel;
use std::task::{Context, Waker};

use exla::prelude::*;
use exla::{Deferred, Error, Platform, StreamOptions, block_on};

use super::{slots, sums};
use crate::common::programs::*;
use crate::common::{assert_error, each_plugin, each_plugin_alone};

#[test]
fn a_full_pool_refuses_or_lets_wait_in_order() {
    each_plugin(|client| {
        let pool = sums(client, slots(2))?;
        let [first, second] = [pool.open(1)?, pool.open(2)?];
        assert!(matches!(pool.open(3), Err(Error::Full(_))));

        let context = &mut Context::from_waker(Waker::noop());
        let mut gives_up = Box::pin(pool.open_async(3));
        let mut earlier = pin!(pool.open_async(4));
        let mut later = pin!(pool.open_async(5));
        for waiting in [gives_up.as_mut(), earlier.as_mut(), later.as_mut()] {
            assert!(waiting.poll(context).is_pending());
        }
        drop((gives_up, first));
        assert!(later.as_mut().poll(context).is_pending() && pool.open(6).is_err());
        let earlier = block_on(earlier)?;
        assert_eq!(int(&second.done()?), 2);
        let later = block_on(later)?;
        assert_eq!([int(&earlier.done()?), int(&later.done()?)], [4, 5]);
        assert_eq!(pool.free_slots(), 2);
        Ok(())
    });
}

#[test]
fn tasks_share_few_slots() {
    each_plugin(|client| {
        let pool = sums(client, slots(4))?;
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).build()?;
        let converse = |first: i32| {
            let pool = pool.clone();
            runtime.spawn(async move {
                let mut stream = pool.open_async(first).await?;
                for round in 0..5 {
                    stream.send(first)?;
                    assert_eq!(stream.recv_async().await?.scalar::<i32>()?, first * (round + 1));
                }
                assert_eq!(stream.snapshot_async().await?.scalar::<i32>()?, 6 * first);
                Ok::<_, exla::Error>(int(&stream.done_async().await?))
            })
        };
        for (first, task) in (0..).zip(Vec::from_iter((0..100).map(converse))) {
            assert_eq!(runtime.block_on(task)??, 6 * first);
        }
        Ok(())
    });
}

#[test]
fn all_that_wait_share_a_step_and_the_idle_do_not_change() {
    each_plugin(|client| {
        let step = |x: Expr, total: Expr, ()| sum(x.hook("first").hook("second"), total);
        let (report, seen) = channel();
        let (open_gate, gate) = channel::<()>();
        let of_second = report.clone();
        let first = move |x: TensorView| {
            report.send(x.scalar::<i32>().unwrap()).unwrap();
            // Until the gate is dropped.
            _ = gate.recv();
        };
        let second = move |x: TensorView| of_second.send(-x.scalar::<i32>().unwrap()).unwrap();
        let options = slots(8).with_hook("first", first).with_hook("second", second);
        let pool = client.step(step, s32(), s32(), ())?.pool((), options)?;
        let mut streams =
            (0..5).map(|first| pool.open(10 * first)).collect::<Result<Vec<_>, _>>()?;

        streams[0].send(9)?;
        assert_eq!(seen.recv()?, 9);
        (1..4).try_for_each(|number| streams[number].send(number as i32))?;
        drop(open_gate);
        let totals = streams.iter_mut().map(|stream| stream.snapshot()?.scalar());
        assert_eq!(totals.collect::<Result<Vec<i32>, _>>()?, [9, 11, 22, 33, 40]);
        assert_eq!(Vec::from_iter(seen.try_iter()), [-9, 1, 2, 3, -1, -2, -3]);
        Ok(())
    });
}

#[test]
fn each_stream_sees_its_own_hooks() {
    each_plugin(|client| {
        let pool = sums(client, slots(3))?;
        let mut silent = pool.open(0)?;
        let watched = |is_inline: bool| -> exla::Result<_> {
            let (report, seen) = channel();
            let options = match is_inline {
                true => StreamOptions::new()
                    .with_hook("x", move |x: TensorView| Ok(report.send(x.scalar::<i32>()?)?)),
                false => StreamOptions::new()
                    .with_background_hook("x", move |x: Tensor| Ok(report.send(x.scalar()?)?)),
            };
            Ok((pool.with_options(options).open(0)?, seen))
        };
        let mut pairs = [watched(true)?, watched(false)?];
        for round in 0..3 {
            silent.send(7)?;
            pairs[0].0.send(10 + round)?;
            pairs[1].0.send(20 + round)?;
        }
        for ((mut stream, seen), expected) in pairs.into_iter().zip([[10, 11, 12], [20, 21, 22]]) {
            stream.snapshot()?;
            assert_eq!(Vec::from_iter(seen.try_iter()), expected);
        }
        Ok(())
    });
}

#[test]
fn a_stream_outlives_its_pool_and_then_frees_everything() {
    each_plugin(|client| {
        let (mut sender, mut receiver) = sums(client, slots(2))?.open(0)?.split();
        let sending =
            std::thread::spawn(move || (0..200).try_for_each(|_| sender.send(1)).map(|()| sender));
        for total in 0..200 {
            assert_eq!(receiver.recv()?.scalar::<i32>()?, total);
        }
        assert_eq!(int(&sending.join().unwrap()?.rejoin(receiver)?.done()?), 200);
        // The loop lets go a moment later. A leak ends in the watchdog.
        while client.platform() == Platform::Cpu && client.device().memory_usage().bytes_in_use > 0
        {
            std::thread::yield_now();
        }
        Ok(())
    });
}

#[test]
fn a_pool_that_is_dropped_leaves_its_device_at_once() {
    each_plugin_alone(|client| {
        let pool = sums(client, slots(2))?;
        let alone = client.step(|x: Expr, total: Expr, ()| sum(x, total), s32(), s32(), ())?;
        alone.open(0, ())?.done()?;

        // After this, the pool's loop stays and waits for more.
        let mut stream = pool.open(0)?;
        stream.send(1)?;
        block_on(stream.recv_async())?;
        drop((stream, pool));
        let reserved = alone.with_options(StreamOptions::new().reserve(true)).open(5, ())?;
        assert_eq!(int(&reserved.done()?), 5);
        Ok(())
    });
}

#[test]
fn streams_go_on_while_the_accumulator_of_another_is_produced() {
    each_plugin(|client| {
        let pool = sums(client, slots(2))?;
        let mut first = pool.open(7)?;
        let (started, has_started) = channel();
        let (pass_on, passed_on) = channel::<Tensor>();
        let passed_on = std::sync::Mutex::new(passed_on);
        let produced = Deferred::new(s32(), move || {
            started.send(())?;
            Ok(passed_on.lock().unwrap().recv()?)
        });
        std::thread::scope(|scope| {
            let opening = scope.spawn(|| pool.open(produced));
            has_started.recv()?;
            first.send(1)?;
            pass_on.send(block_on(first.recv_async())?)?;
            assert_eq!(int(&opening.join().unwrap()?.done()?), 7);
            Ok(())
        })
    });
}

const EXPORTED_STEP: &str = "func.func @main(%x: tensor<i32>, %total: tensor<i32>, %by: tensor<i32>) -> (tensor<i32>, tensor<i32>) {
  %more = stablehlo.multiply %x, %by : tensor<i32>
  %next = stablehlo.add %total, %more : tensor<i32>
  return %total, %next : tensor<i32>, tensor<i32>
}";

#[test]
fn an_exported_step_has_a_pool_too() {
    each_plugin(|client| {
        let pool =
            Step::compile(client, &Program::from_text(EXPORTED_STEP)?, 1, 1)?.pool(10, slots(2))?;
        let mut streams = [pool.open(1)?, block_on(pool.open_async(2))?];
        assert!(matches!(pool.open(3), Err(Error::Full(_))));
        streams.iter_mut().try_for_each(|stream| stream.send(5))?;
        assert_eq!(
            streams.map(|mut stream| stream.snapshot().unwrap()),
            [[Tensor::from(51)], [52.into()]]
        );
        assert_eq!(pool.free_slots(), 2);
        Ok(())
    });
}

#[test]
fn an_update_changes_one_stream_in_order_with_its_steps() {
    each_plugin(|client| {
        let step =
            client.step(|x: Expr, total: Expr, _: Expr| sum(x, total), s32(), s32(), s32())?;
        let exported = client.compile(&Program::from_text(EXPORTED_STEP)?)?;
        let traced = client.jit(|(many, total, by): (Expr, Expr, Expr)| {
            (total.hook("total"), total + many.sum(0) * by)
        });
        for count in [1, 3] {
            let pool = step.pool(10, slots(count))?;
            let mut other = (count > 1).then(|| pool.open(7)).transpose()?;
            let mut stream = pool.open(0)?;
            stream.send(1)?;
            let mut seen = String::new();
            let watched = traced.with_hook("total", |total: TensorView| seen = total.to_string());
            assert_eq!(stream.update(watched, Lazy(Tensor::from([2, 3])))?, Tensor::from(1));
            assert_eq!(seen, "1");
            assert_eq!(stream.update(&exported, 4)?, [Tensor::from(51)]);

            let misfit =
                client.jit(|((), total, _): ((), Expr, Expr)| ((), total.convert::<f32>()));
            assert_error(
                stream.update(&misfit, ()),
                &["next accumulator", "expected s32[], got f32[]"],
            );
            assert_eq!(stream.snapshot()?.scalar::<i32>()?, 91);
            assert!(other.iter_mut().all(|other| other.snapshot().unwrap() == 7.into()));
        }
        Ok(())
    });
}

#[test]
fn misuse_is_refused_and_takes_no_slot() {
    each_plugin(|client| {
        for count in [0, 65_537] {
            assert_error(sums(client, slots(count)), &["from 1 to 65,536 slots"]);
        }
        assert_error(sums(client, slots(1).with_hook("y", |_: TensorView| {})), &["no hook \"y\""]);
        let pool = sums(client, slots(1))?;
        assert_error(pool.open(1.0f32), &["accumulator 0", "expected s32[], got f32[]"]);
        assert_error(pool.open(s32()), &["only the typespec"]);
        assert_error(
            pool.with_options(StreamOptions::new().reserve(true)).open(0),
            &["cannot reserve"],
        );
        assert_error(pool.with_options(StreamOptions::new().capacity(0)).open(0), &["capacity"]);
        assert_error(
            pool.with_options(StreamOptions::new().with_hook("y", |_: TensorView| {})).open(0),
            &["no hook"],
        );
        let mut stream = pool.open(0)?;
        assert_error(stream.set_constants(()), &["share their constants"]);
        assert_error(stream.send(1.0f32), &["input 0"]);
        Ok(())
    });
}
