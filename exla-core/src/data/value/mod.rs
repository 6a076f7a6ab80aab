//! Element types, typespecs and tensors.

mod arena;
mod buffer;
mod element;
mod float8;
#[cfg(feature = "ndarray")]
mod ndarray;
mod scalar;
mod storage;
mod tensor;
mod typespec;
mod view;
mod view_mut;

pub use arena::Arena;
pub use buffer::Buffer;
pub(crate) use buffer::DeviceMemory;
pub use element::{Element, ElementType};
pub use float8::{F8E4M3Fn, F8E5M2};
pub use scalar::Scalar;
pub use storage::{Storage, probe_memory};
pub use tensor::Tensor;
pub use typespec::{Dims, Typespec};
pub use view::TensorView;
pub use view_mut::{TensorViewMut, raw_bytes};
