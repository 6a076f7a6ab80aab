//! The least that must work on a new kind of device. The pack runs these first, one by one.

use exla::prelude::*;

use crate::common::each_plugin;
use crate::common::programs::*;

#[test]
fn a_run() {
    each_plugin(|client| {
        assert_eq!(int(&client.compile(&Program::from_text(ADD)?)?.run((2, 3))?[0]), 5);
        Ok(())
    });
}

#[test]
fn a_hook() {
    each_plugin(|client| {
        let mut seen = None;
        let watch = |x: TensorView| seen = x.scalar::<i32>().ok();
        let result = client.jit(|x: Expr| (x + 1).hook("x") * 2).with_hook("x", watch).call(4)?;
        assert_eq!((seen, int(&result)), (Some(5), 10));
        Ok(())
    });
}

#[test]
fn a_loop() {
    each_plugin(|client| {
        let mut stream = open_sum(client, 1)?;
        stream.send(2)?;
        assert_eq!((next(&mut stream)?, int(&stream.done()?)), (1, 3));
        Ok(())
    });
}

#[test]
fn a_loop_that_stops_and_starts_again() {
    each_plugin(|client| {
        let mut stream = open_sum(client, 0)?;
        for round in 0..3 {
            stream.send(1)?;
            assert_eq!(next(&mut stream)?, round);
            // Each of these needs the device, and a GPU cannot compile a product while a loop waits.
            assert_eq!(stream.snapshot()?.scalar::<i32>()?, round + 1);
            let product = client.jit(|x: Expr| heavily(x + round, eye::<f32>(64)));
            assert_eq!(int(&product.call(7)?), 7 + round);
        }
        assert_eq!(int(&stream.done()?), 3);
        Ok(())
    });
}
