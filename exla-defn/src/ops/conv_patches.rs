//! A convolution as a product, for those that a GPU's library does not have.

use exla_core::Typespec;

use super::{ConvGeometry, DotDims, arange};
use crate::{Expr, Product};

/// cuDNN takes no more spatial axes than this.
const MOST_AXES: usize = 3;

pub(super) fn is_beyond_the_library(input: &Typespec) -> bool {
    input.element().is_integer() || input.rank() - 2 > MOST_AXES
}

/// Gathers the *patch* of the input that the kernel covers at each place, and multiplies by that.
pub(super) fn by_patches(
    product: Product,
    input: Expr,
    kernel: Expr,
    ConvGeometry { window, input_dilation, groups }: &ConvGeometry,
    result: &Typespec,
) -> Expr {
    let axes = window.sizes.len();
    let mut padding = vec![(0, 0, 0); axes + 2];
    for (axis, &(before, after)) in window.edges().iter().enumerate() {
        padding[axis + 1] = (before, after, input_dilation[axis] - 1);
    }

    // Each spatial axis becomes two: the kernel's place, and its tap.
    let mut patches = input.pad_between(padding, 0);
    for axis in (0..axes).rev() {
        let places = arange(result.dims()[axis + 1]).convert::<i64>() * window.strides[axis];
        let taps = arange(window.sizes[axis]).convert::<i64>() * window.dilation[axis];
        patches = patches.take(axis + 1, places.expand_dims(1) + taps);
    }

    let taps = (0..axes).map(|axis| (2 * axis + 2, axis));
    let channels = (2 * axes + 2, axes);
    let dims = DotDims {
        contracting: taps.chain([channels]).collect(),
        batch: vec![(2 * axes + 1, axes + 1)],
    };
    let by_group =
        product.dot_general(in_groups(patches, *groups), in_groups(kernel, *groups), &dims);
    let groups_inward: Vec<usize> = (1..=axes + 1).chain([0, axes + 2]).collect();
    by_group.transpose(groups_inward).reshape(result.dims())
}

/// Splits the last axis into groups and their channels.
fn in_groups(tensor: Expr, groups: usize) -> Expr {
    let shape = tensor.shape();
    let (channels, others) = shape.split_last().expect("there is an axis of channels");
    tensor.reshape([others, &[groups, channels / groups]].concat())
}
