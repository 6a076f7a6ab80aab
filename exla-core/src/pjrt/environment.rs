//! Keeps a plugin from logging its progress, which would fill standard error at the first compile.
//!
//! XLA reads the level from the environment while it is loaded, and has no other way to set it.

use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};

const VARIABLE: &str = "TF_CPP_MIN_LOG_LEVEL";
const WARNINGS_AND_WORSE: &CStr = c"TF_CPP_MIN_LOG_LEVEL=1";

unsafe extern "C" {
    /// C's list of variables, which ends with null.
    safe static environ: AtomicPtr<*const c_char>;
}

/// Runs `load` with that variable set, unless the user has set it.
///
/// `setenv` may free the list while another thread reads it. So a longer list takes its place for
/// the moment, and both stay valid for good.
pub(super) fn while_loading<T>(load: impl FnOnce() -> T) -> T {
    let original = environ.load(SeqCst);
    if std::env::var_os(VARIABLE).is_some() || original.is_null() {
        return load();
    }
    // SAFETY: the list is read up to its null. Whoever changes it must ensure that no thread reads it.
    let entries = (0..).map(|index| unsafe { original.add(index).read() });
    let mut longer: Vec<_> = entries.take_while(|entry| !entry.is_null()).collect();
    longer.extend([WARNINGS_AND_WORSE.as_ptr(), std::ptr::null()]);
    let longer = longer.leak().as_mut_ptr();

    environ.store(longer, SeqCst);
    let loaded = load();
    // If the plugin has set a variable meanwhile, its list stays.
    let _ = environ.compare_exchange(longer, original, SeqCst, SeqCst);
    loaded
}
