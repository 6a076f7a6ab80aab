//! Lets a process exit while a plugin is at work.
//!
//! `exit` runs a plugin's static destructors while its threads go on, and they then crash. Waiting
//! for them is no answer, because a run may never end. So the destructors must not run:
//!
//! - Those that the plugin registers as it loads are older than our handler, which therefore runs
//!   first. If a client is still open, it ends the process there.
//! - Those that the plugin registers later, on first use of a static, would run before our handler.
//!   They are never registered.

use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use super::imports;
use crate::data::{Result, invalid};

/// The number of open clients, with [`EXITING`] added once the destructors may be running.
static OPEN_CLIENTS: AtomicUsize = AtomicUsize::new(0);
const EXITING: usize = 1 << (usize::BITS - 1);

unsafe extern "C" {
    /// Names this program, or the library that holds this code, to the C runtime.
    static __dso_handle: *mut c_void;
    fn __cxa_finalize(owner: *mut c_void);
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// While one of these exists, a plugin may be at work.
pub(super) struct OpenClient(());

impl OpenClient {
    pub fn new() -> Result<Self> {
        let before = OPEN_CLIENTS.fetch_add(1, SeqCst);
        let counted = Self(());
        if before & EXITING != 0 {
            invalid!("cannot start a client: the process is exiting");
        }
        Ok(counted)
    }
}

impl Drop for OpenClient {
    fn drop(&mut self) {
        OPEN_CLIENTS.fetch_sub(1, SeqCst);
    }
}

/// Call this right after loading a plugin, with any address inside it.
pub(super) fn guard(inside_plugin: usize) {
    let replacement = forget_destructor as *const c_void;
    // SAFETY: the replacement has the signature of `__cxa_atexit`, and plugins stay loaded.
    if let Err(error) = unsafe { imports::redirect(inside_plugin, c"__cxa_atexit", replacement) } {
        tracing::warn!("exiting during a run may crash in this plugin: {error}");
    }
    // SAFETY: the handler ignores its argument.
    if unsafe { on_exit(leave_if_busy, std::ptr::null_mut()) } != 0 {
        tracing::warn!("exiting during a run may crash: no exit handler could be registered");
    }
}

extern "C" fn forget_destructor(_: *mut c_void, _: *mut c_void, _: *mut c_void) -> c_int {
    0
}

extern "C" fn leave_if_busy(status: c_int, _: *mut c_void) {
    let open_clients = OPEN_CLIENTS.fetch_or(EXITING, SeqCst) & !EXITING;
    if open_clients == 0 {
        return;
    }
    // SAFETY: these are the steps that `exit` would take next, less other libraries' destructors.
    unsafe {
        // The program's own `atexit` handlers still run. Null would mean everybody's.
        if !__dso_handle.is_null() {
            __cxa_finalize(__dso_handle);
        }
        libc::fflush(std::ptr::null_mut());
        libc::_exit(status)
    }
}
