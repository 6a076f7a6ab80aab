//! Serves a running loop's calls to the host, on whichever thread XLA makes them from.
//!
//! A loop calls at three sites, round and round: *go on?*, then *input*, then *output*. A
//! [gated](crate::gate) loop gets the input with the answer. The loop waits in one place only, at
//! "go on?", and leaves the device when the answer is no. Any other call is a hook of the step.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Instant;

use exla_core::internal::{
    Abort, CallFrame, Copier, DeviceAccess, Execute, Handler, Spinner, Storage,
};
use exla_core::{Error, Result};
use parking_lot::Mutex;

use super::barrier::Barrier;
use super::{Driver, TurnThread};
use crate::gate::Gate;
use crate::sites::{CompiledLoop, answer};

/// Where a turn's steps get their inputs, and where their outputs go. `device` is the position of
/// the one that calls among the loop's devices.
pub(crate) trait Steps: Sync {
    /// Whether an input is waiting.
    fn has_input(&self) -> bool;

    /// Whether the loop should leave, rather than wait for an input.
    fn wants_to_leave(&self) -> bool;

    /// Chooses the inputs of the next step. Says whether there are any that this loop may take.
    fn begin_step(&self) -> bool;

    /// Gives those inputs to the program.
    fn write_inputs(&self, device: usize, writer: InputWriter<'_>) -> Result<()>;

    /// Copies the step's outputs out of the program.
    fn read_outputs(&self, device: usize, frame: &CallFrame<'_>) -> Result<()>;

    /// Lets the owners receive those outputs.
    fn end_step(&self);

    /// Serves a hook or a host call.
    fn call_back(&self, frame: &CallFrame<'_>) -> Result<(), Abort>;

    /// Records why the run has to end here.
    fn abort(&self, cause: Error) -> Abort;

    /// As [`Handler::on_failed_kernel`].
    fn on_failed_kernel(&self, cause: &Error, row: Option<usize>) -> bool;
}

/// The results of the call that fetches a step's inputs.
pub(crate) struct InputWriter<'a> {
    copier: &'a Copier,
    frame: &'a CallFrame<'a>,
    gate: Option<&'a Gate>,
}

/// One launch of a loop.
pub(crate) struct Turn<'a, S> {
    driver: &'a Driver,
    compiled: &'a CompiledLoop,
    steps: &'a S,
    /// For a loop on several devices.
    barrier: Option<Barrier>,
    /// What a turn on the worker needs in order to stay. A caller's has none.
    stay: Option<Stay>,
    // The loop's calls come one after another, so these two need no ordering of their own.
    has_asked: AtomicBool,
    /// A step has begun, and has not been ended.
    is_in_step: AtomicBool,
}

struct Stay {
    began: Instant,
    spinner: Mutex<Spinner>,
}

impl<'a, S: Steps> Turn<'a, S> {
    /// The devices must be held.
    #[inline]
    pub fn new(
        driver: &'a Driver,
        thread: TurnThread,
        compiled: &'a CompiledLoop,
        steps: &'a S,
    ) -> Self {
        let devices = compiled.executable.devices().len();
        let stay = || Stay { began: Instant::now(), spinner: driver.policy.spinner.clone().into() };
        Self {
            driver,
            compiled,
            steps,
            barrier: (devices > 1).then(|| Barrier::new(devices)),
            stay: (thread == TurnThread::Worker).then(stay),
            has_asked: false.into(),
            is_in_step: false.into(),
        }
    }

    #[inline]
    fn answer_go_on(&self, device: usize, frame: &CallFrame<'_>) -> Result<()> {
        let goes_on = match &self.barrier {
            Some(barrier) => barrier.agree(|| self.decide())?,
            None => self.decide(),
        };
        let copier = self.copier(device);
        match &self.compiled.gate {
            None => copier.write(frame, [answer(goes_on)]),
            Some(_) if goes_on => self.give_inputs(device, frame),
            Some(gate) => gate.close(copier, frame),
        }
    }

    /// Ends the last step, and waits until it is clear whether there is another.
    #[inline]
    fn decide(&self) -> bool {
        self.end_step();
        let is_first_step = !self.has_asked.load(Relaxed);
        self.has_asked.store(true, Relaxed);
        let may_stay = self.stay.as_ref().is_some_and(|stay| {
            if !self.steps.has_input() {
                self.wait_for_input(stay);
            }
            !self.others_wait() || stay.began.elapsed() < self.driver.policy.time_slice
        });
        let goes_on = (is_first_step || may_stay) && self.steps.begin_step();
        self.is_in_step.store(goes_on, Relaxed);
        goes_on
    }

    /// Spins and then sleeps, until there is an input or a reason to leave.
    #[inline]
    fn wait_for_input(&self, stay: &Stay) {
        let Self { driver, steps, .. } = *self;
        let has_news = || {
            steps.has_input()
                || steps.wants_to_leave()
                || self.others_wait()
                || driver.caller_turns.are_granted()
        };
        if !stay.spinner.lock().spin(None, has_news) {
            let deadline = driver.policy.idle_limit.map(|limit| Instant::now() + limit);
            driver.is_asleep.store(true, SeqCst);
            driver.scheduler.wakeup.wait(deadline, has_news);
            driver.is_asleep.store(false, SeqCst);
        }
    }

    /// Whether anything else wants the worker, or one of the loop's devices.
    #[inline]
    fn others_wait(&self) -> bool {
        self.driver.scheduler.has_queued()
            || self.compiled.executable.locks().any(|lock| lock.is_wanted())
    }

    #[inline]
    fn give_inputs(&self, device: usize, frame: &CallFrame<'_>) -> Result<()> {
        self.ensure_in_step()?;
        let gate = self.compiled.gate.as_ref();
        self.steps.write_inputs(device, InputWriter { copier: self.copier(device), frame, gate })
    }

    #[inline]
    fn take_outputs(&self, device: usize, frame: &CallFrame<'_>) -> Result<()> {
        // A gated loop comes here on its way out too.
        if self.compiled.gate.is_some() && !self.is_in_step.load(Relaxed) {
            return Ok(());
        }
        self.ensure_in_step()?;
        self.steps.read_outputs(device, frame)?;
        if self.compiled.step_ends_with_output {
            self.end_step();
        }
        Ok(())
    }

    #[inline]
    fn end_step(&self) {
        if self.is_in_step.load(Relaxed) {
            self.is_in_step.store(false, Relaxed);
            self.steps.end_step();
        }
    }

    /// A dump may hold any program.
    #[inline]
    fn ensure_in_step(&self) -> Result<()> {
        if self.is_in_step.load(Relaxed) {
            return Ok(());
        }
        Err(Error::Program("the program transfers outside a step of its stream".into()))
    }

    #[inline]
    fn copier(&self, device: usize) -> &Copier {
        self.compiled.executable.devices()[device].copier()
    }
}

impl<S: Steps> Handler for Turn<'_, S> {
    fn call(&self, frame: &CallFrame<'_>) -> Result<(), Abort> {
        let flags = self.compiled.flags;
        let abort = |cause| self.steps.abort(cause);
        let outcome = match frame.flag().zip(self.compiled.executable.calling_device(frame)) {
            Some((flag, device)) if flag == flags.go_on => {
                self.answer_go_on(device, frame).map_err(abort)
            }
            Some((flag, device)) if flag == flags.input => {
                self.give_inputs(device, frame).map_err(abort)
            }
            Some((flag, device)) if flag == flags.output => {
                self.take_outputs(device, frame).map_err(abort)
            }
            _ => self.steps.call_back(frame),
        };
        if let (Err(Abort), Some(barrier)) = (&outcome, &self.barrier) {
            barrier.abandon();
        }
        outcome
    }

    fn on_failed_kernel(&self, cause: &Error, row: Option<usize>) -> bool {
        self.steps.on_failed_kernel(cause, row)
    }
}

impl InputWriter<'_> {
    /// `inputs` are those that the step uses.
    #[inline]
    pub fn write<'i>(self, inputs: impl IntoIterator<Item = &'i Storage>) -> Result<()> {
        match self.gate {
            Some(gate) => gate.open(self.copier, self.frame, inputs),
            None => self.copier.write(self.frame, inputs),
        }
    }
}
