//! What forward mode does beyond the cases that it shares with gradients.

use exla::nn::{KvCache, Linear};
use exla::prelude::*;
use exla::{Tracer, bf16, hessian_vector_product, jacobian, jvp, vmap};

use crate::check::{check, expect_close, joined, numbers};
use crate::common::{assert_error, each_plugin};

type Function = fn(Expr) -> Expr;

/// Each function gets the vector `[2, 3]`.
fn check_values(cases: &[(Function, &[f64])]) {
    each_plugin(|client| {
        for (number, (function, expected)) in cases.iter().enumerate() {
            let found = numbers(&client.jit(function).call(Tensor::from([2.0, 3.0]))?)?;
            expect_close(&found, expected, 1e-12)
                .map_err(|error| format!("case {number}: {error}"))?;
        }
        Ok(())
    });
}

fn slope(x: Expr, function: impl FnOnce(Expr) -> Expr) -> Expr {
    jvp(&x, &x.full_like(1), function).1
}

/// The first power of `x` that reaches 20.
fn power(x: Expr) -> Expr {
    while_loop(x, |power| power.less(20), |power| power * x)
}

#[test]
fn it_passes_loops_of_unknown_length() {
    check_values(&[
        (|x| slope(x.take(0, 0), power), &[80.0]),
        (|x| vmap(x, |x| slope(x, power)), &[80.0, 27.0]),
        (|x| slope(x, |x| vmap(x, power)), &[80.0, 27.0]),
        (|x| vmap(x, |x| slope(x, |x| slope(x, power))), &[160.0, 18.0]),
    ]);
}

#[test]
fn jacobians_and_hessians() {
    fn cubic(x: Expr) -> Expr {
        x.take(0, 0).square() * x.take(0, 1)
    }
    check_values(&[
        (
            |x| jacobian(x, |x| stack([cubic(x), x.sum(0), constant(1.0)], 0)),
            &[12.0, 4.0, 1.0, 1.0, 0.0, 0.0],
        ),
        (|x| jacobian(x, |x| grad(&x, cubic)), &[6.0, 4.0, 4.0, 0.0]),
        (|x| jacobian(x, |x| jacobian(x, cubic)), &[6.0, 4.0, 4.0, 0.0]),
        (|x| hessian_vector_product(&x, &constant([1.0, 10.0]), cubic), &[46.0, 4.0]),
        (|x| jacobian(x.reshape([1, 2]), |x| x.t() * 2).take(0, 1).take(1, 0), &[0.0, 2.0]),
    ]);
}

#[test]
fn it_agrees_with_gradients_at_kinks_and_on_custom_rules() {
    check_values(&[
        (|x| slope(x, |x| x.maximum(2)), &[0.5, 1.0]),
        (|x| slope(x, |x| (x - 2).abs() + (x - 2).relu()), &[1.0, 2.0]),
        (|x| slope(x, |x| x * x.stop_gradient()), &[2.0, 3.0]),
        (
            |x| slope(x, |x| custom_gradient(x, Expr::round, |x, _, gradient| gradient * x)),
            &[2.0, 3.0],
        ),
        (|x| slope(x, |x| x.convert::<bf16>().square().sum(0).convert::<f64>()), &[10.0]),
        (|x| slope(x, |x| x.convert::<i32>()).convert::<f64>(), &[0.0, 0.0]),
        // The root's slope at 0 is infinite, and must not meet a tangent of zeros.
        (
            |x| {
                slope(x, |y| fori_loop(2, (y, x - 2), |_, (y, root)| (y * 2 + root.sqrt(), root)).0)
            },
            &[4.0, 4.0],
        ),
    ]);
}

#[test]
fn a_gradient_passes_through_it() {
    check([
        case!(x = [3], v = [3] => jvp(&x, &v, |x| (x * x.sum(0)).sin()).1),
        case!(x = [2], v = [2] => jvp(&x, &v, |x| fori_loop(2, x, |_, h| (h * x).cos())).1),
        case!(x = [2] => joined([jacobian(x, |x| cond(x.sum(0).less(9), || x.exp() * x.reverse(0), || x))])),
    ]);
}

#[test]
fn it_goes_through_the_definitions_of_kernels() {
    let layer = |x: Expr| {
        let x = x
            .linear(&Linear::new(x.broadcast_to([64, 1, 64]).squeeze(1).sin()))
            .reshape([1, 1, 64]);
        let empty = ones::<f32>([1, 4, 64]);
        KvCache::new(empty, empty).attend(x * 0.01, x, x, 2).0.sum(..)
    };
    each_plugin(|client| {
        let both = client.jit(|x: Expr| (slope(x, layer), grad(&x, layer).sum(..)));
        let (forward, backward) = both.call(Tensor::new([1, 64], &[0.1f32; 64])?)?.to_host()?;
        let [forward, backward] = [forward.scalar::<f32>()?, backward.scalar::<f32>()?];
        assert!(
            backward.abs() > 1.0 && (forward / backward - 1.0).abs() < 1e-3,
            "{forward} {backward}"
        );
        Ok(())
    });
}

#[test]
fn hooks_fire_once_and_see_the_values() {
    fn watched(x: Expr) -> Expr {
        fori_loop(2, x, |_, h| h.sum(0).hook("seen").hook_gradient("seen") * x)
    }
    let functions: [Function; 2] = [|x| slope(x, watched), |x| jacobian(x, watched)];
    each_plugin(|client| {
        for function in functions {
            let mut seen = Vec::new();
            let note = |value: TensorView| seen.push(value.scalar::<f64>().expect("a scalar"));
            client.jit(function).with_hook("seen", note).call(Tensor::from([2.0, 3.0]))?;
            assert_eq!(seen, [5.0, 25.0]);
        }
        Ok(())
    });
}

#[test]
fn what_has_no_derivative_is_refused_with_its_line() {
    fn ask(x: Expr) -> Expr {
        host_call("ask", x, x.spec())
    }
    let trace = |function: Function| Tracer::new().trace(function, Typespec::of::<f64>([2]));
    let refused: [(Function, &[&str]); 8] = [
        (|x| slope(x, ask), &["host_call at", "\"ask\" has no derivative"]),
        (|x| slope(x, |x| x.bitcast::<i64>().bitcast::<f64>()), &["bitcast at", "no derivative"]),
        (|x| slope(x, |x| custom_gradient(x, |x| x, |_, _, g| ask(g))), &["cannot be run forward"]),
        (|x| slope(x, |x| custom_gradient(x, |x| x, |_, _, g| g.clamp(-1, 1))), &["not linear"]),
        (
            |x| {
                slope(x, |x| {
                    custom_gradient(x, |x| x, |x, _, g| cond(x.sum(0).less(0), || g, || g * g))
                })
            },
            &["not linear"],
        ),
        (|x| jvp(&x, &x.sum(0), |x| x).1, &["jvp at", "the direction: expected f64[2], got f64[]"]),
        (|x| jacobian(x.convert::<i32>(), |x| x), &["jacobian at", "takes floats"]),
        (|x| hessian_vector_product(&x, &x, |x| x), &["hessian_vector_product at", "float scalar"]),
    ];
    for (function, parts) in refused {
        assert_error(trace(function), &[parts, &["forward.rs"]].concat());
    }
    trace(|x| slope(x, |x| ask(x).stop_gradient() * x)).unwrap();
    trace(|x| slope(x, |x| custom_gradient(x, ask, |_, _, gradient| gradient))).unwrap();
}
