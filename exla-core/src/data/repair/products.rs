//! Products and convolutions.

use super::Destination;
use super::arithmetic::hide_operand;
use crate::data::ElementType::{C64, F32};
use crate::data::hlo::{Editor, Id, Instruction, Precisions};

const HIGHEST: i32 = 2;

pub(super) fn repair(
    editor: &mut Editor,
    product: &mut Instruction,
    destination: &Destination,
) -> Option<Id> {
    if destination.must_forbid_tf32 {
        ask_for_all_bits(editor, product);
    }
    if product.opcode == "convolution" {
        cut_input(editor, product);
        if product.shape.element()?.is_integer() {
            // Where XLA folds a convolution of constants, it saturates the sums.
            hide_operand(editor, product);
        }
    }
    None
}

/// A product that names a precision or an algorithm of its own keeps it.
fn ask_for_all_bits(editor: &Editor, product: &mut Instruction) {
    let asked = product.precisions.clone().unwrap_or_default();
    let is_left_to_the_device = asked.algorithm == 0 && asked.of_operands.iter().all(|&it| it == 0);
    let is_f32 = |&operand: &Id| matches!(editor.shape(operand).element(), Some(F32 | C64));
    if is_left_to_the_device && product.operands.iter().any(is_f32) {
        product.precisions = Some(Precisions { of_operands: vec![HIGHEST; 2], algorithm: 0 });
    }
}

/// Eigen takes negative padding before an axis for none at all, and then reads past the input. So
/// a slice does the cutting.
fn cut_input(editor: &mut Editor, convolution: &mut Instruction) -> Option<()> {
    let mut window = convolution.window.clone()?;
    if window.axes.iter().all(|axis| axis.before >= 0 && axis.after >= 0) {
        return None;
    }
    let input = convolution.operands[0];
    let mut dims = editor.shape(input).dims;
    let mut corner = vec![0; dims.len()];
    let spatial = &convolution.convolution.as_ref()?.input_spatial;
    for (axis, &position) in window.axes.iter_mut().zip(spatial) {
        let size = &mut dims[position as usize];
        let step = axis.input_dilation;
        let spread = |size: i64| if size == 0 { 0 } else { (size - 1) * step + 1 };
        let padded = axis.before + spread(*size) + axis.after;

        // The gaps that go with the elements come back as padding.
        let elements_in = |edge: i64| ((-edge).max(0) + step - 1) / step;
        let first = elements_in(axis.before).min(*size);
        *size -= (first + elements_in(axis.after)).min(*size);
        corner[position as usize] = first;
        axis.before = if *size == 0 { 0 } else { axis.before + first * step };
        axis.after = padded.max(0) - axis.before - spread(*size);
    }
    convolution.operands[0] = editor.slice(input, &corner, &dims);
    convolution.window = Some(window);
    Some(())
}

/// For a single row times a matrix that is stored as `[in, out]`, a GPU would write all the terms to
/// memory, and then add them. Two such rows are an ordinary product.
pub(super) fn double_a_lone_row(editor: &mut Editor, product: &mut Instruction) -> Option<Id> {
    let axes = product.dot.as_ref().filter(|axes| axes.left_batch.is_empty())?;
    // XLA fails on some products of 8-bit floats, and their sums are small.
    let is_wide = product
        .operands
        .iter()
        .all(|&id| editor.shape(id).element().is_some_and(|it| it.size() > 1));
    let [left, right] = [0, 1].map(|side| editor.shape(product.operands[side]).dims);
    if !is_wide || product.sharding.is_some() {
        return None;
    }
    let row_side = if is_row_times_columns(&left, &right, &axes.right_summed) {
        0
    } else if is_row_times_columns(&right, &left, &axes.left_summed) {
        1
    } else {
        return None;
    };

    let [inputs, outputs] = [right, left][row_side][..] else { return None };
    let mut doubled = product.clone();
    let row = editor.reshape(product.operands[row_side], &[inputs]);
    doubled.operands[row_side] = editor.broadcast(row, &[1], &[2, inputs]);
    let axes = doubled.dot.as_mut()?;
    let (both, one) = if row_side == 0 {
        axes.left_summed = vec![1];
        ([2, outputs], [1, outputs])
    } else {
        axes.right_summed = vec![1];
        ([outputs, 2], [outputs, 1])
    };
    doubled.shape = product.shape.resized(&both);
    let result = editor.add(doubled);
    let first = editor.slice(result, &[0, 0], &one);
    Some(editor.reshape(first, &product.shape.dims))
}

fn is_row_times_columns(row: &[i64], matrix: &[i64], summed: &[i64]) -> bool {
    let [inputs, outputs] = *matrix else { return false };
    let is_row = row.iter().filter(|&&size| size != 1).eq([&inputs]);
    is_row && summed == [0] && inputs > 1 && outputs > 1
}
