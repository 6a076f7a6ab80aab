//! Spinning before a sleep, for as long as it pays.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// On one core, the thread that we wait for cannot run while we spin.
static SEVERAL_CORES: LazyLock<bool> =
    LazyLock::new(|| std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1));

/// Spins for a bounded time, and skips most of its chances while spins keep failing, as they do
/// beside a heavy step or on a crowded machine.
#[derive(Clone, Debug)]
pub struct Spinner {
    limit: Duration,
    adaptive: bool,
    gives_way: bool,
    misses: u32,
    skips: u32,
}

impl Default for Spinner {
    /// The limit outlasts a sleeping peer's wake-up, or two sleepers would never spin again.
    fn default() -> Self {
        let limit = if *SEVERAL_CORES { Duration::from_micros(50) } else { Duration::ZERO };
        Self { limit, adaptive: true, gives_way: false, misses: 0, skips: 0 }
    }
}

impl Spinner {
    /// Spins for this long every time.
    pub fn fixed(limit: Duration) -> Self {
        Self { limit, adaptive: false, gives_way: false, misses: 0, skips: 0 }
    }

    /// For threads that may outnumber the cores: between two looks, it lets any other thread run.
    pub fn giving_way() -> Self {
        Self { gives_way: true, ..Self::fixed(Duration::from_micros(200)) }
    }

    /// Whether `ready` came to hold within the limit, and before the deadline.
    #[inline]
    pub fn spin(&mut self, deadline: Option<Instant>, mut ready: impl FnMut() -> bool) -> bool {
        const POLLS_PER_CLOCK_READ: usize = 64;
        const FORGIVEN_MISSES: u32 = 3;
        if ready() {
            return true;
        }
        if self.skips > 0 || self.limit.is_zero() {
            self.skips = self.skips.saturating_sub(1);
            return false;
        }
        let mut start = None;
        loop {
            for _ in 0..if self.gives_way { 1 } else { POLLS_PER_CLOCK_READ } {
                if self.gives_way {
                    std::thread::yield_now()
                } else {
                    std::hint::spin_loop()
                }
                if ready() {
                    self.misses = 0;
                    return true;
                }
            }
            let now = Instant::now();
            if now - *start.get_or_insert(now) >= self.limit
                || deadline.is_some_and(|deadline| now >= deadline)
            {
                break;
            }
        }
        if self.adaptive {
            self.misses = (self.misses + 1).min(FORGIVEN_MISSES + 6);
            self.skips = (1 << self.misses.saturating_sub(FORGIVEN_MISSES)) - 1;
        }
        false
    }
}
