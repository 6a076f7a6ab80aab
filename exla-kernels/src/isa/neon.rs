//! NEON, with the dot product of Armv8.2 and without.

use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};

use fearless_simd::prelude::*;
use half::f16;

use super::{Floats, Isa, Words};

/// With `HAS_DOT_PRODUCT`, it exists only where the processor has that instruction.
#[derive(Clone, Copy)]
pub(super) struct Neon<const HAS_DOT_PRODUCT: bool>(fearless_simd::Neon);

impl Neon<true> {
    pub fn with_dot_product(simd: fearless_simd::Neon) -> Option<Self> {
        is_aarch64_feature_detected!("dotprod").then_some(Self(simd))
    }
}

impl Neon<false> {
    pub fn plain(simd: fearless_simd::Neon) -> Self {
        Self(simd)
    }
}

impl<const HAS_DOT_PRODUCT: bool> Isa for Neon<HAS_DOT_PRODUCT> {
    type Simd = fearless_simd::Neon;

    #[inline(always)]
    fn simd(self) -> Self::Simd {
        self.0
    }

    #[inline(always)]
    unsafe fn columns(self, first: *const u8, stride: usize) -> [Words<Self>; 4] {
        // SAFETY: `self` proves the instructions, and the caller vouches for the 4 rows.
        unsafe {
            let [a, b, c, d] =
                [0, 1, 2, 3].map(|row| vreinterpretq_u32_u8(vld1q_u8(first.add(row * stride))));
            let low = [vzip1q_u32(a, c), vzip1q_u32(b, d)];
            let high = [vzip2q_u32(a, c), vzip2q_u32(b, d)];
            [
                vzip1q_u32(low[0], low[1]).simd_into(self.0),
                vzip2q_u32(low[0], low[1]).simd_into(self.0),
                vzip1q_u32(high[0], high[1]).simd_into(self.0),
                vzip2q_u32(high[0], high[1]).simd_into(self.0),
            ]
        }
    }

    #[inline(always)]
    fn add_products<const BITS: u32>(
        self,
        sums: Words<Self>,
        weights: Words<Self>,
        x: Words<Self>,
    ) -> Words<Self> {
        // SAFETY: `self` proves the instructions, which touch nothing but these registers.
        unsafe {
            let mut sums = vreinterpretq_s32_u32(sums.into());
            let weights = vreinterpretq_s8_u32(weights.into());
            let x = vreinterpretq_s8_u32(x.into());
            if HAS_DOT_PRODUCT {
                asm!(
                    ".arch_extension dotprod",
                    "sdot {0:v}.4s, {1:v}.16b, {2:v}.16b",
                    inout(vreg) sums, in(vreg) weights, in(vreg) x,
                    options(pure, nomem, nostack, preserves_flags),
                );
            } else {
                let low = vmull_s8(vget_low_s8(weights), vget_low_s8(x));
                sums = vpadalq_s16(sums, vpaddq_s16(low, vmull_high_s8(weights, x)));
            }
            vreinterpretq_u32_s32(sums).simd_into(self.0)
        }
    }

    #[inline(always)]
    fn low_halves(self, words: Words<Self>) -> Floats<Self> {
        // SAFETY: `self` proves the instruction.
        widen(unsafe { vmovn_u32(words.into()) }).simd_into(self.0)
    }

    #[inline(always)]
    fn load_f16(self, values: &[f16]) -> Floats<Self> {
        // SAFETY: `self` proves the instruction, and the slice has the 8 bytes.
        widen(unsafe { vld1_u16(values[..4].as_ptr().cast()) }).simd_into(self.0)
    }
}

#[inline(always)]
fn widen(halves: uint16x4_t) -> float32x4_t {
    let floats;
    // SAFETY: every AArch64 has this instruction, which touches nothing but these registers.
    unsafe {
        asm!(
            "fcvtl {0:v}.4s, {1:v}.4h",
            out(vreg) floats, in(vreg) halves,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    floats
}
