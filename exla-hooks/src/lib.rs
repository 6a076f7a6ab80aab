//! Hooks, host calls and lazy transfers: the ways in which a running program calls Rust closures.
//!
//! Each is a custom call in the program. It carries a number, its flag, and the executable's flag
//! table says what that means. Closures and data belong to one run, so an executable holds none.
//! Most programs want the `exla` crate.

mod background;
mod callback;
mod check;
mod exchange;
mod hooks;
#[doc(hidden)]
pub mod internal;
mod messages;
mod once;
mod router;
mod run;
mod whole;

pub use callback::{BackgroundCallback, Callback, HookCall, HookOutcome};
pub use hooks::{Hooks, WithHooks};
pub use run::{ExecutableWithHooks, Run};
