//! The light layers between two products. XLA would run them on its own threads, which then
//! compete with ours for the cores.

use fearless_simd::prelude::*;

use crate::vectors::{Vector, VectorWork, padded};
use crate::{Instructions, Threads};

/// About how many numbers one task takes.
const TASK_VALUES: usize = 1 << 12;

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
