//! Draws the next token from a row of logits.

use fearless_simd::prelude::*;

use crate::vectors::{MOST_LANES, Vector, VectorWork};
use crate::{Instructions, argmax};

/// How one token is drawn. The filters apply in this order, and each keeps equals together.
#[derive(Clone, Copy, Debug)]
pub struct Draw {
    /// What the logits are divided by. Unless it is above 0, the likeliest token is taken.
    pub temperature: f32,
    /// Keeps this many of the likeliest tokens, or all for 0.
    pub top_k: usize,
    /// Keeps the fewest whose probabilities add up to this.
    pub top_p: f32,
    /// Keeps those that are at least this many times as likely as the likeliest.
    pub min_p: f32,
    /// From 0 to 1: the token is the first at which the probabilities add up to more than this.
    pub uniform: f32,
}

impl Draw {
    /// Nothing, if a logit is NaN or the largest is not finite.
    pub fn token(self, logits: &[f32], instructions: Instructions) -> Option<usize> {
        let mut token = argmax(logits, instructions);
        if !logits.get(token)?.is_finite() {
            return None;
        }
        if self.temperature >= f32::MIN_POSITIVE {
            instructions.run(Drawing { draw: self, logits, token: &mut token });
        }
        Some(token)
    }
}

struct Drawing<'a> {
    draw: Draw,
    logits: &'a [f32],
    /// At first, the likeliest.
    token: &'a mut usize,
}

impl VectorWork for Drawing<'_> {
    #[inline(always)]
    fn run<V: Vector, const ACROSS: usize>(self, simd: V::Simd) {
        let Draw { temperature, top_k, top_p, min_p, uniform } = self.draw;
        let peak = self.logits[*self.token];
        let mut shares = Vec::with_capacity(self.logits.len() + PIECE);
        shares.extend_from_slice(self.logits);
        shares.resize(shares.len().next_multiple_of(PIECE), f32::NEG_INFINITY);
        for lanes in shares.chunks_exact_mut(V::LEN) {
            ((V::from_slice(simd, lanes) - peak) / temperature).exp().store_slice(lanes);
        }

        if (1..self.logits.len()).contains(&top_k) {
            // Ranked by their logits, since a high temperature would make the shares equal.
            let least = kth_largest(self.logits, top_k);
            for (share, &logit) in shares.iter_mut().zip(self.logits) {
                *share = if logit < least { 0.0 } else { *share };
            }
        }
        let mut least = min_p;
        if top_p < 1.0 {
            let may_go = sum_below::<V>(simd, &shares, f32::INFINITY) * f64::from(1.0 - top_p);
            // Positive floats are ordered as their bits are. A sort would take ten times as long.
            let mut threshold = 0;
            for bit in (0..30).rev() {
                let higher = threshold | 1 << bit;
                if sum_below::<V>(simd, &shares, f32::from_bits(higher)) <= may_go {
                    threshold = higher;
                }
            }
            least = least.max(f32::from_bits(threshold));
        }
        let least = least.min(1.0);
        for share in &mut shares {
            *share = if *share < least { 0.0 } else { *share };
        }

        let mut left = sum_below::<V>(simd, &shares, f32::INFINITY) * f64::from(uniform);
        for (number, piece) in shares.chunks_exact(PIECE).enumerate() {
            let of_piece = sum_below::<V>(simd, piece, f32::INFINITY);
            if of_piece <= left {
                left -= of_piece;
                continue;
            }
            // Whatever rounding does, the token is one that was kept.
            for (token, &share) in (number * PIECE..).zip(piece).filter(|(_, share)| **share > 0.0)
            {
                *self.token = token;
                left -= f64::from(share);
                if left < 0.0 {
                    break;
                }
            }
            return;
        }
    }
}

/// The shares that are added in `f32`.
const PIECE: usize = 16 * MOST_LANES;

#[inline(always)]
fn sum_below<V: Vector>(simd: V::Simd, shares: &[f32], limit: f32) -> f64 {
    let zero = V::splat(simd, 0.0);
    let mut total = 0.0;
    for piece in shares.as_chunks::<PIECE>().0 {
        let mut sums = zero;
        for lanes in piece.chunks_exact(V::LEN) {
            let lanes = V::from_slice(simd, lanes);
            sums += lanes.simd_lt(limit).select(lanes, zero);
        }
        total += f64::from(sums.reduce_sum());
    }
    total
}

/// Few logits are larger than the `k`th so far, so few are kept and ranked.
fn kth_largest(logits: &[f32], k: usize) -> f32 {
    let mut least = f32::NEG_INFINITY;
    let mut kept = Vec::with_capacity(2 * k);
    let cut = |kept: &mut Vec<f32>| {
        let least = *kept.select_nth_unstable_by(k - 1, |a, b| b.total_cmp(a)).1;
        kept.truncate(k);
        least
    };
    for &logit in logits {
        if logit >= least {
            kept.push(logit);
            if kept.len() == 2 * k {
                least = cut(&mut kept);
            }
        }
    }
    cut(&mut kept)
}
