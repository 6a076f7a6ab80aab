//! Ctrl-C, and the signals by which a service manager or a closed terminal asks for the same.

use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

use anyhow::Result;

/// The first signal that came, or 0.
static SIGNAL: AtomicI32 = AtomicI32::new(0);

/// Calls `handler` on a thread of its own for each Ctrl-C. With `has_files` to finish or remove,
/// the first SIGTERM or SIGHUP counts as one too.
pub fn catch(has_files: bool, mut handler: impl FnMut() + Send + 'static) -> Result<()> {
    ctrlc::set_handler(move || {
        record(libc::SIGINT);
        handler();
    })?;
    for signal in [libc::SIGTERM, libc::SIGHUP].into_iter().filter(|_| has_files) {
        // SAFETY: `forward` does only what a signal handler may.
        unsafe {
            // `nohup` has asked for the signal to be ignored.
            if libc::signal(signal, libc::SIG_IGN) != libc::SIG_IGN {
                libc::signal(signal, forward as extern "C" fn(c_int) as libc::sighandler_t);
            }
        }
    }
    Ok(())
}

/// The exit status: as shells report a process that the signal ended, or 0 if none came.
pub fn status() -> u8 {
    match SIGNAL.load(SeqCst) {
        0 => 0,
        signal => 128 + signal as u8,
    }
}

fn record(signal: c_int) -> bool {
    SIGNAL.compare_exchange(0, signal, SeqCst, SeqCst).is_ok()
}

/// Only once, because `timeout` sends its signal twice and a second Ctrl-C means "give up".
extern "C" fn forward(signal: c_int) {
    if record(signal) {
        // SAFETY: `raise` is async-signal-safe.
        unsafe { libc::raise(libc::SIGINT) };
    }
}
