//! The second layer: the plugin's handles as owned values. No other code names `pjrt_sys`.
//!
//! Nothing here checks what it is given, or knows of locks and caches. A buffer or an executable
//! does not keep its client alive, so whoever holds one must hold the [`RawClient`] too.

mod buffer;
mod client;
pub(crate) mod cores;
pub(crate) mod cuda;
mod element;
mod environment;
mod executable;
mod exit;
pub(crate) mod ffi;
mod fork;
mod imports;
mod launch;
mod plugin;
mod toolkit;

use std::ffi::c_char;

pub(crate) use buffer::{BufferHandle, RawBuffer};
pub use client::MemoryUsage;
pub(crate) use client::{ClientOption, MemoryPool, RawClient, RawDevice};
pub(crate) use environment::XLA_FLAGS;
pub use executable::MemoryPlan;
pub(crate) use executable::{ONLY_TENSORS, RawExecutable};
pub(crate) use launch::Launch;
pub use plugin::Plugin;
pub(crate) use plugin::fingerprint;

/// # Safety
/// `start` points at `len` values that stay unchanged for `'a`, or `len` is 0.
#[inline]
pub(crate) unsafe fn slice<'a, T>(start: *const T, len: usize) -> &'a [T] {
    // SAFETY: the caller vouches for the memory; C may give null for an empty array.
    if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start, len) } }
}

/// # Safety
/// As for [`slice()`].
unsafe fn text(start: *const c_char, len: usize) -> String {
    // SAFETY: the caller's duty is the same.
    String::from_utf8_lossy(unsafe { slice(start.cast(), len) }).into_owned()
}
