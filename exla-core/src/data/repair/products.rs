//! Products and convolutions.

use super::Destination;
use super::arithmetic::hide_operand;
use crate::data::ElementType::{C64, F32};
use crate::data::hlo::{Editor, Id, Instruction, Module, Precisions};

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

/// Whether a single row is multiplied by a matrix that is stored as `[in, out]`.
pub(crate) fn has_row_times_columns(module: &Module) -> bool {
    module.computations.iter().any(|computation| {
        let values = computation.by_id();
        computation.instructions.iter().any(|product| {
            let Some(axes) = &product.dot else { return false };
            let [left, right] = [0, 1].map(|side| &values[&product.operands[side]].shape.dims);
            is_row_times_columns(left, right, &axes.right_summed)
                || is_row_times_columns(right, left, &axes.left_summed)
        })
    })
}

fn is_row_times_columns(row: &[i64], matrix: &[i64], summed: &[i64]) -> bool {
    let [inputs, _] = *matrix else { return false };
    let is_row = row.iter().filter(|&&size| size != 1).eq([&inputs]);
    is_row && summed == [0]
}
