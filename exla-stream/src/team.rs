//! Gives all the devices of a stream the same answer to "go on?".
//!
//! The last device to ask decides, while the others wait. So a step has ended everywhere before its
//! output is given out, and a hook that fails on one device stops all at the same step.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use exla_core::internal::{Signal, Spinner, invalid};
use exla_core::{Error, Executable, Result};

/// A device that has not asked by then has failed to start.
const TIME_TO_START: Duration = Duration::from_secs(60);

pub(crate) struct Team {
    size: usize,
    /// The devices that wait for the next answer.
    asking: AtomicUsize,
    /// How many answers this turn has had.
    answers: AtomicUsize,
    goes_on: AtomicBool,
    /// A device has left the run, and will not ask again.
    is_disbanded: AtomicBool,
    decided: Signal,
}

impl Team {
    /// None for a loop on one device.
    pub fn of(executable: &Executable) -> Result<Option<Self>> {
        let size = executable.devices().len();
        let mut state = executable.argument_shardings().iter().zip(executable.result_shardings());
        if !state.all(|(before, after)| before.is_like(after)) {
            invalid!("the loop gives its state back divided in another way than it takes it");
        }
        Ok((size > 1).then(|| Self {
            size,
            asking: 0.into(),
            answers: 0.into(),
            goes_on: false.into(),
            is_disbanded: false.into(),
            decided: Signal::default(),
        }))
    }

    /// No device is in the loop.
    pub fn begin_turn(&self) {
        self.answers.store(0, SeqCst);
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
        let is_over = || self.answers.load(SeqCst) > round || self.is_disbanded.load(SeqCst);
        Spinner::giving_way().spin(None, is_over);
        while !self.decided.wait((round == 0).then(|| Instant::now() + TIME_TO_START), is_over) {
            // With none asking, the last has come, and is waiting for an input.
            if self.asking.load(SeqCst) > 0 {
                self.disband();
            }
        }
        if self.is_disbanded.load(SeqCst) {
            return Err(Error::Invalid("one of the stream's devices has left its loop".into()));
        }
        // It changes only when this device has asked again.
        Ok(self.goes_on.load(SeqCst))
    }

    pub fn disband(&self) {
        self.is_disbanded.store(true, SeqCst);
        self.decided.notify();
    }
}
