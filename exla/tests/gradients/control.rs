//! Branches and loops.

use exla::prelude::*;

use crate::check::{Case, check, check_known, check_second_order, gradient_of, joined, sizes};

fn recurrence() -> Case {
    let [steps, width] = sizes(50);
    case!(h = [width], xs = [steps, width], w = [width, width] => {
        let (last, all) = scan(h, xs, |h, x| ((w.matmul(h) + x).tanh(), h * x));
        joined([last, all])
    })
}

fn branch_in_a_loop() -> Case {
    case!(h = [2], xs = [4], w = [2] => {
        scan_reverse(h, xs, |h, x| (cond(x.greater(0), || (h * w).sin(), || h * x + w), h)).1
    })
}

fn loop_in_a_loop() -> Case {
    case!(h = [2], xs = [3], w = [] => {
        scan(h, xs, |h, x| (fori_loop(2, h, |_, inner| (inner * w + h * x).sin()), ())).0
    })
}

#[test]
fn branches() {
    check([true, false].map(|taken| {
        case!(x = [3], y = [3], z = [] => {
            let taken = z.greater(if taken { -2 } else { 2 });
            let (a, b, _) = cond(taken, || (x * y, x, constant(1)), || (x.sin() * z, y, constant(2)));
            a * b
        })
    }));
    check([0, 2, 7].map(|index| {
        case!(x = [2], y = [2] => switch(constant(index), 3, |number| (x * (number + 1)).sin() * y))
    }));
    check([
        case!(x = [2] => cond(x.sum(0).less(9), || cond(x.max(0).less(-9), || x, || x.exp()), || -x)),
        case!(x = [2] => cond(x.sum(0).less(9), || fori_loop(3, x, |_, h| h.sin() * x), || x)),
    ]);
}

#[test]
fn the_branch_not_taken_adds_no_nans() {
    let root = |x: Expr| cond(x.sum(0).greater(0), || x.sqrt(), || x * 2);
    check_known([known!(x = [-1.0] => root(x); [2.0])]);
}

#[test]
fn scans() {
    check([
        recurrence(),
        case!(h = [2], xs = [4, 2] => {
            let (last, all) = scan_reverse(h, xs, |h, x| ((h + x).sin(), h * x));
            joined([last, all])
        }),
        case!(xs = [3, 2], w = [2] => scan((), xs, |(), x| ((), (x * w).sin())).1),
        case!(xs = [3] => scan(constant(1.0), xs, |h, x| (h * x + 1, ())).0),
        case!(x = [3] => scan(x, x, |h, entry| (x * h + entry, (h, x))).1.0),
        case!(h = [2], xs = [0, 2] => scan(h, xs, |h, x| (h * x, ())).0),
        case!(h = [2], xs = [1, 2] => scan(h, xs, |h, x| (h * x, ())).0),
        case!(x = [3], y = [3] => scan(constant(1.0).complex(0), x.complex(y), |h, z| (h * z, h)).1),
    ]);
}

#[test]
fn a_gradient_moves_from_carry_to_carry() {
    let one = || constant(1.0);
    check([
        case!(x = [] => fori_loop(4, (x, one(), one()), |_, (a, b, c)| (a.sin(), a * b, b + c)).2),
    ]);
}

#[test]
fn loops_with_integer_carries() {
    check([
        case!(x = [4], h = [] => fori_loop(4, h, |round, h| (h * x.take(0, round)).cos())),
        case!(x = [2] => fori_loop(0, x, |_, h| h * x)),
        case!(xs = [4] => {
            let first = (constant(1), constant(true), constant(0.5));
            let ((.., last), _) = scan(first, (xs, arange(4)), |(count, odd, h), (x, n)| {
                ((count + n, !odd, odd.select(h * x, h + x) * count.convert::<f64>()), count)
            });
            last
        }),
    ]);
}

#[test]
fn nested_loops_and_branches() {
    check([
        branch_in_a_loop(),
        loop_in_a_loop(),
        case!(x = [2], w = [2] => fori_loop(3, x, |_, x| x - 0.1 * grad(&x, |x| (x * w).sin().sum(0)))),
    ]);
}

/// A gradient of zeros would meet the infinite slope of the root at 0.
#[test]
fn results_that_are_not_used_add_no_nans() {
    check_known([
        known!(x = [0.0] => fori_loop(2, (x, x), |_, (h, root)| (h * 2, root.sqrt())).0; [4.0]),
        known!(x = [0.0] => { let root = x.sqrt(); cond(constant(true), || (x, root), || (-x, x)).0 }; [1.0]),
    ]);
}

#[test]
fn second_order() {
    check_second_order([
        recurrence(),
        branch_in_a_loop(),
        loop_in_a_loop(),
        case!(x = [2], y = [2] => cond(x.sum(0).less(9), || (x * y).exp(), || y)),
    ]);
}

#[test]
fn third_order() {
    check_second_order([gradient_of(case!(x = [2] => fori_loop(2, x, |_, h| h * x + 1)))]);
}
