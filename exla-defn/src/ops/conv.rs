//! Convolution over any number of spatial axes, with channels last.

use std::sync::Arc;

use exla_core::internal::invalid;
use exla_core::{Dims, Platform, Result};

use super::conv_patches::{by_patches, is_beyond_the_library};
use super::elementwise::Takes;
use super::window::{LARGEST, dilated};
use super::{Padding, Window};
use crate::axes::resized;
use crate::graph::Op;
use crate::trace::{platform, push};
use crate::{Expr, Product};

/// Options for [`Expr::conv`]. Each list has one entry for each spatial axis, and defaults to ones.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Conv {
    strides: Option<Vec<usize>>,
    dilation: Option<Vec<usize>>,
    input_dilation: Option<Vec<usize>>,
    padding: Padding,
    groups: Option<usize>,
}

/// A convolution with nothing left to default.
#[derive(Clone)]
pub(crate) struct ConvGeometry {
    pub window: Window,
    pub input_dilation: Vec<usize>,
    pub groups: usize,
}

impl Conv {
    /// Strides of one and no padding.
    pub fn new() -> Self {
        Self::default()
    }

    /// How far the kernel moves.
    pub fn strides(self, strides: impl AsRef<[usize]>) -> Self {
        Self { strides: Some(strides.as_ref().into()), ..self }
    }

    /// How far apart the kernel's taps are.
    pub fn dilation(self, dilation: impl AsRef<[usize]>) -> Self {
        Self { dilation: Some(dilation.as_ref().into()), ..self }
    }

    /// Spreads the input out with zeros, as a transposed convolution does.
    pub fn input_dilation(self, dilation: impl AsRef<[usize]>) -> Self {
        Self { input_dilation: Some(dilation.as_ref().into()), ..self }
    }

    /// The zeros beyond the edges.
    pub fn padding(self, padding: Padding) -> Self {
        Self { padding, ..self }
    }

    /// Splits the channels into groups that do not mix.
    pub fn groups(self, groups: usize) -> Self {
        Self { groups: Some(groups), ..self }
    }
}

impl Expr {
    /// Convolves `[batch, spatial..., in]` with a kernel `[spatial..., in / groups, out]`, giving
    /// `[batch, spatial..., out]`. As in every deep-learning library, the kernel is not flipped.
    #[doc = example!(
        "let signal = constant([1.0f32, 2.0, 4.0, 8.0]).reshape([1, 4, 1]);",
        "let kernel = constant([-1.0f32, 1.0]).reshape([2, 1, 1]);",
        "signal.conv(kernel, &Conv::new()).reshape([3])"
        => "[1.0, 2.0, 4.0]"
    )]
    #[track_caller]
    pub fn conv(self, kernel: Self, options: &Conv) -> Self {
        Product::new().conv(self, kernel, options)
    }
}

pub(crate) fn convolve(
    product: Product,
    input: Expr,
    kernel: Expr,
    options: &Conv,
) -> Result<Expr> {
    let spec = input.checked()?;
    let taps = kernel.checked()?;
    let groups = options.groups.unwrap_or(1);
    Takes::Reals.check(&spec)?;
    let ([batch, space @ .., channels], [sizes @ .., each, out]) = (spec.dims(), taps.dims())
    else {
        invalid!("cannot convolve {spec} with {taps}; both need two axes besides the spatial ones");
    };
    if spec.element() != taps.element() || space.len() != sizes.len() || space.is_empty() {
        invalid!(
            "cannot convolve {spec} with {taps}; they need the same type and rank, and a spatial axis"
        );
    }
    if groups == 0 || each.checked_mul(groups) != Some(*channels) || out % groups != 0 {
        invalid!(
            "cannot convolve {spec} with {taps} in {groups} groups; the kernel must be [spatial..., {channels} / groups, out], and the groups must divide out"
        );
    }
    let or_ones = |list: &Option<Vec<usize>>| list.clone().unwrap_or(vec![1; space.len()]);
    let input_dilation = or_ones(&options.input_dilation);
    if input_dilation.len() != space.len()
        || input_dilation.iter().any(|number| !(1..=LARGEST).contains(number))
    {
        invalid!("the input dilation {input_dilation:?} does not fit {spec}");
    }
    let spread_size = |axis: usize| dilated(space[axis], input_dilation[axis]);
    let spread: Dims = (0..space.len()).map(spread_size).collect();
    resized(&spec, [&[*batch], &spread[..], &[*channels]].concat()).validate()?;
    let window =
        Window::new(sizes).strides(or_ones(&options.strides)).dilation(or_ones(&options.dilation));
    let (window, places) = window.padding(options.padding.clone()).fit(&spread, &spec)?;
    let result = resized(&spec, [&[*batch], &places[..], &[*out]].concat());
    let result = result.with_element(product.element_for(&spec)?);
    if result.element_count() == 0 || spec.element_count() == 0 {
        return Ok(Expr::zeros_of(&result));
    }
    let geometry = ConvGeometry { window, input_dilation, groups };
    if is_beyond_the_library(&spec) && platform()? != Platform::Cpu {
        return by_patches(product, input, kernel, &geometry, &result).reshape_like(result);
    }
    push(Op::Conv(Arc::new(geometry), product.precision), &[input, kernel], result)
}
