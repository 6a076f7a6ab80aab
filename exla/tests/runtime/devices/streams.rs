//! Streams under replicas and under a mesh.

use std::thread;

use exla::kernel::Kernel;
use exla::prelude::*;
use exla::{Error, PoolOptions, Sharding};

use super::{bytes_in_use, shown};
use crate::common::programs::{Diverged, int, next, open_sum, s32};
use crate::common::{Outcome, assert_error, each_cpu_plugin, each_plain_cpu, each_plugin_alone};

type Sums = Step<Vec<Tensor>, Buffer>;

/// Each replica outputs its own input, and all add up everyone's, times the constant.
fn sums(client: &Client, replicas: usize) -> exla::Result<Sums> {
    let add =
        |(x, total, gain): (Expr, Expr, Expr)| (x.hook("x"), total + gain * x.all_reduce_sum());
    client.jit(add).replicas(replicas).step_each(s32(), s32(), s32())
}

/// Adds a number to a divided vector, and outputs the vector's sum.
fn levels(client: &Client, devices: usize) -> exla::Result<Step<Tensor, Buffer>> {
    let raise = |(x, levels, gains): (Expr, Expr, Expr)| {
        let levels = (levels.shard(["x"]) + x * gains.shard(["x"])).hook_shards("part", ["x"]);
        (levels.sum(..).hook("sum"), levels)
    };
    let vector = Typespec::of::<i32>([4]);
    client.jit(raise).mesh([("x", devices)]).step(s32(), &vector, &vector)
}

fn exchange<A: Container<Buffer>>(
    stream: &mut Stream<Vec<Tensor>, A>,
    inputs: &[i32],
) -> Outcome<Vec<i32>> {
    stream.send(inputs.to_vec())?;
    Ok(stream.recv()?.iter().map(Tensor::scalar).collect::<exla::Result<_>>()?)
}

#[test]
fn replicas_take_their_own_inputs_and_their_snapshot_opens_on_any_number() {
    each_cpu_plugin(|client| {
        let mut total = Tensor::from(0);
        for replicas in [4, 1, 3, 2] {
            let mut stream = sums(client, replicas)?.open(&total, 1)?;
            let inputs = Vec::from_iter(1..=replicas as i32);
            assert_eq!(exchange(&mut stream, &inputs)?, inputs);
            stream.set_constants(100)?;
            (0..20).try_for_each(|_| stream.send(inputs.clone()))?;
            assert_error(stream.send(vec![0; 5]), &["input tensors", "got 5"]);
            total = stream.snapshot()?;
        }
        assert_eq!(total.scalar::<i32>()?, 2001 * (10 + 1 + 6 + 3));
        assert_error(
            client.jit(|(x, a, ()): (Expr, Expr, ())| (x, a)).replicas(2).step(0, 0, ()),
            &["step_each"],
        );
        Ok(())
    });
}

#[test]
fn replicas_whose_states_differ_have_no_snapshot_but_lose_nothing() {
    each_cpu_plugin(|client| {
        let own_sum = client.jit(|(x, total, ()): (Expr, Expr, ())| (total + x, total + x));
        let step = own_sum.replicas(2).step_each(s32(), s32(), ())?;
        let mut stream = step.open(10, ())?;
        assert_eq!(exchange(&mut stream, &[1, 2])?, [11, 12]);
        assert_error(stream.snapshot(), &["hold different values", "Buffer::shards"]);
        let totals = stream.done()?;
        assert_eq!(Vec::from_iter(totals.shards().iter().map(int)), [11, 12]);

        let on_mesh = client.jit(|x: Expr| -x).mesh([("x", 2)]);
        assert_error(on_mesh.call(&totals), &["hold different values"]);

        let swapped = [1, 0].map(|from| totals.shards()[from].copy_to(&client.devices()[1 - from]));
        let each = Sharding::new(&s32(), [("replicas", 2)], [""; 0])?;
        let swapped =
            Buffer::from_shards(&each, swapped.into_iter().collect::<exla::Result<_>>()?)?;
        assert_eq!(exchange(&mut step.open(swapped, ())?, &[0, 0])?, [12, 11]);
        Ok(())
    });
}

#[test]
fn a_stream_on_a_mesh_keeps_its_state_divided_through_updates_and_dumps() {
    each_cpu_plugin(|client| {
        let gains = Tensor::from([1, 2, 3, 4]);
        let mut stream = levels(client, 2)?.open(Tensor::from([0; 4]), &gains)?;
        stream.send(1)?;
        assert_eq!(next(&mut stream)?, 10);
        // This one takes and gives everything whole.
        let add = |(x, levels, gains): (Expr, Expr, Expr)| (gains.max(..), levels + x);
        assert_eq!(stream.update(&client.jit(add).mesh([("x", 2)]), 100)?.scalar::<i32>()?, 4);
        assert_error(stream.update(&client.jit(add), 100), &["the update runs on"]);
        stream.send(1)?;
        assert_eq!(next(&mut stream)?, 420);
        let saved = stream.snapshot()?;
        let last = stream.done()?;
        assert_eq!(
            (shown(&last.shards()[1]), bytes_in_use(client)),
            ("[106, 108]".into(), vec![8, 8, 0, 0])
        );

        let dump = levels(client, 4)?.executable(Hooks::new())?.dump()?;
        let elsewhere = Client::builder(client.plugin()).build()?;
        let mut stream = Step::from_executable(elsewhere.load(&dump)?)?.open(saved, &gains)?;
        stream.send(1)?;
        assert_eq!(stream.recv()?[0].scalar::<i32>()?, 430);
        Ok(())
    });
}

#[test]
fn exported_steps_stream_under_either_partitioner() {
    let step = |mesh: &str, sharding: &str| {
        format!(
            "module attributes {{mhlo.num_partitions = 2 : i32}} {{ {mesh}
              func.func @main(%x: tensor<4xi32>, %sum: tensor<4xi32> {{{sharding}}}) -> (tensor<4xi32>, tensor<4xi32>) {{
                %next = stablehlo.add %x, %sum : tensor<4xi32>
                %back = stablehlo.reverse %next, dims = [0] : tensor<4xi32>
                return %back, %next : tensor<4xi32>, tensor<4xi32>
              }}
            }}"
        )
    };
    let meshes = r#"sdy.mesh @empty_mesh = <[]> sdy.mesh @grid = <["a\22b"=2]>"#;
    let shardy = step(meshes, r#"sdy.sharding = #sdy.sharding<@grid, [{"a\22b"}]>"#);
    let gspmd = step("", r#"mhlo.sharding = "{devices=[2]<=[2]}""#);
    each_cpu_plugin(|client| {
        for text in [&shardy, &gspmd] {
            let step = Step::compile(client, &Program::from_text(text)?, 1, 1)?;
            let mut stream = step.open(Tensor::from([0; 4]), ())?;
            for expected in ["[4, 3, 2, 1]", "[8, 6, 4, 2]"] {
                stream.send(Tensor::from([1, 2, 3, 4]))?;
                assert_eq!(stream.recv()?[0].to_string(), expected);
            }
            assert_eq!(shown(&stream.done()?[0].shards()[1]), "[6, 8]");
        }
        Ok(())
    });
}

#[test]
fn a_hook_that_fails_on_one_device_stops_all_at_that_step_with_the_whole_accumulator() {
    each_cpu_plugin(|client| {
        let only_the_last = |part: TensorView, call: HookCall| -> Result<(), BoxError> {
            let is_high = call.partition == 3 && part.to_vec::<i32>()? == [12];
            if is_high { Err(Diverged(12).into()) } else { Ok(()) }
        };
        let options = StreamOptions::new().with_hook("part", only_the_last);
        let step = levels(client, 4)?;
        let mut stream =
            step.with_options(options).open(Tensor::from([0; 4]), Tensor::from([1, 2, 3, 4]))?;
        while stream.pending() < 10 && stream.send(1).is_ok() {}
        assert_eq!([next(&mut stream)?, next(&mut stream)?, next(&mut stream)?], [10, 20, 30]);
        let error = stream.recv().unwrap_err();
        assert_eq!(error.downcast_ref(), Some(&Diverged(12)));
        assert_eq!(shown(&error.accumulator()?), "[3, 6, 9, 12]");

        let on_one =
            |x: TensorView| if x.scalar::<i32>()? < 0 { Err(Diverged(0).into()) } else { Ok(()) };
        let mut stream = sums(client, 2)?
            .with_options(StreamOptions::new().with_hook("x", on_one))
            .open(0, 1)?;
        assert_eq!(exchange(&mut stream, &[7, -1])?, [7, -1]);
        assert_eq!(int(&stream.snapshot().unwrap_err().accumulator()?), 6);
        Ok(())
    });
}

#[test]
fn what_rests_on_a_failed_answer_or_kernel_is_never_given_out() {
    static PICKY: Kernel = Kernel::new("tests.picky", |x, _| Ok(x.to_vec())).cpu(|call| {
        let x = call.operands[0].scalar::<i32>()?;
        call.results[0].as_mut_slice()?[0] = u8::try_from(x).map(i32::from)?;
        Ok(())
    });
    each_plain_cpu(|client| {
        let ask = |(x, total, ()): (Expr, Expr, ())| {
            let total =
                total + PICKY.call::<1>(&[host_call("ask", x, s32())], &[])[0].all_reduce_sum();
            (total, total)
        };
        let step = client.jit(ask).replicas(2).step_each(s32(), s32(), ())?;
        for (bad, cause) in [(13, "diverged"), (-1, "tests.picky")] {
            let echo = |x: TensorView| match x.scalar::<i32>()? {
                13 => Err(Diverged(13).into()),
                other => Ok(other),
            };
            let mut stream =
                step.with_options(StreamOptions::new().with_host_call("ask", echo)).open(0, ())?;
            assert_eq!(exchange(&mut stream, &[1, 2])?, [3, 3]);
            assert_error(exchange(&mut stream, &[1, bad]), &[cause]);
            assert!(stream.snapshot().unwrap_err().accumulator::<Buffer>().is_err());
        }
        Ok(())
    });
}

#[test]
fn streams_on_overlapping_devices_give_way_to_each_other_and_to_runs() {
    each_cpu_plugin(|client| {
        let busy = |first: usize, replicas: usize| -> Outcome {
            let mut stream = sums(&client.on_device(first)?, replicas)?.open(0, 1)?;
            for _ in 0..200 {
                exchange(&mut stream, &vec![1; replicas])?;
            }
            assert_eq!(int(&stream.done()?), 200 * replicas as i32);
            Ok(())
        };
        thread::scope(|scope| -> Outcome {
            for (first, replicas) in [(0, 2), (1, 2), (2, 2), (0, 4), (3, 1)] {
                scope.spawn(move || busy(first, replicas).unwrap());
            }
            let pair = client.on_device(2)?.jit(Expr::all_reduce_sum).replicas(2);
            let mut alone = open_sum(&client.on_device(1)?, 0)?;
            for round in 0..200 {
                alone.send(1)?;
                assert_eq!((next(&mut alone)?, int(&pair.call_each([1, 2])?[0])), (round, 3));
            }
            Ok(())
        })
    });
}

#[test]
fn a_stream_that_never_rests_keeps_no_run_on_other_devices_waiting() {
    each_cpu_plugin(|client| {
        let mut stream = sums(client, 2)?.open(0, 1)?;
        exchange(&mut stream, &[1, 1])?;
        let pair = client.on_device(2)?.jit(Expr::all_reduce_sum).replicas(2);
        thread::scope(|scope| -> Outcome {
            let run = scope.spawn(|| int(&pair.call_each([1, 2]).unwrap()[0]));
            while !run.is_finished() {
                exchange(&mut stream, &[1, 1])?;
            }
            assert_eq!(run.join().unwrap(), 3);
            Ok(())
        })
    });
}

#[test]
fn a_reservation_covers_all_the_devices_or_none_and_a_drop_frees_them() {
    each_plugin_alone(|client| {
        if client.devices().len() < 4 {
            return Ok(());
        }
        let reserve =
            || sums(client, 2)?.with_options(StreamOptions::new().reserve(true)).open(0, 1);
        let second = client.on_device(1)?;
        let in_the_way = open_sum(&second, 0)?;
        assert!(matches!(reserve(), Err(Error::Busy { device: 1, .. })));
        drop((in_the_way, open_sum(client, 0)?));

        let mut stream = reserve()?;
        (0..30).try_for_each(|_| stream.send(vec![1, 2]))?;
        assert!(matches!(second.jit(|x: Expr| -x).call(1), Err(Error::Busy { device: 1, .. })));
        drop(stream);
        assert_eq!(bytes_in_use(client), [0; 4]);
        assert_eq!(int(&second.jit(|x: Expr| -x).call(1)?), -1);

        let pool = sums(client, 2)?.pool(10, PoolOptions::new().slots(2))?;
        let mut streams = [pool.open(0)?, pool.open(5)?];
        exchange(&mut streams[1], &[1, 2])?;
        assert_eq!([streams[0].snapshot()?, streams[1].snapshot()?], [0.into(), 35.into()]);
        Ok(())
    });
}

#[test]
fn an_update_gives_all_replicas_its_input_and_their_loop_travels_in_a_dump() {
    each_cpu_plugin(|client| {
        let mut stream = sums(client, 3)?.open(0, 10)?;
        let add = |(x, total, gain): (Expr, Expr, Expr)| (gain, total + x.all_reduce_sum());
        assert_eq!(stream.update(&client.jit(add).replicas(3), Lazy(2))?, 10.into());
        let saved = stream.snapshot()?;

        let dump = sums(client, 2)?.executable(Hooks::new())?.dump()?;
        let elsewhere = Client::builder(client.plugin()).build()?;
        let mut stream = Step::from_executable(elsewhere.load(&dump)?)?.open(saved, 10)?;
        assert_eq!(exchange(&mut stream, &[1, 2])?, [1, 2]);
        assert_eq!(int(&stream.done()?[0]), 36);
        Ok(())
    });
}

#[test]
fn a_step_on_a_mesh_updates_its_accumulator_in_place() {
    let write = |(row, table, ()): (Expr, Expr, ())| {
        let table = table.shard(["", "x"]).dynamic_update_along(0, row.argmax(1).sum(0), row);
        ((), table.shard(["", "x"]))
    };
    each_cpu_plugin(|client| {
        let table = Typespec::of::<f32>([1000, 256]);
        let step =
            client.jit(write).mesh([("x", 2)]).step(Typespec::of::<f32>([1, 256]), &table, ())?;
        let plan = step.executable(Hooks::new())?.memory_plan()?;
        assert!(plan.scratch_bytes < table.byte_size() / 4, "{plan:?}");
        Ok(())
    });
}
