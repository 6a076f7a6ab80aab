//! The softmax of one query's scores, short of the division by its total.

use crate::vectors::{Vector, VectorWork, padded};

/// A key's share is `exp(score - peak)`, and the shares add up to `total`.
#[derive(Clone, Copy)]
pub(crate) struct Shares {
    pub peak: f32,
    pub total: f32,
}

/// Turns one query's scores into shares, and appends their peak and total to `shares`.
pub(crate) struct Exponentiate<'a> {
    pub scores: &'a mut [f32],
    pub shares: &'a mut Vec<Shares>,
}

impl VectorWork for Exponentiate<'_> {
    #[inline(always)]
    fn run<V: Vector, const ACROSS: usize>(self, simd: V::Simd) {
        let in_vectors = self.scores.len() - self.scores.len() % V::LEN;
        let (body, tail) = self.scores.split_at_mut(in_vectors);
        let last = padded::<V>(simd, tail, f32::NEG_INFINITY);

        // The peak stays finite, so that a query that sees no key here has shares of 0 and not NaN.
        let mut peaks = last.max(f32::MIN);
        for scores in body.chunks_exact(V::LEN) {
            peaks = peaks.max(V::from_slice(simd, scores));
        }
        let peak = peaks.reduce_max();

        let mut totals = (last - peak).exp();
        tail.copy_from_slice(&totals.as_slice()[..tail.len()]);
        for scores in body.chunks_exact_mut(V::LEN) {
            let shares = (V::from_slice(simd, scores) - peak).exp();
            shares.store_slice(scores);
            totals += shares;
        }
        self.shares.push(Shares { peak, total: totals.reduce_sum() });
    }
}
