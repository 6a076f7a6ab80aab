//! Convolutions over two axes, on tensors in any order of axes.
//!
//! Many small groups, as in a depthwise convolution, go side by side in [`by_groups`], or in
//! [`depthwise`] if they lie so already. Anything else is a product with patches of the input, in [`by_patches`].

mod by_groups;
mod by_patches;
mod depthwise;
mod scratch;

use std::marker::PhantomData;

use crate::{Instructions, Threads};

/// With fewer groups than this, or more outputs in each, a product fills its vectors better.
const SIDE_BY_SIDE: usize = 8;
/// Below this many multiplications, calling a helper takes longer than the work.
const WORTH_SHARING: usize = 1 << 16;

/// How the window moves along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct ConvAxis {
    /// The input's length.
    pub input: usize,
    /// The window's.
    pub taps: usize,
    /// The result's.
    pub output: usize,
    /// How far the window moves.
    pub stride: usize,
    /// How far apart its taps are.
    pub dilation: usize,
    /// How far apart the input's elements are, with zeros between.
    pub spread: usize,
    /// The zeros before the input. As many follow it as the window needs.
    pub before: usize,
}

/// The sizes of a convolution, and how far apart neighbours are along each axis of its tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Convolution {
    /// How many images.
    pub batch: usize,
    /// How many sets of channels that do not mix.
    pub groups: usize,
    /// The input's channels in each group.
    pub inputs: usize,
    /// The result's.
    pub outputs: usize,
    /// Down, and across.
    pub axes: [ConvAxis; 2],
    /// `[batch, groups, inputs, rows, columns]`
    pub x_strides: [usize; 5],
    /// `[groups, outputs, inputs, rows, columns]`
    pub weight_strides: [usize; 5],
    /// `[batch, groups, outputs, rows, columns]`
    pub y_strides: [usize; 5],
}

impl ConvAxis {
    /// How much of the padded input this many places of the window cover.
    fn span(&self, places: usize) -> usize {
        (places - 1) * self.stride + (self.taps - 1) * self.dilation + 1
    }

    /// The input's elements in a stretch of the padded input, and where the first is in that.
    fn elements_in(&self, start: usize, length: usize) -> (std::ops::Range<usize>, usize) {
        let count_before =
            |place: usize| place.saturating_sub(self.before).div_ceil(self.spread).min(self.input);
        let first = count_before(start);
        (
            first..count_before(start + length),
            (self.before + first * self.spread).saturating_sub(start),
        )
    }

    fn is_padded(&self) -> bool {
        self.before > 0 || self.spread > 1 || self.span(self.output) > self.input
    }
}

impl Convolution {
    /// The sizes of the input, the weights and the result, in the order of their strides.
    pub fn dims(&self) -> [[usize; 5]; 3] {
        let Self { batch, groups, inputs, outputs, axes: [down, across], .. } = *self;
        [
            [batch, groups, inputs, down.input, across.input],
            [groups, outputs, inputs, down.taps, across.taps],
            [batch, groups, outputs, down.output, across.output],
        ]
    }

    /// Whether the strides reach each element of tensors of these lengths once, and the padded input
    /// is not far larger than they are.
    pub fn fits(&self, lengths: [usize; 3]) -> bool {
        let strides = [self.x_strides, self.weight_strides, self.y_strides];
        let are_dense = (0..3).all(|it| is_dense(self.dims()[it], strides[it], lengths[it]));
        let is_modest = |axis: &ConvAxis| {
            let steps = [axis.stride, axis.dilation, axis.spread];
            let numbers = [axis.input, axis.taps, axis.output, axis.before];
            steps.iter().all(|step| (1..1 << 16).contains(step))
                && numbers.iter().all(|&number| number < 1 << 31)
                && axis.span(axis.output) <= 8 * (axis.input + axis.taps + axis.output)
        };
        are_dense && self.axes.iter().all(is_modest)
    }

    /// Sets `y`. The window is not flipped.
    ///
    /// # Panics
    /// Unless it [`fits`](Self::fits).
    pub fn run(
        &self,
        x: &[f32],
        weights: &[f32],
        y: &mut [f32],
        instructions: Instructions,
        threads: Threads,
    ) {
        assert!(self.fits([x.len(), weights.len(), y.len()]), "the sizes of a convolution");
        let terms = weights.len() / (self.groups * self.outputs);
        let is_small = y.len().saturating_mul(terms) < WORTH_SHARING;
        let threads = if is_small { Threads::at_most(1) } else { threads };
        let y = SharedResult { start: y.as_mut_ptr(), length: y.len(), borrowed: PhantomData };
        let job = Job { conv: self, x, weights, y, instructions, threads };
        if depthwise::takes(self) {
            depthwise::run(&job);
        } else if self.groups >= SIDE_BY_SIDE && self.outputs <= SIDE_BY_SIDE {
            by_groups::run(&job);
        } else {
            by_patches::run(&job);
        }
    }
}

fn is_dense(dims: [usize; 5], strides: [usize; 5], length: usize) -> bool {
    let mut axes: [_; 5] = std::array::from_fn(|axis| (strides[axis], dims[axis]));
    axes.sort_unstable();
    let mut long_axes = axes.into_iter().filter(|&(_, size)| size != 1);
    let count = long_axes
        .try_fold(1, |count, (stride, size)| size.checked_mul(count).filter(|_| stride == count));
    length > 0 && count == Some(length)
}

fn offset<const N: usize>(place: [usize; N], strides: &[usize; 5]) -> usize {
    place.iter().zip(strides).map(|(index, stride)| index * stride).sum()
}

struct Job<'a> {
    conv: &'a Convolution,
    x: &'a [f32],
    weights: &'a [f32],
    y: SharedResult<'a>,
    instructions: Instructions,
    threads: Threads,
}

/// The result, of which each task writes its own elements, wherever the strides put them.
struct SharedResult<'a> {
    start: *mut f32,
    length: usize,
    borrowed: PhantomData<&'a mut [f32]>,
}

// SAFETY: it is only written through `run_at`, whose callers keep out of each other's way.
unsafe impl Sync for SharedResult<'_> {}

impl SharedResult<'_> {
    /// # Safety
    /// No other task may have these elements, and this one may not have them twice at a time.
    #[inline(always)]
    #[allow(clippy::mut_from_ref, reason = "the caller vouches for that")]
    unsafe fn run_at(&self, start: usize, length: usize) -> &mut [f32] {
        assert!(start <= self.length && length <= self.length - start);
        // SAFETY: they lie in the borrowed slice, and the caller vouches for the rest.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(start), length) }
    }
}
