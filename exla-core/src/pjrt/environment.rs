//! The two settings that XLA takes from the environment alone. It reads each once, so each is there
//! only for that moment.

use std::ffi::{CString, c_char};
use std::sync::LazyLock;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::Mutex;

/// The user's flags. XLA reads the variable once, so a later change must not change a cache's key either.
pub(crate) static XLA_FLAGS: LazyLock<String> = LazyLock::new(|| {
    let flags = std::env::var_os("XLA_FLAGS").unwrap_or_default();
    std::fs::read_to_string(&flags).unwrap_or_else(|_| flags.to_string_lossy().into_owned())
});

unsafe extern "C" {
    /// C's list of variables, which ends with null.
    safe static environ: AtomicPtr<*const c_char>;
}

/// Keeps a plugin from logging its progress, which would fill standard error at the first compile.
pub(super) fn load_quietly<T>(load: impl FnOnce() -> T) -> T {
    const VARIABLE: &str = "TF_CPP_MIN_LOG_LEVEL";
    match std::env::var(VARIABLE) {
        Ok(_) => load(),
        Err(_) => with_variable(VARIABLE, "1", load),
    }
}

/// Left to itself, a CPU plugin aborts when a device comes a minute late to a collective operation.
pub(super) fn start_patiently<T>(start_first_client: impl FnOnce() -> T) -> T {
    // Of two values for a flag, the later one holds.
    let flags = format!("--xla_cpu_collective_call_terminate_timeout_seconds=-1 {}", *XLA_FLAGS);
    with_variable("XLA_FLAGS", &flags, start_first_client)
}

/// `setenv` may free the list while another thread reads it. So another list takes its place for
/// the moment, and both stay valid for good.
fn with_variable<T>(name: &str, value: &str, work: impl FnOnce() -> T) -> T {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    let original = environ.load(SeqCst);
    let Ok(entry) = CString::new(format!("{name}={value}")) else { return work() };

    // The first entry of a name is the one that is found.
    let mut longer = vec![entry.into_raw().cast_const()];
    if !original.is_null() {
        // SAFETY: the list is read up to its null. Whoever changes it must ensure that no thread reads it.
        let entries = (0..).map(|index| unsafe { original.add(index).read() });
        longer.extend(entries.take_while(|entry| !entry.is_null()));
    }
    longer.push(std::ptr::null());
    let longer = longer.leak().as_mut_ptr();

    environ.store(longer, SeqCst);
    let outcome = work();
    // If the plugin has set a variable meanwhile, its list stays.
    let _ = environ.compare_exchange(longer, original, SeqCst, SeqCst);
    outcome
}
