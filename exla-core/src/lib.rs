//! Clients, tensors, programs and executables on a PJRT plugin.
//!
//! Most programs want the `exla` crate, which re-exports what is meant for users. This one has
//! three layers, and each uses only those before it:
//!
//! 1. `data` needs no plugin: tensors, containers, files, and reading and writing StableHLO.
//! 2. `pjrt` turns the plugin's handles into owned values. No other code names `pjrt_sys`.
//! 3. `runtime` has the client, the device lock, dumps, caches, stores and the compute server.

mod data;
#[doc(hidden)]
pub mod internal;
mod pjrt;
mod runtime;

pub use data::interface::{Delivery, Parameter, Signature};
pub use data::program::Program;
pub use data::{
    Arena, Argument, Arguments, BoxError, Buffer, Complex32, Complex64, Container, Deferred, Dims,
    Donate, Element, ElementType, Error, F8E4M3Fn, F8E5M2, Lazy, Platform, QueuedInputs, Refused,
    Result, Scalar, Sharding, Tensor, TensorView, TensorViewMut, Typespec, bf16, container, f16,
    limits,
};
pub use pjrt::{MemoryPlan, MemoryUsage, Plugin};
pub use runtime::cache::{CacheUsage, CompileStats, DiskCache};
pub use runtime::client::{Client, ClientBuilder};
pub use runtime::device::{Device, FreeMemory};
pub use runtime::executable::{DumpInfo, Executable, Target};
pub use runtime::install::Pinned;
pub use runtime::kernel::{
    CpuBody, CudaBody, CudaCall, CudaEmulator, CudaLaunch, KernelCall, KernelSignature, Threads,
};
pub use runtime::processes::Processes;
pub use runtime::profile::{OperationTime, Profile, Profiler};
pub use runtime::server::pending::Pending;
pub use runtime::server::{self, Server};
#[cfg(feature = "store")]
pub use runtime::store;
pub use runtime::sync::block_on;

/// Tensor files: `.npy`, `.npz` and `.safetensors`.
pub mod files {
    pub use crate::data::files::{StoredTensor, TensorFile, checkpoint_parts, load_for, save};
}
