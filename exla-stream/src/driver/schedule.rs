//! Decides who starts the next turn, so that exactly one does: a sender, or the turn that is ending.
//!
//! A loop is *scheduled* from then until a turn has ended with no input waiting. A pool uses the same
//! for each of its streams, to put it into the batch once.

use exla_core::internal::Signal;
use exla_core::internal::primitives::atomic::Ordering::SeqCst;
use exla_core::internal::primitives::atomic::{AtomicBool, fence};

#[derive(Default)]
pub(crate) struct Schedule(AtomicBool);

impl Schedule {
    #[inline]
    pub fn is_scheduled(&self) -> bool {
        self.0.load(SeqCst)
    }

    /// For a sender that has just pushed an input: wakes the loop, and says whether to start a turn.
    #[inline]
    pub fn announce_input(&self, wakeup: &Signal) -> bool {
        // Its fence also puts the push before the load below; `end_turn` has the other half.
        wakeup.notify();
        !self.is_scheduled() && !self.0.swap(true, SeqCst)
    }

    /// At the end of a turn: says whether to start another.
    pub fn end_turn(&self, can_step: impl Fn() -> bool) -> bool {
        if can_step() {
            return true;
        }
        self.0.store(false, SeqCst);
        // A sender that still saw it scheduled has pushed its input by now.
        fence(SeqCst);
        can_step() && !self.0.swap(true, SeqCst)
    }
}
