//! Element-wise instructions.

use std::f64::consts::LN_2;

use exla_core::internal::hlo::Instruction;
use exla_core::internal::invalid;
use exla_core::{ElementType, Result, Typespec};

use crate::Expr;
use crate::graph::Op;
use crate::ops::{Binary, Unary, extreme};
use crate::trace::{self, push};

const DIRECTIONS: [&str; 6] = ["EQ", "NE", "LT", "LE", "GT", "GE"];

/// The operation that is the same as such an instruction, whatever its attributes.
pub(super) fn same_as(opcode: &str) -> Option<Op> {
    use Binary::*;
    use Unary::*;
    Some(match opcode {
        "abs" => Op::Unary(Abs),
        "acos" => Op::Unary(Acos),
        "acosh" => Op::Unary(Acosh),
        "asin" => Op::Unary(Asin),
        "asinh" => Op::Unary(Asinh),
        "atanh" => Op::Unary(Atanh),
        "cbrt" => Op::Unary(Cbrt),
        "ceil" => Op::Unary(Ceil),
        "cosh" => Op::Unary(Cosh),
        "cosine" => Op::Unary(Cos),
        "count-leading-zeros" => Op::Unary(LeadingZeros),
        "erf" => Op::Unary(Erf),
        "exponential" => Op::Unary(Exp),
        "exponential-minus-one" => Op::Unary(Expm1),
        "floor" => Op::Unary(Floor),
        "imag" => Op::Unary(Imag),
        "is-finite" => Op::Unary(IsFinite),
        "log" => Op::Unary(Log),
        "log-plus-one" => Op::Unary(Log1p),
        "logistic" => Op::Unary(Sigmoid),
        "negate" => Op::Unary(Neg),
        "not" => Op::Unary(Not),
        "popcnt" => Op::Unary(CountOnes),
        "real" => Op::Unary(Real),
        "round-nearest-afz" => Op::Unary(Round),
        "round-nearest-even" => Op::Unary(RoundEven),
        "rsqrt" => Op::Unary(Rsqrt),
        "sign" => Op::Unary(Sign),
        "sine" => Op::Unary(Sin),
        "sinh" => Op::Unary(Sinh),
        "sqrt" => Op::Unary(Sqrt),
        "tan" => Op::Unary(Tan),
        "tanh" => Op::Unary(Tanh),
        "add" => Op::Binary(Add),
        "and" => Op::Binary(And),
        "atan2" => Op::Binary(Atan2),
        "complex" => Op::Binary(Complex),
        "divide" => Op::Binary(Div),
        "maximum" => Op::Binary(Max),
        "minimum" => Op::Binary(Min),
        "multiply" => Op::Binary(Mul),
        "or" => Op::Binary(Or),
        "power" => Op::Binary(Pow),
        "remainder" => Op::Binary(Rem),
        "shift-left" => Op::Binary(Shl),
        "shift-right-arithmetic" => Op::Binary(ShrArithmetic),
        "shift-right-logical" => Op::Binary(ShrLogical),
        "subtract" => Op::Binary(Sub),
        "xor" => Op::Binary(Xor),
        "select" => Op::Select,
        "clamp" => Op::Clamp,
        _ => return None,
    })
}

pub(super) fn any(instruction: &Instruction, x: &[Expr], result: Typespec) -> Result<Expr> {
    let op = match &*instruction.opcode {
        "convert" => return convert(x[0], result),
        "compare" => return compare(instruction, x, result),
        "log-plus-one" => return log1p(x[0]),
        "bitcast-convert" => return push(Op::Bitcast, x, result),
        "reduce-precision" => Op::ReducePrecision {
            exponent: instruction.exponent_bits,
            mantissa: instruction.mantissa_bits,
        },
        opcode => same_as(opcode).expect("any other has been refused"),
    };
    // A condition or a bound may be a scalar.
    let whole = |operand: &Expr| operand.broadcast_like(&result.with_element(operand.element()));
    push(op, &x.iter().map(whole).collect::<Result<Vec<_>>>()?, result)
}

/// `softplus` and `logaddexp` are `max(a, b) + log1p(exp(-|a - b|))`, and an export drops their rule. At a
/// tie, the maximum has the whole slope, so this part must have none.
fn log1p(x: Expr) -> Result<Expr> {
    let y = x.unary(Unary::Log1p)?;
    let mut inner = x;
    for kind in [Unary::Exp, Unary::Neg, Unary::Abs] {
        match trace::with(|trace| trace.made_from(inner))? {
            Some((Op::Unary(made_by), operand)) if made_by == kind => inner = operand,
            _ => return Ok(y),
        }
    }
    Ok(inner.equal(0).select(LN_2, y))
}

fn convert(x: Expr, result: Typespec) -> Result<Expr> {
    let element = result.element();
    Ok(match x.element().is_complex() && !element.is_complex() {
        true if element == ElementType::Pred => push(Op::Convert, &[x], result)?,
        true => x.real().convert_to(element),
        false => x.convert_to(element),
    })
}

fn compare(instruction: &Instruction, x: &[Expr], result: Typespec) -> Result<Expr> {
    let Some(direction) = DIRECTIONS.into_iter().find(|&it| it == instruction.direction) else {
        invalid!("a comparison has the direction {:?}", instruction.direction);
    };
    let is_total = instruction.comparison_type == "TOTALORDER" && x[0].element().is_float();
    let sides = if is_total { [rank_of(x[0])?, rank_of(x[1])?] } else { [x[0], x[1]] };
    push(Op::Compare(direction), &sides, result)
}

/// An integer that is ordered as the floats are, with -0 before 0, and NaN at the end of its sign.
fn rank_of(x: Expr) -> Result<Expr> {
    use ElementType::{S8, S16, S32, S64};
    let spec = x.checked()?;
    let integer = [S8, S16, S32, S64][spec.element().size().ilog2() as usize];
    let bits = push(Op::Bitcast, &[x], spec.with_element(integer))?;
    Ok(bits.less(0).select(bits ^ extreme(integer, 1), bits))
}

pub(super) fn batch_norm(instruction: &Instruction, x: &[Expr]) -> Expr {
    let axis = instruction.feature_axis as usize;
    let spread = |vector: Expr| vector.broadcast_in_dim(x[0].shape(), axis);
    let [scale, offset, mean, variance] = [x[1], x[2], x[3], x[4]];
    (x[0] - spread(mean)) * spread(scale * (variance + instruction.epsilon).rsqrt())
        + spread(offset)
}
