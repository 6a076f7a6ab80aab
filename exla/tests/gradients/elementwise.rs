//! Element-wise operations, real and complex, and the network layers that are made of them.

use exla::Complex64;
use exla::prelude::*;

use crate::check::{check, check_known, check_second_order, indices, joined, sizes};

#[test]
fn real_functions_of_one_tensor() {
    let s = sizes::<2>(1);
    check([
        case!(x = s => joined([x.abs(), -x, x.square(), x.real(), x.conj(), x.imag()])),
        case!(x = s => joined([x.cos(), x.sin(), x.tan(), x.tanh(), x.sigmoid()])),
        case!(x = s => joined([x.erf(), (x * 0.9).erf_inv()])),
        case!(x = s => joined([x.exp(), x.expm1(), (x + 2).log(), (x / 2).log1p()])),
        case!(x = s => joined([(x + 2).sqrt(), (x + 2).rsqrt(), (x + 2).cbrt(), (x - 2).cbrt()])),
        case!(x = s => joined([Expr::ceil, Expr::floor, Expr::round, Expr::round_even, Expr::sign]
            .map(|flat| flat(x * 3) * x))),
    ]);
}

#[test]
fn real_functions_of_several_tensors() {
    let s = sizes::<2>(2);
    check([
        case!(x = s, y = s => joined([x + y, x - y, x * y, x / (y + 2), 2.0 / (x - 2), 1 - y])),
        case!(x = s, y = s => joined([(x * 9) % (y + 2), (x * 9) % (y - 2), x.atan2(y)])),
        case!(x = s, y = s => joined([(x + 2).pow(y), x.pow(3), (x - 2).pow(-2)])),
        case!(x = s, y = s => joined([x.maximum(y), x.minimum(y), x.maximum(0.1)])),
        case!(x = s, y = s => x.greater(y).select(x.sin(), x * y)),
        case!(x = [12], low = [12], high = [12] => x.clamp(low, high)),
        case!(x = s, low = [], high = [] => x.clamp(low / 4 - 0.3, high / 4 + 0.3)),
    ]);
}

#[test]
fn complex_functions() {
    let s = sizes::<1>(3);
    let of = |function: fn(Expr) -> Expr| case!(x = s, y = s => function(x.complex(y)));
    let pair = |function: fn(Expr, Expr) -> Expr| case!(a = s, b = s, c = s, d = [] => function(a.complex(b), c.complex(d)));
    check([
        of(|z| joined([z.abs(), z.real(), z.imag()])),
        of(|z| joined([-z, z.conj(), z.sign(), z.square()])),
        of(|z| joined([z.cos(), z.sin(), z.tan(), z.tanh(), z.sigmoid()])),
        of(|z| joined([z.exp(), z.expm1(), z.log(), z.log1p(), z.sqrt(), z.rsqrt()])),
        of(|z| joined([z.sum(0), z.product(0), z.mean(0), z.cumsum(0)])),
        pair(|z, w| joined([z + w, z - w, z * w, z / w])),
        pair(|z, w| joined([z.pow(w), z.real().greater(0).select(z, w)])),
        case!(x = s => (x.convert::<Complex64>() * Complex64::new(1.0, 2.0)).exp()),
    ]);
}

#[test]
fn operands_broadcast() {
    let [a, b, c] = sizes(4);
    check([
        case!(x = [a, b, c], y = [c], z = [] => x * y + z),
        case!(x = [a, 1, c], y = [b, 1] => x / (y + 2)),
        case!(x = [1, 1], y = [a, 1, c] => x.maximum(y)),
        case!(x = [a, 1], y = [b], z = [] => x.greater(0).select(y, z)),
    ]);
}

/// Differences cannot see through rounding.
#[test]
fn conversions_pass_the_gradient_in_their_own_precision() {
    let rounded = f64::from(0.1f32);
    check_known([
        known!(x = [2.0] => x.convert::<f32>().convert::<f64>() * 0.1; [rounded]),
        known!(x = [2.0] => x.reduce_precision(8, 23) * 0.1; [rounded]),
        known!(x = [2.0, 3.0] => x.convert::<exla::bf16>().square().mean(0); [2.0, 3.0]),
        known!(x = [2.0] => x.complex(x).convert::<exla::Complex32>().square().imag(); [8.0]),
        known!(x = [2.5] => x.convert::<i32>().convert::<f64>() * x; [2.0]),
    ]);
}

#[test]
fn network_layers() {
    let s = [3, sizes::<1>(5)[0] + 1];
    check([
        case!(x = s => joined([x.relu(), x.gelu(), x.gelu_exact(), x.silu(), x.softplus()])),
        case!(x = s => joined([x.softmax(0), x.log_softmax(-1)])),
        case!(x = s => joined([x.logsumexp(..), x.logsumexp(KeepDims(1))])),
        case!(x = s => joined([x.layer_norm(1e-5), x.rms_norm(1e-5)])),
        case!(x = s => x.cross_entropy(indices(&[3], &[2, 0, 2]))),
    ]);
}

#[test]
fn second_order() {
    let s = sizes::<1>(6);
    check_second_order([
        case!(x = s => joined([x.tanh(), x.sigmoid(), x.erf(), (x + 2).rsqrt(), x.abs()])),
        case!(x = s, y = s => joined([(x + 2).pow(y), x / (y + 2), x.atan2(y), x.maximum(y)])),
        case!(x = s, y = s => (x.complex(y).exp() + x.complex(y).sign()).abs()),
        case!(x = [2, 3] => x.layer_norm(0.1).cross_entropy(indices(&[2], &[2, 0]))),
    ]);
}
