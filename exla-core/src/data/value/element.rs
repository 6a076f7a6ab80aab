//! The element types, under the names that Rust, XLA and MLIR give them.

use std::fmt;

use bytemuck::{CheckedBitPattern, NoUninit};
use serde::{Deserialize, Serialize};

use crate::data::{Complex32, Complex64, F8E4M3Fn, F8E5M2, bf16, f16};

/// A Rust type that can be a tensor's element.
pub trait Element:
    NoUninit + CheckedBitPattern + Send + Sync + fmt::Debug + sealed::Sealed
{
    /// The matching element type.
    const TYPE: ElementType;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! element_types {
    ($($variant:ident $rust:ty, $name:literal $mlir:literal $primitive:literal;)*) => {
        /// The type of a tensor's elements. It prints as XLA writes it: `pred`, `s32`, `f32`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum ElementType {
            $(#[doc = concat!("Held on the host as `", stringify!($rust), "`.")]
            #[serde(rename = $name)]
            $variant,)*
        }

        impl ElementType {
            /// Every element type.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Bytes in one element on the host.
            #[inline]
            pub fn size(self) -> usize {
                match self { $(Self::$variant => size_of::<$rust>(),)* }
            }

            /// The name in StableHLO.
            pub fn mlir(self) -> &'static str {
                match self { $(Self::$variant => $mlir,)* }
            }

            /// XLA's `PrimitiveType`, which the FFI and HLO share.
            pub(crate) fn primitive(self) -> u32 {
                match self { $(Self::$variant => $primitive,)* }
            }

            #[inline]
            pub(crate) fn from_primitive(number: u32) -> Option<Self> {
                match number { $($primitive => Some(Self::$variant),)* _ => None }
            }
        }

        impl fmt::Display for ElementType {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self { $(Self::$variant => $name,)* })
            }
        }

        $(impl sealed::Sealed for $rust {}
        impl Element for $rust {
            const TYPE: ElementType = ElementType::$variant;
        })*
    };
}

element_types! {
    Pred bool, "pred" "i1" 1;
    S8 i8, "s8" "i8" 2;
    S16 i16, "s16" "i16" 3;
    S32 i32, "s32" "i32" 4;
    S64 i64, "s64" "i64" 5;
    U8 u8, "u8" "ui8" 6;
    U16 u16, "u16" "ui16" 7;
    U32 u32, "u32" "ui32" 8;
    U64 u64, "u64" "ui64" 9;
    F16 f16, "f16" "f16" 10;
    Bf16 bf16, "bf16" "bf16" 16;
    F32 f32, "f32" "f32" 11;
    F64 f64, "f64" "f64" 12;
    C64 Complex32, "c64" "complex<f32>" 15;
    C128 Complex64, "c128" "complex<f64>" 18;
    F8E4M3Fn F8E4M3Fn, "f8e4m3fn" "f8E4M3FN" 20;
    F8E5M2 F8E5M2, "f8e5m2" "f8E5M2" 19;
}

impl ElementType {
    /// The type that long sums of this one are made in: `f32` for narrower floats.
    pub fn widened(self) -> Self {
        if self.is_float() && self.size() < 4 { Self::F32 } else { self }
    }

    /// Whether this is a signed integer.
    pub fn is_signed(self) -> bool {
        matches!(self, Self::S8 | Self::S16 | Self::S32 | Self::S64)
    }

    /// Whether this is an unsigned integer.
    pub fn is_unsigned(self) -> bool {
        matches!(self, Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }

    /// Whether this is an integer of either kind. `pred` is not.
    pub fn is_integer(self) -> bool {
        self.is_signed() || self.is_unsigned()
    }

    /// Whether this is a real floating-point type.
    pub fn is_float(self) -> bool {
        self != Self::Pred && !self.is_integer() && !self.is_complex()
    }

    /// Whether this is a complex type.
    pub fn is_complex(self) -> bool {
        matches!(self, Self::C64 | Self::C128)
    }

    /// The type of a complex number's parts. Other types give themselves.
    pub fn real(self) -> Self {
        match self {
            Self::C64 => Self::F32,
            Self::C128 => Self::F64,
            other => other,
        }
    }
}
