//! Waiting, waking and taking turns, for the crates that are built on this one.

mod callback;
mod lock;
mod signal;
mod spin;
mod worker;

pub use callback::{ensure_may_wait, in_callback, panic_text, run_callback};
pub(crate) use lock::RESERVED;
pub use lock::{DeviceLock, Turn};
pub use signal::{Signal, block_on};
pub use spin::Spinner;
pub use worker::{Task, Worker};
