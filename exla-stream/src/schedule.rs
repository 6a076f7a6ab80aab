//! Decides who queues a stream for its next turn: a sender, or the turn that is ending.
//!
//! A stream is *scheduled* from the moment it is queued until a turn has ended with no input waiting.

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

    /// For a sender that has just pushed an input: wakes the loop, and says whether to queue it.
    #[inline]
    pub fn announce_input(&self, bell: &Signal) -> bool {
        // Its fence also puts the push before the load below; `end_turn` has the other half.
        bell.notify();
        !self.is_scheduled() && !self.0.swap(true, SeqCst)
    }

    /// At the end of a turn: says whether to queue the stream again.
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
