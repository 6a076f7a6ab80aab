//! Gives all the devices of a loop the same answer to "go on?".
//!
//! The last device to ask decides, while the others wait. So a step has ended everywhere before its
//! output is given out, and a hook that fails on one device stops all at the same step.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use exla_core::internal::{Signal, Spinner};
use exla_core::{Error, Result};

/// A device that has not asked by then has failed to start.
const TIME_TO_START: Duration = Duration::from_secs(60);

pub(super) struct Barrier {
    size: usize,
    /// The devices that wait for the next answer.
    asking: AtomicUsize,
    /// How many answers this turn has had.
    answers: AtomicUsize,
    goes_on: AtomicBool,
    /// A device has left the run, and will not ask again.
    is_abandoned: AtomicBool,
    decided: Signal,
}

impl Barrier {
    /// For one turn on this many devices.
    pub fn new(size: usize) -> Self {
        Self {
            size,
            asking: 0.into(),
            answers: 0.into(),
            goes_on: false.into(),
            is_abandoned: false.into(),
            decided: Signal::default(),
        }
    }

    /// Waits for all the devices, of which the last calls `decide`.
    pub fn agree(&self, decide: impl FnOnce() -> bool) -> Result<bool> {
        let round = self.answers.load(SeqCst);
        if self.asking.fetch_add(1, SeqCst) + 1 == self.size {
            self.asking.store(0, SeqCst);
            self.goes_on.store(decide(), SeqCst);
            self.answers.store(round + 1, SeqCst);
            self.decided.notify();
        }
        let is_over = || self.answers.load(SeqCst) > round || self.is_abandoned.load(SeqCst);
        Spinner::giving_way().spin(None, is_over);
        while !self.decided.wait((round == 0).then(|| Instant::now() + TIME_TO_START), is_over) {
            // With none asking, the last has come, and is waiting for an input.
            if self.asking.load(SeqCst) > 0 {
                self.abandon();
            }
        }
        if self.is_abandoned.load(SeqCst) {
            return Err(Error::Invalid("one of the stream's devices has left its loop".into()));
        }
        // It changes only when this device has asked again.
        Ok(self.goes_on.load(SeqCst))
    }

    pub fn abandon(&self) {
        self.is_abandoned.store(true, SeqCst);
        self.decided.notify();
    }
}
