//! The light layers between two products. XLA would run them on its own threads, which then
//! compete with ours for the cores.

use fearless_simd::prelude::*;

use crate::vectors::{Vector, VectorWork, padded};
use crate::{Instructions, Threads};

/// About how many numbers one task takes.
const TASK_VALUES: usize = 1 << 13;

/// Adds `bias` to each row of `y`. An empty one is none.
pub fn add_bias(y: &mut [f32], bias: &[f32], threads: Threads) {
    if bias.is_empty() {
        return;
    }
    for_each_run(y, bias.len(), threads, |_, rows| {
        for row in rows.chunks_exact_mut(bias.len()) {
            row.iter_mut().zip(bias).for_each(|(y, bias)| *y += bias);
        }
    });
}

/// Replaces each number by itself times the normal distribution's function at it.
pub fn gelu(values: &mut [f32], instructions: Instructions, threads: Threads) {
    for_each_run(values, 1, threads, |_, run| instructions.run(Gelu(run)));
}

/// Gives each row of `x` the mean 0 and the variance 1, and then scales and shifts it into `y`.
pub fn layer_norm(
    x: &[f32],
    [scale, bias]: [&[f32]; 2],
    epsilon: f32,
    y: &mut [f32],
    instructions: Instructions,
    threads: Threads,
) {
    assert!(x.len() == y.len() && scale.len() == bias.len(), "the lengths of a layer norm");
    for_each_run(y, scale.len(), threads, |start, y| {
        let x = &x[start..][..y.len()];
        instructions.run(LayerNorm { x, scale, bias, epsilon, y });
    });
}

/// Gives each row of `x` the mean square 1, and then scales it into `y`.
pub fn rms_norm(
    x: &[f32],
    scale: &[f32],
    epsilon: f32,
    y: &mut [f32],
    instructions: Instructions,
    threads: Threads,
) {
    assert_eq!(x.len(), y.len(), "the lengths of a norm");
    for_each_run(y, scale.len(), threads, |start, y| {
        instructions.run(RmsNorm { x: &x[start..][..y.len()], scale, epsilon, y });
    });
}

/// Turns element `i` of each head together with element `i + pairs`. `x` and `y` are
/// `[tokens, heads, 2 * pairs]`, and the cosines and the sines `[tokens, pairs]`.
pub fn rotate(
    x: &[f32],
    [cosines, sines]: [&[f32]; 2],
    pairs: usize,
    y: &mut [f32],
    threads: Threads,
) {
    assert!(x.len() == y.len() && cosines.len() == sines.len(), "the lengths of a rotation");
    if y.is_empty() {
        return;
    }
    assert!(y.len().is_multiple_of(2 * cosines.len()), "the heads of a rotation");
    let token_length = y.len() / (cosines.len() / pairs);
    for_each_run(y, token_length, threads, |start, y| {
        for (first, y) in (start..).step_by(2 * pairs).zip(y.chunks_exact_mut(2 * pairs)) {
            let angles = first / token_length * pairs;
            let (cosines, sines) = (&cosines[angles..][..pairs], &sines[angles..][..pairs]);
            let (x_low, x_high) = (&x[first..][..pairs], &x[first + pairs..][..pairs]);
            let (y_low, y_high) = y.split_at_mut(pairs);
            for pair in 0..pairs {
                y_low[pair] = x_low[pair] * cosines[pair] - x_high[pair] * sines[pair];
                y_high[pair] = x_high[pair] * cosines[pair] + x_low[pair] * sines[pair];
            }
        }
    });
}

/// The function that opens a gate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    /// `x * sigmoid(x)`
    Silu,
    /// GELU, in its form with `tanh`.
    GeluTanh,
}

/// Sets `y` to the activation of `gates`, times `values`.
pub fn gate(
    activation: Activation,
    [gates, values]: [&[f32]; 2],
    y: &mut [f32],
    instructions: Instructions,
    threads: Threads,
) {
    assert!(gates.len() == y.len() && values.len() == y.len(), "the lengths of a gate");
    for_each_run(y, 1, threads, |start, y| {
        let [gates, values] = [gates, values].map(|all| &all[start..][..y.len()]);
        instructions.run(Gate { activation, gates, values, y });
    });
}

/// Calls `task` with runs of whole rows, and where each starts.
fn for_each_run(
    values: &mut [f32],
    width: usize,
    threads: Threads,
    task: impl Fn(usize, &mut [f32]) + Sync,
) {
    assert!(values.len().is_multiple_of(width), "the length of the rows");
    if values.is_empty() {
        return;
    }
    let length = TASK_VALUES.max(values.len() / (16 * threads.count())).next_multiple_of(width);
    threads.for_each_chunk(values, length, |number, run| task(number * length, run));
}

struct Gelu<'a>(&'a mut [f32]);

impl VectorWork for Gelu<'_> {
    #[inline(always)]
    fn run<V: Vector, const ACROSS: usize>(self, simd: V::Simd) {
        let mut vectors = self.0.chunks_exact_mut(V::LEN);
        for values in &mut vectors {
            gelu_of(V::from_slice(simd, values)).store_slice(values);
        }
        let tail = vectors.into_remainder();
        let last = gelu_of(padded::<V>(simd, tail, 0.0));
        tail.copy_from_slice(&last.as_slice()[..tail.len()]);
    }
}

/// The chance of a value beyond `|x|` is `exp(-x² / 2)` times a smooth function of
/// `t = 1 / (1 + 0.3 |x|)`. The polynomial is a least-squares fit to that, within 3 in 10⁷ of it.
#[inline(always)]
fn gelu_of<V: Vector>(x: V) -> V {
    const FIT: [f32; 8] = [
        0.036_047_146,
        -0.158_807_95,
        0.209_215_75,
        -0.056_412_615,
        0.130_058_44,
        0.099_442_944,
        0.120_832_19,
        0.119_624_004,
    ];
    let one = V::splat(x.token(), 1.0);
    let t = one / x.abs().mul_add(0.3, 1.0);
    let mut series = V::splat(x.token(), FIT[0]);
    for &coefficient in &FIT[1..] {
        series = series.mul_add(t, coefficient);
    }
    let beyond = series * t * (x * x * -0.5).exp();
    // Minus infinity would give NaN, times 0.
    let finite = x.simd_lt(f32::MIN).select(V::splat(x.token(), f32::MIN), x);
    finite * x.simd_lt(0.0).select(beyond, one - beyond)
}

struct LayerNorm<'a> {
    x: &'a [f32],
    scale: &'a [f32],
    bias: &'a [f32],
    epsilon: f32,
    y: &'a mut [f32],
}

impl VectorWork for LayerNorm<'_> {
    #[inline(always)]
    fn run<V: Vector, const ACROSS: usize>(self, simd: V::Simd) {
        let width = self.scale.len();
        for (x, y) in self.x.chunks_exact(width).zip(self.y.chunks_exact_mut(width)) {
            let (body, tail) = x.split_at(width - width % V::LEN);
            let mut sums = padded::<V>(simd, tail, 0.0);
            for values in body.chunks_exact(V::LEN) {
                sums += V::from_slice(simd, values);
            }
            let mean = sums.reduce_sum() / width as f32;

            let centred = padded::<V>(simd, tail, mean) - mean;
            let mut squares = centred * centred;
            for values in body.chunks_exact(V::LEN) {
                let centred = V::from_slice(simd, values) - mean;
                squares = centred.fused(centred, squares);
            }
            let factor = (squares.reduce_sum() / width as f32 + self.epsilon).sqrt().recip();

            for ((y, x), (scale, bias)) in y.iter_mut().zip(x).zip(self.scale.iter().zip(self.bias))
            {
                *y = (x - mean) * factor * scale + bias;
            }
        }
    }
}

struct RmsNorm<'a> {
    x: &'a [f32],
    scale: &'a [f32],
    epsilon: f32,
    y: &'a mut [f32],
}

impl VectorWork for RmsNorm<'_> {
    #[inline(always)]
    fn run<V: Vector, const ACROSS: usize>(self, simd: V::Simd) {
        let width = self.scale.len();
        for (x, y) in self.x.chunks_exact(width).zip(self.y.chunks_exact_mut(width)) {
            let (body, tail) = x.split_at(width - width % V::LEN);
            let last = padded::<V>(simd, tail, 0.0);
            let mut squares = last * last;
            for values in body.chunks_exact(V::LEN) {
                let values = V::from_slice(simd, values);
                squares = values.fused(values, squares);
            }
            let factor = (squares.reduce_sum() / width as f32 + self.epsilon).sqrt().recip();
            for ((y, x), scale) in y.iter_mut().zip(x).zip(self.scale) {
                *y = x * factor * scale;
            }
        }
    }
}

struct Gate<'a> {
    activation: Activation,
    gates: &'a [f32],
    values: &'a [f32],
    y: &'a mut [f32],
}

impl VectorWork for Gate<'_> {
    #[inline(always)]
    fn run<V: Vector, const ACROSS: usize>(self, simd: V::Simd) {
        let in_vectors = self.y.len() - self.y.len() % V::LEN;
        let (body, tail) = self.y.split_at_mut(in_vectors);
        let operands = self.gates.chunks_exact(V::LEN).zip(self.values.chunks_exact(V::LEN));
        for (y, (gates, values)) in body.chunks_exact_mut(V::LEN).zip(operands) {
            let opened = self.activation.of(V::from_slice(simd, gates));
            (opened * V::from_slice(simd, values)).store_slice(y);
        }
        let opened = self.activation.of(padded::<V>(simd, &self.gates[in_vectors..], 0.0));
        let last = opened * padded::<V>(simd, &self.values[in_vectors..], 0.0);
        tail.copy_from_slice(&last.as_slice()[..tail.len()]);
    }
}

impl Activation {
    /// Each is `x` times the sigmoid of something.
    #[inline(always)]
    fn of<V: Vector>(self, x: V) -> V {
        /// Twice the square root of 2 / π.
        const SLOPE: f32 = 1.595_769;
        let inner = match self {
            Self::Silu => x,
            Self::GeluTanh => x * (x * x).mul_add(0.044715 * SLOPE, SLOPE),
        };
        let small = (-inner.abs()).exp();
        x * inner.simd_lt(0.0).select(small, V::splat(x.token(), 1.0)) / (small + 1.0)
    }
}
