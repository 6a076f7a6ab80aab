//! Notices that the process is a fork of the one that started a client. Only the forking thread
//! comes along, so whatever needs one of the plugin's would wait for ever.

use std::sync::Once;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

static FORKS: AtomicUsize = AtomicUsize::new(0);

/// The process in which something was made.
#[derive(Clone, Copy)]
pub(super) struct Process(usize);

impl Process {
    pub fn current() -> Self {
        extern "C" fn count_fork() {
            FORKS.fetch_add(1, Relaxed);
        }
        static WATCH: Once = Once::new();
        // SAFETY: the handler only adds to an atomic.
        WATCH.call_once(|| unsafe {
            libc::pthread_atfork(None, None, Some(count_fork));
        });
        Self(FORKS.load(Relaxed))
    }

    /// Whether this is no longer the process that runs, but one that it was forked from.
    #[inline]
    pub fn is_parent(self) -> bool {
        self.0 != FORKS.load(Relaxed)
    }
}
