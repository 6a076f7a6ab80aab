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

/// For each query, a softmax over some of the keys, not yet divided by its total.
#[derive(Default)]
pub(crate) struct PartialSum {
    pub shares: Vec<Shares>,
    /// `[queries, width]`: the values, each times its share.
    pub mixed: Vec<f32>,
}

/// The results of a [`PartialSum`] over all keys, query by query.
pub(crate) struct Results<'a> {
    mixed: std::slice::ChunksExact<'a, f32>,
    shares: std::slice::Iter<'a, Shares>,
    width: usize,
}

impl PartialSum {
    /// Takes in the same queries' softmax over other keys.
    pub fn merge(&mut self, other: &Self) {
        let width = self.mixed.len() / self.shares.len();
        for (row, (ours, theirs)) in self.shares.iter_mut().zip(&other.shares).enumerate() {
            let peak = ours.peak.max(theirs.peak);
            let our_factor = (ours.peak - peak).exp();
            let their_factor = (theirs.peak - peak).exp();
            *ours = Shares { peak, total: ours.total * our_factor + theirs.total * their_factor };
            let our_values = &mut self.mixed[row * width..][..width];
            for (ours, theirs) in our_values.iter_mut().zip(&other.mixed[row * width..]) {
                *ours = *ours * our_factor + theirs * their_factor;
            }
        }
    }

    pub fn rows(&self) -> Results<'_> {
        let width = self.mixed.len() / self.shares.len();
        Results { mixed: self.mixed.chunks_exact(width), shares: self.shares.iter(), width }
    }
}

impl Results<'_> {
    /// Fills `y` with those of the next queries.
    pub fn write(&mut self, y: &mut [f32]) {
        for ((y, mixed), shares) in
            y.chunks_exact_mut(self.width).zip(&mut self.mixed).zip(&mut self.shares)
        {
            let inverse = shares.total.recip();
            y.iter_mut().zip(mixed).for_each(|(y, mixed)| *y = mixed * inverse);
        }
    }
}
