//! The streams of a pool that have an input, and so take part in its next step.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use exla_core::internal::Storage;

use super::{BatchedPool, Member};
use crate::driver::drop_guarded;
use crate::ring::Stepper;

/// It lasts from one turn to the next.
#[derive(Default)]
pub(super) struct Batch {
    /// Each is scheduled, and has an input.
    pub active: Vec<Arc<Member>>,
    /// Those whose callbacks have failed. They get their accumulators when the loop has stopped.
    pub failing: Vec<Arc<Member>>,
    /// For each row of the step under way, its stream's position among the active ones.
    pub member_of_row: Vec<usize>,
    /// Where the inputs of all rows are put together, one tensor after another.
    pub inputs: Vec<Storage>,
}

impl Batch {
    /// Adds the streams that are ready, and removes those that must not step.
    pub fn refresh(&mut self, pool: &BatchedPool) {
        let earlier = self.active.len();
        pool.take_ready(&mut self.active);
        // A sender that was held up may announce an input that has been stepped since.
        let has_no_input = |member: &mut Arc<Member>| {
            let stays = member.stays_active(&member.queue.lock().0);
            if !stays {
                member.channel.progress.notify();
            }
            !stays
        };
        self.active.extract_if(earlier.., has_no_input).for_each(drop_guarded);

        let cannot_step = |member: &mut Arc<Member>| {
            let channel = &member.channel;
            channel.halted.load(SeqCst)
                || channel.failure.get().is_some()
                || channel.router.failure().is_some()
        };
        for member in self.active.extract_if(.., cannot_step) {
            match member.channel.halted.load(SeqCst) || member.channel.failure.get().is_some() {
                true => drop_guarded(member),
                false => self.failing.push(member),
            }
        }
    }

    /// Lets the owners receive the outputs of the step under way.
    pub fn publish_outputs(&mut self) {
        let leaves = |member: &mut Arc<Member>| {
            let (stepper, _) = &mut *member.queue.lock();
            if !member.channel.is_spoiled() {
                member.is_in_step.store(false, Relaxed);
                stepper.finish();
            }
            let stays = member.stays_active(stepper);
            member.channel.progress.notify();
            !stays
        };
        for member in self.active.extract_if(.., leaves) {
            if let Some(last_hold) = Arc::into_inner(member) {
                drop_guarded(last_hold);
            }
        }
    }
}

impl Member {
    /// Takes it off its own schedule if it has no input. One that has failed stays, so that its owner waits to be told.
    fn stays_active(&self, stepper: &Stepper) -> bool {
        self.channel.router.failure().is_some() || self.schedule.end_turn(|| stepper.has_input())
    }
}
