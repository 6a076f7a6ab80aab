//! Loops and branches.

use exla::prelude::*;

use crate::cases::check;
use crate::common::each_plugin;
use crate::reference::*;

#[test]
fn while_loop_runs_until_its_condition_fails() {
    let collatz = |[start, end]: [Expr; 2]| {
        let step =
            |(n, steps): (Expr, Expr)| (cond((n % 2).equal(0), || n / 2, || 3 * n + 1), steps + 1);
        while_loop((start, constant(0)), |(n, _)| n.not_equal(end), step).1
    };
    check(|c| {
        for start in [1u32, 27] {
            let next = |&n: &u32| (n != 1).then_some(if n % 2 == 0 { n / 2 } else { 3 * n + 1 });
            let steps = std::iter::successors(Some(start), next).count() as i32 - 1;
            c.add([&start.into(), &1u32.into()], collatz, steps);
        }
        // The body gives a captured value, and its own argument in another place.
        let shift = |[a, b, z]: [Expr; 3]| {
            stack(while_loop([a, b], |[a, _]| a.less(z), |[_, b]| [b, z]), 0)
        };
        c.add([&1.into(), &2.into(), &9.into()], shift, [9, 9]);
    });
}

#[test]
fn branches_are_chosen_at_run_time() {
    let x = Tensor::from([1, 2]);
    check(|c| {
        for (flag, expected) in [(true, [2, 4]), (false, [1, 2])] {
            c.add([&flag.into(), &x], |[flag, x]| cond(flag, || x * 2, || x), expected);
        }
        for (index, added) in [(0, 0), (1, 10), (2, 20), (3, 20), (-1, 20)] {
            let build = |[index, x]: [Expr; 2]| switch(index, 3, |k| (index, x + 10 * k)).1;
            c.add([&index.into(), &x], build, [1 + added, 2 + added]);
        }
        c.add([&5.into(), &x], |[index, x]| switch(index, 1, |_| -x), [-1, -2]);
    });
}

#[test]
fn scans_carry_forwards_and_backwards() {
    fn decayed<'a>(values: impl Iterator<Item = &'a f64>) -> f64 {
        values.fold(1.0, |carry, x| carry / 2.0 + x)
    }
    let step = |carry: Expr, x: Expr| (carry / 2 + x, carry);
    check(|c| {
        for length in [0, 1, 4] {
            let x = sample(F32, &[length, 2], 0);
            let forwards = move |x| scan(ones::<f32>([2]), x, step);
            let backwards = move |x| scan_reverse(ones::<f32>([2]), x, step);
            c.add([&x], move |[x]| forwards(x).0, fold(&x, &[0], |all| decayed(all.iter())));
            c.add([&x], move |[x]| forwards(x).1, lanes(&x, 0, |all, k| decayed(all[..k].iter())));
            let last = fold(&x, &[0], |all| decayed(all.iter().rev()));
            c.add([&x], move |[x]| backwards(x).0, last);
            let outputs = lanes(&x, 0, |all, k| decayed(all[k + 1..].iter().rev()));
            c.add([&x], move |[x]| backwards(x).1, outputs);
        }
        // No carry, two inputs, and an output that nothing uses before the one that is.
        let pairs =
            |[a, b]: [Expr; 2]| scan((), (a, b), |(), (a, b)| ((), (a, b.select(a, -a)))).1.1;
        c.add([&[1, 2].into(), &[true, false].into()], pairs, [1, -2]);
    });
}

#[test]
fn nested_loops_see_their_rounds_and_outer_values() {
    let nested = |[x]: [Expr; 1]| {
        fori_loop(3, x, |i, total| fori_loop(4, total, |j, total| total * 2 + i * j + x))
    };
    let expected = (0..3).fold(5, |total, i| (0..4).fold(total, |total, j| total * 2 + i * j + 5));
    check(|c| {
        c.add([&5.into()], nested, expected);
        c.add([&5.into()], |[x]| fori_loop(0, x, |_, x| x + 1), 5);
    });
}

#[test]
fn a_long_loop_needs_no_room_for_its_history() {
    each_plugin(|client| {
        let long = client.jit(|x: Expr| fori_loop(1_000_000, x, |_, x| x + 1));
        let text = long.lower(Typespec::of::<f32>([1024, 1024]))?.to_string();
        assert!(text.contains("stablehlo.while") && !text.contains("x1024x1024x"), "{text}");
        Ok(())
    });
}
