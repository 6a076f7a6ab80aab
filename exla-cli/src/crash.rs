//! Turns a crash of the plugin into a message that names the program, and status 1.

use std::ffi::c_int;
use std::path::Path;
use std::sync::OnceLock;

const SIGNALS: [(c_int, &str); 6] = [
    (libc::SIGABRT, "SIGABRT"),
    (libc::SIGBUS, "SIGBUS"),
    (libc::SIGFPE, "SIGFPE"),
    (libc::SIGILL, "SIGILL"),
    (libc::SIGSEGV, "SIGSEGV"),
    (libc::SIGTRAP, "SIGTRAP"),
];

/// Written beforehand, because a signal handler may not allocate.
static MESSAGES: OnceLock<[(c_int, String); SIGNALS.len()]> = OnceLock::new();

/// The first call names the suspects.
pub fn blame(programs: &[impl AsRef<Path>]) {
    let names: Vec<_> = programs.iter().map(|path| path.as_ref().to_string_lossy()).collect();
    let suspects = names.join(" or ");
    let message = |(signal, name)| {
        let advice = "the program is malformed, or meets a fault of XLA's";
        (signal, format!("error: {suspects}: the plugin crashed ({name}); {advice}\n"))
    };
    MESSAGES.get_or_init(|| SIGNALS.map(message));
    for (signal, _) in SIGNALS {
        // SAFETY: zeros are a valid `sigaction`, and `report` does only what a signal handler may.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = report as extern "C" fn(c_int) as libc::sighandler_t;
            // The compiler may have run out of stack. Rust's threads have a spare one.
            action.sa_flags = libc::SA_ONSTACK;
            libc::sigaction(signal, &raw const action, std::ptr::null_mut());
        }
    }
}

extern "C" fn report(signal: c_int) {
    exla_core::internal::remove_partial_files();
    for (_, message) in MESSAGES.get().into_iter().flatten().filter(|(known, _)| *known == signal) {
        // SAFETY: the message lives for good.
        unsafe { libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len()) };
    }
    // SAFETY: this ends the process, and runs nothing more in it.
    unsafe { libc::_exit(1) }
}
