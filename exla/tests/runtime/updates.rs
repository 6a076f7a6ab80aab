//! Other functions on a live stream's state, its constants, and donations that outlive a failure.

use exla::prelude::*;
use exla::{Argument, Error, bf16};

use crate::common::programs::*;
use crate::common::{assert_error, each_plain_cpu, each_plugin, each_plugin_alone};

/// The step does not use the constant, which only an update needs.
fn open(client: &Client) -> exla::Result<Stream<Tensor, Buffer>> {
    client.step(|x, total, _: Expr| sum(x, total), s32(), s32(), s32())?.open(0, 10)
}

fn scale((x, total, factor): (Expr, Expr, Expr)) -> (Expr, Expr) {
    (total.hook("before"), total * factor + x.sum(..))
}

#[test]
fn an_update_runs_in_order_with_the_steps() {
    each_plugin(|client| {
        let mut stream = open(client)?;
        let scale = client.jit(scale);
        stream.send(1)?;
        stream.send(2)?;
        assert_eq!(stream.update(&scale, Tensor::from([4, 5]))?.scalar::<i32>()?, 3);
        stream.send(1)?;
        let mut seen = 0;
        let watched = scale.with_hook("before", |total: TensorView| {
            total.scalar().map(|total| seen = total).map_err(BoxError::from)
        });
        stream.update(watched, 0)?;
        assert_eq!(seen, 40);
        let exported = scale.lower((0, Donate(0), 0))?.compile()?;
        assert_eq!(stream.update(&exported, 7)?, [Tensor::from(400)]);

        assert_eq!([next(&mut stream)?, next(&mut stream)?, next(&mut stream)?], [0, 1, 39]);
        assert_eq!(int(&stream.done()?), 4007);
        Ok(())
    });
}

#[test]
fn an_update_that_does_not_start_leaves_the_stream_as_it_was() {
    each_plugin(|client| {
        let mut stream = open(client)?;
        stream.send(5)?;
        let retyped = client.jit(|(x, total, _): (Expr, Expr, Expr)| (x, total.convert::<f32>()));
        assert_error(stream.update(&retyped, 0), &["next accumulator", "s32[]", "f32[]"]);
        assert_error(stream.update(&client.jit(scale), 0.5f32), &["add at"]);
        let absent = Deferred::new(s32(), || Err(Diverged(3).into()));
        assert_error(stream.update(&client.jit(scale), absent), &["diverged at 3"]);

        stream.send(1)?;
        assert_eq!([next(&mut stream)?, next(&mut stream)?], [0, 5]);
        assert_eq!(int(&stream.done()?), 6);
        Ok(())
    });
}

#[test]
fn a_hook_that_fails_in_an_update_fails_the_stream_and_keeps_its_state() {
    each_plugin(|client| {
        let mut stream = open(client)?;
        let scale = client.jit(scale);
        let failing = scale.with_hook("before", |_: TensorView| Err(Diverged(1).into()));
        let error = stream.update(failing, 7).unwrap_err();
        assert_eq!(int(&error.accumulator()?), 7);
        assert_error(stream.send(1), &["diverged at 1"]);
        Ok(())
    });
}

#[test]
fn a_reserved_stream_can_be_updated() {
    each_plugin_alone(|client| {
        let step = client.step(|x, total, _: Expr| sum(x, total), s32(), s32(), s32())?;
        let mut stream = step.with_options(StreamOptions::new().reserve(true)).open(2, 10)?;
        stream.send(1)?;
        stream.update(&client.jit(scale), 0)?;
        assert_eq!(stream.snapshot()?.scalar::<i32>()?, 30);
        Ok(())
    });
}

#[test]
fn a_call_that_does_not_start_hands_its_donated_buffers_back() {
    each_plugin_alone(|client| {
        let function = client.jit(add);
        let reserved = client.step(|x, total, ()| sum(x, total), s32(), s32(), ())?;
        let reserved = reserved.with_options(StreamOptions::new().reserve(true)).open(0, ())?;
        let refused = function.call((Donate(client.upload(2i32)?), 3)).unwrap_err();
        assert!(matches!(refused.root(), Error::Busy { .. }), "{refused}");
        drop(reserved);
        assert_eq!(int(&function.call(refused.into_arguments::<(Argument, Argument)>()?)?), 5);

        let mistaken = function.call((Donate(client.upload(2i32)?), 3.0f32)).unwrap_err();
        let (kept, _): (Argument, Argument) = mistaken.into_arguments()?;
        let kept = kept.into_buffer();
        let executable = function.lower((Donate(0), 0))?.compile()?;
        let misfit = executable.run((Donate(kept.unwrap()), 3.0f32)).unwrap_err();
        let (kept, _): (Argument, Argument) = misfit.into_arguments()?;
        assert_eq!(int(&executable.run((kept, 4))?[0]), 6);

        let hooked = client.jit(|x: Expr| (x + 1).hook("h"));
        let failing = hooked.with_hook("h", |_: TensorView| Err(Diverged(0).into()));
        let failed = failing.call(Donate(client.upload(2i32)?)).unwrap_err();
        assert_error(failed.into_arguments::<Argument>(), &["the hook \"h\" failed"]);
        Ok(())
    });
}

#[test]
fn a_stream_makes_no_wider_copy_of_its_constants() {
    type Use = fn(Expr, Expr) -> Expr;
    let uses: [Use; 4] = [
        |x, table| x.matmul(table.convert::<f32>()),
        |x, table| x.convert::<bf16>().matmul(table.t()).convert::<f32>(),
        |x, table| table.convert::<f32>().take(0, x.argmax(0)),
        |x, table| table.take(0, x.convert::<i32>().slice(0, ..3)).convert::<f32>().sum(0),
    ];
    each_plain_cpu(|client| {
        let x = Typespec::of::<f32>([1024]);
        let table = Typespec::of::<bf16>([1024, 1024]);
        for (number, function) in uses.into_iter().enumerate() {
            let step = client.step(|x, (), table| (function(x, table), ()), &x, (), &table)?;
            let scratch = step.executable(Hooks::new())?.memory_plan()?.scratch_bytes;
            assert!(scratch < table.byte_size() / 10, "use {number} takes {scratch} bytes");
        }
        Ok(())
    });
}
