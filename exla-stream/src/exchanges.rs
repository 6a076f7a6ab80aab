//! Times a lone stream's *exchanges*, and starts their steps where its [`Pace`] wants them. An
//! exchange is a send with no other step under way, and the blocking receive of its output.

use std::sync::Arc;
use std::time::{Duration, Instant};

use exla_core::internal::{Spinner, current_core};
use exla_core::{Container, Platform, Result, Tensor};

use crate::Receiver;
use crate::device_streams::Start;
use crate::owner::{Home, Owner};
use crate::pace::Pace;
use crate::resident::Resident;

pub(crate) struct Exchanges {
    resident: Arc<Resident>,
    pace: Pace,
    under_way: Option<Exchange>,
}

struct Exchange {
    /// How long the send took, if that was timed.
    sending: Option<Duration>,
    /// The loop was not on the device.
    was_launched: bool,
}

impl Exchanges {
    /// Nothing, for a stream whose steps are always left to a loop.
    pub fn of(owner: &Owner) -> Option<Self> {
        match &owner.home {
            Home::Alone(resident)
                if !resident.always_stays
                    && resident.team.is_none()
                    && owner.device.platform() == Platform::Cpu =>
            {
                Some(Self { resident: resident.clone(), pace: Pace::new(), under_way: None })
            }
            _ => None,
        }
    }

    /// `is_alone` says that no other step is under way. `spinner` is the receiver's.
    #[inline]
    pub fn send(
        &mut self,
        is_alone: bool,
        spinner: &mut Spinner,
        push: impl FnOnce(Start) -> Result<()>,
    ) -> Result<()> {
        if self.under_way.take().is_some() {
            self.pace.caller_did_not_wait();
            self.resident.start_deferred_turn();
        }
        if !is_alone {
            return push(Start::Now);
        }
        let was_launched = !self.resident.port.schedule.is_scheduled();
        let start = if self.pace.caller_steps() { Start::Deferred } else { Start::Now };
        if was_launched && start == Start::Now {
            self.give_the_loop_its_best_chance(spinner);
        }
        let began = self.pace.wants_timing().then(Instant::now);
        push(start)?;
        self.under_way =
            Some(Exchange { sending: began.map(|began| began.elapsed()), was_launched });
        Ok(())
    }

    #[inline]
    pub fn recv<O: Container<Tensor>>(&mut self, receiver: &mut Receiver<O>) -> Result<O> {
        let Some(Exchange { sending, was_launched }) = self.under_way.take() else {
            return receiver.recv();
        };
        let timer = sending.map(|sending| (sending, Instant::now()));
        let output = receiver.recv()?;

        let was_deferred = self.pace.caller_steps();
        let took_turn = std::mem::take(&mut receiver.took_turn);
        if was_deferred && !took_turn {
            self.pace.caller_did_not_wait();
        } else if let Some((sending, began)) = timer {
            self.pace.note(sending + began.elapsed(), was_launched);
            if self.pace.caller_steps() && !was_deferred {
                self.send_the_loop_away();
            }
        }
        Ok(output)
    }

    /// The loop is off the device.
    fn give_the_loop_its_best_chance(&mut self, spinner: &mut Spinner) {
        self.resident.core_to_avoid.store(current_core().map(|core| core as u32));
        if self.pace.begins_trial() {
            // Both sides have learned not to spin, and two that sleep would lose any trial.
            let fresh = &self.resident.port.spinner;
            self.resident.looping.lock().spinner = fresh.clone();
            *spinner = fresh.clone();
        }
    }

    /// It is out of input, so it leaves at once, unless its thread is held up by something else.
    fn send_the_loop_away(&self) {
        const PATIENCE: Duration = Duration::from_millis(10);
        let _pause = self.resident.pause();
        let port = &self.resident.port;
        port.progress.wait(Some(Instant::now() + PATIENCE), || !port.schedule.is_scheduled());
    }
}
