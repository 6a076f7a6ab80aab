//! Reading and writing at computed indices, and sorting.

use exla::prelude::*;

use crate::check::{check, check_known, check_second_order, indices, joined, sizes};

/// Repeated, negative and out of range, for an axis of size 4.
fn awkward() -> Expr {
    indices(&[2, 3], &[1, 1, -1, 9, -9, 2])
}

/// Blocks of 2 by 2 from a `[4, 2, 3]`, with the batch between their axes.
fn blocks() -> GatherDims {
    GatherDims {
        start_index_map: vec![2, 0],
        slice_sizes: vec![2, 1, 2],
        collapsed_dims: vec![1],
        offset_dims: vec![0, 2],
    }
}

/// Two blocks overlap, and two stick out.
fn starts() -> Expr {
    indices(&[4, 2], &[0, 0, 1, 1, 2, 2, 0, -1])
}

#[test]
fn reads() {
    let [a, b] = sizes(20);
    check([
        case!(x = [4, a] => x.take(0, awkward())),
        case!(x = [a, 4, b] => joined([x.take(1, awkward()), x.take(1, 2)])),
        case!(x = [4] => x.take(0, constant([3u8, 200, 0]))),
        case!(x = [4] => joined([x.take(0, constant([u64::MAX, 1])), x.take(0, arange(0))])),
        case!(x = [2, 4] => x.take_along(1, awkward())),
        case!(x = [4, 3] => x.take_along(0, awkward())),
        case!(x = [4, 2, 3] => x.gather(starts(), &blocks())),
    ]);
}

#[test]
fn scatter_with_each_way_to_combine() {
    check([Combine::Add, Combine::Replace, Combine::Max, Combine::Min].map(
        |combine| case!(x = [4, 2, 3], y = [2, 4, 2] => x.scatter(starts(), y, &blocks(), combine)),
    ));
}

#[test]
fn writes() {
    let [a] = sizes(21);
    check([
        case!(x = [a, 4], y = [a, 2, 3] => x.index_add(1, awkward(), y)),
        case!(x = [4, a], y = [2, 3, a] => x.index_set(0, awkward(), y)),
        case!(x = [4, a], y = [] => joined([x.index_add(0, awkward(), y), x.index_set(0, -1, y)])),
        case!(x = [4], y = [2, 3] => x.complex(x).index_set(0, awkward(), y.complex(1)).square()),
    ]);
}

#[test]
fn a_constant_negative_index_counts_from_the_end() {
    check_known([known!(x = [1.0, 2.0, 3.0] => x.take(0, constant([-1, 1])); [0.0, 1.0, 1.0])]);
}

#[test]
fn a_gradient_that_is_constant_keeps_its_order() {
    let loss = |updates: Expr| {
        let at = indices(&[2, 3], &[1, 1, 3, 9, 9, 2]);
        let weights = constant([1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]).reshape([2, 4]);
        zeros::<f64>([2, 4]).index_add(1, at, updates.reshape([2, 2, 3])) * weights
    };
    let expected = [2.0, 2.0, 4.0, 0.0, 0.0, 3.0, 6.0, 6.0, 8.0, 0.0, 0.0, 7.0];
    check_known([known!(x = [1.0; 12] => loss(x); expected)]);
}

#[test]
fn sorting() {
    let s = sizes::<3>(22);
    check([
        case!(x = s => joined([x.sort(0), x.sort(-1)])),
        case!(x = s, y = s => { let (x, y) = sort_by((x, y), 1, |a, b| a.0.greater(b.0)); x * y }),
        case!(x = [5], y = [5] => sort_by((x, y), 0, |a, b| a.0.abs().less(b.0.abs())).1),
        case!(x = [2, 5] => joined([x.top_k(3).0, x.top_k(0).0])),
        case!(x = [2, 5] => x.take_along(1, x.argsort(1)) * x),
    ]);
}

#[test]
fn second_order() {
    check_second_order([
        case!(x = [4, 2] => x.take(0, awkward())),
        case!(x = [4, 2, 3] => x.gather(starts(), &blocks())),
        case!(x = [4], y = [2, 3] => x.index_set(0, awkward(), y) * x.index_add(0, awkward(), y)),
        case!(x = [4, 2, 3], y = [2, 4, 2] => x.scatter(starts(), y, &blocks(), Combine::Max)),
        case!(x = [5] => joined([x.sort(0), x.top_k(2).0])),
    ]);
}
