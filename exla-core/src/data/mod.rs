//! The first layer: all that needs no plugin.

pub(crate) mod callback;
pub(crate) mod check;
pub mod container;
mod error;
pub mod files;
pub mod hlo;
pub(crate) mod interface;
pub mod json;
pub mod limits;
pub(crate) mod message;
mod platform;
pub(crate) mod program;
mod queued;
pub(crate) mod repair;
pub(crate) mod sharding;
mod value;
pub(crate) mod writer;

pub use container::{Argument, Arguments, Container, Deferred, Donate, Lazy};
pub use error::{BoxError, Error, InFile, Refused, Result, RunFailure, check_count, check_limit};
pub use half::{bf16, f16};
pub use num_complex::{Complex32, Complex64};
pub use platform::Platform;
pub use queued::{QueuedInputs, stream_failed};
pub use sharding::Sharding;
pub(crate) use value::DeviceMemory;
pub use value::{
    Arena, Buffer, Dims, Element, ElementType, F8E4M3Fn, F8E5M2, Scalar, Storage, Tensor,
    TensorView, TensorViewMut, Typespec, probe_memory, raw_bytes,
};

pub(crate) use crate::invalid;
