//! Convolves as a product of the weights with *patches*: what the window covers at each place.
//!
//! The patches of a few places at a time are gathered into panels, so they never leave the cache.

use std::ops::Range;

use fearless_simd::Select;

use super::scratch::Scratch;
use super::{Convolution, Job, offset};
use crate::product::{Output, Strip, pieces};
use crate::stored::Matrix;
use crate::vectors::{CACHE_LINE, MOST_LANES, Vector, VectorWork, prefetch_far};

/// A multiple of every tile's width.
const TASK_PLACES: usize = 64;
/// How many terms of each sum the panels hold.
const DEPTH: usize = 384;
const TILE_ROWS: usize = 6;

pub(super) fn run(job: &Job<'_>) {
    let conv = job.conv;
    let [down, across] = conv.axes;
    let mut padded = None;
    let (x, x_strides) = match down.is_padded() || across.is_padded() {
        true => padded_copy(job, &mut padded),
        false => (job.x, conv.x_strides),
    };
    let [_, weight_dims, _] = conv.dims();
    let is_in_order = |axis: usize| {
        weight_dims[axis] == 1 || conv.weight_strides[axis] == row_major(weight_dims)[axis]
    };
    let reordered =
        (!(0..5).all(is_in_order)).then(|| in_order(job.weights, weight_dims, conv.weight_strides));
    let weights = reordered.as_deref().unwrap_or(job.weights);
    let steps = [x_strides[2], down.dilation * x_strides[3], across.dilation * x_strides[4]];
    let terms = &offsets([conv.inputs, down.taps, across.taps], steps);

    // Each part of the outputs gathers the patches again, so there are only enough to share the work.
    let places = conv.batch * down.output * across.output;
    let stretches = places.div_ceil(TASK_PLACES);
    let threads = job.threads.count();
    let parts = if conv.groups * stretches >= 8 * threads { 1 } else { threads };
    let part = conv.outputs.div_ceil(parts).next_multiple_of(TILE_ROWS);
    let parts = conv.outputs.div_ceil(part);
    job.threads.for_each(conv.groups * parts * stretches, |number| {
        let group = number / stretches / parts;
        let first_output = number / stretches % parts * part;
        let first_place = number % stretches * TASK_PLACES;
        let outputs = first_output..conv.outputs.min(first_output + part);
        let first_row = group * conv.outputs + first_output;
        let weights = Matrix::new(
            &weights[first_row * terms.len()..][..outputs.len() * terms.len()],
            terms.len(),
        );
        let places = first_place..places.min(first_place + TASK_PLACES);
        job.instructions.run(Patches { job, x, x_strides, terms, weights, group, outputs, places });
    });
}

fn row_major(dims: [usize; 5]) -> [usize; 5] {
    std::array::from_fn(|axis| dims[axis + 1..].iter().product())
}

/// Those of all places in a box, in row-major order.
fn offsets([depth, rows, columns]: [usize; 3], steps: [usize; 3]) -> Vec<usize> {
    let mut all = Vec::with_capacity(depth * rows * columns);
    for layer in 0..depth {
        for row in 0..rows {
            all.extend(
                (0..columns).map(|column| layer * steps[0] + row * steps[1] + column * steps[2]),
            );
        }
    }
    all
}

fn in_order(tensor: &[f32], dims: [usize; 5], strides: [usize; 5]) -> Vec<f32> {
    let inner = offsets([dims[2], dims[3], dims[4]], [strides[2], strides[3], strides[4]]);
    let mut copy = Vec::with_capacity(tensor.len());
    for start in offsets([1, dims[0], dims[1]], [0, strides[0], strides[1]]) {
        copy.extend(inner.iter().map(|offset| tensor[start + offset]));
    }
    copy
}

/// The input with its zeros, channels first, and its strides.
fn padded_copy<'a>(job: &Job<'_>, memory: &'a mut Option<Scratch>) -> (&'a [f32], [usize; 5]) {
    const TASK_VALUES: usize = 8 << 10;
    let Convolution { batch, groups, inputs, axes: [down, across], x_strides, .. } = *job.conv;
    let (height, width) = (down.span(down.output), across.span(across.output));
    let (rows, top) = down.elements_in(0, height);
    let (columns, left) = across.elements_in(0, width);
    let copy = memory.insert(Scratch::new(batch * groups * inputs * height * width)).values();
    let planes = TASK_VALUES.div_ceil(height * width);
    job.threads.for_each_chunk(copy, planes * height * width, |task, chunk| {
        chunk.fill(0.0);
        for (number, plane) in (task * planes..).zip(chunk.chunks_exact_mut(height * width)) {
            let channel = [number / inputs / groups, number / inputs % groups, number % inputs];
            for row in rows.clone().filter(|_| !columns.is_empty()) {
                let source = &job.x[offset(channel, &x_strides) + row * x_strides[3]..];
                let target = &mut plane[(top + row * down.spread) * width + left..];
                if across.spread == 1 && x_strides[4] == 1 {
                    target[..columns.len()].copy_from_slice(&source[..columns.len()]);
                } else {
                    columns
                        .clone()
                        .for_each(|it| target[it * across.spread] = source[it * x_strides[4]]);
                }
            }
        }
    });
    (copy, row_major([batch, groups, inputs, height, width]))
}

struct Patches<'a> {
    job: &'a Job<'a>,
    /// It needs no padding.
    x: &'a [f32],
    x_strides: [usize; 5],
    /// Where each number of a patch is, from the patch's corner.
    terms: &'a [usize],
    /// A row for each of the outputs.
    weights: Matrix<'a, f32>,
    group: usize,
    outputs: Range<usize>,
    /// Counted through all images.
    places: Range<usize>,
}

impl VectorWork for Patches<'_> {
    #[inline(always)]
    fn run<V: Vector, const ACROSS: usize>(self, simd: V::Simd) {
        let [down, across] = self.job.conv.axes;
        let corners = self.offsets_of_places(&self.x_strides, [down.stride, across.stride]);
        let rows = self.outputs.len();
        let mut scratch = Scratch::new((DEPTH + rows) * TASK_PLACES);
        let (panels, sums) = scratch.values().split_at_mut(DEPTH * TASK_PLACES);
        let mut y = Output::new(sums, rows, TASK_PLACES);
        let used = self.places.len().next_multiple_of(V::LEN);
        let width = ACROSS * V::LEN;

        let depth = self.terms.len().div_ceil(self.terms.len().div_ceil(DEPTH));
        for terms in pieces(0..self.terms.len(), depth) {
            for first in (0..used).step_by(V::LEN) {
                let panel = &mut panels[first / width * width * DEPTH + first % width..];
                self.gather::<V>(
                    simd,
                    &corners[first..][..V::LEN],
                    &self.terms[terms.clone()],
                    panel,
                    width,
                );
            }
            let mut top = 0;
            while top < rows {
                top += match rows - top {
                    TILE_ROWS.. => self
                        .multiply::<V, TILE_ROWS, ACROSS>(simd, panels, &terms, used, &mut y, top),
                    4.. => self.multiply::<V, 4, ACROSS>(simd, panels, &terms, used, &mut y, top),
                    2.. => self.multiply::<V, 2, ACROSS>(simd, panels, &terms, used, &mut y, top),
                    _ => self.multiply::<V, 1, ACROSS>(simd, panels, &terms, used, &mut y, top),
                };
            }
        }
        self.write_result(sums);
    }
}

impl Patches<'_> {
    /// In this group's first channel. The last place fills the list up.
    #[inline(always)]
    fn offsets_of_places(&self, strides: &[usize; 5], steps: [usize; 2]) -> [usize; TASK_PLACES] {
        let [height, width] = self.job.conv.axes.map(|axis| axis.output);
        let first = self.places.start;
        let (mut image, mut row, mut column) =
            (first / width / height, first / width % height, first % width);
        let mut offsets = [0; TASK_PLACES];
        for place in &mut offsets[..self.places.len()] {
            *place = offset([image, self.group, 0, row * steps[0], column * steps[1]], strides);
            column += 1;
            if column == width {
                (row, column) = (row + 1, 0);
            }
            if row == height {
                (image, row) = (image + 1, 0);
            }
        }
        let last = offsets[self.places.len() - 1];
        offsets[self.places.len()..].fill(last);
        offsets
    }

    /// Writes a vector of each row of a panel. Mostly, its places lie in one or two runs.
    #[inline(always)]
    fn gather<V: Vector>(
        &self,
        simd: V::Simd,
        corners: &[usize],
        terms: &[usize],
        panel: &mut [f32],
        width: usize,
    ) {
        let x = self.x;
        let starts_at = |lane: usize| corners[lane].wrapping_sub(lane);
        let (first, second) = (starts_at(0), starts_at(V::LEN - 1));
        let in_first = (0..V::LEN).take_while(|&lane| starts_at(lane) == first).count();
        let reach = first.max(second).saturating_add(terms.iter().max().unwrap_or(&0) + V::LEN);
        let rows = terms.iter().zip(panel.chunks_mut(width));
        if in_first == V::LEN {
            rows.for_each(|(term, row)| {
                row[..V::LEN].copy_from_slice(&x[first + term..][..V::LEN])
            });
        } else if reach <= x.len() && (in_first..V::LEN).all(|lane| starts_at(lane) == second) {
            let lanes: [f32; MOST_LANES] = std::array::from_fn(|lane| lane as f32);
            let is_in_first = V::from_slice(simd, &lanes[..V::LEN]).simd_lt(in_first as f32);
            for (term, row) in rows {
                let head = V::from_slice(simd, &x[first + term..][..V::LEN]);
                let tail = V::from_slice(simd, &x[second + term..][..V::LEN]);
                is_in_first.select(head, tail).store_slice(&mut row[..V::LEN]);
            }
        } else {
            for (&term, row) in rows {
                let x = &x[term..];
                row[..V::LEN]
                    .iter_mut()
                    .zip(corners)
                    .for_each(|(number, &corner)| *number = x[corner]);
            }
        }
    }

    /// Adds these terms to `ROWS` outputs at all places, and gives that count.
    #[inline(always)]
    fn multiply<V: Vector, const ROWS: usize, const ACROSS: usize>(
        &self,
        simd: V::Simd,
        panels: &[f32],
        terms: &Range<usize>,
        used: usize,
        y: &mut Output<'_>,
        top: usize,
    ) -> usize {
        let width = ACROSS * V::LEN;
        let mut next_rows = top + ROWS..self.outputs.len().min(top + 2 * ROWS);
        for columns in pieces(0..used, width) {
            // With few places, each weight comes from memory for little arithmetic.
            for row in next_rows.by_ref().take(ROWS.div_ceil(used.div_ceil(width))) {
                let ahead = self.weights.row(row).values[terms.clone()].iter();
                ahead
                    .step_by(CACHE_LINE / 4)
                    .for_each(|weight| prefetch_far(std::ptr::from_ref(weight).cast()));
            }
            let weights = &panels[columns.start * DEPTH..];
            let is_narrow = columns.len() == V::LEN;
            let strip = Strip { inputs: terms.clone(), weights, stride: width, columns };
            match is_narrow {
                true => strip.apply::<V, ROWS, 1>(simd, self.weights, y, top, V::fused),
                false => strip.apply::<V, ROWS, ACROSS>(simd, self.weights, y, top, V::fused),
            }
        }
        ROWS
    }

    #[inline(always)]
    fn write_result(&self, sums: &[f32]) {
        let strides = &self.job.conv.y_strides;
        let places = &self.offsets_of_places(strides, [1, 1])[..self.places.len()];
        let runs = Vec::from_iter(places.chunk_by(|place, next| place + 1 == *next));
        for (output, mut sums) in self.outputs.clone().zip(sums.chunks_exact(TASK_PLACES)) {
            for run in &runs {
                // SAFETY: these are this task's group, outputs and places, and the strides are dense.
                let target = unsafe { self.job.y.run_at(run[0] + output * strides[2], run.len()) };
                match target {
                    [one] => *one = sums[0],
                    _ => target.copy_from_slice(&sums[..run.len()]),
                }
                sums = &sums[run.len()..];
            }
        }
    }
}
