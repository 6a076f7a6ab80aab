//! Operations that rearrange, cut and pad, and tensors with named axes.

use exla::prelude::*;
use rand::Rng;

use crate::check::{check, check_second_order, indices, joined, seeded, sizes};
use crate::common::each_plugin;

#[test]
fn rearrangements() {
    let s @ [a, b, c] = sizes(10);
    check([
        case!(x = s => joined([x.reshape([INFER, a]), x.expand_dims(1).squeeze(1)])),
        case!(x = s => joined([x.transpose([1, 2, 0]), x.swap_axes(0, 2), x.t()])),
        case!(x = s => joined([x.reverse([0, 2]), x.tril(0), x.triu(1)])),
        case!(x = [a, 1] => x.broadcast_to([c, a, b])),
        case!(x = s => x.broadcast_in_dim([b, 2, c, a], [3, 0, 2])),
        case!(x = [a, 1, c] => x.broadcast_in_dim([c, b, a], [2, 1, 0])),
        case!(x = [a, b], y = [a, 1], z = [a, 0] => concatenate([x, z, y, x], 1)),
        case!(x = [a, b], y = [a, b] => stack([x, y, x], 1)),
    ]);
}

#[test]
fn slices() {
    check([
        case!(x = [3, 8] => joined([x.slice(0, 1..), x.slice(1, 2..5), x.slice(1, 3..3)])),
        case!(x = [2, 8] => joined([(0, 2), (1, 3), (2, 4), (3, 9), (7, usize::MAX / 2)]
            .map(|(start, step)| x.slice_step(1, start.., step)))),
        case!(x = [2, 6] => { let [q, _, v] = x.split(1); q * v }),
        case!(x = [4, 5] => joined([[1, 2], [-3, 1], [9, 9]].map(|at| x.dynamic_slice(at, [2, 3])))),
        case!(x = [4, 5], y = [2, 3] => joined([[1, 2], [-3, 9]].map(|at| x.dynamic_update(at, y)))),
        case!(x = [4, 3] => x.dynamic_slice_along(0, x.sum(1).argmax(0), 2)),
        case!(x = [4, 3], y = [3] => x.dynamic_update_along(0, x.sum(1).argmin(0), y)),
    ]);
}

#[test]
fn padding_and_its_value() {
    let mut rng = seeded(11);
    check((0..6).map(|_| {
        let shape = [rng.random_range(3..5), rng.random_range(3..5)];
        let padding = shape
            .map(|_| (rng.random_range(-1..3), rng.random_range(-1..3), rng.random_range(0..3)));
        case!(x = shape, value = [] => x.pad_between(padding, value))
    }));
    check([
        case!(x = [5], value = [] => joined([x.pad([(-2, 1)], value), x.pad([(2, -5)], value)])),
        case!(x = [0], value = [] => x.pad_between([(1, 1, 2)], value)),
    ]);
}

#[test]
fn named_axes() {
    let grid = |x: Expr| x.named(["row", "column"]);
    check([
        case!(x = [2, 3] => joined([grid(x).softmax("row"), grid(x).max("column"), grid(x).product("row")])),
        case!(x = [3, 3] => grid(x).matmul(grid(x).t()) + 1),
        case!(x = [3, 3] => joined([grid(x).sin(), x.named(["a", "b"]).cos(), grid(x).t().exp()])),
        case!(x = [3, 3] => grid(grid(x).sin().named(["a", "b"]).square()) * grid(x)),
        case!(x = [3, 2] => grid(x).sort("row").take("column", indices(&[3], &[1, 0, 1]).named(["pick"]))),
        case!(x = [3, 2] => grid(x).index_set("row", 1, grid(x).sum("row")).cumsum("row").named(["a", "b"])),
        case!(x = [3, 3], y = [3, 3] => (grid(x) + eye::<f64>(3) * 3)
            .triangular_solve(y.named(["a", "b"]), Triangular::lower()).named(["c", "d"]).sin()),
        case!(x = [3, 2], h = [2] => scan(h.named(["column"]), grid(x), |h, x| ((h * x).sin(), h))
            .1.named(["a", "b"]).square()),
    ]);
}

#[test]
fn a_gradient_has_the_names_of_its_argument() {
    each_plugin(|client| {
        let jit = client.jit(|x: Expr| grad(&x, |x| x.named(["a", "b"]).square().sum(..)));
        let x = Tensor::new([1, 2], &[1.0, 2.0])?.named(["row", "column"])?;
        let expected = Tensor::new([1, 2], &[2.0, 4.0])?.named(["row", "column"])?;
        assert_eq!(jit.call(x)?.to_host()?, expected);
        Ok(())
    });
}

#[test]
fn second_order() {
    check_second_order([
        case!(x = [2, 4], y = [] => x.pad_between([(1, 0, 1), (-1, 2, 0)], y).slice_step(1, 1.., 2).t()),
        case!(x = [4], y = [2] => concatenate([x.dynamic_update([1], y), x.dynamic_slice([2], [2])], 0)),
    ]);
}
