//! Chooses the vector instructions, and has the few vector operations that `fearless_simd` lacks.
//!
//! Each kernel is written once, for vectors of any width. Everything that it calls is
//! `#[inline(always)]`, so that it is compiled with the instructions that were chosen.

use fearless_simd::prelude::*;
use fearless_simd::{Level, f32x4};
#[cfg(target_arch = "x86_64")]
use fearless_simd::{f32x8, f32x16};

pub(crate) const CACHE_LINE: usize = 64;
/// The most lanes that a vector of `f32` has.
pub(crate) const MOST_LANES: usize = 16;

/// A set of vector instructions that this processor has.
#[derive(Clone, Copy, Debug)]
pub struct Instructions(pub(crate) Set);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Set {
    #[cfg(target_arch = "x86_64")]
    Avx512(fearless_simd::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::Avx2),
    #[cfg(target_arch = "x86_64")]
    Sse2(fearless_simd::Sse2),
    #[cfg(target_arch = "aarch64")]
    Neon(fearless_simd::Neon),
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    Scalar(fearless_simd::Fallback),
    /// The vectors and tiles of AVX-512, made of narrower instructions, for machines without it.
    #[cfg(all(test, target_arch = "x86_64"))]
    Avx512Shapes(fearless_simd::Avx2),
}

impl Instructions {
    /// The fastest set.
    pub fn best() -> Self {
        Self::available().next().expect("every processor has its architecture's baseline")
    }

    /// Every set that this processor can run, the fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        let level = Level::new();
        #[cfg(target_arch = "x86_64")]
        let sets = [
            level.as_avx512().map(Set::Avx512),
            level.as_avx2().map(Set::Avx2),
            level.as_sse2().map(Set::Sse2),
        ];
        #[cfg(target_arch = "aarch64")]
        let sets = [level.as_neon().map(Set::Neon)];
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        let sets = [level.is_fallback().then(|| Set::Scalar(fearless_simd::Fallback::new()))];
        sets.into_iter().flatten().map(Self)
    }

    /// The usual name, such as `AVX2`.
    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Set::Avx512(_) => "AVX-512",
            #[cfg(target_arch = "x86_64")]
            Set::Avx2(_) => "AVX2",
            #[cfg(target_arch = "x86_64")]
            Set::Sse2(_) => "SSE2",
            #[cfg(target_arch = "aarch64")]
            Set::Neon(_) => "NEON",
            #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
            Set::Scalar(_) => "scalar",
            #[cfg(all(test, target_arch = "x86_64"))]
            Set::Avx512Shapes(_) => "the shapes of AVX-512",
        }
    }

    /// Runs `work` compiled for these instructions.
    pub(crate) fn run(self, work: impl VectorWork) {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Set::Avx512(simd) => run_with::<f32x16<_>, 4>(simd, work),
            #[cfg(target_arch = "x86_64")]
            Set::Avx2(simd) => run_with::<f32x8<_>, 2>(simd, work),
            #[cfg(target_arch = "x86_64")]
            Set::Sse2(simd) => run_with::<f32x4<_>, 2>(simd, work),
            #[cfg(target_arch = "aarch64")]
            Set::Neon(simd) => run_with::<f32x4<_>, 4>(simd, work),
            #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
            Set::Scalar(simd) => run_with::<f32x4<_>, 2>(simd, work),
            #[cfg(all(test, target_arch = "x86_64"))]
            Set::Avx512Shapes(simd) => run_with::<f32x16<_>, 4>(simd, work),
        }
    }
}

/// A piece of a kernel, for one thread.
pub(crate) trait VectorWork {
    /// `ACROSS` is how many vectors wide a tile of six rows can be, and still stay in registers.
    fn run<V: Vector, const ACROSS: usize>(self, simd: V::Simd);
}

fn run_with<V: Vector, const ACROSS: usize>(simd: V::Simd, work: impl VectorWork) {
    simd.vectorize(
        #[inline(always)]
        || work.run::<V, ACROSS>(simd),
    );
}

/// A vector of `f32`.
pub(crate) trait Vector: SimdFloat<<Self as Vector>::Simd, Element = f32> {
    /// The proof that the processor has the instructions.
    type Simd: Simd;

    /// `self * factor + sum`
    #[inline(always)]
    fn fused(self, factor: Self, sum: Self) -> Self {
        self.mul_add(factor, sum)
    }

    /// `e` to the power of each lane, for lanes of at most 0. Below -87, that is 0.
    #[inline(always)]
    fn exp(self) -> Self {
        use std::f32::consts::LOG2_E;
        const LOWEST: f32 = -87.0;
        /// Adding this rounds to an integer, which then stands in the lowest bits.
        const ROUNDER: f32 = 1.5 * (1 << 23) as f32;
        /// The logarithm of 2 in two parts, of which the first gives exact products.
        const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];

        // e^x = 2^whole * e^rest
        let shifted = self.mul_add(LOG2_E, ROUNDER);
        let whole = shifted - ROUNDER;
        let rest = whole.mul_add(-LN_2[1], whole.mul_add(-LN_2[0], self));
        let mut series = Self::splat(self.token(), 1.0 / 5040.0);
        for factorial in [720.0, 120.0, 24.0, 6.0, 2.0, 1.0, 1.0f32] {
            series = series.mul_add(rest, 1.0 / factorial);
        }
        let power = Self::from_bits((shifted.to_bits() + 127) << 23);
        self.simd_lt(LOWEST).select(Self::splat(self.token(), 0.0), series * power)
    }

    /// Transposes the square that the first `LEN` vectors make.
    #[inline(always)]
    fn transpose(square: &mut [Self; MOST_LANES]) {
        let half = Self::LEN / 2;
        for _ in 0..Self::LEN.ilog2() {
            let before = *square;
            for row in 0..half {
                (square[2 * row], square[2 * row + 1]) = before[row].interleave(before[row + half]);
            }
        }
    }
}

impl<S: Simd> Vector for f32x4<S> {
    type Simd = S;
}

#[cfg(target_arch = "x86_64")]
impl<S: Simd> Vector for f32x8<S> {
    type Simd = S;
}

#[cfg(target_arch = "x86_64")]
impl<S: Simd> Vector for f32x16<S> {
    type Simd = S;
}

/// The vector that begins at `start`. Unlike a slice's, its address costs one addition in a tight loop.
///
/// # Safety
/// It must lie in `values`.
#[inline(always)]
pub(crate) unsafe fn load_unchecked<V: Vector>(simd: V::Simd, values: &[f32], start: usize) -> V {
    // SAFETY: the caller promises it.
    let lanes = unsafe { std::slice::from_raw_parts(values.as_ptr().add(start), V::LEN) };
    crate::stored::load(simd, lanes)
}

/// Fewer numbers than a vector has, and then the filler.
#[inline(always)]
pub(crate) fn padded<V: Vector>(simd: V::Simd, tail: &[f32], filler: f32) -> V {
    let mut lanes = [filler; MOST_LANES];
    lanes[..tail.len()].copy_from_slice(tail);
    V::from_slice(simd, &lanes[..V::LEN])
}

/// Asks for the cache line at any address, which need not be valid.
#[inline(always)]
pub(crate) fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint that reads nothing, and every x86-64 has it.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Like [`prefetch`], into the second cache, for what is not needed soon.
#[inline(always)]
pub(crate) fn prefetch_far(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: as in `prefetch`.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch is a hint that reads nothing, and every AArch64 has it.
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}
