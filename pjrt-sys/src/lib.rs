//! The PJRT and XLA FFI C APIs, loaded at run time.
//!
//! This crate mirrors the C headers and decides nothing. [`Api::load`] opens a plugin, and
//! [`Api::call`] is the one way into it. Most programs want the `exla` crate instead.

mod api;
mod error;

#[allow(missing_docs, non_camel_case_types, non_snake_case, non_upper_case_globals)]
#[allow(clippy::all, clippy::undocumented_unsafe_blocks)]
mod types {
    include!("generated/types.rs");
}

pub use api::{Api, Call, Version};
pub use error::{CallError, LoadError};
pub use types::*;
