//! Reductions over sliding windows: pooling and cumulative sums.

use std::sync::Arc;

use exla_core::internal::invalid;
use exla_core::{Dims, Result, Typespec};

use super::elementwise::Takes;
use super::reduce::{Reducer, pair_region};
use super::shape::scalar_like;
use crate::axes::resized;
use crate::graph::Op;
use crate::trace::{Region, op, push_node, user};
use crate::{Axis, Expr, Operand};

/// The largest size, stride, dilation or padding. Sums and products of these cannot overflow.
pub(super) const LARGEST: usize = i32::MAX as usize;

/// What lies beyond the edges for a window or a convolution.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Padding {
    /// Nothing: windows stay inside.
    #[default]
    Valid,
    /// Enough that there is one window for each stride. An odd element goes after.
    Same,
    /// `(before, after)` for each axis.
    Explicit(Vec<(i64, i64)>),
}

/// A sliding window, with one size for each axis of the tensor.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Window {
    pub(crate) sizes: Vec<usize>,
    pub(crate) strides: Vec<usize>,
    pub(crate) dilation: Vec<usize>,
    padding: Padding,
}

impl Window {
    /// A window that moves one element at a time and stays inside.
    pub fn new(sizes: impl AsRef<[usize]>) -> Self {
        let ones = vec![1; sizes.as_ref().len()];
        Self {
            sizes: sizes.as_ref().into(),
            strides: ones.clone(),
            dilation: ones,
            padding: Padding::Valid,
        }
    }

    /// How far the window moves along each axis.
    pub fn strides(self, strides: impl AsRef<[usize]>) -> Self {
        Self { strides: strides.as_ref().into(), ..self }
    }

    /// How far apart the window's elements are along each axis.
    pub fn dilation(self, dilation: impl AsRef<[usize]>) -> Self {
        Self { dilation: dilation.as_ref().into(), ..self }
    }

    /// What lies beyond the edges.
    pub fn padding(self, padding: Padding) -> Self {
        Self { padding, ..self }
    }

    /// The padding of a window that [`fit`](Self::fit) gave.
    pub(crate) fn edges(&self) -> &[(i64, i64)] {
        match &self.padding {
            Padding::Explicit(edges) => edges,
            _ => unreachable!("`fit` makes the padding explicit"),
        }
    }

    /// Whether a fitted window sees only padding, which XLA would allocate in full before it cuts.
    pub(crate) fn cuts_away(&self, dims: &[usize]) -> bool {
        let mut axes = self.edges().iter().zip(dims);
        axes.any(|(&(before, after), &size)| before.min(0) + after.min(0) <= -(size as i64))
    }

    /// How many elements of the input one window spans along an axis.
    pub(crate) fn span(&self, axis: usize) -> usize {
        dilated(self.sizes[axis], self.dilation[axis])
    }

    /// This window with explicit padding, and how many places it has in a tensor of these sizes.
    pub(super) fn fit(&self, dims: &[usize], of: &Typespec) -> Result<(Self, Dims)> {
        let sound = |list: &Vec<usize>| {
            list.len() == dims.len() && list.iter().all(|number| (1..=LARGEST).contains(number))
        };
        if ![&self.sizes, &self.strides, &self.dilation].into_iter().all(sound) {
            invalid!(
                "{self:?} needs a size, a stride and a dilation from 1 to {LARGEST} for {} axes of {of}",
                dims.len()
            );
        }
        let same = |axis: usize| {
            let reach = dilated(dims[axis].div_ceil(self.strides[axis]), self.strides[axis])
                + self.span(axis)
                - 1;
            let total = reach.saturating_sub(dims[axis]) as i64;
            (total / 2, total - total / 2)
        };
        let edges: Vec<_> = match &self.padding {
            Padding::Valid => vec![(0, 0); dims.len()],
            Padding::Same => (0..dims.len()).map(same).collect(),
            Padding::Explicit(edges) => edges.clone(),
        };
        let places = |(axis, &(before, after)): (usize, &(i64, i64))| {
            if before.unsigned_abs().max(after.unsigned_abs()) > LARGEST as u64 {
                return None;
            }
            let padded =
                usize::try_from((*dims.get(axis)? as i64).checked_add(before)?.checked_add(after)?)
                    .ok()?;
            Some(
                padded.checked_sub(self.span(axis)).map_or(0, |room| room / self.strides[axis] + 1),
            )
        };
        match edges.iter().enumerate().map(places).collect::<Option<Dims>>() {
            Some(places) if places.len() == dims.len() => {
                Ok((self.clone().padding(Padding::Explicit(edges)), places))
            }
            _ => invalid!("the padding {edges:?} does not fit {} axes of {of}", dims.len()),
        }
    }
}

/// The length of `size` elements that are `dilation` apart.
pub(crate) fn dilated(size: usize, dilation: usize) -> usize {
    if size == 0 { 0 } else { (size - 1).saturating_mul(dilation).saturating_add(1) }
}

impl Expr {
    /// The largest element in each window.
    #[doc = example!("constant([1, 5, 2, 3]).max_pool(&Window::new([2]).strides([2]))" => "[5, 3]")]
    #[track_caller]
    pub fn max_pool(self, window: &Window) -> Self {
        op("max_pool", || self.pool(window, Reducer::Max))
    }

    /// The smallest element in each window.
    #[doc = example!("constant([1, 5, 2, 3]).min_pool(&Window::new([2]))" => "[1, 2, 2]")]
    #[track_caller]
    pub fn min_pool(self, window: &Window) -> Self {
        op("min_pool", || self.pool(window, Reducer::Min))
    }

    /// The sum of each window.
    #[doc = example!(
        "constant([1, 2, 3]).sum_pool(&Window::new([3]).padding(Padding::Same))"
        => "[3, 6, 5]"
    )]
    #[track_caller]
    pub fn sum_pool(self, window: &Window) -> Self {
        op("sum_pool", || self.widened(|x| x.pool(window, Reducer::Sum)))
    }

    /// The mean of each window. Padding counts as zeros.
    #[doc = example!("constant([1.0, 2.0, 4.0]).avg_pool(&Window::new([2]))" => "[1.5, 3.0]")]
    #[track_caller]
    pub fn avg_pool(self, window: &Window) -> Self {
        op("avg_pool", || {
            Takes::Inexact.check(&self.checked()?)?;
            self.widened(|x| {
                Ok(x.sum_pool(window)
                    / window.sizes.iter().map(|&size| size as f64).product::<f64>())
            })
        })
    }

    /// Reduces each window with a function of two scalars, as [`reduce`](Self::reduce) does.
    #[doc = example!(
        "constant([1, 2, 3, 4]).reduce_window(&Window::new([2]), 1, |a, b| a * b)"
        => "[2, 6, 12]"
    )]
    #[track_caller]
    pub fn reduce_window(
        self,
        window: &Window,
        initial: impl Into<Operand>,
        merge: impl FnOnce(Self, Self) -> Self,
    ) -> Self {
        op("reduce_window", || {
            let spec = self.checked()?;
            let initial = scalar_like(initial.into(), &spec, "initial value")?;
            let region = pair_region(spec.element(), |a, b| user(|| merge(a, b)))?;
            self.slide(window, Reducer::Custom, initial, region)
        })
    }

    /// The running sum along an axis.
    #[doc = example!("constant([1, 2, 3]).cumsum(0)" => "[1, 3, 6]")]
    #[track_caller]
    pub fn cumsum(self, axis: impl Into<Axis>) -> Self {
        op("cumsum", || {
            let (spec, axis) = self.along(axis)?;
            let mut sizes = vec![1; spec.rank()];
            let mut edges = vec![(0, 0); spec.rank()];
            sizes[axis] = spec.dims()[axis].max(1);
            edges[axis].0 = sizes[axis] as i64 - 1;
            Ok(self.sum_pool(&Window::new(sizes).padding(Padding::Explicit(edges))))
        })
    }

    fn pool(self, window: &Window, reducer: Reducer) -> Result<Self> {
        let (initial, region) = reducer.parts(&self.checked()?)?;
        self.slide(window, reducer, initial, region)
    }

    fn slide(
        self,
        window: &Window,
        reducer: Reducer,
        initial: Self,
        region: Region,
    ) -> Result<Self> {
        let spec = self.checked()?;
        let (window, places) = window.fit(spec.dims(), &spec)?;
        let result = resized(&spec, places);
        if result.element_count() == 0 || spec.element_count() == 0 || window.cuts_away(spec.dims())
        {
            return initial.broadcast_like(&result);
        }
        let op = Op::ReduceWindow(Arc::new(window), reducer);
        Ok(push_node(op, &[self, initial], [region], [result])?[0])
    }
}
