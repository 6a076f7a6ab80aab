//! The one rule for who runs a step.
//!
//! An *exchange* is a send to a stream that has no other step under way, and the blocking `recv` of
//! its output. The worker makes the steps, and each exchange in which the caller would have done
//! better counts as a [`Loss`]. After [`LOSSES`] of those with no win between them, the next
//! [`GRANTED_TURNS`] turns are left to the caller's `recv`, and then the count starts again.
//!
//! A call that wants a step and will not run it revokes the grant. So does the
//! [watcher](super::watcher), if the caller does not come.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// Two threads need a few exchanges to fall into step, and spin for each other.
const LOSSES: u32 = 16;
/// With this many, the worker's chances take a few hundredths of the time.
const GRANTED_TURNS: u32 = 8192;
/// Beside a step that takes longer, waking a thread costs next to nothing.
const LIGHT_EXCHANGE: Duration = Duration::from_micros(200);

/// Which exchanges count as a loss of the worker.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Loss {
    /// For a loop that was asked to wait on its device, or that is costly to launch.
    Never,
    /// If a thread had to be woken for a light step, which takes longer than launching the loop.
    /// That happens on one core, beside a busy process, among other streams, and after a pause.
    WakeupForLightStep,
    /// For a pool. The worker starts a step at the first input, so it splits a batch that one
    /// thread is still sending.
    Always,
}

/// The counts are only advice, so threads that share a pool may lose one another's updates.
pub(super) struct CallerTurns {
    when: Loss,
    losses: AtomicU32,
    turns_left: AtomicU32,
}

impl CallerTurns {
    pub fn new(when: Loss) -> Self {
        Self { when, losses: 0.into(), turns_left: 0.into() }
    }

    #[inline]
    pub fn are_granted(&self) -> bool {
        self.turns_left.load(Relaxed) > 0
    }

    /// Whether the turn that is due is the caller's.
    #[inline]
    pub fn take_one(&self) -> bool {
        self.turns_left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok()
    }

    /// It changes with each turn that is left to the caller.
    pub fn turns_left(&self) -> u32 {
        self.turns_left.load(Relaxed)
    }

    /// `since_wakeup` is how long the exchange went on after a thread first slept or had to be
    /// woken, if any did. Says whether this exchange has granted the turns.
    #[inline]
    pub fn note_exchange(&self, since_wakeup: Option<Duration>) -> bool {
        match (self.when, since_wakeup) {
            _ if self.are_granted() => return false,
            (Loss::Never, _) => return false,
            (Loss::WakeupForLightStep, None) => {
                clear(&self.losses);
                return false;
            }
            // That is a heavy step or a thread that was held up, and says nothing either way.
            (Loss::WakeupForLightStep, Some(time)) if time > LIGHT_EXCHANGE => {
                return false;
            }
            _ => {}
        }
        let has_lost = self.losses.fetch_add(1, Relaxed) + 1 >= LOSSES;
        if has_lost {
            clear(&self.losses);
            self.turns_left.store(GRANTED_TURNS, Relaxed);
        }
        has_lost
    }

    #[inline]
    pub fn revoke(&self) {
        clear(&self.losses);
        clear(&self.turns_left);
    }
}

/// A needless write would take the cache line from a loop that spins on it.
#[inline]
fn clear(count: &AtomicU32) {
    if count.load(Relaxed) != 0 {
        count.store(0, Relaxed);
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    /// Of some exchanges that the worker would make like these, the share that the caller makes.
    fn share_of_caller(when: Loss, since_wakeup: &[Option<u64>]) -> f64 {
        const EXCHANGES: usize = 100_000;
        let turns = CallerTurns::new(when);
        let mut own = 0;
        for micros in since_wakeup.iter().cycle().take(EXCHANGES) {
            if turns.take_one() {
                own += 1;
            } else {
                turns.note_exchange(micros.map(Duration::from_micros));
            }
        }
        f64::from(own) / EXCHANGES as f64
    }

    #[test]
    fn a_lone_streams_caller_steps_only_where_light_steps_keep_needing_a_wakeup() {
        let share = |exchanges| share_of_caller(Loss::WakeupForLightStep, exchanges);
        assert_eq!(share(&[None]), 0.0);
        assert_eq!(share(&[Some(8), Some(8), None]), 0.0);
        assert_eq!(share(&[Some(10_000)]), 0.0);
        assert!((0.99..1.0).contains(&share(&[Some(8), Some(8), Some(3000)])));
    }

    #[test]
    fn a_pools_caller_steps_whatever_the_steps_are_like() {
        assert!(share_of_caller(Loss::Always, &[None, Some(10_000)]) > 0.99);
        assert_eq!(share_of_caller(Loss::Never, &[Some(8)]), 0.0);
    }
}
