//! Convolves sixteen groups at once, one in each lane.
//!
//! A task copies a band of the input, with its padding, so that each *pixel* holds those sixteen
//! numbers. The same code then serves every order of axes, and both gradients.

use std::ops::Range;

use super::scratch::Scratch;
use super::{Job, offset};
use crate::product::pieces;
use crate::vectors::{MOST_LANES, Vector, VectorWork, load_unchecked};

const LANES: usize = 16;
/// The places whose sums stay in registers. The gradient of a 3 × 3 window has just as many.
const TILE: usize = 9;
/// About how many pixels of the input a band has.
const BAND_PIXELS: usize = 1200;

pub(super) fn run(job: &Job<'_>) {
    let [down, across] = job.conv.axes;
    let most_rows = (BAND_PIXELS / (across.span(across.output) * down.stride)).max(down.span(1));
    let band = down.output.div_ceil(down.output.div_ceil(most_rows));
    let bands = down.output.div_ceil(band);
    let blocks = job.conv.groups.div_ceil(LANES);
    job.threads.for_each(job.conv.batch * bands * blocks, |number| {
        let first_group = number % blocks * LANES;
        let top = number / blocks % bands * band;
        job.instructions.run(Band {
            job,
            image: number / blocks / bands,
            groups: first_group..job.conv.groups.min(first_group + LANES),
            rows: top..down.output.min(top + band),
        });
    });
}

struct Band<'a> {
    job: &'a Job<'a>,
    image: usize,
    groups: Range<usize>,
    /// Of the result.
    rows: Range<usize>,
}

/// Pixels in a tensor: `length` of them, `step` apart, each with `lanes` numbers that are `lane_step` apart.
#[derive(Clone, Copy)]
struct Line {
    start: usize,
    length: usize,
    step: usize,
    lanes: usize,
    lane_step: usize,
}

impl VectorWork for Band<'_> {
    #[inline(always)]
    fn run<V: Vector, const ACROSS: usize>(self, simd: V::Simd) {
        let conv = self.job.conv;
        let [down, across] = conv.axes;
        let (height, width) = (down.span(self.rows.len()), across.span(across.output));
        let grid = |rows: usize, columns: usize, steps: [usize; 2]| {
            let mut offsets = Vec::with_capacity(rows * columns + TILE);
            for row in 0..rows {
                offsets.extend(
                    (0..columns).map(|column| (row * steps[0] * width + column * steps[1]) * LANES),
                );
            }
            offsets
        };
        let taps = grid(down.taps, across.taps, [down.dilation, across.dilation]);
        let mut places = grid(self.rows.len(), across.output, [down.stride, across.stride]);
        let count = places.len();
        places.resize(count.next_multiple_of(TILE), places[count - 1]);

        let each_output = places.len() * LANES;
        let mut scratch =
            Scratch::new((height * width + taps.len()) * LANES + conv.outputs * each_output);
        let (input, rest) = scratch.values().split_at_mut(height * width * LANES);
        let (window, sums) = rest.split_at_mut(taps.len() * LANES);
        for channel in 0..conv.inputs {
            self.copy_input::<V>(simd, channel, input, width);
            for (output, sums) in sums.chunks_exact_mut(each_output).enumerate() {
                self.copy_window::<V>(simd, output, channel, window);
                add_window::<V>(simd, input, &places, window, &taps, sums, channel == 0);
            }
        }
        for (output, sums) in sums.chunks_exact(each_output).enumerate() {
            self.write_result::<V>(simd, output, &sums[..count * LANES]);
        }
    }
}

impl Band<'_> {
    #[inline(always)]
    fn line(&self, start: usize, length: usize, step: usize, lane_step: usize) -> Line {
        Line { start, length, step, lanes: self.groups.len(), lane_step }
    }

    #[inline(always)]
    fn copy_input<V: Vector>(
        &self,
        simd: V::Simd,
        channel: usize,
        input: &mut [f32],
        width: usize,
    ) {
        let Job { conv, x, .. } = *self.job;
        let [down, across] = conv.axes;
        let (rows, top) =
            down.elements_in(self.rows.start * down.stride, input.len() / (width * LANES));
        let (columns, left) = across.elements_in(0, width);
        // What lies between the copies stays zero for the later channels.
        let mut zeroed_to = if channel == 0 { 0 } else { input.len() };
        for (number, row) in rows.enumerate().filter(|_| !columns.is_empty()) {
            let start = ((top + number * down.spread) * width + left) * LANES;
            let end = start + ((columns.len() - 1) * across.spread + 1) * LANES;
            if channel == 0 {
                let is_whole = across.spread == 1 && self.groups.len() == LANES;
                input[zeroed_to..if is_whole { start } else { end }].fill(0.0);
                zeroed_to = end;
            }
            let first = offset([self.image, self.groups.start, channel, row], &conv.x_strides);
            let line = self.line(first, columns.len(), conv.x_strides[4], conv.x_strides[1]);
            line.read::<V>(simd, x, &mut input[start..end], across.spread * LANES);
        }
        input[zeroed_to..].fill(0.0);
    }

    #[inline(always)]
    fn copy_window<V: Vector>(
        &self,
        simd: V::Simd,
        output: usize,
        channel: usize,
        window: &mut [f32],
    ) {
        let strides = &self.job.conv.weight_strides;
        if self.groups.len() < LANES {
            window.fill(0.0);
        }
        let length = line_length(strides, self.job.conv.axes[1].taps, window.len() / LANES);
        for (row, pixels) in window.chunks_exact_mut(length * LANES).enumerate() {
            let first = offset([self.groups.start, output, channel, row], strides);
            self.line(first, length, strides[4], strides[0]).read::<V>(
                simd,
                self.job.weights,
                pixels,
                LANES,
            );
        }
    }

    #[inline(always)]
    fn write_result<V: Vector>(&self, simd: V::Simd, output: usize, sums: &[f32]) {
        let strides = &self.job.conv.y_strides;
        let length = line_length(strides, self.job.conv.axes[1].output, sums.len() / LANES);
        for (row, pixels) in self.rows.clone().zip(sums.chunks_exact(length * LANES)) {
            let first = offset([self.image, self.groups.start, output, row], strides);
            let line = self.line(first, length, strides[4], strides[1]);
            // SAFETY: these are this task's image, groups and rows, and the strides are dense.
            unsafe { line.write::<V>(simd, pixels, self.job) };
        }
    }
}

/// Rows that follow each other without a gap are one line.
#[inline(always)]
fn line_length(strides: &[usize; 5], of_row: usize, of_all: usize) -> usize {
    if strides[3] == of_row * strides[4] { of_all } else { of_row }
}

/// `places` and `taps` are offsets in the input. The largest tap is the last.
#[inline(always)]
fn add_window<V: Vector>(
    simd: V::Simd,
    input: &[f32],
    places: &[usize],
    window: &[f32],
    taps: &[usize],
    sums: &mut [f32],
    is_first: bool,
) {
    let reach = taps[taps.len() - 1] + V::LEN;
    for (places, sums) in
        places.as_chunks::<TILE>().0.iter().zip(sums.chunks_exact_mut(TILE * LANES))
    {
        for lane in (0..LANES).step_by(V::LEN) {
            let pixels: [_; TILE] = std::array::from_fn(|it| &input[places[it] + lane..][..reach]);
            let mut tile = [V::splat(simd, 0.0); TILE];
            for (&tap, weights) in taps.iter().zip(window.chunks_exact(LANES)) {
                let weight = V::from_slice(simd, &weights[lane..][..V::LEN]);
                for (sum, pixels) in tile.iter_mut().zip(pixels) {
                    // SAFETY: each was cut to end with the largest tap's vector.
                    let pixel = unsafe { load_unchecked::<V>(simd, pixels, tap) };
                    *sum = pixel.fused(weight, *sum);
                }
            }
            for (place, sum) in tile.into_iter().enumerate() {
                let kept = &mut sums[place * LANES + lane..][..V::LEN];
                let total = if is_first { sum } else { sum + V::from_slice(simd, kept) };
                total.store_slice(kept);
            }
        }
    }
}

impl Line {
    /// Where squares begin that cover it, of which the last may overlap. Only channels-first lines have any.
    #[inline(always)]
    fn squares<V: Vector>(self) -> Option<impl Iterator<Item = usize>> {
        let has_squares = self.lanes == LANES && self.step == 1 && self.length >= V::LEN;
        has_squares.then(|| pieces(0..self.length, V::LEN).map(|piece| piece.end - V::LEN))
    }

    /// Copies it to pixels that are `apart`.
    #[inline(always)]
    fn read<V: Vector>(self, simd: V::Simd, tensor: &[f32], pixels: &mut [f32], apart: usize) {
        let Self { start, length, step, lanes, lane_step } = self;
        if lanes == LANES && lane_step == 1 {
            for place in 0..length {
                pixels[place * apart..][..LANES]
                    .copy_from_slice(&tensor[start + place * step..][..LANES]);
            }
        } else if let Some(squares) = self.squares::<V>() {
            for first in squares {
                for lane in (0..LANES).step_by(V::LEN) {
                    let mut square = [V::splat(simd, 0.0); MOST_LANES];
                    for row in 0..V::LEN {
                        square[row] = V::from_slice(
                            simd,
                            &tensor[start + (lane + row) * lane_step + first..][..V::LEN],
                        );
                    }
                    V::transpose(&mut square);
                    for row in 0..V::LEN {
                        square[row]
                            .store_slice(&mut pixels[(first + row) * apart + lane..][..V::LEN]);
                    }
                }
            }
        } else {
            for place in 0..length {
                for (lane, number) in pixels[place * apart..][..lanes].iter_mut().enumerate() {
                    *number = tensor[start + place * step + lane * lane_step];
                }
            }
        }
    }

    /// # Safety
    /// Its elements of the result must be this task's alone.
    #[inline(always)]
    unsafe fn write<V: Vector>(self, simd: V::Simd, pixels: &[f32], job: &Job<'_>) {
        let Self { start, length, step, lanes, lane_step } = self;
        // SAFETY: each run below lies in the line, and is dropped before the next.
        let run_at = |place: usize, lane: usize, count| unsafe {
            job.y.run_at(start + place * step + lane * lane_step, count)
        };
        if lanes == LANES && lane_step == 1 {
            for place in 0..length {
                run_at(place, 0, LANES).copy_from_slice(&pixels[place * LANES..][..LANES]);
            }
        } else if let Some(squares) = self.squares::<V>() {
            for first in squares {
                for lane in (0..LANES).step_by(V::LEN) {
                    let mut square = [V::splat(simd, 0.0); MOST_LANES];
                    for row in 0..V::LEN {
                        square[row] =
                            V::from_slice(simd, &pixels[(first + row) * LANES + lane..][..V::LEN]);
                    }
                    V::transpose(&mut square);
                    for (row, vector) in square[..V::LEN].iter().enumerate() {
                        vector.store_slice(run_at(first, lane + row, V::LEN));
                    }
                }
            }
        } else {
            for place in 0..length {
                for lane in 0..lanes {
                    run_at(place, lane, 1)[0] = pixels[place * LANES + lane];
                }
            }
        }
    }
}
