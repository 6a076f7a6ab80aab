//! What exla's other crates need, and its users must not have. The `exla` crate exports none of it.

use crate::Operand;
pub use crate::function::parameters_for;
pub use crate::jit::{CompiledCall, compile_call};

/// What the examples in this crate's documentation use, in place of `exla::prelude`.
#[allow(ambiguous_glob_reexports, reason = "each crate has an `internal`, and none is needed")]
pub mod examples {
    pub use exla_core::*;
    pub use exla_hooks::*;

    pub use crate::jit::check_example;
    pub use crate::nn::*;
    pub use crate::ops::*;
    pub use crate::*;
}

/// A narrow float as `f32`.
pub fn widened(operand: Operand) -> Operand {
    operand.widened()
}
