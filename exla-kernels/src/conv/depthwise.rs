//! A depthwise convolution with the channels last in all three tensors.
//!
//! Nothing is copied: the input is read in its own order, and taps that lie in the padding are left out.

use std::ops::Range;

use super::{ConvAxis, Convolution, Job, offset};
use crate::product::pieces;
use crate::vectors::{MOST_LANES, Vector, VectorWork, load_unchecked};

/// The neighbouring places whose sums stay in registers.
const TILE: usize = 6;
/// How many vectors of channels a tile has at each place.
const VECTORS: usize = 2;
/// About how many numbers of the result a task has.
const TASK_VALUES: usize = 16 << 10;

pub(super) fn takes(conv: &Convolution) -> bool {
    let is_depthwise = conv.inputs == 1 && conv.outputs == 1 && conv.groups >= VECTORS * MOST_LANES;
    let channel_strides = [conv.x_strides[1], conv.weight_strides[0], conv.y_strides[1]];
    is_depthwise && channel_strides == [1; 3] && conv.axes.iter().all(|axis| axis.spread == 1)
}

pub(super) fn run(job: &Job<'_>) {
    let [down, across] = job.conv.axes;
    let tiles = &tiles_of_row(&across);
    let all_tiles = job.conv.batch * down.output * tiles.len();
    let band = TASK_VALUES.div_ceil(TILE * job.conv.groups);
    job.threads.for_each(all_tiles.div_ceil(band), |number| {
        let own = number * band..all_tiles.min((number + 1) * band);
        job.instructions.run(Band { job, tiles, own });
    });
}

/// Places along one axis, at all of which the same taps lie in the input.
struct Stretch {
    places: Range<usize>,
    taps: Range<usize>,
}

impl Stretch {
    fn at(axis: &ConvAxis, place: usize) -> Self {
        let taps_before = |edge: usize| {
            edge.saturating_sub(place * axis.stride).div_ceil(axis.dilation).min(axis.taps)
        };
        let taps = taps_before(axis.before)..taps_before(axis.before + axis.input);
        Self { places: place..place + 1, taps }
    }

    /// The element of the input that the first tap covers at the first place.
    #[inline(always)]
    fn first_source(&self, axis: &ConvAxis) -> usize {
        self.places.start * axis.stride + self.taps.start * axis.dilation - axis.before
    }
}

/// Each is a whole tile or a single place.
fn tiles_of_row(across: &ConvAxis) -> Vec<Stretch> {
    let mut tiles = Vec::new();
    let mut place = 0;
    while place < across.output {
        let mut tile = Stretch::at(across, place);
        let end = place + TILE;
        if end <= across.output && Stretch::at(across, end - 1).taps == tile.taps {
            tile.places.end = end;
        }
        place = tile.places.end;
        tiles.push(tile);
    }
    tiles
}

struct Band<'a> {
    job: &'a Job<'a>,
    /// Those of any row.
    tiles: &'a [Stretch],
    /// This task's tiles, counted through all rows and images.
    own: Range<usize>,
}

impl VectorWork for Band<'_> {
    #[inline(always)]
    fn run<V: Vector, const ACROSS: usize>(self, simd: V::Simd) {
        let down = &self.job.conv.axes[0];
        let in_row = self.tiles.len();
        for number in self.own.start / in_row..self.own.end.div_ceil(in_row) {
            let image = number / down.output;
            let row = Stretch::at(down, number % down.output);
            let before = number * in_row;
            let own = self.own.start.saturating_sub(before)..in_row.min(self.own.end - before);
            for tile in &self.tiles[own] {
                match tile.places.len() {
                    TILE => self.write_tile::<V, TILE>(simd, image, &row, tile),
                    _ => self.write_tile::<V, 1>(simd, image, &row, tile),
                }
            }
        }
    }
}

impl Band<'_> {
    #[inline(always)]
    fn write_tile<V: Vector, const PLACES: usize>(
        &self,
        simd: V::Simd,
        image: usize,
        row: &Stretch,
        tile: &Stretch,
    ) {
        let Job { conv, ref y, .. } = *self.job;
        let window = Window::at(self.job, image, row, tile);
        let corner = offset([image, 0, 0, row.places.start, tile.places.start], &conv.y_strides);
        let width = VECTORS * V::LEN;
        // The last channels may overlap those before them.
        for channel in pieces(0..conv.groups, width).map(|piece| piece.end - width) {
            let sums = match &window {
                Some(window) => window.sums::<V, PLACES>(simd, channel),
                None => [[V::splat(simd, 0.0); VECTORS]; PLACES],
            };
            for (place, sums) in sums.into_iter().enumerate() {
                // SAFETY: this tile is the task's own, and the strides are dense.
                let target =
                    unsafe { y.run_at(corner + place * conv.y_strides[4] + channel, width) };
                for (sum, target) in sums.into_iter().zip(target.chunks_exact_mut(V::LEN)) {
                    sum.store_slice(target);
                }
            }
        }
    }
}

/// The taps that lie in the input at a tile. Both tensors begin with the first of them.
struct Window<'a> {
    x: &'a [f32],
    weights: &'a [f32],
    /// Down, and across.
    taps: [usize; 2],
    x_steps: [usize; 2],
    weight_steps: [usize; 2],
    /// In the input, from one place to the next.
    place_step: usize,
}

impl<'a> Window<'a> {
    #[inline(always)]
    fn at(job: &Job<'a>, image: usize, row: &Stretch, tile: &Stretch) -> Option<Self> {
        let Convolution { axes: [down, across], x_strides, weight_strides, .. } = job.conv;
        let first_tap = [0, 0, 0, row.taps.clone().next()?, tile.taps.clone().next()?];
        let first_pixel = [image, 0, 0, row.first_source(down), tile.first_source(across)];
        Some(Self {
            x: &job.x[offset(first_pixel, x_strides)..],
            weights: &job.weights[offset(first_tap, weight_strides)..],
            taps: [row.taps.len(), tile.taps.len()],
            x_steps: [down.dilation * x_strides[3], across.dilation * x_strides[4]],
            weight_steps: [weight_strides[3], weight_strides[4]],
            place_step: across.stride * x_strides[4],
        })
    }

    #[inline(always)]
    fn sums<V: Vector, const PLACES: usize>(
        &self,
        simd: V::Simd,
        channel: usize,
    ) -> [[V; VECTORS]; PLACES] {
        let Self { taps: [rows, columns], x_steps, weight_steps, .. } = *self;
        let tap_at = |i: usize, j: usize, steps: [usize; 2]| i * steps[0] + j * steps[1];
        let reach = |steps| tap_at(rows - 1, columns - 1, steps) + VECTORS * V::LEN;
        let weights = &self.weights[channel..][..reach(weight_steps)];
        let pixels: [_; PLACES] = std::array::from_fn(|place| {
            &self.x[channel + place * self.place_step..][..reach(x_steps)]
        });

        let mut sums = [[V::splat(simd, 0.0); VECTORS]; PLACES];
        for i in 0..rows {
            for j in 0..columns {
                for part in 0..VECTORS {
                    // SAFETY: each slice was cut to end with the last tap's last vector.
                    let load = |tensor, steps| unsafe {
                        load_unchecked::<V>(simd, tensor, tap_at(i, j, steps) + part * V::LEN)
                    };
                    let weight = load(weights, weight_steps);
                    for (sums, pixels) in sums.iter_mut().zip(pixels) {
                        sums[part] = load(pixels, x_steps).fused(weight, sums[part]);
                    }
                }
            }
        }
        sums
    }
}
