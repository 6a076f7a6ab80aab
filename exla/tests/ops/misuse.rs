//! Any use of an operation is either refused while tracing, or is a program that the plugin runs.

use exla::prelude::*;
use exla::{Error, Scalar};

use crate::common::{PLUGINS, each_plugin};
use crate::reference::*;

/// A formula of a tensor and a number, and its text.
type Formula = (&'static str, fn(Expr, usize) -> Expr);

macro_rules! formulas {
    (|$x:ident, $n:ident| $($formula:expr;)*) => {
        &[$((stringify!($formula), |$x, $n| { let _ = ($x, $n); $formula })),*]
    };
}

const OF_TENSORS: &[Formula] = formulas! { |x, n|
    x.abs().sign(); x.cbrt().ceil().floor().round().round_even(); x.erf().erf_inv();
    x.cos().sin().tan().tanh().sigmoid(); x.exp().expm1().log().log1p().sqrt().rsqrt();
    x.count_ones().leading_zeros(); x.real() + x.imag(); x.is_finite(); x.is_nan(); -x.conj(); !x;
    (x + x) * x / x - x; x % x; x.pow(x); x.atan2(x); x.complex(x); x.maximum(x.reverse(..));
    (x << x) ^ (x >> x); x.less(x.reverse(..)); x.clamp(1, 2); x.select(x, x);
    x.reduce_precision(1, 0); x.reduce_precision(64, 64); x.convert::<exla::F8E5M2>();
    x.convert::<u64>(); x.convert::<bool>(); x.bitcast::<u8>(); x.bitcast::<exla::f16>();
    x.sum(..); x.product(0); x.min(-1); x.any(0); x.mean(0); x.variance(..); x.argmax(-1);
    x.sort(0); x.argsort(-1); x.top_k(1).0; x.cumsum(0); x.matmul(x.t()); einsum("...ii", [x]);
    x.dot_general(x, &DotDims::default()); x.tril(0); x.cholesky(); x.fft().ifft(); x.rfft();
    x.irfft(2); x.triangular_solve(x, Triangular::upper());
    x.conv(x.reshape([1, 1, INFER]), &Conv::new());
    x.expand_dims(0).conv(x.expand_dims(-1), &Conv::new().padding(Padding::Same));
    x.max_pool(&Window::new(vec![2; x.rank()]).padding(Padding::Same));
    x.avg_pool(&Window::new(vec![1; x.rank()])); x.pad_between(vec![(1, 1, 1); x.rank()], 1);
    x.take(0, arange(3)); x.take(-1, arange(0)); arange(3).take(0, x); x.one_hot(2);
    x.take_along(0, x.argsort(0)); x.index_add(0, arange(3), 1); x.index_set(-1, 0, x.take(-1, 1));
    x.dynamic_slice(vec![1; x.rank()], x.shape()); x.dynamic_update(vec![1; x.rank()], x);
    x.dynamic_slice_along(0, 1, 0); stack([x, x], 0); iota(&x.spec(), 0); x.zeros_like();
    x.relu(); x.gelu().softplus().silu(); x.softmax(-1); x.logsumexp(..); x.layer_norm(0.0);
    x.cross_entropy(-x.all(-1).convert::<i8>());
    scan(x, x, |carry, entry| (carry, entry)).1; cond(x.any(..), || x, || x.reverse(..));
    random::bits(constant(random::key(0)), &x.spec());
    random::normal(constant(random::key(0)), &x.spec());
    random::categorical(constant(random::key(0)), x);
};

/// These get an `f32[2,2]`. Some make an axis of size `n`, and cut it so that it is not allocated.
const OF_NUMBERS: &[Formula] = formulas! { |x, n|
    x.sum(n); x.expand_dims(n as isize); x.reshape([n, INFER]); x.reshape([n, n, 0]);
    x.slice(0, ..0).reshape([0, n]); x.broadcast_to([0, n, 2, 2]); x.broadcast_in_dim([2, 2], [0, n]);
    x.slice(0, n..); x.slice(0, ..=n); x.slice_step(0, .., n); x.slice_step(0, 1..1, n);
    x.pad([(n as i64, (n as i64).wrapping_neg()), (0, 0)], 0);
    x.pad_between([(0, (n as i64).wrapping_neg(), n), (0, 0, 0)], 0);
    x.slice(0, ..1).pad_between([(0, 0, n), (0, 0, 0)], 0);
    x.dynamic_slice([n, n], [1, 1]); x.dynamic_slice([0, 0], [n, 1]); x.take(0, n);
    x.index_set(0, n, 1); x.top_k(n).1; x.irfft(n); x.slice(1, ..1).irfft(n); x.tril(n as i32);
    x.reduce_precision(n as u32, n as u32); x + n; x.convert::<u8>() << n; arange(0).one_hot(n);
    zeros::<f32>([0, n]).sort(1); zeros::<f32>([0, n]).cumsum(1); zeros::<f32>([0, n]).mean(..);
    zeros::<f32>([0, n, n]).cholesky(); zeros::<f32>([0, n]).argmax(1);
    x.dot_general(x, &DotDims { contracting: vec![(n, 0)], batch: vec![(1, n)] });
    x.sum_pool(&Window::new([n, 1])); x.sum_pool(&Window::new([1, 1]).strides([n, 1]));
    x.max_pool(&Window::new([2, 1]).dilation([n, n]).padding(Padding::Same));
    x.max_pool(&Window::new([1, 1]).padding(edges(n, 2)));
    convolve(x, Conv::new().strides([n])); convolve(x, Conv::new().groups(n));
    convolve(x, Conv::new().padding(edges(n, 1)));
    convolve(x, Conv::new().dilation([n]).padding(Padding::Same));
    convolve(x, Conv::new().input_dilation([n]).strides([n]).padding(Padding::Same));
    convolve(x.slice(0, ..1).slice(1, ..1), Conv::new().input_dilation([n]).padding(Padding::Same));
    x.gather(zeros::<i32>([1]), &blocks([n, 1, 0, 0])); x.gather(zeros::<i32>([1]), &blocks([0, n, 0, 0]));
    x.gather(zeros::<i32>([1]), &blocks([0, 1, n, 0])); x.gather(zeros::<i32>([1]), &blocks([0, 1, 0, n]));
    x.gather(zeros::<i32>([0, 1]), &blocks([0, n, 0, 0]));
    x.scatter(zeros::<i32>([0, 1]), x.slice(1, ..0), &blocks([0, n, 0, 0]), Combine::Add);
    random::fold_in(constant(random::key(0)), n);
};

/// Padding that moves the input by `n` and keeps its size.
fn edges(n: usize, axes: usize) -> Padding {
    Padding::Explicit(vec![(n as i64, (n as i64).wrapping_neg()); axes])
}

fn convolve(x: Expr, options: Conv) -> Expr {
    x.reshape([1, INFER, 1]).conv(ones::<f32>([2, 1, 1]), &options)
}

fn blocks([mapped, size, collapsed, offset]: [usize; 4]) -> GatherDims {
    GatherDims {
        start_index_map: vec![mapped],
        slice_sizes: vec![size, 2],
        collapsed_dims: vec![collapsed],
        offset_dims: vec![offset],
    }
}

/// How many elements there are, and how many of them are not zero.
fn census(x: Expr) -> Expr {
    let is_set = if x.element() == Pred { x } else { x.not_equal(0) };
    stack([is_set | !is_set, is_set].map(|counted| counted.convert::<i64>().sum(..)), 0)
}

fn is_zero(scalar: Scalar) -> bool {
    let zeros =
        [Scalar::Bool(false), Scalar::Int(0), Scalar::Float(0.0), Scalar::Complex(0.0.into())];
    zeros.contains(&scalar)
}

/// Traces each formula alone, and runs those that are not refused as one program.
fn check_refused_or_run(formulas: &[Formula], x: &Tensor, n: usize) {
    let tracer = Client::builder(PLUGINS[0]).build().unwrap();
    let is_accepted = |(text, formula): &&Formula| match tracer.jit(|x| formula(x, n)).lower(x) {
        Ok(_) => true,
        Err(Error::Trace { at, reason, .. }) if at.file() == file!() && !reason.is_empty() => false,
        Err(error) => panic!("{text} of {} and {n}: {error}", x.spec()),
    };
    let accepted: Vec<_> = formulas.iter().filter(is_accepted).collect();
    each_plugin(|client| {
        println!("{} and {n}", x.spec());
        // The host reads a result by its inferred typespec, and must find what the device counted.
        let all = client.jit(|x: Expr| {
            let results = accepted.iter().map(|(_, formula)| optimization_barrier(formula(x, n)));
            results.map(|result| (result, census(result))).collect::<Vec<_>>()
        });
        for ((text, _), (result, on_device)) in accepted.iter().zip(all.call(x)?.to_host()?) {
            let nonzero = result.scalars().filter(|scalar| !is_zero(*scalar)).count();
            let on_host = [result.spec().element_count(), nonzero].map(|count| count as i64);
            assert_eq!(on_device.as_slice::<i64>()?, on_host, "{text} gave {result:?}");
        }
        Ok(())
    });
}

#[test]
fn unusual_types_are_refused_or_run() {
    for element in [Pred, U8, F8E4M3Fn, C64] {
        check_refused_or_run(OF_TENSORS, &sample(element, &[2, 2], 0), 0);
    }
}

#[test]
fn scalars_and_empty_tensors_are_refused_or_run() {
    for shape in [&[][..], &[0], &[0, 0], &[2, 0], &[0, 2, 2]] {
        check_refused_or_run(OF_TENSORS, &sample(F32, shape, 0), 0);
    }
}

#[test]
fn odd_and_huge_numbers_are_refused_or_run() {
    for n in [0, 3, i32::MAX as usize, 1 << 32, i64::MAX as usize, 1 << 63, usize::MAX] {
        check_refused_or_run(OF_NUMBERS, &sample(F32, &[2, 2], 0), n);
    }
}
