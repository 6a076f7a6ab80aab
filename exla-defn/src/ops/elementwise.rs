//! Element-wise operations, and the broadcasting that comes before them.

use exla_core::internal::invalid;
use exla_core::{Element, ElementType, Result, Typespec};
use smallvec::SmallVec;

use crate::axes::{Extent, extents, spec_of};
use crate::graph::Op;
use crate::trace::{self, op, push};
use crate::{Expr, Operand};

/// The element types that an operation takes.
#[derive(Clone, Copy)]
pub(crate) enum Takes {
    Any,
    Numbers,
    Signed,
    Reals,
    Ordered,
    Inexact,
    Floats,
    WideFloats,
    Integers,
    Bits,
}

impl Takes {
    pub fn check(self, spec: &Typespec) -> Result<()> {
        let element = spec.element();
        let (fits, wanted) = match self {
            Self::Any => (true, ""),
            Self::Numbers => (element != ElementType::Pred, "numbers"),
            Self::Signed => {
                (element != ElementType::Pred && !element.is_unsigned(), "signed numbers")
            }
            Self::Reals => (element.is_integer() || element.is_float(), "integers or floats"),
            Self::Ordered => (!element.is_complex(), "a type with an order"),
            Self::Inexact => {
                (element.is_float() || element.is_complex(), "floats or complex numbers")
            }
            Self::Floats => (element.is_float(), "floats"),
            Self::WideFloats => {
                (matches!(element, ElementType::F32 | ElementType::F64), "f32 or f64")
            }
            Self::Integers => (element.is_integer(), "integers"),
            Self::Bits => {
                (element.is_integer() || element == ElementType::Pred, "integers or preds")
            }
        };
        if !fits {
            invalid!("it takes {wanted}, not {spec}; use `convert`");
        }
        Ok(())
    }
}

macro_rules! kinds {
    ($kind:ident { $($variant:ident $mlir:literal $takes:ident,)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum $kind { $($variant,)* }

        impl $kind {
            pub fn mlir(self) -> &'static str {
                match self { $(Self::$variant => $mlir,)* }
            }

            fn takes(self) -> Takes {
                match self { $(Self::$variant => Takes::$takes,)* }
            }
        }
    };
}

kinds!(Unary {
    Abs "stablehlo.abs" Signed,
    Acos "chlo.acos" Inexact,
    Acosh "chlo.acosh" Inexact,
    Asin "chlo.asin" Inexact,
    Asinh "chlo.asinh" Inexact,
    Atanh "chlo.atanh" Inexact,
    Cbrt "stablehlo.cbrt" Floats,
    Ceil "stablehlo.ceil" Floats,
    Cos "stablehlo.cosine" Inexact,
    Cosh "chlo.cosh" Inexact,
    CountOnes "stablehlo.popcnt" Integers,
    Erf "chlo.erf" Floats,
    ErfInv "chlo.erf_inv" Floats,
    Exp "stablehlo.exponential" Inexact,
    Expm1 "stablehlo.exponential_minus_one" Inexact,
    Floor "stablehlo.floor" Floats,
    Imag "stablehlo.imag" Inexact,
    IsFinite "stablehlo.is_finite" Floats,
    LeadingZeros "stablehlo.count_leading_zeros" Integers,
    Log "stablehlo.log" Inexact,
    Log1p "stablehlo.log_plus_one" Inexact,
    Neg "stablehlo.negate" Numbers,
    Not "stablehlo.not" Bits,
    Real "stablehlo.real" Inexact,
    Round "stablehlo.round_nearest_afz" Floats,
    RoundEven "stablehlo.round_nearest_even" Floats,
    Rsqrt "stablehlo.rsqrt" Inexact,
    Sigmoid "stablehlo.logistic" Inexact,
    Sign "stablehlo.sign" Signed,
    Sin "stablehlo.sine" Inexact,
    Sinh "chlo.sinh" Inexact,
    Sqrt "stablehlo.sqrt" Inexact,
    Tan "stablehlo.tan" Inexact,
    Tanh "stablehlo.tanh" Inexact,
});

kinds!(Binary {
    Add "stablehlo.add" Numbers,
    And "stablehlo.and" Bits,
    Atan2 "stablehlo.atan2" Floats,
    Complex "stablehlo.complex" WideFloats,
    Div "stablehlo.divide" Numbers,
    Max "stablehlo.maximum" Ordered,
    Min "stablehlo.minimum" Ordered,
    Mul "stablehlo.multiply" Numbers,
    Or "stablehlo.or" Bits,
    Pow "stablehlo.power" Numbers,
    Rem "stablehlo.remainder" Reals,
    Shl "stablehlo.shift_left" Integers,
    ShrArithmetic "stablehlo.shift_right_arithmetic" Integers,
    ShrLogical "stablehlo.shift_right_logical" Integers,
    Sub "stablehlo.subtract" Numbers,
    Xor "stablehlo.xor" Bits,
});

macro_rules! methods {
    (unary $($(#[$doc:meta])* $name:ident $kind:ident)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(self) -> Self {
            op(stringify!($name), || self.unary(Unary::$kind))
        }
    )*};
    (binary $($(#[$doc:meta])* $name:ident $kind:ident)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(self, other: impl Into<Operand>) -> Self {
            op(stringify!($name), || binary(Binary::$kind, self.into(), other.into()))
        }
    )*};
    (compare $($(#[$doc:meta])* $name:ident $direction:literal $takes:ident)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(self, other: impl Into<Operand>) -> Self {
            op(stringify!($name), || {
                let (operands, spec) = unify([self.into(), other.into()], None, Takes::$takes)?;
                push(Op::Compare($direction), &operands, spec.with_element(ElementType::Pred))
            })
        }
    )*};
}

impl Expr {
    methods! { unary
        /// The magnitude. That of a complex number is real.
        #[doc = example!("constant([-2, 3]).abs()" => "[2, 3]")]
        abs Abs
        /// The cube root.
        #[doc = example!("constant([8.0, -27.0]).cbrt()" => "[2.0, -3.0]")]
        cbrt Cbrt
        /// Rounds up.
        #[doc = example!("constant([1.2, -1.2]).ceil()" => "[2.0, -1.0]")]
        ceil Ceil
        /// The cosine.
        #[doc = example!("constant([0.0, 1.0]).cos()" => "[1.0, 0.54]")]
        cos Cos
        /// The number of set bits.
        #[doc = example!("constant([7, 8]).count_ones()" => "[3, 1]")]
        count_ones CountOnes
        /// The error function.
        #[doc = example!("constant([0.0, 1.0]).erf()" => "[0.0, 0.843]")]
        erf Erf
        /// The inverse of the error function.
        #[doc = example!("constant([0.0, 0.5]).erf_inv()" => "[0.0, 0.477]")]
        erf_inv ErfInv
        /// e to this power.
        #[doc = example!("constant([0.0, 1.0]).exp()" => "[1.0, 2.718]")]
        exp Exp
        /// `exp() - 1`, exact near zero.
        #[doc = example!("constant([0.0, 1.0]).expm1()" => "[0.0, 1.718]")]
        expm1 Expm1
        /// Rounds down.
        #[doc = example!("constant([1.8, -1.2]).floor()" => "[1.0, -2.0]")]
        floor Floor
        /// The imaginary part.
        #[doc = example!("constant(3.0).complex(4).imag()" => "4.0")]
        imag Imag
        /// Whether it is neither infinite nor NaN.
        #[doc = example!("constant([1.0, f64::INFINITY]).is_finite()" => "[true, false]")]
        is_finite IsFinite
        /// The number of zero bits before the first one.
        #[doc = example!("constant([1u8, 128]).leading_zeros()" => "[7, 0]")]
        leading_zeros LeadingZeros
        /// The natural logarithm.
        #[doc = example!("constant([1.0, 10.0]).log()" => "[0.0, 2.303]")]
        log Log
        /// `(1 + x).log()`, exact near zero.
        #[doc = example!("constant([0.0, 1.0]).log1p()" => "[0.0, 0.693]")]
        log1p Log1p
        /// The real part.
        #[doc = example!("constant(3.0).complex(4).real()" => "3.0")]
        real Real
        /// Rounds to the nearest whole number, ties away from zero.
        #[doc = example!("constant([0.5, 1.5, -2.5]).round()" => "[1.0, 2.0, -3.0]")]
        round Round
        /// Rounds to the nearest whole number, ties to even.
        #[doc = example!("constant([0.5, 1.5, -2.5]).round_even()" => "[0.0, 2.0, -2.0]")]
        round_even RoundEven
        /// `1 / sqrt()`.
        #[doc = example!("constant([4.0, 100.0]).rsqrt()" => "[0.5, 0.1]")]
        rsqrt Rsqrt
        /// `1 / (1 + exp(-x))`.
        #[doc = example!("constant([0.0, 2.0]).sigmoid()" => "[0.5, 0.881]")]
        sigmoid Sigmoid
        /// -1, 0 or 1. NaN stays NaN.
        #[doc = example!("constant([-5, 0, 7]).sign()" => "[-1, 0, 1]")]
        sign Sign
        /// The sine.
        #[doc = example!("constant([0.0, 1.0]).sin()" => "[0.0, 0.841]")]
        sin Sin
        /// The square root.
        #[doc = example!("constant([4.0, 2.0]).sqrt()" => "[2.0, 1.414]")]
        sqrt Sqrt
        /// The tangent.
        #[doc = example!("constant([0.0, 1.0]).tan()" => "[0.0, 1.557]")]
        tan Tan
        /// The hyperbolic tangent.
        #[doc = example!("constant([0.0, 1.0]).tanh()" => "[0.0, 0.762]")]
        tanh Tanh
    }

    methods! { binary
        /// The angle of the point (`other`, `self`).
        #[doc = example!("constant([0.0, 1.0]).atan2(1)" => "[0.0, 0.785]")]
        atan2 Atan2
        /// The complex number with this real part and `other` as its imaginary part.
        #[doc = example!("constant(3.0).complex(4)" => "3+4i")]
        complex Complex
        /// The larger of the two, or NaN if either is.
        #[doc = example!("constant([1, 5]).maximum(3)" => "[3, 5]")]
        maximum Max
        /// The smaller of the two, or NaN if either is.
        #[doc = example!("constant([1, 5]).minimum(3)" => "[1, 3]")]
        minimum Min
        /// This to the power of `other`.
        #[doc = example!("constant([2, 3]).pow(3)" => "[8, 27]")]
        pow Pow
        /// Shifts right, filling with the highest bit. `>>` does this for signed types.
        #[doc = example!("constant([8i8, -8]).shr_arithmetic(1)" => "[4, -4]")]
        shr_arithmetic ShrArithmetic
        /// Shifts right, filling with zeros. `>>` does this for unsigned types.
        #[doc = example!("constant([8i8, -8]).shr_logical(1)" => "[4, 124]")]
        shr_logical ShrLogical
    }

    methods! { compare
        /// `==`, element by element.
        #[doc = example!("constant([1, 2, 3]).equal(2)" => "[false, true, false]")]
        equal "EQ" Any
        /// `!=`, element by element.
        #[doc = example!("constant([1, 2, 3]).not_equal(2)" => "[true, false, true]")]
        not_equal "NE" Any
        /// `<`, element by element.
        #[doc = example!("constant([1, 2, 3]).less(2)" => "[true, false, false]")]
        less "LT" Ordered
        /// `<=`, element by element.
        #[doc = example!("constant([1, 2, 3]).less_equal(2)" => "[true, true, false]")]
        less_equal "LE" Ordered
        /// `>`, element by element.
        #[doc = example!("constant([1, 2, 3]).greater(2)" => "[false, false, true]")]
        greater "GT" Ordered
        /// `>=`, element by element.
        #[doc = example!("constant([1, 2, 3]).greater_equal(2)" => "[false, true, true]")]
        greater_equal "GE" Ordered
    }

    /// This times itself.
    #[doc = example!("constant([-2, 3]).square()" => "[4, 9]")]
    #[track_caller]
    pub fn square(self) -> Self {
        op("square", || Ok(self * self))
    }

    /// Whether it is NaN.
    #[doc = example!("constant([1.0, f64::NAN]).is_nan()" => "[false, true]")]
    #[track_caller]
    pub fn is_nan(self) -> Self {
        op("is_nan", || Ok(self.not_equal(self)))
    }

    /// The complex conjugate. Other types are left as they are.
    #[doc = example!("constant(3.0).complex(4).conj()" => "3-4i")]
    #[track_caller]
    pub fn conj(self) -> Self {
        op("conj", || {
            Ok(if self.element().is_complex() { self.real().complex(-self.imag()) } else { self })
        })
    }

    /// Where this `pred` holds, `on_true`; elsewhere, `on_false`.
    #[doc = example!("constant([true, false]).select(constant([1, 2]), 0)" => "[1, 0]")]
    #[track_caller]
    pub fn select(self, on_true: impl Into<Operand>, on_false: impl Into<Operand>) -> Self {
        op("select", || {
            let mask = self.checked()?;
            if mask.element() != ElementType::Pred {
                invalid!("the condition must be a pred, not {mask}");
            }
            let ([on_true, on_false], spec) =
                unify([on_true.into(), on_false.into()], Some(&mask), Takes::Any)?;
            push(Op::Select, &[self.broadcast_like(&spec)?, on_true, on_false], spec)
        })
    }

    /// Limits this to the range from `low` to `high`.
    #[doc = example!("constant([-5, 2, 9]).clamp(0, 6)" => "[0, 2, 6]")]
    #[track_caller]
    pub fn clamp(self, low: impl Into<Operand>, high: impl Into<Operand>) -> Self {
        op("clamp", || {
            let (operands, spec) =
                unify([low.into(), self.into(), high.into()], None, Takes::Reals)?;
            push(Op::Clamp, &operands, spec)
        })
    }

    /// The same values in the type `T`. Floats are cut toward zero to make integers.
    #[doc = example!("constant([1.7, -1.7]).convert::<i32>()" => "[1, -1]")]
    #[track_caller]
    pub fn convert<T: Element>(self) -> Self {
        self.convert_to(T::TYPE)
    }

    /// Like [`convert`](Self::convert), for a type that is known only at run time.
    #[doc = example!("constant([0, 3]).convert_to(ElementType::Pred)" => "[false, true]")]
    #[track_caller]
    pub fn convert_to(self, element: ElementType) -> Self {
        op("convert", || match self.checked()? {
            spec if spec.element() == element => Ok(self),
            spec if spec.element().is_complex() && !element.is_complex() => {
                invalid!(
                    "converting {spec} to {element} would drop the imaginary part; use `real` or `abs`"
                )
            }
            spec if element.is_complex() && !spec.element().is_complex() => {
                Ok(self.convert_to(element.real()).complex(0))
            }
            spec => push(Op::Convert, &[self], spec.with_element(element)),
        })
    }

    /// The same bits as the type `T`. A narrower type adds a last axis, and a wider one takes it away.
    #[doc = example!("constant([-1i8, 1]).bitcast::<u8>()" => "[255, 1]")]
    #[track_caller]
    pub fn bitcast<T: Element>(self) -> Self {
        op("bitcast", || {
            let spec = self.checked()?;
            if [spec.element(), T::TYPE]
                .iter()
                .any(|element| !element.is_integer() && !element.is_float())
            {
                invalid!("cannot bitcast {spec} to {}; both must be integers or floats", T::TYPE);
            }
            let from = spec.element().size();
            let to = T::TYPE.size();
            let mut shape = extents(&spec);
            if from > to {
                shape.push((from / to, ""));
            } else if from < to && shape.pop().map(|(size, _)| size) != Some(to / from) {
                invalid!(
                    "cannot bitcast {spec} to {}; its last axis must have size {}",
                    T::TYPE,
                    to / from
                );
            }
            push(Op::Bitcast, &[self], spec_of(T::TYPE, shape))
        })
    }

    /// Rounds as a float format with this many exponent and mantissa bits would, and keeps the type.
    #[doc = example!("constant([1.2, 3.3]).reduce_precision(8, 2)" => "[1.25, 3.5]")]
    #[track_caller]
    pub fn reduce_precision(self, exponent: u32, mantissa: u32) -> Self {
        op("reduce_precision", || {
            let spec = self.checked()?;
            Takes::Floats.check(&spec)?;
            if !(1..=64).contains(&exponent) || mantissa > 64 {
                invalid!(
                    "it takes 1 to 64 exponent bits and up to 64 of mantissa, not {exponent} and {mantissa}"
                );
            }
            push(Op::ReducePrecision { exponent, mantissa }, &[self], spec)
        })
    }

    pub(crate) fn unary(self, kind: Unary) -> Result<Self> {
        let spec = self.checked()?;
        if kind == Unary::Abs && spec.element().is_unsigned() {
            return Ok(self);
        }
        kind.takes().check(&spec)?;
        let element = match kind {
            Unary::IsFinite => ElementType::Pred,
            Unary::Abs | Unary::Real | Unary::Imag => spec.element().real(),
            _ => spec.element(),
        };
        push(Op::Unary(kind), &[self], spec.with_element(element))
    }
}

pub(super) fn binary(kind: Binary, left: Operand, right: Operand) -> Result<Expr> {
    let (operands, spec) = unify([left, right], None, kind.takes())?;
    let element = match (kind, spec.element()) {
        (Binary::Complex, ElementType::F32) => ElementType::C64,
        (Binary::Complex, _) => ElementType::C128,
        (_, element) => element,
    };
    push(Op::Binary(kind), &operands, spec.with_element(element))
}

/// Brings operands to one type and one shape, to which `also` must broadcast too.
fn unify<const N: usize>(
    operands: [Operand; N],
    also: Option<&Typespec>,
    takes: Takes,
) -> Result<([Expr; N], Typespec)> {
    let mut element = None;
    for operand in &operands {
        element = element.or(operand.element()?);
    }
    let widest = || {
        operands
            .iter()
            .map(Operand::default_element)
            .max_by_key(|element| (element.is_complex(), element.is_float()))
    };
    let element = element.or_else(widest).expect("there are operands");

    let mut exprs = [Expr::PLACEHOLDER; N];
    let mut specs = SmallVec::<[Typespec; 4]>::new();
    for (expr, operand) in exprs.iter_mut().zip(operands) {
        *expr = operand.or_of(element)?;
        specs.push(expr.checked()?);
    }
    if let Some(pair) = specs.windows(2).find(|pair| pair[0].element() != pair[1].element()) {
        invalid!(
            "cannot combine {} with {}; the types must be equal, so `convert` one",
            pair[0],
            pair[1]
        );
    }
    let mut spec = specs[0].clone();
    for other in specs[1..].iter().chain(also) {
        spec = broadcast(&spec, other)?;
    }
    takes.check(&spec)?;
    for expr in &mut exprs {
        *expr = expr.broadcast_like(&spec)?;
    }
    Ok((exprs, spec))
}

/// The shape that NumPy's rule gives, with the names of both and the type of the first.
pub(super) fn broadcast(left: &Typespec, right: &Typespec) -> Result<Typespec> {
    if left == right {
        return Ok(left.clone());
    }
    let mut ours = extents(left);
    let mut theirs = extents(right);
    let mut merged = SmallVec::<[Extent<'_>; 4]>::new();
    while !ours.is_empty() || !theirs.is_empty() {
        let (a, a_name) = ours.pop().unwrap_or((1, ""));
        let (b, b_name) = theirs.pop().unwrap_or((1, ""));
        if a != b && a != 1 && b != 1 {
            invalid!(
                "cannot broadcast {left} with {right}; from the last axis on, sizes must be equal or 1"
            );
        }
        if a_name != b_name
            && !a_name.is_empty()
            && !b_name.is_empty()
            && !trace::with(|trace| Ok(trace.ignores_names))?
        {
            invalid!(
                "cannot broadcast {left} with {right}; the axes {a_name:?} and {b_name:?} would meet"
            );
        }
        merged.push((if a == 1 { b } else { a }, if a_name.is_empty() { b_name } else { a_name }));
    }
    Ok(spec_of(left.element(), merged.into_iter().rev()))
}
