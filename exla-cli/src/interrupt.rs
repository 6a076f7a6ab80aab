//! Ctrl-C, and the signals by which a service manager or a closed terminal asks for the same.
//!
//! A signal ends the process and leaves no partial file, unless a command has asked to hear of the
//! first one, so that it can finish.

use std::ffi::c_int;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use anyhow::Result;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

/// `timeout` sends its signal twice at once, which must not count as a second request.
const ECHO: Duration = Duration::from_millis(250);

/// The first signal that came, or 0.
static SIGNAL: AtomicI32 = AtomicI32::new(0);
static LISTENER: OnceLock<Listener> = OnceLock::new();
/// While there is one, Ctrl-C calls it and does nothing else.
static DIVERSION: Mutex<Option<Box<dyn Fn() + Send>>> = Mutex::new(None);

struct Listener {
    has_files: bool,
    stop: Box<dyn Fn() + Send + Sync>,
}

pub fn install() -> Result<()> {
    // `nohup` has asked for its signal to be ignored, and so has a script for a background job's Ctrl-C.
    let is_in_background = is_ignored(SIGINT);
    let wanted = [SIGINT, SIGTERM, SIGHUP]
        .into_iter()
        .filter(|&signal| signal == SIGINT || !is_ignored(signal));
    let mut signals = Signals::new(wanted)?;
    std::thread::Builder::new().name("exla-signals".into()).spawn(move || {
        let mut first_at: Option<Instant> = None;
        for signal in &mut signals {
            if signal == SIGINT
                && let Some(diversion) = &*DIVERSION.lock().expect("no holder panics")
            {
                diversion();
                continue;
            }
            let listener = LISTENER.get().filter(|listener| signal == SIGINT || listener.has_files);
            if listener.is_none() && signal == SIGINT && is_in_background {
                continue;
            }
            let _ = SIGNAL.compare_exchange(0, signal, SeqCst, SeqCst);
            match (listener, first_at) {
                (Some(listener), None) => {
                    first_at = Some(Instant::now());
                    (listener.stop)();
                }
                (Some(_), Some(first_at)) if signal != SIGINT && first_at.elapsed() < ECHO => {}
                (Some(_), Some(_)) => give_up(),
                (None, _) => {
                    exla_core::internal::remove_partial_files();
                    let _ = signal_hook::low_level::emulate_default_handler(signal);
                }
            }
        }
    })?;
    Ok(())
}

/// Calls `stop` for the first Ctrl-C. With `has_files` to finish, SIGTERM and SIGHUP count too.
pub fn listen(has_files: bool, stop: impl Fn() + Send + Sync + 'static) {
    LISTENER.get_or_init(|| Listener { has_files, stop: Box::new(stop) });
}

/// Makes each Ctrl-C call `instead`, until what this returns is dropped.
#[cfg(feature = "models")]
pub fn divert(instead: impl Fn() + Send + 'static) -> impl Sized {
    *DIVERSION.lock().expect("no holder panics") = Some(Box::new(instead));
    scopeguard::guard((), |()| *DIVERSION.lock().expect("no holder panics") = None)
}

/// Ends the process at once, with the status of the signal.
pub fn give_up() -> ! {
    exla_core::internal::remove_partial_files();
    signal_hook::low_level::exit(status().into())
}

/// Whether a signal came that no person is there to repeat.
pub fn is_terminating() -> bool {
    matches!(SIGNAL.load(SeqCst), SIGTERM | SIGHUP)
}

/// The exit status: as shells report a process that the signal ended, or 0 if none came.
pub fn status() -> u8 {
    match SIGNAL.load(SeqCst) {
        0 => 0,
        signal => 128 + signal as u8,
    }
}

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and without a new one the call only reads the old.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}
