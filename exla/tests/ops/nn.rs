//! Activations, normalizations and losses.

use std::f64::consts::{PI, SQRT_2};

use exla::prelude::*;

use crate::cases::check;
use crate::reference::*;

fn softmax(lane: &[f64], k: usize) -> f64 {
    1.0 / lane.iter().map(|other| (other - lane[k]).exp()).sum::<f64>()
}

#[test]
fn activations_match_their_formulas() {
    let x = sample(F32, &[3, 5], 0);
    let gelu = |x: f64| x / 2.0 * (1.0 + ((2.0 / PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh());
    check(|c| {
        c.add([&x], |[x]| x.relu(), map(&x, |x| x.max(0.0)));
        c.add([&x], |[x]| x.gelu(), map(&x, gelu));
        c.add([&x], |[x]| x.gelu_exact(), map(&x, |x| x / 2.0 * (1.0 + erf(x / SQRT_2))));
        c.add([&x], |[x]| x.silu(), map(&x, |x| x / (1.0 + (-x).exp())));
        c.add([&x], |[x]| x.softplus(), map(&x, |x| x.exp().ln_1p()));
        c.add([&[-2, 3].into()], |[x]| x.relu(), [0, 3]);
        let far = floats([-1e4, 1e4, NAN]);
        for activation in [Expr::relu, Expr::gelu, Expr::gelu_exact, Expr::silu, Expr::softplus] {
            c.add([&far], move |[x]| activation(x), floats([0.0, 1e4, NAN]));
        }
    });
}

#[test]
fn softmax_neither_overflows_nor_underflows() {
    let x = sample(F32, &[3, 5], 0);
    check(|c| {
        c.add([&x], |[x]| x.softmax(0), lanes(&x, 0, softmax));
        c.add([&x], |[x]| x.log_softmax(-1), lanes(&x, 1, |lane, k| softmax(lane, k).ln()));
        let far = floats([1000.0, 0.0, -INF]);
        c.add([&far], |[x]| x.softmax(0), floats([1.0, 0.0, 0.0]));
        c.add([&far], |[x]| x.log_softmax(0), floats([0.0, -1000.0, -INF]));
        c.add([&far], |[x]| x.logsumexp(0), 1000f32);
        // The sum of the weights is beyond the largest f16.
        let flat = table(F16, &[70_000], |_| 0.0);
        let expected = tensor(F16, &[1], [-70_000f64.ln()]);
        c.add([&flat], |[x]| x.log_softmax(0).slice(0, ..1), expected.clone());
        c.add([&flat], |[x]| -x.logsumexp(KeepDims(0)), expected);
        c.add([&flat], |[x]| x.softmax(0).greater(0).all(0), true);
    });
}

#[test]
fn norms_rescale_the_last_axis() {
    check(|c| {
        // The squares of the second are beyond the largest f16.
        for x in [sample(F32, &[3, 5], 0), map(&sample(F16, &[3, 5], 0), |x| x * 400.0)] {
            let layer =
                |lane: &[f64], k: usize| (lane[k] - mean(lane)) / (variance(lane) + 0.1).sqrt();
            c.add([&x], |[x]| x.layer_norm(0.1), lanes(&x, 1, layer));
            let rms = |lane: &[f64], k: usize| {
                lane[k] / (variance(lane) + mean(lane).powi(2) + 0.1).sqrt()
            };
            c.add([&x], |[x]| x.rms_norm(0.1), lanes(&x, 1, rms));
        }
    });
}

#[test]
fn cross_entropy_reads_only_the_labelled_class() {
    let logits = tensor(F32, &[2, 3], [1.0, 2.0, 0.5, 0.0, -INF, 3.0]);
    let expected = [-softmax(&[1.0, 2.0, 0.5], 2).ln(), -softmax(&[0.0, 3.0], 0).ln()];
    check(|c| c.add([&logits, &[2u8, 0].into()], |[x, at]| x.cross_entropy(at), floats(expected)));
}
