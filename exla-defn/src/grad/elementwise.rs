//! Gradient rules of element-wise operations. Their operands have been broadcast already.

use std::f64::consts::FRAC_2_SQRT_PI;

use exla_core::Result;

use super::tape::{Backward, Gradients};
use crate::Expr;
use crate::graph::Op;
use crate::ops::{Binary, Unary};

pub(super) fn unary(kind: Unary, at: &Backward) -> Result<Gradients> {
    let x = at.inputs[0];
    let y = at.outputs[0];
    let g = at.gradient();
    let is_complex = x.element().is_complex();
    Ok(vec![Some(match kind {
        Unary::Abs if is_complex => x.conj() * (g / y.equal(0).select(1, y)).complex(0),
        Unary::Abs => x.greater_equal(0).select(g, -g),
        Unary::Acos => -g * ((1 - x) * (1 + x)).rsqrt(),
        Unary::Acosh => g * (x - 1).rsqrt() * (x + 1).rsqrt(),
        Unary::Asin => g * ((1 - x) * (1 + x)).rsqrt(),
        Unary::Asinh => g * (x * x + 1).rsqrt(),
        Unary::Atanh => g / ((1 - x) * (1 + x)),
        Unary::Cbrt => g / (3 * y * y),
        Unary::Cos => -g * x.sin(),
        Unary::Cosh => g * x.unary(Unary::Sinh)?,
        Unary::Erf => g * FRAC_2_SQRT_PI * (-x * x).exp(),
        Unary::ErfInv => g / FRAC_2_SQRT_PI * (y * y).exp(),
        Unary::Exp => g * y,
        Unary::Expm1 => g * (y + 1),
        Unary::Imag if is_complex => g.zeros_like().complex(-g),
        Unary::Log => g / x,
        Unary::Log1p => g / (x + 1),
        Unary::Neg => -g,
        Unary::Real => g.convert_to(x.element()),
        Unary::Rsqrt => g * -0.5 * y / x,
        Unary::Sigmoid => g * y * (1 - y),
        Unary::Sign if is_complex => {
            // Flat at 0, where the quotient is not defined.
            return at.by_way_of(|x| {
                let away = x[0].equal(0).select(1, x[0]);
                Ok(vec![away / away.abs().complex(0)])
            });
        }
        Unary::Sin => g * x.cos(),
        Unary::Sinh => g * x.unary(Unary::Cosh)?,
        Unary::Sqrt => g * 0.5 / y,
        Unary::Tan => g * (1 + y * y),
        Unary::Tanh => g * (1 + y) * (1 - y),
        // Flat wherever they are defined.
        Unary::Ceil
        | Unary::Floor
        | Unary::Round
        | Unary::RoundEven
        | Unary::Sign
        | Unary::Imag => return Ok(vec![None]),
        Unary::CountOnes | Unary::IsFinite | Unary::LeadingZeros | Unary::Not => {
            unreachable!("these give no floats")
        }
    })])
}

pub(super) fn binary(kind: Binary, at: &Backward) -> Result<Gradients> {
    let a = at.inputs[0];
    let b = at.inputs[1];
    let y = at.outputs[0];
    let g = at.gradient();
    at.each(|input| {
        let this = at.inputs[input];
        let other = at.inputs[1 - input];
        Ok(match (kind, input) {
            (Binary::Add, _) | (Binary::Sub | Binary::Rem, 0) => g,
            (Binary::Sub, _) => -g,
            (Binary::Mul, _) => g * other,
            (Binary::Div, 0) => g / b,
            (Binary::Div, _) => -g * y / b,
            (Binary::Rem, _) => -g * (a / b).sign() * (a / b).abs().floor(),
            (Binary::Atan2, _) => {
                // The squares overflow `f16` from 256 on.
                let [a, b, g] = [a, b, g].map(Expr::to_wide);
                g * if input == 0 { b } else { -a } / (a * a + b * b)
            }
            (Binary::Complex, 0) => g.real(),
            (Binary::Complex, _) => -g.imag(),
            // A tie splits the gradient evenly.
            (Binary::Max | Binary::Min, _) => {
                this.equal(y).select(other.equal(y).select(g / 2, g), 0)
            }
            // Where the exponent is 0, so is the derivative, also at a base of 0.
            (Binary::Pow, 0) => g * b * (a.equal(0) & b.equal(0)).select(1, a).pow(b - 1),
            (Binary::Pow, _) => g * y * a.equal(0).select(1, a).log(),
            (
                Binary::And
                | Binary::Or
                | Binary::Xor
                | Binary::Shl
                | Binary::ShrArithmetic
                | Binary::ShrLogical,
                _,
            ) => {
                unreachable!("these give no floats")
            }
        })
    })
}

pub(super) fn other(at: &Backward) -> Result<Gradients> {
    let x = &at.inputs;
    let g = at.gradient();
    at.each(|input| {
        Ok(match (&at.node.op, input) {
            (Op::Select, 1) => x[0].select(g, 0),
            (Op::Select, _) => x[0].select(0, g),
            // The inputs are the low end, the value and the high end. On an end, nothing flows.
            (Op::Clamp, 0) => (x[0].greater(x[1]) & x[0].less(x[2])).select(g, 0),
            (Op::Clamp, 1) => (x[1].greater(x[0]) & x[1].less(x[2])).select(g, 0),
            // Where the ends cross, the result is the high one, whatever the value is.
            (Op::Clamp, _) => x[2].less(x[1].maximum(x[0])).select(g, 0),
            (&Op::ReducePrecision { exponent, mantissa }, _) => {
                g.reduce_precision(exponent, mantissa)
            }
            _ => g.convert_to(x[0].element()),
        })
    })
}
