//! A use of every traced operation. A test in `xtask` fails if one is missing.

use exla::kernel::Kernel;
use exla::nn::{KvCache, LayerNorm, Linear, Rotary, attention, packed_attention};
use exla::prelude::*;
use exla::{Product, checkpoint, hessian_vector_product, jacobian, jvp, vmap, vmap_to};

/// The side of the matrices.
pub const N: usize = 8;

#[derive(Clone, Copy)]
pub struct Operands {
    /// Two matrices of the type that is tried.
    pub x: Expr,
    pub y: Expr,
    /// `N` indices.
    pub at: Expr,
    /// One index.
    pub i: Expr,
    pub key: Expr,
}

#[derive(Clone, Copy)]
pub struct Use {
    pub text: &'static str,
    pub build: fn(Operands) -> Expr,
}

macro_rules! uses {
    (|$x:ident, $y:ident, $at:ident, $i:ident, $key:ident| $($body:expr;)*) => {
        &[$(Use {
            text: stringify!($body),
            #[allow(unused_variables)]
            build: |Operands { x: $x, y: $y, at: $at, i: $i, key: $key }| $body,
        }),*]
    };
}

pub const ON_ONE_DEVICE: &[Use] = uses! { |x, y, at, i, key|
    // Element by element.
    x + y; x - y; x * y; x / y; x % y; -x; x.pow(y); x.atan2(y); x.maximum(y); x.minimum(y);
    x & y; x | y; x ^ y; !x; x << y; x >> y; x.shr_arithmetic(y); x.shr_logical(y);
    x.count_ones(); x.leading_zeros();
    x.equal(y); x.not_equal(y); x.less(y); x.less_equal(y); x.greater(y); x.greater_equal(y);
    x.abs(); x.sign(); x.ceil(); x.floor(); x.round(); x.round_even(); x.square();
    x.sqrt(); x.rsqrt(); x.cbrt(); x.exp(); x.expm1(); x.log(); x.log1p();
    x.sin(); x.cos(); x.tan(); x.tanh(); x.erf(); x.erf_inv(); x.is_finite(); x.is_nan();
    x.real(); x.imag(); x.conj(); x.complex(y);
    x.clamp(y, y.t()); at.greater(i).select(x, y); x.reduce_precision(4, 2); x.stop_gradient();
    x.bitcast::<u8>(); x.bitcast::<u32>(); x.convert::<bool>(); x.convert::<i8>(); x.convert::<u64>();
    x.convert::<exla::bf16>(); x.convert::<exla::f16>(); x.convert::<f64>(); x.convert::<exla::Complex32>();
    x.convert_to(ElementType::F8E4M3Fn); x.convert_to(ElementType::F8E5M2);
    x.relu(); x.sigmoid(); x.silu(); x.softplus(); x.gelu(); x.gelu_exact();

    // Making and rearranging.
    x.zeros_like(); x.full_like(x.take(0, i)); full(&x.spec(), y); iota(&x.spec(), 1);
    x + (zeros::<f32>([N]) + ones::<f32>([N]) + eye::<f32>(N) + constant(2f32)); arange(N) + i;
    x.reshape([N * N]); x.t(); x.transpose([1, 0]).expand_dims(0).squeeze(0).swap_axes(0, 1).named(["a", "b"]);
    x.broadcast_to([2, N, N]); x.broadcast_in_dim([N, 2, N], [0, 2]); x.reverse(1); x.tril(0); x.triu(1);
    x.slice(1, 2..); x.slice_step(0, 1.., 3); x.split::<2>(0)[1]; concatenate([x, y], 1); stack([x, y], 0);
    x.pad([(1, -1), (0, 2)], corner(y)); x.pad_between([(0, 1, 2), (-1, 0, 1)], corner(y));
    optimization_barrier(x); x.one_hot(3);

    // Indexing.
    x.dynamic_slice([i, i], [2, 2]); x.dynamic_slice_along(1, i, 3);
    x.dynamic_update([i, i], y.slice(0, ..2)); x.dynamic_update_along(1, i, y.slice(1, ..2));
    x.take(1, at); x.take_along(1, at.expand_dims(1)); x.gather(at.expand_dims(1), &whole_rows());
    x.index_set(0, at, y); x.index_add(1, at, y);
    x.scatter(at.expand_dims(1), y, &whole_rows(), Combine::Max);
    x.scatter(at.expand_dims(1), y, &whole_rows(), Combine::Min);
    x.sort(1); x.argsort(0); x.top_k(3).0; sort_by([x, y], 1, |a, b| a[1].less(b[1]))[0];

    // Reducing.
    x.sum(0); x.product(1); x.max(..); x.min(1); x.mean(0); x.variance(1); x.all(0); x.any(1);
    x.argmax(1); x.argmin(0); x.cumsum(1); x.logsumexp(1);
    x.reduce(1, corner(y), |a, b| a + b); reduce([x, y], 0, [corner(x), corner(y)], |a, b| [a[0] + b[0], a[1] * b[1]])[0];
    x.max_pool(&window()); x.min_pool(&window()); x.sum_pool(&window()); x.avg_pool(&window());
    x.reduce_window(&window().dilation([2, 1]), corner(y), |a, b| a * b);

    // Products and linear algebra.
    x.matmul(y); x.take(0, i).matmul(y); einsum("ij,kj->ki", [x, y]);
    x.dot_general(y, &DotDims { contracting: vec![(1, 1)], batch: vec![(0, 0)] });
    Product::new().result::<f32>().matmul(x, y); Product::new().result::<i32>().matmul(x, y);
    Product::new().result::<f64>().matmul(x, y); Product::new().result::<i64>().matmul(x, y);
    image(x).conv(kernel(y, 4), &Conv::new().padding(Padding::Same));
    image(x).conv(kernel(y, 2), &Conv::new().groups(2).strides([2, 1]).input_dilation([1, 2]));
    x.expand_dims(0).conv(y.reshape([2, N, 4]), &Conv::new().dilation([3]));
    x.reshape([1, 2, 2, 2, 2, 4]).conv(y.reshape([2, 1, 2, 1, 4, 4]), &Conv::new());
    Product::new().result::<f32>().conv(image(x), kernel(y, 4), &Conv::new());
    Product::new().result::<i32>().conv(image(x), kernel(y, 4), &Conv::new());
    x.cholesky(); x.triangular_solve(y, Triangular::lower());
    x.triangular_solve(y, Triangular::upper().on_right().transposed().unit_diagonal());
    x.fft(); x.ifft(); x.rfft(); x.irfft(2 * N - 2);

    // Layers.
    x.softmax(1); x.log_softmax(0); x.layer_norm(1e-5); x.rms_norm(1e-5); x.cross_entropy(at);
    x.keep_top_k(3); x.keep_top_p(0.5);
    x.linear(&Linear::new(y).with_bias(y.take(0, i))); x.linear_to_f32(&quantized(y)); quantized(x).rows(at);
    x.expand_dims(1).rotate(Rotary::new(N, 1e4).at(at)); attend(x, y, i);
    x.broadcast_to([64, N, N]).gelu_exact(); LayerNorm::new(y.take(0, i), y.take(0, i)).apply(x, 1e-5);
    attention(image(x), image(y), image(y), None);
    x.swiglu(y) + x.geglu(y); x.linear_each([&Linear::new(y)])[0].linear_plus(&Linear::new(y), x);
    packed_attention([x, y, y].map(|it| it.reshape([N, 2, N / 2])), at, Some(y.slice(0, ..2).slice(1, 1..)));
    CPU_ONLY.call::<1>(&[x], &[])[0];

    // Random numbers.
    random::bits(key, &x.spec()); random::uniform(random::fold_in(key, i), &x.spec());
    random::normal(random::split::<2>(key)[0], &x.spec()); random::categorical(key, x);
    x.dropout(key, 0.1);

    // Control, and transformations.
    cond(i.greater(0), || x.t(), || y); switch(i, 3, |branch| [x, y.t(), y][branch]);
    while_loop((i, x), |(i, _)| i.less(5), |(i, x)| (i + 1, x.t())).1;
    fori_loop(3, x, |_, x| x.t()); scan(x.take(0, i), y, |last, row| (row, last)).1;
    scan_reverse(x.take(0, i), y, |last, row| (row * last, last)).1; subroutine("part", || x.t());
    checkpoint(|| x * y * x); custom_gradient(x, |x| x * x, |x, _, g| g * x);
    vmap((x, at), |(row, i)| row.dynamic_update_along(0, i, row.slice(0, ..2))); vmap_to(1, x, |row| row.reverse(0));
    jvp(&x, &y, |x| x * x).1; jacobian(x.take(0, i), |row| row * row);
    hessian_vector_product(&x, &y, |x| (x * x * x).sum(..));
};

pub const ON_TWO_REPLICAS: &[Use] = uses! { |x, y, at, i, key|
    x.all_reduce_sum(); x.all_reduce_mean(); x.all_reduce_max(); x.all_reduce_min();
    x.all_gather(1); x.reduce_scatter_sum(0); x.all_to_all(0, 1); x.collective_permute([(0, 1)]);
    replica_id() + replica_count() as i32;
};

static CPU_ONLY: Kernel = Kernel::new("cpu only", |x, _| Ok(vec![x[0] * x[0]])).cpu(|_| Ok(()));

fn corner(x: Expr) -> Expr {
    x.slice(0, ..1).slice(1, ..1).reshape([])
}

fn whole_rows() -> GatherDims {
    GatherDims {
        start_index_map: vec![0],
        slice_sizes: vec![1, N],
        collapsed_dims: vec![0],
        offset_dims: vec![1],
    }
}

fn window() -> Window {
    Window::new([2, 3]).strides([2, 1]).padding(Padding::Same)
}

fn image(x: Expr) -> Expr {
    x.reshape([1, 4, 4, 4])
}

fn kernel(x: Expr, channels: usize) -> Expr {
    x.reshape([2, 2, channels, INFER])
}

fn quantized(x: Expr) -> Linear<Expr> {
    let mut layer = Linear::new(x.convert::<i8>());
    layer.scales = Some(x.slice(1, ..1).convert::<exla::bf16>());
    layer
}

fn attend(x: Expr, y: Expr, position: Expr) -> Expr {
    let tokens = x.reshape([4, 2, N]);
    let cache = y.broadcast_to([2, N, N]);
    KvCache::new(cache, cache).attend(tokens, tokens, tokens, position).0
}
