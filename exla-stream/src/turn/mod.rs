//! A *turn*: one stay of a stream's loop on its device. It is launched by the thread that the
//! device's streams share, or by a caller that waits for it, and is served on whichever thread XLA
//! calls the host from.
//!
//! The loop waits in one place only: between steps, where it asks whether to take another. Told to
//! stop, it returns the accumulator as buffers. The next turn donates them, which copies nothing.

mod in_team;

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use exla_core::internal::{
    Abort, CallFrame, DeviceAccess, Execute, Handler, Prepare, ProgramInterface, RunFailure,
    Spinner, leave_core,
};
use exla_core::{Error, Executable, Platform, Result, Typespec};
use smallvec::SmallVec;

use crate::device_streams::{IDLE_STAY, Queued, Runner, Start};
use crate::outbox::Outbox;
use crate::port::Port;
use crate::resident::Resident;
use crate::ring::{Leftovers, Packet, Stepper, release_large};
use crate::sites::answer;
use crate::team::Team;

/// The loop's own state.
pub(crate) struct Loop {
    stepper: Stepper,
    pub spinner: Spinner,
    outbox: Outbox,
    /// What each replica gives after a step.
    handed_over: Arc<[Typespec]>,
    /// With several devices: the outputs of each replica, until all have ended the step.
    of_replicas: Vec<(Outbox, Packet)>,
    /// A step has begun, and its output is not published yet.
    in_step: bool,
    /// The last step that began will give no output.
    has_spoilt_step: bool,
    has_stepped: bool,
    /// When the turn should make way for others. A caller's turn ends after one step, and has none.
    slice_began: Option<Instant>,
}

impl Loop {
    pub fn new(stepper: Stepper, port: &Port, executable: &Executable) -> Self {
        let replicas = executable.program().replicas();
        let handed_over = port.signature.handed_over(executable.program(), &[]);
        let staged = if executable.devices().len() > 1 { replicas } else { 0 };
        Self {
            of_replicas: (0..staged)
                .map(|_| (Outbox::new(handed_over.len()), Packet::new()))
                .collect(),
            stepper,
            spinner: port.spinner.clone(),
            outbox: Outbox::new(handed_over.len()),
            handed_over: handed_over.into(),
            in_step: false,
            has_spoilt_step: false,
            has_stepped: false,
            slice_began: None,
        }
    }

    pub fn retire(&mut self) -> Leftovers {
        self.stepper.retire(self.in_step || self.has_spoilt_step)
    }
}

impl Resident {
    /// The stream is scheduled, and nobody else has its turn.
    #[inline]
    pub fn run_turn(self: &Arc<Self>, runner: Runner) {
        if runner == Runner::Worker
            && let Some(core) = self.core_to_avoid.take()
        {
            // This fails if there is no other core, and the trial then shows as much.
            let _ = leave_core(core as usize);
        }
        if self.can_step() {
            self.take_turn(runner);
        }
        if self.port.schedule.end_turn(|| self.can_step()) {
            self.device_streams.submit(Queued::Stream(self.clone()), Start::Now);
        }
        self.port.progress.notify();
    }

    fn can_step(&self) -> bool {
        !self.port.halted.load(SeqCst)
            && self.port.failure.get().is_none()
            && self.looping.lock().stepper.has_input()
    }

    fn take_turn(&self, runner: Runner) {
        let _guards: SmallVec<[_; 1]> =
            self.executable.locks().map(|lock| lock.acquire()).collect();
        self.running.store(true, SeqCst);
        // The owner halts and then waits for `running`; we set that and then look, so one sees the other.
        if !self.port.halted.load(SeqCst) {
            let run_failure = self.launch(runner).err();
            let kept_accumulator = run_failure.as_ref().is_none_or(|failure| !failure.started)
                && !self.port.router.has_made_up();
            // A callback's own error says more than the plugin's report of it.
            let cause = self.port.router.failure().cloned().or(run_failure.map(Error::from));
            if let Some(cause) = cause {
                self.fail(cause, kept_accumulator);
            }
        }
        self.running.store(false, SeqCst);
    }

    fn launch(&self, runner: Runner) -> Result<(), RunFailure> {
        let mut looping = self.looping.lock();
        looping.has_stepped = false;
        looping.slice_began = (runner == Runner::Worker).then(Instant::now);
        drop(looping);
        self.team.iter().for_each(Team::begin_turn);

        let mut arguments = self.arguments.lock();
        let state_length = self.executable.signature().results.len();
        self.executable.donate_what_is_unshared(&mut arguments[..state_length], 0);
        // SAFETY: `place` checked the arguments and put them on this device. Only buffers with no
        // other holder are donated, and those are replaced or dropped below.
        let outcome = unsafe {
            self.executable.execute_with_lock_held(std::slice::from_ref(&arguments), Some(self))
        };
        if outcome.as_ref().is_err_and(|failure| failure.started) {
            arguments.clear();
        }
        let state = outcome?;
        arguments.iter_mut().zip(state).for_each(|(argument, buffer)| *argument = buffer.into());
        Ok(())
    }

    /// Waits until it is clear whether the loop should take another step, and says so.
    #[inline]
    fn go_on(&self, looping: &mut Loop) -> bool {
        self.publish(looping);
        let Self { port, device_streams, .. } = self;
        let others_wait =
            || device_streams.others_wait(&port.device) || self.is_another_device_wanted();
        let must_stop = || port.halted.load(SeqCst) || port.router.failure().is_some();
        let mut overstays = looping.has_stepped;
        if let Some(slice_began) = looping.slice_began {
            let stepper = &looping.stepper;
            let is_clear =
                || stepper.has_input() || others_wait() || must_stop() || self.pausing.load(SeqCst);
            // The CPU's devices share the plugin's threads, so no reservation keeps one of those.
            let may_stay = self.reserved && port.device.platform() != Platform::Cpu;
            let limit = if may_stay { None } else { Some(IDLE_STAY) };
            device_streams.wait_between_steps(&mut looping.spinner, limit, is_clear);
            overstays = overstays && others_wait() && slice_began.elapsed() >= self.time_slice;
        }
        looping.in_step = looping.stepper.has_input() && !must_stop() && !overstays;
        looping.has_stepped = true;
        looping.stepper.prefetch();
        looping.in_step
    }

    #[inline]
    fn is_another_device_wanted(&self) -> bool {
        self.team.is_some() && self.executable.locks().any(|lock| lock.is_wanted())
    }

    /// Lets the owner receive the output of the step under way, if there is one.
    #[inline]
    fn publish(&self, looping: &mut Loop) {
        if std::mem::take(&mut looping.in_step) {
            looping.has_spoilt_step = self.port.is_spoilt();
            if !looping.has_spoilt_step {
                looping.stepper.finish();
                self.port.progress.notify();
            }
        }
    }

    /// `handed_over` is what one replica has given.
    #[inline]
    fn note_status(&self, handed_over: &Packet) {
        let program = self.executable.program();
        if let Some(status) = handed_over.last().filter(|_| program.has_checks()) {
            self.port.note_status(program, status.bytes());
        }
    }

    #[inline]
    fn answer_go_on(&self, frame: &CallFrame<'_>) -> Result<()> {
        let looping = &mut *self.looping.lock();
        let copier = self.port.device.copier();
        match (&self.gate, self.go_on(looping)) {
            (None, goes_on) => copier.write(frame, [answer(goes_on)]),
            (Some(gate), false) => gate.close(copier, frame),
            (Some(gate), true) => {
                let (input, _) = current_step(&mut looping.stepper, looping.in_step)?;
                gate.open(copier, frame, &*input)?;
                release_large(input);
                Ok(())
            }
        }
    }

    #[inline]
    fn give_input(&self, frame: &CallFrame<'_>) -> Result<()> {
        let looping = &mut *self.looping.lock();
        let (input, _) = current_step(&mut looping.stepper, looping.in_step)?;
        self.port.device.copier().write(frame, &*input)?;
        release_large(input);
        Ok(())
    }

    #[inline]
    fn take_output(&self, frame: &CallFrame<'_>) -> Result<()> {
        let looping = &mut *self.looping.lock();
        // A gated loop comes here on its way out too.
        if self.gate.is_some() && !looping.in_step {
            return Ok(());
        }
        let (_, output) = current_step(&mut looping.stepper, looping.in_step)?;
        looping.outbox.receive(output, self.port.device.copier(), frame, &looping.handed_over)?;
        self.note_status(output);
        // Where there are hooks, whoever receives an output may count on their having run.
        if self.executable.hook_names().is_empty() {
            self.publish(looping);
        }
        Ok(())
    }
}

impl Handler for Resident {
    fn on_failed_kernel(&self, cause: &Error, _row: Option<usize>) -> bool {
        self.port.router.survives_failed_kernel(cause)
    }

    fn call(&self, frame: &CallFrame<'_>) -> Result<(), Abort> {
        if let Some(team) = &self.team {
            return self.serve_in_team(team, frame).inspect_err(|_| team.disband());
        }
        let outcome = match frame.flag() {
            Some(flag) if flag == self.flags.go_on => self.answer_go_on(frame),
            Some(flag) if flag == self.flags.input => self.give_input(frame),
            Some(flag) if flag == self.flags.output => self.take_output(frame),
            _ => return self.port.router.serve(frame, &[]),
        };
        outcome.map_err(|error| self.port.router.fail(error))
    }
}

/// The input of the step under way, and the place for its output.
#[inline]
fn current_step(stepper: &mut Stepper, in_step: bool) -> Result<(&mut Packet, &mut Packet)> {
    match stepper.current() {
        Some(packets) if in_step => Ok(packets),
        _ => Err(Error::Program("the program transfers outside a step of its stream".into())),
    }
}
