//! Narrows logits down, and draws tokens from them.

use exla_core::internal::invalid;
use exla_core::{ElementType, Platform, Result, Typespec};
use exla_derive::Container;

use crate::kernel::builtin::SAMPLE;
use crate::ops::{Takes, arange, fori_loop, zeros};
use crate::trace::{op, platform};
use crate::{Expr, KeepDims, Operand};

/// How each row of logits gives a token. Each field is `[rows]`, so all settings share one program.
///
/// The filters apply in this order, as in transformers, and each keeps equals together.
#[derive(Clone, Debug, PartialEq, Container)]
pub struct Sampler<T> {
    /// `f32`: what the logits are divided by. At 0, the likeliest token is taken.
    pub temperature: T,
    /// `s32`: keeps this many of the likeliest tokens, or all for 0.
    pub top_k: T,
    /// `f32`: keeps the fewest whose probabilities add up to this.
    pub top_p: T,
    /// `f32`: keeps those that are at least this many times as likely as the likeliest.
    pub min_p: T,
    /// `f32`, random from 0 to 1: the token is the first at which the probabilities add up to more.
    pub uniform: T,
}

impl Sampler<Expr> {
    /// The `s32` token for each row of `[rows, vocabulary]`. It is -1 where a logit is NaN, or the
    /// largest is not finite.
    #[doc = example!(
        "let sampler = Sampler {",
        "    temperature: constant([0.0f32, 1.0]),",
        "    top_k: constant([0, 0]),",
        "    top_p: ones::<f32>([2]),",
        "    min_p: zeros::<f32>([2]),",
        "    uniform: constant([0.8f32, 0.8]),",
        "};",
        "sampler.draw(constant([0.1f32, 0.6, 0.3]).log().broadcast_to([2, 3]))"
        => "[1, 2]"
    )]
    #[track_caller]
    pub fn draw(&self, logits: Expr) -> Expr {
        op("draw", || {
            let spec = logits.checked()?;
            Takes::Floats.check(&spec)?;
            let &[rows, (1..)] = spec.dims() else {
                invalid!(
                    "the logits must be [rows, vocabulary], with at least one token, not {spec}"
                );
            };
            let Self { temperature, top_k, top_p, min_p, uniform } = *self;
            Typespec::of::<i32>([rows]).expect(&top_k.checked()?, || "top_k".into())?;
            for (name, floats) in [
                ("temperature", temperature),
                ("top_p", top_p),
                ("min_p", min_p),
                ("uniform", uniform),
            ] {
                Typespec::of::<f32>([rows]).expect(&floats.checked()?, || name.into())?;
            }
            let logits = logits.stop_gradient().convert::<f32>();
            Ok(SAMPLE.push(&[logits, temperature, top_k, top_p, min_p, uniform], &[])?[0])
        })
    }
}

impl Expr {
    /// Keeps the `k` largest logits along the last axis, with their equals, and sets the others to
    /// minus infinity.
    #[doc = example!("constant([1.0, 3.0, 2.0]).keep_top_k(2)" => "[-inf, 3.0, 2.0]")]
    #[track_caller]
    pub fn keep_top_k(self, k: usize) -> Self {
        op("keep_top_k", || {
            Takes::Floats.check(&self.checked()?)?;
            if k == 0 {
                invalid!("k must be at least 1, or nothing is left to draw");
            }
            if k >= self.dim(-1) {
                return Ok(self);
            }
            let logits = self.stop_gradient();
            let least = if platform()? == Platform::Cpu || self.element() == ElementType::F64 {
                logits.top_k(k).0.slice(-1, k - 1..)
            } else {
                kth_largest(logits.convert::<f32>(), k)?.convert_to(self.element())
            };
            Ok(self.less(least).select(f64::NEG_INFINITY, self))
        })
    }

    /// Keeps the fewest logits along the last axis whose probabilities add up to `p`, with their
    /// equals, and sets the others to minus infinity. The largest is always kept. `p` may be traced.
    #[doc = example!(
        "let logits = constant([0.1, 0.6, 0.3]).log();",
        "logits.keep_top_p(0.8).softmax(-1)"
        => "[0.0, 0.667, 0.333]"
    )]
    #[track_caller]
    pub fn keep_top_p(self, p: impl Into<Operand>) -> Self {
        /// Of an `f32` from 0 to 1.
        const BITS: usize = 30;
        op("keep_top_p", || {
            Takes::Floats.check(&self.checked()?)?;
            let p = p.into().or_of(ElementType::F32)?.convert::<f32>();
            let logits = self.stop_gradient().convert::<f32>();
            let shares = (logits - logits.max(KeepDims(-1))).exp();
            let may_go = shares.sum(KeepDims(-1)) * (1 - p);

            // Positive floats are ordered as their bits are. A sort would take ten times as long.
            let threshold = highest_that_fits(shares, BITS, |shares, thresholds| {
                let dropped = shares.less(thresholds.bitcast::<f32>()).select(shares, 0);
                dropped.sum(KeepDims(-1)).less_equal(may_go.expand_dims(-1))
            })?;
            let threshold = threshold.bitcast::<f32>().minimum(1);
            Ok(shares.less(threshold).select(f64::NEG_INFINITY, self))
        })
    }
}

/// For a GPU, where `top_k` sorts the whole row.
pub(crate) fn kth_largest(logits: Expr, k: impl Into<Operand> + Copy) -> Result<Expr> {
    const SIGN: u32 = 1 << 31;
    let bits = logits.bitcast::<u32>();
    let ranks = bits.less(SIGN).select(bits | SIGN, !bits);
    let rank = highest_that_fits(ranks, 32, |ranks, thresholds| {
        ranks.greater_equal(thresholds).convert::<i32>().sum(KeepDims(-1)).greater_equal(k)
    })?;
    Ok(rank.less(SIGN).select(!rank, rank ^ SIGN).bitcast::<f32>())
}

/// For each row, the highest `u32` of this many bits that fits, or zero. All below it must fit too.
/// `fits` gets rows of `[.., 1, width]` and candidates of `[.., count, 1]`, and judges each candidate.
fn highest_that_fits(rows: Expr, bits: usize, fits: impl Fn(Expr, Expr) -> Expr) -> Result<Expr> {
    /// How many bits a GPU finds at once.
    const DIGIT: usize = 6;
    let rows = rows.expand_dims(-2);
    let mut shape = rows.shape();
    shape[rows.rank() - 1] = 1;
    let mut found = zeros::<u32>(shape);

    if platform()? == Platform::Cpu {
        found = fori_loop(bits, found, |round, found| {
            let higher = found | (found.full_like(1u32 << (bits - 1)) >> round.convert::<u32>());
            fits(rows, higher).select(higher, found)
        });
        return Ok(found.squeeze(-1));
    }
    // No CUDA graph holds a loop, and a GPU tries many candidates in the time of one.
    for shift in (0..bits).step_by(DIGIT).rev() {
        let digits = arange(1 << DIGIT.min(bits - shift)).convert::<u32>();
        let higher = found | (digits << shift).expand_dims(-1);
        found = fits(rows, higher).select(higher, found).max(KeepDims(-2));
    }
    Ok(found.squeeze(-1))
}
