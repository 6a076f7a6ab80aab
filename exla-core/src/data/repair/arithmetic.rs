//! Element-wise operations that XLA gets wrong for some values.

use crate::data::ElementType::{F32, S32};
use crate::data::Scalar::{Float, Int};
use crate::data::hlo::{Editor, Id, Instruction, Shape};

/// XLA's `power` reads this many bits of an integer exponent.
const EXPONENT_BITS: u32 = 6;

/// The code generator folds `atan2` of two zeros to NaN. It is 0 or π, with the sign of `y`.
pub(super) fn atan2(editor: &mut Editor, atan2: &mut Instruction) -> Option<Id> {
    atan2.shape.element().filter(|element| element.is_float())?;
    let [y, x] = atan2.operands[..] else { return None };
    let zero = editor.full_like(y, Float(0.0));
    let [y_is_zero, x_is_zero] = [y, x].map(|value| editor.compare(value, "EQ", zero));
    let both_are_zero = editor.elementwise("and", &[y_is_zero, x_is_zero]);

    // Beside a `y` of zero, only the sign of `x` matters. So it becomes 1 or -1.
    let [one, minus_one] = [1.0, -1.0].map(|value| editor.full_like(x, Float(value)));
    let x_is_negative = has_sign_bit(editor, x);
    let unit = editor.select(x_is_negative, minus_one, one);
    atan2.operands[1] = editor.select(both_are_zero, unit, x);
    None
}

fn has_sign_bit(editor: &mut Editor, value: Id) -> Id {
    let value = editor.convert(value, F32);
    let as_integers = Shape::new(S32, &editor.shape(value).dims);
    let bits = editor.plain("bitcast-convert", &[value], as_integers);
    let zero = editor.full_like(bits, Int(0));
    editor.compare(bits, "LT", zero)
}

/// Takes the exponent a few bits at a time. The result wraps around, as a product does.
pub(super) fn integer_power(editor: &mut Editor, power: &mut Instruction) -> Option<Id> {
    let element = power.shape.element().filter(|element| element.is_integer())?;
    let [base, exponent] = power.operands[..] else { return None };
    let known_exponent = match editor.scalar(exponent) {
        Some(Int(known)) if known >= 0 => Some(known),
        _ => None,
    };
    let bits = match known_exponent {
        Some(known) => i128::BITS - known.leading_zeros(),
        None => 8 * element.size() as u32,
    };

    // XLA folds a power of constants through floats.
    let mut base_of_digit = editor.hidden(base);
    let mut product = editor.full_like(base, Int(1));
    let mask = editor.full_like(exponent, Int((1 << EXPONENT_BITS) - 1));
    let half_radix = editor.full_like(exponent, Int(1 << (EXPONENT_BITS - 1)));
    for position in (0..bits).step_by(EXPONENT_BITS as usize) {
        let shift = editor.full_like(exponent, Int(position.into()));
        let shifted = editor.elementwise("shift-right-logical", &[exponent, shift]);
        let digit = editor.elementwise("and", &[shifted, mask]);
        let factor = editor.elementwise("power", &[base_of_digit, digit]);
        product = editor.elementwise("multiply", &[product, factor]);

        let root = editor.elementwise("power", &[base_of_digit, half_radix]);
        base_of_digit = editor.elementwise("multiply", &[root, root]);
    }
    if element.is_unsigned() || known_exponent.is_some() {
        return Some(product);
    }

    // The inverse of a power is cut to 0, unless that power is 1 or -1.
    let [zero, one] = [0, 1].map(|value| editor.full_like(base, Int(value)));
    let size = editor.elementwise("abs", &[base]);
    let is_fraction = editor.compare(size, "NE", one);
    let is_inverse = editor.compare(exponent, "LT", zero);
    let is_cut = editor.elementwise("and", &[is_inverse, is_fraction]);
    Some(editor.select(is_cut, zero, product))
}

/// For an operation that XLA runs right, but folds wrongly.
pub(super) fn hide_operand(editor: &mut Editor, operation: &mut Instruction) -> Option<Id> {
    operation.operands[0] = editor.hidden(operation.operands[0]);
    None
}

/// XLA would fold an operation with several results into a tuple of constants. Only its simplifier
/// takes those apart, and the code generator aborts on them.
pub(super) fn keep_tuple_from_folding(
    editor: &mut Editor,
    operation: &mut Instruction,
) -> Option<Id> {
    let position = match &*operation.opcode {
        _ if !operation.shape.is_tuple() => return None,
        // The initial value or the updates, so that what makes the large operands can still be fused.
        "reduce" | "reduce-window" | "scatter" => operation.operands.len() - 1,
        "sort" | "topk" => 0,
        _ => return None,
    };
    operation.operands[position] = editor.hidden(operation.operands[position]);
    None
}
