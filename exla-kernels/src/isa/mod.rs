//! The few operations that each instruction set does in its own way: transposing loads, products of
//! bytes, and `f16`. Each has a portable form, which the sets replace where they have a better one.

#[cfg(target_arch = "aarch64")]
mod neon;
#[cfg(target_arch = "x86_64")]
mod x86;

use fearless_simd::prelude::*;
use half::f16;

use crate::Instructions;
use crate::stored::{Stored, load};
use crate::vectors::{Set, Vector};

pub(crate) type Floats<I> = <<I as Isa>::Simd as Simd>::f32s;
/// Four bytes in each lane.
pub(crate) type Words<I> = <<I as Isa>::Simd as Simd>::u32s;

/// A set of instructions that this processor has.
pub(crate) trait Isa: Copy {
    type Simd: Simd<f32s: Vector<Simd = Self::Simd>>;

    /// Whether [`add_products`](Self::add_products) needs weights of 8 bits with 128 added to them.
    const NEEDS_UNSIGNED: bool = false;

    fn simd(self) -> Self::Simd;

    /// Reads 16 bytes of one row for each lane. Vector `n` gets word `n` of every row.
    ///
    /// # Safety
    /// Each of those rows, `stride` apart, has 16 bytes to read.
    #[inline(always)]
    unsafe fn columns(self, first: *const u8, stride: usize) -> [Words<Self>; 4] {
        std::array::from_fn(|word| {
            Words::<Self>::from_fn(self.simd(), |lane| {
                // SAFETY: the word is among the 16 bytes that the caller vouches for.
                unsafe { first.add(lane * stride + 4 * word).cast::<u32>().read_unaligned() }
            })
        })
    }

    /// Adds the products of each lane's four weights with its four signed bytes of `x`. The weights
    /// are unsigned and have `BITS` bits, or are signed and have 8. The sums are in a form that only
    /// [`totals`](Self::totals) reads, and hold eight calls.
    #[inline(always)]
    fn add_products<const BITS: u32>(
        self,
        sums: Words<Self>,
        weights: Words<Self>,
        x: Words<Self>,
    ) -> Words<Self> {
        let signed = |word: u32| word.to_le_bytes().map(|byte| i32::from(byte as i8));
        Words::<Self>::from_fn(self.simd(), |lane| {
            let pairs = signed(weights[lane]).into_iter().zip(signed(x[lane]));
            sums[lane].wrapping_add_signed(pairs.map(|(weight, x)| weight * x).sum())
        })
    }

    #[inline(always)]
    fn totals<const BITS: u32>(self, sums: Words<Self>) -> Floats<Self> {
        self.signed_to_floats(sums)
    }

    #[inline(always)]
    fn signed_to_floats(self, words: Words<Self>) -> Floats<Self> {
        Floats::<Self>::float_from(words.bitcast::<<Self::Simd as Simd>::i32s>())
    }

    /// Gives byte `n` of the eight words the value 16 more, where bit `n` of `bits` is set.
    #[inline(always)]
    fn add_fifth_bits(self, words: &mut [Words<Self>; 8], bits: Words<Self>) {
        for (number, word) in (0u32..).zip(words) {
            // The product has a copy of the four bits for each byte, each one place further down.
            *word |= (((bits >> (4 * number)) & 0xf) * 0x0204_0810) & 0x1010_1010;
        }
    }

    /// The `f16` in the low half of each lane.
    #[inline(always)]
    fn low_halves(self, words: Words<Self>) -> Floats<Self> {
        Floats::<Self>::from_fn(self.simd(), |lane| f16::from_bits(words[lane] as u16).widen())
    }

    /// The first values of a slice.
    #[inline(always)]
    fn load_f16(self, values: &[f16]) -> Floats<Self> {
        load(self.simd(), values)
    }
}

#[derive(Clone, Copy)]
#[cfg_attr(target_arch = "aarch64", allow(dead_code, reason = "NEON is always there"))]
struct Portable<S>(S);

impl<S: Simd<f32s: Vector<Simd = S>>> Isa for Portable<S> {
    type Simd = S;

    #[inline(always)]
    fn simd(self) -> S {
        self.0
    }
}

/// A piece of a kernel that needs an [`Isa`], for one thread.
pub(crate) trait IsaWork {
    fn run<I: Isa>(self, isa: I);
}

impl Instructions {
    /// Runs `work` compiled for these instructions.
    pub(crate) fn run_with_isa(self, work: impl IsaWork) {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Set::Avx512(simd) => run(simd, work),
            #[cfg(target_arch = "x86_64")]
            Set::Avx2(simd) => run(simd, work),
            #[cfg(target_arch = "x86_64")]
            Set::Sse2(simd) => run(Portable(simd), work),
            #[cfg(target_arch = "aarch64")]
            Set::Neon(simd) => match neon::Neon::with_dot_product(simd) {
                Some(with_dot_product) => run(with_dot_product, work),
                None => run(neon::Neon::plain(simd), work),
            },
            #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
            Set::Scalar(simd) => run(Portable(simd), work),
            #[cfg(all(test, target_arch = "x86_64"))]
            Set::Avx512Shapes(simd) => run(simd, work),
        }
    }
}

fn run<I: Isa>(isa: I, work: impl IsaWork) {
    isa.simd().vectorize(
        #[inline(always)]
        || work.run(isa),
    );
}
