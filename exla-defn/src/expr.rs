//! The handle to a traced value, and what can stand in for one.

use std::fmt;

use exla_core::internal::invalid;
use exla_core::{Complex32, Complex64, Dims, ElementType, Result, Scalar, Tensor, Typespec};

use crate::Axis;
use crate::graph::{Id, Op};
use crate::trace::{self, push, try_op};

/// A tensor inside a traced function. It is a small handle, so it is `Copy`.
///
/// Operators broadcast as NumPy's do. A plain number takes the type of the other side, but two
/// tensors must have the same type: nothing is promoted. A mistake does not panic; `jit` reports
/// it with its line. An expression is valid only inside the function, loop body, branch or
/// subroutine that made it, and inside those nested in that.
#[doc = example!(
    "let x = constant([7, -7]);",
    "(2 * x + 1, x / 2, x % 2, x >> 1, !x.less(0))"
    => "[15, -13] and [3, -3] and [1, -1] and [3, -4] and [true, false]"
)]
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[must_use]
pub struct Expr {
    pub(crate) scope: u64,
    pub(crate) id: Id,
}

exla_core::internal::impl_leaf!(Expr);

/// An expression, a host tensor or a plain number, as the operand of an operation.
#[derive(Clone, Debug)]
pub struct Operand(Kind);

#[derive(Clone, Debug)]
enum Kind {
    Expr(Expr),
    Tensor(Box<Tensor>),
    Number(Scalar),
}

impl Expr {
    /// What operations return after a mistake.
    pub(crate) const PLACEHOLDER: Self = Self { scope: 0, id: 0 };

    /// The type and shape. After a mistake in the trace, it is `f32[]`.
    #[track_caller]
    pub fn spec(self) -> Typespec {
        try_op("spec", || self.checked()).unwrap_or_else(Typespec::scalar::<f32>)
    }

    /// The element type.
    #[track_caller]
    pub fn element(self) -> ElementType {
        self.spec().element()
    }

    /// The number of axes.
    #[track_caller]
    pub fn rank(self) -> usize {
        self.spec().rank()
    }

    /// The size of each axis.
    #[track_caller]
    pub fn shape(self) -> Dims {
        self.spec().dims().into()
    }

    /// The sizes of exactly `N` axes: `let [batch, width] = x.dims();`.
    #[track_caller]
    pub fn dims<const N: usize>(self) -> [usize; N] {
        let dims = try_op("dims", || {
            let spec = self.checked()?;
            spec.dims().try_into().or_else(|_| invalid!("{spec} does not have {N} axes"))
        });
        dims.unwrap_or([1; N])
    }

    /// The size of one axis.
    #[track_caller]
    pub fn dim(self, axis: impl Into<Axis>) -> usize {
        try_op("dim", || self.along(axis).map(|(spec, axis)| spec.dims()[axis])).unwrap_or(1)
    }

    pub(crate) fn checked(self) -> Result<Typespec> {
        trace::with(|trace| trace.spec(self).cloned())
    }

    /// The typespec, and the position of an axis in it.
    pub(crate) fn along(self, axis: impl Into<Axis>) -> Result<(Typespec, usize)> {
        let spec = self.checked()?;
        axis.into().position(&spec).map(|axis| (spec, axis))
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.checked() {
            Ok(spec) => write!(f, "Expr({spec})"),
            Err(_) => f.write_str("Expr(outside its trace)"),
        }
    }
}

impl Operand {
    /// The element type, unless this is a number, which takes any.
    pub(crate) fn element(&self) -> Result<Option<ElementType>> {
        Ok(match &self.0 {
            Kind::Expr(expr) => Some(expr.checked()?.element()),
            Kind::Tensor(tensor) => Some(tensor.spec().element()),
            Kind::Number(_) => None,
        })
    }

    /// A narrow float as `f32`.
    pub(crate) fn widened(self) -> Self {
        match self.0 {
            Kind::Expr(expr) => expr.to_wide().into(),
            Kind::Tensor(tensor) => crate::ops::constant(*tensor).to_wide().into(),
            Kind::Number(_) => self,
        }
    }

    /// The type that a number has when nothing else decides.
    pub(crate) fn default_element(&self) -> ElementType {
        match self.0 {
            Kind::Number(Scalar::Bool(_)) => ElementType::Pred,
            Kind::Number(Scalar::Int(_)) => ElementType::S32,
            Kind::Number(Scalar::Complex(_)) => ElementType::C64,
            _ => ElementType::F32,
        }
    }

    /// The operand as an expression. A number becomes a scalar of `element`.
    pub(crate) fn or_of(self, element: ElementType) -> Result<Expr> {
        let tensor = match self.0 {
            Kind::Expr(expr) => return Ok(expr),
            Kind::Tensor(tensor) => tensor,
            Kind::Number(number) => {
                let mut bytes = Vec::new();
                number.write(element, &mut bytes)?;
                Box::new(Tensor::from_bytes(Typespec::new(element, []), &bytes)?)
            }
        };
        let spec = tensor.spec().clone();
        push(Op::Constant(tensor), &[], spec)
    }
}

impl From<Expr> for Operand {
    fn from(expr: Expr) -> Self {
        Self(Kind::Expr(expr))
    }
}

impl From<&Expr> for Operand {
    fn from(expr: &Expr) -> Self {
        Self(Kind::Expr(*expr))
    }
}

impl From<Tensor> for Operand {
    fn from(tensor: Tensor) -> Self {
        Self(Kind::Tensor(Box::new(tensor)))
    }
}

impl From<&Tensor> for Operand {
    fn from(tensor: &Tensor) -> Self {
        tensor.clone().into()
    }
}

macro_rules! numbers {
    ($($($number:ty),* => |$value:ident| $scalar:expr;)*) => {$($(
        impl From<$number> for Operand {
            fn from($value: $number) -> Self {
                Self(Kind::Number($scalar))
            }
        }
    )*)*};
}

numbers! {
    Scalar => |value| value;
    bool => |value| Scalar::Bool(value);
    i8, i16, i32, i64, u8, u16, u32, u64 => |value| Scalar::Int(value.into());
    usize, isize => |value| Scalar::Int(value as i128);
    f32 => |value| Scalar::Float(value.into());
    f64 => |value| Scalar::Float(value);
    Complex32 => |value| Scalar::Complex(Complex64::new(value.re.into(), value.im.into()));
    Complex64 => |value| Scalar::Complex(value);
}
