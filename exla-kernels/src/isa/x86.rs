//! AVX-512 with VNNI, and AVX2 with F16C. A value of either type proves that the processor has them.

use std::arch::x86_64::*;

use fearless_simd::prelude::*;
use fearless_simd::{Avx2, Avx512};
use half::f16;

use super::{Floats, Isa, Words};

/// In each lane, one bit for each byte: the lowest four, and the next four.
const NIBBLE_BITS: [i32; 2] = [0x0804_0201, 0x8040_2010_u32 as i32];

/// For a shuffle within 16 bytes, which copies this byte of each word to all four.
const fn spread(byte: usize) -> [i32; 4] {
    let first = byte as i32 * 0x0101_0101;
    [first, first + 0x0404_0404, first + 0x0808_0808, first + 0x0c0c_0c0c]
}

impl Isa for Avx512 {
    type Simd = Self;

    const NEEDS_UNSIGNED: bool = true;

    #[inline(always)]
    fn simd(self) -> Self {
        self
    }

    #[inline(always)]
    unsafe fn columns(self, first: *const u8, stride: usize) -> [Words<Self>; 4] {
        // SAFETY: `self` proves the instructions, and the caller vouches for the 16 rows.
        unsafe {
            // Quarter `q` of vector `v` has row `4q + v`. Transposing each quarter does the rest.
            let mut rows = [_mm512_setzero_si512(); 4];
            for (number, vector) in rows.iter_mut().enumerate() {
                let row = first.add(number * stride);
                *vector = _mm512_castsi128_si512(_mm_loadu_si128(row.cast()));
                *vector =
                    _mm512_inserti32x4(*vector, _mm_loadu_si128(row.add(4 * stride).cast()), 1);
                *vector =
                    _mm512_inserti32x4(*vector, _mm_loadu_si128(row.add(8 * stride).cast()), 2);
                *vector =
                    _mm512_inserti32x4(*vector, _mm_loadu_si128(row.add(12 * stride).cast()), 3);
            }
            let [a, b, c, d] = rows;
            let low = [_mm512_unpacklo_epi32(a, b), _mm512_unpacklo_epi32(c, d)];
            let high = [_mm512_unpackhi_epi32(a, b), _mm512_unpackhi_epi32(c, d)];
            [
                _mm512_unpacklo_epi64(low[0], low[1]).simd_into(self),
                _mm512_unpackhi_epi64(low[0], low[1]).simd_into(self),
                _mm512_unpacklo_epi64(high[0], high[1]).simd_into(self),
                _mm512_unpackhi_epi64(high[0], high[1]).simd_into(self),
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
        // SAFETY: `self` proves the instruction.
        unsafe { _mm512_dpbusd_epi32(sums.into(), weights.into(), x.into()) }.simd_into(self)
    }

    #[inline(always)]
    fn add_fifth_bits(self, words: &mut [Words<Self>; 8], bits: Words<Self>) {
        for (number, word) in words.iter_mut().enumerate() {
            let [a, b, c, d] = spread(number / 2);
            // SAFETY: `self` proves the instructions.
            *word = unsafe {
                let copies = _mm512_shuffle_epi8(bits.into(), _mm512_setr4_epi32(a, b, c, d));
                let is_set =
                    _mm512_test_epi8_mask(copies, _mm512_set1_epi32(NIBBLE_BITS[number % 2]));
                _mm512_mask_add_epi8((*word).into(), is_set, (*word).into(), _mm512_set1_epi8(16))
            }
            .simd_into(self);
        }
    }

    #[inline(always)]
    fn low_halves(self, words: Words<Self>) -> Floats<Self> {
        // SAFETY: `self` proves the instructions.
        unsafe { _mm512_cvtph_ps(_mm512_cvtepi32_epi16(words.into())) }.simd_into(self)
    }

    #[inline(always)]
    fn load_f16(self, values: &[f16]) -> Floats<Self> {
        // SAFETY: `self` proves the instructions, and the slice has the 32 bytes.
        unsafe { _mm512_cvtph_ps(_mm256_loadu_si256(values[..16].as_ptr().cast())) }.simd_into(self)
    }
}

impl Isa for Avx2 {
    type Simd = Self;

    #[inline(always)]
    fn simd(self) -> Self {
        self
    }

    #[inline(always)]
    unsafe fn columns(self, first: *const u8, stride: usize) -> [Words<Self>; 4] {
        // SAFETY: `self` proves the instructions, and the caller vouches for the 8 rows.
        unsafe {
            let mut rows = [_mm256_setzero_si256(); 4];
            for (number, vector) in rows.iter_mut().enumerate() {
                let row = first.add(number * stride);
                *vector = _mm256_loadu2_m128i(row.add(4 * stride).cast(), row.cast());
            }
            let [a, b, c, d] = rows;
            let low = [_mm256_unpacklo_epi32(a, b), _mm256_unpacklo_epi32(c, d)];
            let high = [_mm256_unpackhi_epi32(a, b), _mm256_unpackhi_epi32(c, d)];
            [
                _mm256_unpacklo_epi64(low[0], low[1]).simd_into(self),
                _mm256_unpackhi_epi64(low[0], low[1]).simd_into(self),
                _mm256_unpacklo_epi64(high[0], high[1]).simd_into(self),
                _mm256_unpackhi_epi64(high[0], high[1]).simd_into(self),
            ]
        }
    }

    /// Products are added in pairs, to 16 bits. Those hold eight calls only for weights of 4 bits.
    #[inline(always)]
    fn add_products<const BITS: u32>(
        self,
        sums: Words<Self>,
        weights: Words<Self>,
        x: Words<Self>,
    ) -> Words<Self> {
        let [sums, weights, x]: [__m256i; 3] = [sums.into(), weights.into(), x.into()];
        // SAFETY: `self` proves the instructions.
        unsafe {
            let pairs = match BITS {
                8 => _mm256_maddubs_epi16(_mm256_abs_epi8(weights), _mm256_sign_epi8(x, weights)),
                _ => _mm256_maddubs_epi16(weights, x),
            };
            match BITS {
                4 => _mm256_add_epi16(sums, pairs),
                _ => _mm256_add_epi32(sums, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1))),
            }
        }
        .simd_into(self)
    }

    #[inline(always)]
    fn totals<const BITS: u32>(self, sums: Words<Self>) -> Floats<Self> {
        if BITS != 4 {
            return self.signed_to_floats(sums);
        }
        // SAFETY: `self` proves the instructions.
        let whole = unsafe { _mm256_madd_epi16(sums.into(), _mm256_set1_epi16(1)) };
        self.signed_to_floats(whole.simd_into(self))
    }

    #[inline(always)]
    fn add_fifth_bits(self, words: &mut [Words<Self>; 8], bits: Words<Self>) {
        for (number, word) in words.iter_mut().enumerate() {
            let [a, b, c, d] = spread(number / 2);
            // SAFETY: `self` proves the instructions.
            let is_set: Words<Self> = unsafe {
                let copies =
                    _mm256_shuffle_epi8(bits.into(), _mm256_setr_epi32(a, b, c, d, a, b, c, d));
                let wanted = _mm256_set1_epi32(NIBBLE_BITS[number % 2]);
                _mm256_cmpeq_epi8(_mm256_and_si256(copies, wanted), wanted)
            }
            .simd_into(self);
            *word |= is_set & 0x1010_1010;
        }
    }

    #[inline(always)]
    fn low_halves(self, words: Words<Self>) -> Floats<Self> {
        let halves: __m256i = (words & 0xffff).into();
        // SAFETY: `self` proves the instructions.
        unsafe {
            let upper = _mm256_extracti128_si256(halves, 1);
            _mm256_cvtph_ps(_mm_packus_epi32(_mm256_castsi256_si128(halves), upper))
        }
        .simd_into(self)
    }

    #[inline(always)]
    fn load_f16(self, values: &[f16]) -> Floats<Self> {
        // SAFETY: `self` proves the instructions, and the slice has the 16 bytes.
        unsafe { _mm256_cvtph_ps(_mm_loadu_si128(values[..8].as_ptr().cast())) }.simd_into(self)
    }
}
