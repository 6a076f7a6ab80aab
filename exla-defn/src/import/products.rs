//! Products, convolutions, transforms and solvers.

use exla_core::Typespec;
use exla_core::internal::hlo::{Instruction, WindowAxis};

use super::sizes;
use crate::batch::{merge_rows_into, split_rows_from};
use crate::ops::{Conv, DotDims, Padding, Triangular};
use crate::product::can_widen;
use crate::{Expr, Precision, Product};

/// The product, and its factors in one type.
fn prepared(instruction: &Instruction, x: &[Expr], result: &Typespec) -> (Product, [Expr; 2]) {
    let asked = instruction.precisions.iter().flat_map(|it| &it.of_operands).max();
    let product = Product::new().precision(match asked {
        None | Some(0) => Precision::Default,
        Some(1) => Precision::High,
        Some(_) => Precision::Highest,
    });
    let element = x[0].element();
    let are_alike = element == x[1].element();
    if are_alike && can_widen(element, result.element()) {
        return (product.result_type(result.element()), [x[0], x[1]]);
    }
    // A narrower result is rounded once, after the sums.
    let is_narrowed = are_alike && can_widen(result.element(), element);
    let element = if is_narrowed { element } else { result.element() };
    (product, [x[0], x[1]].map(|factor| factor.convert_to(element)))
}

pub(super) fn dot(instruction: &Instruction, x: &[Expr], result: &Typespec) -> Expr {
    let axes = instruction.dot.clone().unwrap_or_default();
    let pairs = |left, right| sizes(left).into_iter().zip(sizes(right)).collect();
    let dims = DotDims {
        contracting: pairs(&axes.left_summed, &axes.right_summed),
        batch: pairs(&axes.left_batch, &axes.right_batch),
    };
    let (product, [left, right]) = prepared(instruction, x, result);
    product.dot_general(left, right, &dims).convert_to(result.element())
}

/// Tracing has the channels last. The transposes around that cost nothing where a kernel runs it.
pub(super) fn convolution(instruction: &Instruction, x: &[Expr], result: &Typespec) -> Expr {
    let axes = instruction.convolution.clone().unwrap_or_default();
    let window = instruction.window.clone().unwrap_or_default().axes;
    let (product, [input, kernel]) = prepared(instruction, x, result);
    let of_input = [&[axes.input_batch], &axes.input_spatial[..], &[axes.input_feature]].concat();
    let of_kernel = [&axes.kernel_spatial[..], &[axes.kernel_input, axes.kernel_output]].concat();
    let of_result =
        [&[axes.output_batch], &axes.output_spatial[..], &[axes.output_feature]].concat();

    let mut input = input.transpose(&sizes(&of_input)[..]);
    let mut groups = instruction.feature_groups.max(1) as usize;
    if instruction.batch_groups > 1 {
        // Groups of the batch do not mix, like groups of channels.
        groups = instruction.batch_groups as usize;
        input = merge_rows_into(split_rows_from(input, 0, groups), window.len() + 1);
    }
    let reversed = Vec::from_iter((0..window.len()).filter(|&axis| window[axis].is_reversed));
    let mut kernel = kernel.transpose(&sizes(&of_kernel)[..]);
    if !reversed.is_empty() {
        kernel = kernel.reverse(reversed);
    }

    let each =
        |size: fn(&WindowAxis) -> i64| Vec::from_iter(window.iter().map(|it| size(it) as usize));
    let options = Conv::new()
        .strides(each(|axis| axis.stride))
        .dilation(each(|axis| axis.dilation))
        .input_dilation(each(|axis| axis.input_dilation))
        .padding(Padding::Explicit(window.iter().map(|axis| (axis.before, axis.after)).collect()));
    let y = product.conv(input, kernel, &options.groups(groups));
    let place_of = |axis: i64| of_result.iter().position(|&it| it == axis).unwrap_or(0);
    y.transpose(Vec::from_iter((0..result.rank() as i64).map(place_of)))
        .convert_to(result.element())
}

/// A transform over several axes is one along each.
pub(super) fn fft(instruction: &Instruction, x: Expr) -> Expr {
    let last = x.rank() - 1;
    let other_axes = last + 1 - instruction.fft_length.len()..last;
    let along_others = |x: Expr, transform: fn(Expr) -> Expr| {
        other_axes.fold(x, |x, axis| transform(x.swap_axes(axis, last)).swap_axes(axis, last))
    };
    match instruction.fft_type {
        0 => along_others(x.fft(), Expr::fft),
        1 => along_others(x.ifft(), Expr::ifft),
        2 => along_others(x.rfft(), Expr::fft),
        _ => along_others(x, Expr::ifft)
            .irfft(instruction.fft_length.last().map_or(0, |&it| it as usize)),
    }
}

/// It reads one triangle, where [`Expr::cholesky`] takes the mean of both.
pub(super) fn cholesky(instruction: &Instruction, x: Expr) -> Expr {
    let is_lower = instruction.cholesky.as_ref().is_some_and(|it| it.is_lower);
    let adjoint = |x: Expr| x.t().conj();
    let lower = if is_lower { x } else { adjoint(x) };
    let symmetric = lower.tril(0) + adjoint(lower.tril(-1));
    let factor = symmetric.cholesky();
    if is_lower { factor } else { adjoint(factor) }
}

pub(super) fn triangular_solve(instruction: &Instruction, x: &[Expr]) -> Expr {
    const TRANSPOSE: i32 = 2;
    const ADJOINT: i32 = 3;
    let options = instruction.triangular_solve.clone().unwrap_or_default();
    let form = Triangular {
        lower: options.is_lower,
        on_right: !options.is_on_left,
        transposed: matches!(options.transpose, TRANSPOSE | ADJOINT),
        unit_diagonal: options.has_unit_diagonal,
    };
    let matrix = if options.transpose == ADJOINT { x[0].conj() } else { x[0] };
    matrix.triangular_solve(x[1], form)
}
