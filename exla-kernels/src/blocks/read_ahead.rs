//! Asks for the next tile's weights a few at a time, so that memory is read in order and all the while.

use fearless_simd::prelude::*;

use super::BlockFormat;
use crate::BLOCK;
use crate::isa::{Isa, Words};
use crate::vectors::{CACHE_LINE, prefetch_far};

/// The tile is read as this many runs side by side, which memory serves faster than one.
const RUNS: usize = 4;

pub(super) struct ReadAhead {
    start: *const u8,
    run_bytes: usize,
    /// How far each run has been asked for.
    done: usize,
    /// With many rows, most time goes to their products, and so the requests are made there.
    bytes_beside_product: Option<usize>,
}

impl ReadAhead {
    /// `products` is how often [`beside_product`](Self::beside_product) will be called, if it is to do the work.
    #[inline(always)]
    pub fn new(start: *const u8, tile_bytes: usize, products: Option<usize>) -> Self {
        let run_bytes = tile_bytes / RUNS;
        Self {
            start,
            run_bytes,
            done: 0,
            bytes_beside_product: products.map(|count| run_bytes.div_ceil(count)),
        }
    }

    /// While two parts of a vector's rows are unpacked.
    #[inline(always)]
    pub fn beside_pair<I: Isa>(&mut self, format: BlockFormat) {
        if self.bytes_beside_product.is_none() {
            self.advance(Words::<I>::LEN * 2 * BLOCK * format.bytes() / format.weights() / RUNS);
        }
    }

    #[inline(always)]
    pub fn beside_product(&mut self) {
        if let Some(bytes) = self.bytes_beside_product {
            let end = self.done + bytes;
            if self.done / CACHE_LINE != end / CACHE_LINE {
                self.advance(bytes);
            }
            self.done = end;
        }
    }

    #[inline(always)]
    fn advance(&mut self, bytes: usize) {
        let first = self.start.wrapping_add(self.done);
        self.done += bytes;
        for run in 0..RUNS {
            for line in 0..bytes.div_ceil(CACHE_LINE) {
                prefetch_far(first.wrapping_add(run * self.run_bytes + line * CACHE_LINE));
            }
        }
    }
}
