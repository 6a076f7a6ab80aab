//! What exla's other crates need, and its users must not have. The `exla` crate exports none of it.

pub use crate::exported::{ExportedStep, StepImporter, step_of_loop};
pub use crate::pool::PoolInternals;
pub use crate::pool::source::{PoolSource, SlotMove, StepSignature};
pub use crate::step::{LoopSource, Structures, pool_source, step_from_source};
pub use crate::update::{CompileUpdate, CompiledUpdate, UpdateInSlot};
pub use crate::wrap::compile_loop;
