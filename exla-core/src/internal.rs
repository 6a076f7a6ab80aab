//! All that exla's other crates take from this one beyond its public API. The `exla` crate exports none of it.
//!
//! It may change in any release, which is why those crates depend on one exact version of this one.

// Checks of input, and errors.
pub use crate::data::interface::{Describe, check_range};
pub use crate::data::{InFile, RunFailure, check_count, check_limit, probe_memory, stream_failed};
pub use crate::invalid;

// Values.
pub use crate::data::container::argument::{ArgumentData, ArgumentParts};
pub use crate::data::{Storage, raw_bytes};
pub use crate::impl_leaf;

// Writing StableHLO: for tracing, and for the loop around a step.
pub use crate::data::check::{CHECK_ATTRIBUTE, STATUS_ATTRIBUTE};
pub use crate::data::writer::{
    HOOK_TARGET, KERNEL_ATTRIBUTE, KERNEL_NUMBERS_ATTRIBUTE, KERNEL_SYMBOL_PREFIX, Origin,
    Partitioner, ROW_KERNEL_SYMBOL_PREFIX, SHARD_KERNEL_SYMBOL_PREFIX, TRACED_MODULE,
    TRANSFER_TARGET, Transfer, Type, Value, Values, Writer, dictionary, integers, list,
    manual_attributes, quoted, sharding_text, without_origins,
};

// Reading programs.
pub use crate::data::hlo;
pub use crate::data::interface::{FlagTable, HookSite, IS_ALIVE, Site};
pub use crate::data::program::{MainFunction, ProgramInterface, hook_name_in};
pub use crate::runtime::client::{ProgramReader, client_of};
pub use crate::runtime::executable::{footprint, hlo_of, unoptimized};

// Running them.
pub use crate::runtime::device::{DeviceAccess, PerDevice, Upload};
pub use crate::runtime::evictable::Evictable;
pub use crate::runtime::executable::{ArgumentList, Execute, Prepare, ResultList};
pub use crate::runtime::server::call::run_on_server;
pub use crate::runtime::server::job::RunJob;
pub use crate::runtime::server::pending::pending;

// Serving their calls to the host.
pub use crate::data::callback::{ensure_may_wait, in_callback, run_callback};
pub use crate::pjrt::ffi::{Abort, CallFrame, Handler};
pub use crate::runtime::device::Copier;
pub use crate::runtime::kernel::{BuiltIn, KernelBodies};

// Messages between processes.
pub use crate::data::message::{Message, MessagePart, fingerprint_of};
pub use crate::runtime::processes::{Messaging, Transport};

// Threads.
pub use crate::pjrt::cores::{current_core, leave_core};
pub use crate::runtime::sync::{Signal, Spinner, Task, Worker, primitives, unblock};

// Files and JSON: for the command line and the server.
pub use crate::data::files::{
    AtomicFile, TensorWriter, is_dump, load_group, read_program_or_dump, remove_partial_files,
};
pub use crate::data::json;
#[cfg(feature = "store")]
pub use crate::runtime::store::publish_at;

// Testing for a GPU without one.
pub use crate::runtime::client::described_gpus;
pub use crate::runtime::device::DriverCalls;
