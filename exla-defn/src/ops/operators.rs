//! Rust's operators on expressions. `/` and `%` cut toward zero on integers, as Rust's do.

use std::ops;

use exla_core::Result;

use super::elementwise::{Binary, Unary, binary};
use crate::trace::op;
use crate::{Expr, Operand};

macro_rules! operators {
    ($($trait:ident $method:ident $assign_trait:ident $assign:ident $build:expr;)*) => {$(
        operators!(@one <R: Into<Operand>> $trait $method Expr, R, $build);
        operators!(@one <R: Into<Operand>> $trait $method &Expr, R, $build);
        // One type for each kind of literal, or `(2.0 * x).exp()` would be ambiguous.
        operators!(@one <> $trait $method f64, Expr, $build);
        operators!(@one <> $trait $method i32, Expr, $build);

        impl<R: Into<Operand>> ops::$assign_trait<R> for Expr {
            #[track_caller]
            fn $assign(&mut self, right: R) {
                *self = ops::$trait::$method(*self, right);
            }
        }
    )*};
    (@one <$($generic:ident: $bound:path)?> $trait:ident $method:ident $left:ty, $right:ty, $build:expr) => {
        impl<$($generic: $bound)?> ops::$trait<$right> for $left {
            type Output = Expr;

            #[track_caller]
            fn $method(self, right: $right) -> Expr {
                op(stringify!($method), || $build(self.into(), right.into()))
            }
        }
    };
}

operators! {
    Add add AddAssign add_assign of(Binary::Add);
    Sub sub SubAssign sub_assign of(Binary::Sub);
    Mul mul MulAssign mul_assign of(Binary::Mul);
    Div div DivAssign div_assign of(Binary::Div);
    Rem rem RemAssign rem_assign of(Binary::Rem);
    BitAnd bitand BitAndAssign bitand_assign of(Binary::And);
    BitOr bitor BitOrAssign bitor_assign of(Binary::Or);
    BitXor bitxor BitXorAssign bitxor_assign of(Binary::Xor);
    Shl shl ShlAssign shl_assign of(Binary::Shl);
    Shr shr ShrAssign shr_assign shift_right;
}

fn of(kind: Binary) -> impl Fn(Operand, Operand) -> Result<Expr> {
    move |left, right| binary(kind, left, right)
}

fn shift_right(left: Operand, right: Operand) -> Result<Expr> {
    let signed = left.element()?.or(right.element()?).is_some_and(|element| element.is_signed());
    binary(if signed { Binary::ShrArithmetic } else { Binary::ShrLogical }, left, right)
}

impl ops::Neg for Expr {
    type Output = Self;

    #[track_caller]
    fn neg(self) -> Self {
        op("neg", || self.unary(Unary::Neg))
    }
}

impl ops::Not for Expr {
    type Output = Self;

    #[track_caller]
    fn not(self) -> Self {
        op("not", || self.unary(Unary::Not))
    }
}
