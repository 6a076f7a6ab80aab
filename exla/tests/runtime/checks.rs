//! Checks inside a program, wherever they stand and however the program runs.

use std::sync::mpsc::channel;

use exla::prelude::*;
use exla::{Error, PoolOptions, vmap};

use crate::common::programs::*;
use crate::common::{assert_error, each_cpu_plugin, each_plugin};

/// Users' text must stay text in StableHLO.
const MESSAGE: &str = "a \"negative\" number\n} \\ é";

fn checked(x: Expr) -> Expr {
    check(x.greater_equal(0), MESSAGE);
    x
}

#[track_caller]
fn assert_failed<T>(outcome: exla::Result<T>) {
    let Err(Error::Check { message, place }) = outcome else { panic!("no check has failed") };
    assert_eq!(message, MESSAGE);
    assert!(place.unwrap().contains("checks.rs:"));
}

#[test]
fn a_check_fails_wherever_it_stands() {
    let functions: [fn(Expr) -> Expr; 9] = [
        checked,
        |x| (checked(x), constant(1)).1,
        |x| cond(x.less(100), || checked(x), || x),
        |x| while_loop(x, |n| n.less(5), |n| checked(n) + 1),
        |x| while_loop(x, |n| checked(n).less(5), |n| n + 1),
        |x| scan(x, arange(3), |carry, _| (checked(carry), ())).0,
        |x| vmap(stack([x, x.abs()], 0), checked).sum(..),
        |x| grad(&x.convert::<f32>(), |x| checked(x) * x),
        |x| subroutine("inner", || checked(x)),
    ];
    each_plugin(|client| {
        for function in functions {
            let function = client.jit(function);
            assert_failed(function.call(-1));
            function.call(1)?;
        }
        Ok(())
    });
}

#[test]
fn a_check_in_a_branch_that_is_not_taken_holds() {
    let guarded = |x: Expr| cond(x.greater(0), || checked(x), || -x);
    let counted = |x: Expr| while_loop(x, |n| n.greater(0), |n| checked(n) - 2);
    each_plugin(|client| {
        let rows = client.jit(|x: Expr| (vmap(x, guarded), vmap(x, counted)));
        let (sizes, rests) = rows.call(Tensor::from([-3, 7]))?.to_host()?;
        assert_eq!([sizes.to_string(), rests.to_string()], ["[3, 7]", "[-3, -1]"]);
        Ok(())
    });
}

#[test]
fn the_first_failure_is_reported_and_ends_a_loop() {
    each_plugin(|client| {
        let endless = |x: Expr| {
            let last = while_loop(x, |n| n.not_equal(0), checked);
            check(last.equal(0), "a later one");
            last
        };
        assert_failed(client.jit(endless).call(-1));
        Ok(())
    });
}

#[test]
fn a_dump_keeps_its_checks() {
    each_plugin(|client| {
        let dump = client.jit(checked).lower(0)?.compile()?.dump()?;
        let loaded = Client::builder(client.plugin()).build()?.load(&dump)?;
        assert_eq!(loaded.run(4)?.to_host()?, [Tensor::from(4)]);
        assert_failed(loaded.run(-4));
        Ok(())
    });
}

#[test]
fn a_check_on_any_device_fails_the_call() {
    each_cpu_plugin(|client| {
        let replicas = client.jit(checked).replicas(2);
        replicas.call_each([1, 2])?;
        assert_failed(replicas.call_each([1, -2]));
        let sharded = client.jit(|x: Expr| checked(x.shard(["x"]))).mesh([("x", 2)]);
        sharded.call(Tensor::from([1, 2]))?.to_host()?;
        assert_failed(sharded.call(Tensor::from([1, -2])));
        Ok(())
    });
}

#[test]
fn a_failed_check_stops_its_stream_alone_and_keeps_the_accumulator() {
    each_plugin(|client| {
        let step = client.step(|x, total, ()| sum(checked(x), total), s32(), s32(), ())?;
        let pool = step.pool((), PoolOptions::new().slots(2))?;
        let mut other = pool.open(100)?;
        for mut stream in [step.open(0, ())?, pool.open(0)?] {
            stream.send(5)?;
            other.send(1)?;
            stream.send(-1)?;
            assert_eq!(next(&mut stream)?, 0);
            let error = stream.recv().unwrap_err();
            assert_eq!(int(&error.accumulator()?), 4);
            assert_error(Err::<(), _>(error), &[MESSAGE, "checks.rs:"]);
            next(&mut other)?;
        }
        assert_eq!(int(&other.done()?), 102);
        Ok(())
    });
}

#[test]
fn a_failed_stream_hands_back_the_inputs_behind_the_failed_step() {
    each_plugin(|client| {
        let step = client.step(|x: Expr, total, ()| sum(x.hook("x"), total), s32(), s32(), ())?;
        let pool = step.pool((), PoolOptions::new().slots(2))?;
        for is_pooled in [false, true] {
            let (release, released) = channel::<()>();
            let refuse = move |_: TensorView| released.recv().map_err(BoxError::from);
            let options = StreamOptions::new().with_hook("x", refuse);
            let mut stream = if is_pooled {
                pool.with_options(options).open(0)
            } else {
                step.with_options(options).open(0, ())
            }?;
            [1, 2, 3].into_iter().try_for_each(|x| stream.send(x))?;
            drop(release);
            let error = stream.snapshot().unwrap_err();
            assert_eq!(int(&error.accumulator()?), 1);
            assert_eq!(error.queued_inputs::<Tensor>()?, [2, 3].map(Tensor::from));
        }
        Ok(())
    });
}

#[test]
fn a_token_outside_an_embedding_is_an_error() {
    each_plugin(|client| {
        let embed = client.jit(|token: Expr| exla::nn::Linear::new(eye::<f32>(3)).rows(token));
        embed.call(2)?;
        for token in [3, 999_999, -1] {
            assert_error(embed.call(token), &["rows at", "checks.rs:", "outside the embedding"]);
        }
        Ok(())
    });
}

#[test]
fn an_integer_outside_the_range_of_its_parameter_is_refused() {
    let text = ADD.replace("%a: tensor<i32>", "%a: tensor<i32> {exla.range = [0, 10]}");
    each_plugin(|client| {
        let executable = client.compile(&Program::from_text(&text)?)?;
        assert_eq!(int(&executable.run((9, 20))?[0]), 29);
        assert_error(executable.run((10, 0)), &["argument 0", "holds 10", "from 0 to 9"]);
        assert_error(client.load(&executable.dump()?)?.run((-1, 0)), &["holds -1"]);
        Ok(())
    });
}
