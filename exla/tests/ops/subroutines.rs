//! A subroutine is written once, and changes no result.

use exla::prelude::*;
use exla::{Delivery, Tracer};

use crate::cases::close;
use crate::common::{assert_error, each_cpu_plugin, each_plugin};

const LAYERS: usize = 30;

fn layer(x: Expr, weight: Expr) -> Expr {
    let y = (x * weight).tanh().hook("layer");
    cond(y.sum(..).greater(0), || y + x, || y - x)
}

fn network((x, weights): &(Expr, Vec<Expr>), shared: bool) -> Expr {
    let apply = |x, &weight| match shared {
        true => subroutine("layer", || layer(x, weight)),
        false => layer(x, weight),
    };
    weights.iter().fold(*x, apply).sum(..)
}

fn inputs() -> (Tensor, Vec<Tensor>) {
    let weight = |number| Tensor::from([0.1, -0.02 * number as f64, 0.03]);
    (Tensor::from([1.0, -2.0, 0.5]), (0..LAYERS).map(weight).collect())
}

#[test]
fn equal_layers_and_their_gradients_are_written_once() {
    let copies = |shared| {
        let both = |at| value_and_grad(&at, |at| network(&at, shared));
        Tracer::new().trace(both, inputs()).unwrap().to_string().matches("stablehlo.tanh").count()
    };
    assert_eq!(copies(false), LAYERS);
    // The gradient computes the layer again.
    assert_eq!(copies(true), 2);
}

#[test]
fn values_gradients_and_hooks_are_those_of_the_plain_code() {
    each_plugin(|client| {
        let run = |shared| -> exla::Result<_> {
            let slope = |at: &(Expr, Vec<Expr>)| grad(at, |at| network(&at, shared));
            let curvature = |at: &(Expr, Vec<Expr>)| grad(at, |at| slope(&at).0.square().sum(..));
            let function = client.jit(|at| (network(&at, shared), slope(&at), curvature(&at).0));
            let mut seen = Vec::new();
            let note = |y: TensorView| seen.push(y.to_tensor().unwrap());
            let (x, mut weights) = inputs();
            weights.truncate(4);
            let results = function.with_hook("layer", note).call((x, weights))?.to_host()?;
            assert_eq!(seen.len(), 3 * 4);
            Ok([results.leaves(), seen].concat())
        };
        for (shared, plain) in run(true)?.iter().zip(&run(false)?) {
            assert!(close(shared, plain), "{shared} is not {plain}");
        }
        Ok(())
    });
}

#[test]
fn what_differs_is_not_shared_whatever_its_name() {
    let name = "a \"name\" @main(";
    let function = |(x, y): (Expr, Expr)| {
        let add = |a: Expr, b: Expr, extra: i32| subroutine(name, || a + b + extra);
        let nested = subroutine(name, || add(x, y, 1) * 2);
        stack([add(x, y, 1), add(x, y, 2), add(x, x, 1), add(y, x, 1), nested], 0)
    };
    each_plugin(|client| {
        assert_eq!(
            client.jit(function).call((10, 200))?.to_host()?.to_string(),
            "[211, 212, 21, 211, 422]"
        );
        Ok(())
    });
}

#[test]
fn an_argument_that_only_a_silent_hook_uses_is_dropped() {
    let function = |(x, watched): (Expr, Expr)| subroutine("f", || (x, watched.hook("w")).0);
    each_plugin(|client| {
        let lowered = client.jit(function).lower((1, 2))?;
        assert_eq!(lowered.program().signature().unwrap().parameters[1].delivery, Delivery::Unused);
        assert_eq!(lowered.compile()?.run((1, 2))?[0].to_host()?.to_string(), "1");
        Ok(())
    });
}

#[test]
fn it_works_in_loops_streams_reducers_and_meshes_and_around_host_calls() {
    let twice = |x: Expr| subroutine("twice", || x * 2);
    each_cpu_plugin(|client| {
        let step =
            |x: Expr, total: Expr| (twice(x), fori_loop(2, total + x, |_, total| twice(total)));
        let mut stream = client.stream(step, Typespec::scalar::<i32>(), 1)?;
        stream.send(4)?;
        assert_eq!(stream.recv()?.to_string(), "8");
        assert_eq!(stream.done()?.to_host()?.to_string(), "20");

        let sum = |x: Expr| twice(x.shard(["x"])).reduce(.., 0, |a, b| subroutine("add", || a + b));
        assert_eq!(
            client.jit(sum).mesh([("x", 2)]).call(Tensor::from([1, 2]))?.to_host()?.to_string(),
            "6"
        );
        let sum = |x: Expr| x.reduce(.., 0, |a, b| subroutine("add", || a + b));
        assert_eq!(client.jit(sum).call(Tensor::from([1, 2]))?.to_host()?.to_string(), "3");

        let scaled =
            |x: Expr| subroutine("ask", || x * host_call("scale", (), Typespec::scalar::<f32>()));
        let slope = client.jit(|x: Expr| grad(&x, scaled));
        let five = slope.with_host_call("scale", |(): ()| Ok(5f32)).call(1f32)?;
        assert_eq!(five.to_host()?.to_string(), "5.0");
        Ok(())
    });
}

#[test]
fn a_mistake_inside_is_reported_at_its_own_line() {
    let line = line!() + 1;
    let wrong = |x: Expr| x.reshape([7]);
    let traced = Tracer::new().trace(|x| subroutine("f", || wrong(x)), 1);
    assert_error(traced, &["reshape", &format!("{}:{line}:", file!())]);
}
