//! Gradients that are stopped or replaced.

use exla::prelude::*;

use crate::check::{check, check_known, check_second_order};

/// The identity, with ten times the gradient.
fn amplified(x: Expr) -> Expr {
    custom_gradient(x, |x| x, |_, _, gradient| gradient * 10)
}

/// Gives `(exp(x) * y, x + y)` with its true gradient, which only the rule can supply.
fn opaque(x: Expr, y: Expr) -> (Expr, Expr) {
    let forward = |(x, y): (Expr, Expr)| ((x.exp() * y).stop_gradient(), (x + y).stop_gradient());
    custom_gradient((x, y), forward, |(x, _), (product, _), (first, second)| {
        (first * product + second, first * x.exp() + second)
    })
}

#[test]
fn stop_gradient_makes_a_constant() {
    check_known([
        known!(x = [3.0] => x * x.stop_gradient(); [3.0]),
        known!(x = [3.0] => x.stop_gradient(); [0.0]),
        known!(x = [3.0] => fori_loop(2, x, |_, h| h.stop_gradient() * x); [9.0]),
        known!(x = [3.0] => grad(&x, |x| (x * x * x.stop_gradient()).sum(0)); [6.0]),
    ]);
}

#[test]
fn a_custom_gradient_replaces_the_true_one() {
    let scaled = |x: Expr, by: Expr| custom_gradient(x, |x| x, |_, _, gradient| gradient * by);
    let counted = |x: Expr| {
        custom_gradient((x, constant(4)), |(x, _)| x, |(_, n), _, g| (g * n.convert::<f64>(), n))
    };
    check_known([
        known!(x = [3.0] => amplified(x) * x; [33.0]),
        known!(x = [3.0] => amplified(amplified(x)); [100.0]),
        known!(x = [3.0] => counted(x); [4.0]),
        known!(x = [3.0], y = [5.0] => scaled(x, y); [5.0], [0.0]),
        known!(x = [3.0] => fori_loop(3, x, |_, h| amplified(h)); [1000.0]),
        known!(x = [3.0], y = [5.0] => fori_loop(2, x, |_, h| scaled(h, y)); [25.0], [0.0]),
        known!(x = [3.0] => cond(constant(true), || amplified(x), || x); [10.0]),
        known!(x = [3.0] => grad(&x, |x| amplified(x).square().sum(0)); [200.0]),
    ]);
}

#[test]
fn a_true_custom_gradient_is_right_to_second_order() {
    let cases = || {
        [
            case!(x = [3], y = [3] => { let (a, b) = opaque(x, y); a * b }),
            case!(x = [3], y = [3] => opaque(x, y).0),
            case!(h = [2], xs = [3, 2] => scan(h, xs, |h, x| opaque(x, h)).1),
        ]
    };
    check(cases());
    check_second_order(cases());
}
