//! Gradients through kernels, barriers and products that widen.

use exla::kernel::Kernel;
use exla::nn::{KvCache, Linear, Rotary};
use exla::prelude::*;
use exla::{Product, bf16};

use crate::check::{check, check_second_order, joined};
use crate::common::each_plugin;

static CUBE: Kernel =
    Kernel::new("gradients.cube", |x, _| Ok(vec![x[0] * x[0] * x[0]])).cpu(|call| {
        let x = call.operands[0].as_slice::<f64>()?;
        call.results[0].as_mut_slice()?.iter_mut().zip(x).for_each(|(y, x)| *y = x * x * x);
        Ok(())
    });

#[test]
fn a_gradient_goes_through_the_definition() {
    let cube = |x| CUBE.call::<1>(&[x], &[])[0];
    check([
        case!(x = [5] => cube(x.sin()) * x),
        case!(x = [3, 2] => scan(x.sum(0), x, |carry, row: Expr| (cube((carry + row).sin()) + row, carry)).0),
        case!(x = [3], y = [3] => joined(optimization_barrier([x * y, x.exp()]))),
        case!(x = [2, 3, 4] => x.rotate(Rotary::new(4, 100.0).at(arange(2)))),
        case!(x = [2, 64], w = [65, 64] => x.matmul(w.t()).sin()),
    ]);
    check_second_order([case!(x = [4] => cube(x))]);
}

type Loss = fn([Expr; 2]) -> Expr;

/// Each pair is a function of `f32[4,64]` and `f32[64,64]`, and the same without kernels.
#[test]
fn layers_have_the_gradients_of_their_plain_forms() {
    fn plain_product(x: Expr, w: Expr) -> Expr {
        (x.expand_dims(1) * w).sum(2)
    }
    fn rounded(x: Expr) -> Expr {
        x.convert::<bf16>().convert::<f32>()
    }
    let pairs: [(Loss, Loss); 5] = [
        (|[x, w]| x.linear(&Linear::new(w)), |[x, w]| plain_product(x, w)),
        (|[x, w]| x.matmul(rounded(w).t()), |[x, w]| plain_product(x, rounded(w))),
        (
            |[x, w]| {
                Product::new().result::<f32>().matmul(x.convert::<bf16>(), w.convert::<bf16>())
            },
            |[x, w]| plain_product(rounded(x), rounded(w).t()),
        ),
        (
            |[x, w]| {
                let [x, w] = [x, w].map(|both| both.convert::<bf16>().expand_dims(0));
                Product::new().result::<f32>().conv(x, w, &Conv::new())
            },
            |[x, w]| plain_product(rounded(x), rounded(w).t()),
        ),
        (
            |[x, w]| {
                let empty = zeros::<f32>([1, 9, 64]);
                let [x, w] = [x, w.slice(0, ..4)].map(|both| both.expand_dims(1));
                KvCache::new(empty, empty).attend(x, w, x, 0).0
            },
            |[x, w]| {
                let scores = plain_product(x, w.slice(0, ..4)) / 8;
                let is_visible = arange(4).less_equal(arange(4).expand_dims(1));
                plain_product(is_visible.select(scores, f64::NEG_INFINITY).softmax(1), x.t())
            },
        ),
    ];
    each_plugin(|client| {
        for (number, (fast, plain)) in pairs.into_iter().enumerate() {
            let compare = client.jit(|key: Expr| {
                let [x, w] = random::split(key);
                let at = [(x, 4), (w, 64)]
                    .map(|(key, rows)| random::normal(key, &Typespec::of::<f32>([rows, 64])));
                let [fast, plain] =
                    [fast, plain].map(|loss| joined(grad(&at, |at| loss(at).square().sum(..))));
                (fast - plain).abs().max(..) / plain.abs().max(..)
            });
            let error = compare.call(random::key(1))?.to_host()?.scalar::<f32>()?;
            assert!(error < 0.01, "pair {number} differs by {error}");
        }
        Ok(())
    });
}
