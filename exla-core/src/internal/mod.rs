//! What exla's other crates need, and its users must not have. The `exla` crate exports none of it.
//!
//! It may change in any release, which is why those crates depend on one exact version of this one.

pub mod methods;

pub use crate::data::callback::{ensure_may_wait, in_callback, run_callback};
pub use crate::data::check::{CHECK_ATTRIBUTE, STATUS_ATTRIBUTE};
pub use crate::data::container::argument::ArgumentData;
pub use crate::data::hlo;
pub use crate::data::interface::{FlagTable, HookSite, IS_ALIVE, Site};
pub use crate::data::message::{Message, MessagePart, fingerprint_of};
pub use crate::data::program::MainFunction;
pub use crate::data::writer::{
    HOOK_TARGET, KERNEL_ATTRIBUTE, KERNEL_SYMBOL_PREFIX, Origin, Partitioner,
    ROW_KERNEL_SYMBOL_PREFIX, SHARD_KERNEL_SYMBOL_PREFIX, TRACED_MODULE, Transfer, Type, Value,
    Values, Writer, dictionary, list, manual_attributes, quoted, sharding_text, without_origins,
};
pub use crate::data::{RunFailure, Storage, probe_memory};
pub use crate::pjrt::cores::{current_core, leave_core};
pub use crate::pjrt::ffi::{Abort, CallFrame, Handler};
pub use crate::runtime::device::{Copier, DriverCalls, PerDevice};
pub use crate::runtime::evictable::Evictable;
pub use crate::runtime::executable::{ArgumentList, ResultList};
pub use crate::runtime::kernel::builtin;
pub use crate::runtime::processes::Transport;
pub use crate::runtime::server::call::run_on_server;
pub use crate::runtime::server::job::RunJob;
pub use crate::runtime::server::pending::pending;
pub use crate::runtime::sync::{DeviceLock, Signal, Spinner, Task, Worker, primitives, unblock};
pub use crate::{impl_leaf, invalid};
