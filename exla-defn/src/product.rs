//! The result type and the precision of a product.

use exla_core::internal::invalid;
use exla_core::{Element, ElementType, Result, Typespec};

use crate::Expr;
use crate::ops::{self, Conv, DotDims};
use crate::trace::op;

/// Products with a wider result, or another precision, than the methods of [`Expr`] give:
/// `Product::new().result::<f32>().matmul(x, weights)`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Product {
    pub(crate) result: Option<ElementType>,
    pub(crate) precision: Precision,
}

/// How exactly an accelerator multiplies floats. The CPU always uses all of their bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// All the bits of the operands' type, unless the client allows TF32 (`Client::with_tf32`).
    #[default]
    Default,
    /// A step below that, on devices that have one. On an NVIDIA GPU it is TF32, which rounds `f32`
    /// factors to 11 significant bits.
    High,
    /// All the bits of the operands' type, whatever the client allows.
    Highest,
}

impl Product {
    /// The operands' own type, and the default precision.
    pub fn new() -> Self {
        Self::default()
    }

    /// Multiplies and adds in a wider type of the same kind, such as `f32` for `bf16` or `i32` for
    /// `i8`, and gives that.
    pub fn result<T: Element>(self) -> Self {
        self.result_type(T::TYPE)
    }

    /// Like [`result`](Self::result), for a type that is known only at run time.
    pub fn result_type(self, element: ElementType) -> Self {
        Self { result: Some(element), ..self }
    }

    /// Sets the precision, which the product's gradients have too.
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// As [`Expr::matmul`].
    #[doc = example!(
        "let x = constant([100i8, 100]);",
        "Product::new().result::<i32>().matmul(x, x)"
        => "20000"
    )]
    #[track_caller]
    pub fn matmul(self, left: Expr, right: Expr) -> Expr {
        op("matmul", || ops::matmul(self, left, right))
    }

    /// As [`Expr::dot_general`].
    #[doc = example!(
        "let x = constant([100i8, 100]);",
        "let dims = DotDims { contracting: vec![(0, 0)], batch: vec![] };",
        "Product::new().result::<i32>().dot_general(x, x, &dims)"
        => "20000"
    )]
    #[track_caller]
    pub fn dot_general(self, left: Expr, right: Expr, dims: &DotDims) -> Expr {
        op("dot_general", || ops::dot_general(self, left, right, dims))
    }

    /// As [`ops::einsum`].
    #[doc = example!(
        "let x = constant([100i8, 50]);",
        "Product::new().result::<i32>().einsum(\"i,i->i\", [x, x])"
        => "[10000, 2500]"
    )]
    #[track_caller]
    pub fn einsum(self, formula: &str, operands: impl AsRef<[Expr]>) -> Expr {
        op("einsum", || ops::sum_by_formula(self, formula, operands.as_ref()))
    }

    /// As [`Expr::conv`].
    #[doc = example!(
        "let signal = constant([1.0f32, 2.0, 4.0]).reshape([1, 3, 1]);",
        "let exactly = Product::new().precision(Precision::Highest);",
        "exactly.conv(signal, ones::<f32>([2, 1, 1]), &Conv::new()).reshape([2])"
        => "[3.0, 6.0]"
    )]
    #[track_caller]
    pub fn conv(self, input: Expr, kernel: Expr, options: &Conv) -> Expr {
        op("conv", || ops::convolve(self, input, kernel, options))
    }

    /// The type of the result for such an operand.
    pub(crate) fn element_for(self, operand: &Typespec) -> Result<ElementType> {
        let narrow = operand.element();
        let wide = self.result.unwrap_or(narrow);
        if !can_widen(narrow, wide) {
            invalid!(
                "a product of {operand} cannot give {wide}; the result must be a wider type of the same kind, so `convert` it afterwards"
            );
        }
        Ok(wide)
    }
}

/// Whether a product of the narrow type can give the wide one.
pub(crate) fn can_widen(narrow: ElementType, wide: ElementType) -> bool {
    let same_kind = (narrow.is_float() && wide.is_float())
        || (narrow.is_complex() && wide.is_complex())
        || (narrow.is_signed() && wide.is_signed())
        || (narrow.is_unsigned() && wide.is_integer());
    wide == narrow || (same_kind && wide.size() > narrow.size())
}
