//! One stream and its owner.

use std::collections::BTreeMap;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use exla::prelude::*;
use exla::{Argument, Error, block_on};

use crate::common::programs::*;
use crate::common::{assert_error, each_cpu_plugin, each_plugin, each_plugin_alone};

fn ints(tensors: &impl Container<Tensor>) -> Vec<i32> {
    tensors.leaves().iter().map(|tensor| tensor.scalar().unwrap()).collect()
}

#[test]
fn done_at_once_returns_the_first_accumulator_on_the_device() {
    each_plugin(|client| {
        let two = open_sum(client, 2)?.done()?;
        assert_eq!((int(&two), two.device()), (2, client.device()));
        Ok(())
    });
}

#[test]
fn outputs_come_in_order_whether_or_not_sends_run_ahead() {
    each_plugin(|client| {
        let mut stream = open_sum(client, 0)?;
        stream.send(1)?;
        assert_eq!(next(&mut stream)?, 0);
        stream.send(2)?;
        assert_eq!((next(&mut stream)?, int(&stream.done()?)), (1, 3));

        let mut stream = open_sum(client, 0)?;
        stream.send(1)?;
        stream.send(2)?;
        assert_eq!([next(&mut stream)?, next(&mut stream)?, int(&stream.done()?)], [0, 1, 3]);
        assert_eq!(client.compile_stats().compiles, 1);
        Ok(())
    });
}

#[test]
fn accumulators_and_outputs_nest() {
    each_plugin(|client| {
        let step = |x: Expr, (a, (b, c)): (Expr, (Expr, Expr))| {
            let a = a + x;
            let b = b * x;
            let c = c.pow(x);
            (((a, b), c), (a, (b, c)))
        };
        let mut stream = client.stream(step, s32(), (0, (1, 2)))?;
        stream.send(1)?;
        stream.send(2)?;
        assert_eq!([ints(&stream.recv()?), ints(&stream.recv()?)], [[1, 1, 2], [3, 2, 4]]);
        assert_eq!(ints(&stream.done()?.to_host()?), [3, 2, 4]);
        Ok(())
    });
}

#[test]
fn the_input_the_output_or_the_accumulator_may_be_empty() {
    each_plugin(|client| {
        let mut total = client.stream(
            |x: Expr, total: Expr| ((), total + x.convert::<f32>()),
            s32(),
            0.0f32,
        )?;
        let mut squares = client.stream(|x: Expr, ()| (x * x, ()), s32(), ())?;
        let mut counter = client.stream(|(), count: Expr| (count, count + 1), (), 1)?;
        for x in [1, 2] {
            total.send(x)?;
            squares.send(x)?;
            counter.send(())?;
            let () = total.recv()?;
            assert_eq!([next(&mut squares)?, next(&mut counter)?], [x * x, x]);
        }
        assert_eq!(total.done()?.to_host()?.scalar::<f32>()?, 3.0);
        Ok(squares.done()?)
    });
}

#[test]
fn constants_stay_and_can_be_swapped_between_steps() {
    each_plugin(|client| {
        let step = client.step(
            |x: Expr, total: Expr, (p, q): (Expr, Expr)| (total, total + x + p - q),
            s32(),
            s32(),
            (2, 1),
        )?;
        let shared = client.upload((2, 1))?;
        let mut stream = step.open(0, &shared)?;
        let mut other = step.open(0, &shared)?;
        for x in [1, 2] {
            stream.send(x)?;
            other.send(x)?;
            other.set_constants((100, 0))?;
        }
        assert_eq!([next(&mut stream)?, next(&mut stream)?, int(&stream.done()?)], [0, 2, 5]);
        assert_error(other.set_constants((1.0f32, 0)), &["constant 0", "s32[]", "f32[]"]);
        assert_eq!([next(&mut other)?, next(&mut other)?, int(&other.done()?)], [0, 2, 104]);
        assert_eq!(int(&shared.0), 2);
        Ok(())
    });
}

#[test]
fn an_unused_leaf_is_never_produced() {
    each_plugin(|client| {
        let never = Deferred::new(s32(), || panic!("b was produced"));
        let input = |a: i32, c: i32| {
            BTreeMap::from([('a', Argument::from(a)), ('b', never.clone().into()), ('c', c.into())])
        };
        let step =
            |x: BTreeMap<char, Expr>, total: Expr, _: Expr| (total, total + x[&'a'] - x[&'c']);
        let mut stream = client.step(step, input(0, 0), 0, &never)?.open(0, &never)?;
        stream.send(input(3, -1))?;
        stream.send(input(5, 2))?;
        assert_error(stream.send(BTreeMap::from([('x', 1), ('y', 1), ('z', 1)])), &["map keys"]);
        assert_eq!([next(&mut stream)?, next(&mut stream)?, int(&stream.done()?)], [0, 4, 7]);
        Ok(())
    });
}

#[test]
fn a_field_that_is_no_tensor_comes_back() {
    #[derive(Container)]
    struct Tagged<T> {
        value: T,
        #[container(keep)]
        tag: String,
    }
    each_plugin(|client| {
        let tagged = |value: i32, tag: &str| Tagged { value, tag: tag.into() };
        let step = |x: Tagged<Expr>, total: Tagged<Expr>| {
            let value = total.value + x.value;
            (x, Tagged { value, ..total })
        };
        let mut stream = client.stream(step, tagged(0, "in"), tagged(1, "total"))?;
        stream.send(tagged(2, "in"))?;
        assert_eq!(stream.recv()?.tag, "in");
        let last = stream.done()?;
        assert_eq!((int(&last.value), &*last.tag), (3, "total"));
        Ok(())
    });
}

#[test]
fn done_with_unread_outputs_hands_the_stream_back() {
    each_plugin(|client| {
        let mut stream = open_sum(client, 0)?;
        stream.send(1)?;
        let refused = stream.done().unwrap_err();
        assert!(matches!(refused.error, Error::UnreadOutputs(1)));
        let mut stream = refused.value;
        assert_eq!([next(&mut stream)?, int(&stream.done()?)], [0, 1]);
        Ok(())
    });
}

#[test]
fn a_wrong_input_is_handed_back_and_the_stream_goes_on() {
    each_plugin(|client| {
        let mut stream = open_sum(client, 0)?;
        assert_error(stream.send(Tensor::from([1, 2, 3])), &["expected s32[], got s32[3]"]);
        assert_eq!(
            client.upload(stream.send(1.5f32).unwrap_err().value)?.to_host()?,
            1.5f32.into()
        );
        assert_error(stream.send(1.5f32), &["expected s32[], got f32[]"]);
        assert_error(stream.send((1, 2)), &["expected 1, got 2"]);
        stream.send(1)?;
        assert_eq!(next(&mut stream)?, 0);

        let named = |name| Tensor::from([1, 2]).named([name]);
        let mut stream = client.stream(|x: Expr, ()| (x.sum("time"), ()), named("time")?, ())?;
        assert_error(stream.send(named("space")?), &["expected s32[time=2], got s32[space=2]"]);
        stream.send(named("time")?)?;
        assert_eq!(next(&mut stream)?, 3);
        Ok(())
    });
}

#[test]
fn a_step_must_keep_the_shape_of_its_accumulator() {
    each_plugin(|client| {
        let grows = client.stream(|x: Expr, total: Expr| (x, total.broadcast_to([2])), s32(), 0);
        assert_error(grows, &["streams.rs", "next accumulator", "expected s32[], got s32[2]"]);
        Ok(())
    });
}

#[test]
fn an_owner_that_is_dropped_or_panics_frees_the_device() {
    each_plugin_alone(|client| {
        for panics in [false, true] {
            let mut stream = client
                .step(|x, total, ()| sum(x, total), s32(), 0, ())?
                .with_options(StreamOptions::new().reserve(true))
                .open(0, ())?;
            let owner = thread::spawn(move || {
                stream.send(1).unwrap();
                assert!(!panics, "the owner panics on purpose");
            });
            assert_eq!(owner.join().is_err(), panics);
            let mut stream = open_sum(client, 0)?;
            stream.send(1)?;
            assert_eq!([next(&mut stream)?, int(&stream.done()?)], [0, 1]);
        }
        Ok(())
    });
}

#[test]
fn dropping_a_stream_discards_the_inputs_that_have_not_started() {
    each_cpu_plugin(|client| {
        let (entered, steps) = mpsc::channel();
        let (release, gate) = mpsc::channel::<()>();
        let options = StreamOptions::new().with_hook("x", move |_: TensorView| {
            entered.send(()).unwrap();
            let _ = gate.recv();
        });
        let mut stream = client
            .step(|x: Expr, total, ()| sum(x.hook("x"), total), s32(), 0, ())?
            .with_options(options)
            .open(0, ())?;
        (0..10).try_for_each(|x| stream.send(x))?;
        steps.recv()?;
        // A callback must not wait, so there the drop returns while the first step is still held.
        let mut stream = Some(stream);
        let dropper = Client::builder(client.plugin()).build()?;
        dropper
            .jit(|x: Expr| x.hook("drop"))
            .with_hook("drop", |_: TensorView| drop(stream.take()))
            .call(0)?;
        drop(release);
        assert_eq!(steps.iter().count(), 0);
        Ok(())
    });
}

#[test]
fn each_half_wakes_when_the_other_is_dropped() {
    each_plugin(|client| {
        let (mut sender, mut receiver) = open_sum(client, 5)?.split();
        let waiting = thread::spawn(move || (receiver.recv(), receiver.recv()));
        sender.send(1)?;
        drop(sender);
        let (due, after) = waiting.join().unwrap();
        assert_eq!(due?.scalar::<i32>()?, 5);
        assert!(matches!(after, Err(Error::Ended)));

        let (mut sender, receiver) = open_sum(client, 0)?.split();
        let sending = thread::spawn(move || (0..).find_map(|x| sender.send(x).err()));
        drop(receiver);
        assert!(matches!(sending.join().unwrap().unwrap().error, Error::Ended));
        Ok(())
    });
}

#[test]
fn halves_work_from_two_threads_and_rejoin() {
    each_plugin(|client| {
        let (mut sender, mut receiver) = open_sum(client, 0)?.split();
        let sending =
            thread::spawn(move || (0..5000).try_for_each(|x| sender.send(x)).map(|()| sender));
        for x in 0..5000 {
            assert_eq!(receiver.recv()?.scalar::<i32>()?, x * (x - 1) / 2);
        }
        let sender = sending.join().unwrap()?;
        let stranger = open_sum(client, 0)?.split().1;
        let sender = sender.rejoin(stranger).unwrap_err().value.0;
        assert_eq!(int(&sender.rejoin(receiver)?.done()?), 5000 * 4999 / 2);
        Ok(())
    });
}

#[test]
fn queues_are_bounded_and_no_call_waits_forever() {
    each_plugin(|client| {
        let mut stream = open_sum(client, 0)?;
        assert!(matches!(stream.recv(), Err(Error::NothingSent)));
        assert!(stream.try_recv()?.is_none());
        let refused = (0..).find_map(|x| stream.send(x).err()).unwrap();
        assert!(matches!(refused.error, Error::Full(_)));
        assert_eq!(int(&client.upload(refused.value)?), 64);

        let (mut sender, mut receiver) = stream.split();
        assert!(matches!(sender.try_send(1).unwrap_err().error, Error::Full(_)));
        assert!(matches!(
            sender.send_timeout(1, Duration::from_millis(5)).unwrap_err().error,
            Error::Timeout
        ));
        (0..64).try_for_each(|_| receiver.recv_timeout(Duration::MAX).map(drop))?;
        assert!(matches!(receiver.recv_timeout(Duration::from_millis(5)), Err(Error::Timeout)));

        let large = Tensor::zeros(Typespec::of::<u8>([16 << 20]))?;
        let mut stream = client.stream(|x: Expr, ()| (x + 1, ()), &large, ())?;
        assert_eq!((0..64).take_while(|_| stream.send(large.clone()).is_ok()).count(), 4);
        Ok(())
    });
}

#[test]
fn large_outputs_that_are_kept_are_not_overwritten() {
    each_plugin(|client| {
        let mut stream = client.stream(|x: Expr, ()| (x.broadcast_to([100_000]), ()), s32(), ())?;
        let mut kept = Vec::new();
        for x in 0..20 {
            stream.send(x)?;
            kept.extend(Some((x, stream.recv()?)).filter(|_| x % 3 == 0));
        }
        assert!(
            kept.iter().all(|(x, output)| output
                .as_slice::<i32>()
                .unwrap()
                .iter()
                .all(|value| value == x))
        );
        Ok(())
    });
}

#[test]
fn the_async_forms_work_on_any_executor() {
    async fn drive(stream: Stream<Tensor, Buffer>) -> exla::Result<[i32; 3]> {
        let (mut sender, mut receiver) = stream.split();
        sender.send_async(4).await?;
        let snapshot = sender.snapshot_async().await?;
        let output = receiver.recv_async().await?;
        Ok([
            output.scalar()?,
            snapshot.scalar()?,
            int(&sender.rejoin(receiver)?.done_async().await?),
        ])
    }
    each_plugin(|client| {
        assert_eq!(block_on(drive(open_sum(client, 1)?))?, [1, 5, 5]);
        let runtime = tokio::runtime::Runtime::new()?;
        assert_eq!(runtime.block_on(runtime.spawn(drive(open_sum(client, 1)?)))??, [1, 5, 5]);

        let (mut sender, mut receiver) = open_sum(client, 0)?.split();
        let sending = runtime.spawn(async move {
            for _ in 0..500 {
                sender.send_async(1).await.unwrap();
            }
        });
        for count in 0..500 {
            assert_eq!(block_on(receiver.recv_async())?.scalar::<i32>()?, count);
        }
        Ok(runtime.block_on(sending)?)
    });
}

#[test]
fn a_snapshot_holds_every_send_and_starts_a_new_stream() {
    each_plugin(|client| {
        let mut stream = open_sum(client, 0)?;
        (1..=4).try_for_each(|x| stream.send(x))?;
        let snapshot = stream.snapshot()?;
        stream.send(100)?;
        let mut resumed = client.stream(sum, s32(), snapshot)?;
        resumed.send(1)?;
        assert_eq!([next(&mut resumed)?, int(&resumed.done()?)], [10, 11]);
        assert_eq!(
            (0..5).map(|_| next(&mut stream).unwrap()).collect::<Vec<_>>(),
            [0, 1, 3, 6, 10]
        );
        Ok(())
    });
}

#[test]
fn a_first_accumulator_that_is_held_elsewhere_is_left_alone() {
    each_plugin(|client| {
        let host = Tensor::from(vec![1; 1000]);
        let device = client.jit(|x: Expr| x * 1).call(&host)?;
        for first in [Argument::from(host.clone()), device.clone().into()] {
            let mut stream = client.stream(|x: Expr, total: Expr| ((), total + x), s32(), first)?;
            stream.send(5)?;
            assert_eq!(stream.snapshot()?, Tensor::from(vec![6; 1000]));
        }
        assert_eq!((device.to_host()?, host.to_vec::<i32>()?), (host, vec![1; 1000]));
        Ok(())
    });
}

#[test]
fn an_exported_step_runs_in_one_loop_that_donates_its_state() {
    let text = r#"func.func @main(%x: tensor<i32>, %total: tensor<1000xi32>) -> (tensor<i32>, tensor<1000xi32>) {
      %wide = stablehlo.broadcast_in_dim %x, dims = [] : (tensor<i32>) -> tensor<1000xi32>
      %next = stablehlo.add %total, %wide : tensor<1000xi32>
      stablehlo.custom_call @exla_hook(%next) {api_version = 4 : i32, has_side_effect = true, backend_config = {name = "next"}} : (tensor<1000xi32>) -> ()
      return %x, %next : tensor<i32>, tensor<1000xi32>
    }"#;
    each_plugin(|client| {
        let step = Step::compile(client, &Program::from_text(text)?, 1, 1)?;
        assert_eq!(step.executable(Hooks::new())?.memory_plan()?.aliased_bytes, 4000);
        let (seen, calls) = mpsc::channel();
        let options = StreamOptions::new().with_hook("next", move |next: TensorView| {
            Ok(seen.send(next.as_slice::<i32>()?[999])?)
        });
        let mut stream = step.with_options(options).open(Tensor::from(vec![0; 1000]), ())?;
        for x in 1..=3 {
            stream.send(x)?;
            assert_eq!(stream.recv()?, [Tensor::from(x)]);
            assert_eq!(
                calls.try_recv()?,
                x * (x + 1) / 2,
                "the hook has run before the output arrives"
            );
        }
        assert_error(
            Step::compile(client, &Program::from_text(text)?, 0, 1),
            &["state of s32[]", "keep_unused=True"],
        );
        Ok(())
    });
}

#[test]
fn a_borrowed_input_can_be_sent_where_errors_must_be_static() {
    fn send_both_ways(client: &Client, x: &Tensor) -> anyhow::Result<Tensor> {
        let add = |x: Expr, total: Expr| (total + x, total + x);
        let mut sums = client.stream(add, Typespec::scalar::<i32>(), 0)?;
        sums.send(x)?;
        let (mut sender, mut receiver) = sums.split();
        sender.send(x)?;
        receiver.recv()?;
        Ok(receiver.recv()?)
    }
    each_plugin(|client| {
        assert_eq!(send_both_ways(client, &4.into())?, 8.into());
        assert_error(send_both_ways(client, &4f32.into()), &["expected s32[], got f32[]"]);
        Ok(())
    });
}
