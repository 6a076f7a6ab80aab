//! What goes wrong in one stream stays there.

use std::sync::mpsc::channel;

use exla::kernel::Kernel;
use exla::prelude::*;
use exla_stream::internal::PoolInternals;

use super::{slots, sums};
use crate::common::programs::*;
use crate::common::{assert_error, each_plain_cpu, each_plugin};

#[test]
fn a_failed_hook_gives_its_stream_the_accumulator_back() {
    let refuse =
        |x: i32| -> Result<(), BoxError> { if x < 0 { Err(Diverged(x).into()) } else { Ok(()) } };
    each_plugin(|client| {
        let pool = sums(client, slots(2))?;
        let mut other = pool.open(100)?;
        let all_hooks = [
            Hooks::new().with_hook("x", move |x: TensorView| refuse(x.scalar()?)),
            Hooks::new().with_background_hook("x", move |x: Tensor| refuse(x.scalar()?)),
            Hooks::new()
                .with_hook("x", |x: TensorView| assert!(x.to_string() != "-1", "on purpose")),
        ];
        for (round, hooks) in (0..).zip(all_hooks) {
            let mut stream = pool.with_options(StreamOptions::new().with_hooks(hooks)).open(0)?;
            stream.send(5)?;
            stream.send(-1)?;
            other.send(1)?;
            assert_eq!(int(&stream.snapshot().unwrap_err().accumulator()?), 4);
            assert_eq!([next(&mut stream)?, next(&mut stream)?], [0, 5]);
            assert_error(stream.send(1), &["the stream stopped", "the hook \"x\""]);
            assert_eq!(next(&mut other)?, 100 + round);
        }
        Ok(())
    });
}

/// It would never end if the answer were 0.
fn ask_and_double(x: Expr, total: Expr) -> (Expr, Expr) {
    let answer = host_call("ask", x, s32());
    (while_loop(answer, |n| n.less(100), |n| n * 2), total + answer)
}

#[test]
fn a_failed_host_call_fails_its_stream_alone_and_hangs_no_loop() {
    let echo = |x: TensorView| -> Result<i32, BoxError> {
        if x.scalar::<i32>()? < 0 { Err(Diverged(-1).into()) } else { Ok(x.scalar()?) }
    };
    each_plugin(|client| {
        let step = client.step(|x, total, ()| ask_and_double(x, total), s32(), s32(), ())?;
        assert_error(step.pool((), slots(1))?.open(0), &["\"ask\" has no callback"]);
        let pool = step.pool((), slots(3).with_host_call("ask", echo))?;
        let [mut stepped, mut updated, mut other] = [pool.open(0)?, pool.open(0)?, pool.open(0)?];
        stepped.send(-1)?;
        other.send(3)?;
        let update = client.jit(|(x, total, ()): (Expr, Expr, ())| ask_and_double(x, total));
        let of_update = updated.update(update.with_host_call("ask", echo), -1).unwrap_err();
        for error in [stepped.recv().unwrap_err(), of_update] {
            assert_eq!(error.downcast_ref(), Some(&Diverged(-1)));
            assert_error(error.accumulator::<Buffer>(), &["lost its accumulator"]);
        }
        other.send(5)?;
        assert_eq!([next(&mut other)?, next(&mut other)?, int(&other.done()?)], [192, 160, 8]);
        Ok(())
    });
}

#[test]
fn a_stream_that_is_dropped_in_its_step_disturbs_nobody() {
    each_plugin(|client| {
        let (entered, has_entered) = channel();
        let (open_gate, gate) = channel::<()>();
        let (exploded, has_exploded) = channel();
        let bomb = Bomb(exploded);
        let wait = move |_: TensorView| {
            let _ = &bomb;
            entered.send(()).unwrap();
            _ = gate.recv();
        };
        let pool = sums(client, slots(2))?;
        let mut other = pool.open(100)?;
        let mut leaving = pool.with_options(StreamOptions::new().with_hook("x", wait)).open(0)?;
        (0..3).try_for_each(|_| leaving.send(1))?;
        has_entered.recv()?;
        other.send(1)?;
        // A future that is dropped does not wait for the step.
        drop(leaving.done_async());
        drop(open_gate);

        let mut successor = pool.open(50)?;
        successor.send(2)?;
        assert_eq!(
            [next(&mut other)?, next(&mut successor)?, int(&successor.done()?)],
            [100, 50, 52]
        );
        has_exploded.recv()?;
        assert_eq!(has_entered.try_iter().count(), 0);
        Ok(())
    });
}

static PICKY: Kernel = Kernel::new("pools.picky", |x, _| Ok(x.to_vec())).cpu(|call| {
    let x = call.operands[0].scalar::<i32>()?;
    call.results[0].as_mut_slice()?[0] = x;
    if x < 0 { Err(Diverged(x).into()) } else { Ok(()) }
});

#[test]
fn a_kernel_that_refuses_its_input_fails_that_stream_alone() {
    each_plain_cpu(|client| {
        let step = |x: Expr, total: Expr, ()| sum(PICKY.call::<1>(&[x], &[])[0], total);
        let pool = client.step(step, s32(), s32(), ())?.pool((), slots(3))?;
        let [mut refused, mut other] = [pool.open(0)?, pool.open(100)?];
        refused.send(-1)?;
        other.send(1)?;
        assert_eq!(refused.recv().unwrap_err().downcast_ref(), Some(&Diverged(-1)));
        assert_eq!([next(&mut other)?, int(&other.done()?)], [100, 101]);
        Ok(())
    });
}

#[test]
fn a_kernel_that_fails_on_constants_spares_the_streams_that_did_not_call_it() {
    let picky_sum = |x: Expr, total: Expr, by: Expr| sum(x * PICKY.call::<1>(&[by], &[])[0], total);
    each_plain_cpu(|client| {
        let pool = client.step(picky_sum, s32(), s32(), s32())?.pool(-1, slots(4))?;
        let [mut stepped, mut updated, mut idle] = [pool.open(0)?, pool.open(0)?, pool.open(7)?];
        stepped.send(1)?;
        assert_error(stepped.recv(), &["diverged at -1"]);
        let update = client.jit(|(x, total, by)| picky_sum(x, total, by));
        assert_error(updated.update(&update, 1), &["diverged at -1"]);
        assert_eq!([idle.snapshot()?.scalar()?, int(&pool.open(8)?.done()?)], [7, 8]);
        Ok(())
    });
}

#[test]
fn a_pool_that_lost_its_accumulators_takes_new_streams() {
    each_plugin(|client| {
        let pool = sums(client, slots(2))?;
        let mut old = pool.open(1)?;
        pool.lose_accumulators();
        assert_error(old.snapshot(), &["lost its accumulator"]);
        exla::block_on(pool.ready())?;
        let mut new = pool.open(5)?;
        new.send(2)?;
        assert_eq!([next(&mut new)?, int(&new.done()?)], [5, 7]);
        assert_error(old.send(1), &["lost its accumulator"]);
        Ok(())
    });
}
