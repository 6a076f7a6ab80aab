//! The numbers that the C API gives the element types.

use pjrt_sys as sys;

use crate::data::ElementType;

macro_rules! numbers {
    ($($variant:ident $pjrt:ident;)*) => {
        impl ElementType {
            pub(super) fn pjrt(self) -> sys::PJRT_Buffer_Type {
                match self { $(Self::$variant => sys::$pjrt,)* }
            }

            pub(super) fn from_pjrt(number: sys::PJRT_Buffer_Type) -> Option<Self> {
                match number { $(sys::$pjrt => Some(Self::$variant),)* _ => None }
            }
        }
    };
}

numbers! {
    Pred PJRT_Buffer_Type_PRED;
    S8 PJRT_Buffer_Type_S8;
    S16 PJRT_Buffer_Type_S16;
    S32 PJRT_Buffer_Type_S32;
    S64 PJRT_Buffer_Type_S64;
    U8 PJRT_Buffer_Type_U8;
    U16 PJRT_Buffer_Type_U16;
    U32 PJRT_Buffer_Type_U32;
    U64 PJRT_Buffer_Type_U64;
    F16 PJRT_Buffer_Type_F16;
    Bf16 PJRT_Buffer_Type_BF16;
    F32 PJRT_Buffer_Type_F32;
    F64 PJRT_Buffer_Type_F64;
    C64 PJRT_Buffer_Type_C64;
    C128 PJRT_Buffer_Type_C128;
    F8E4M3Fn PJRT_Buffer_Type_F8E4M3FN;
    F8E5M2 PJRT_Buffer_Type_F8E5M2;
}
