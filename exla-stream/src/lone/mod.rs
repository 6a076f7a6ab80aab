//! A stream with a loop of its own.
//!
//! The owner may touch the accumulator only while no turn is scheduled.

mod steps;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};

use crossbeam::utils::CachePadded;
use exla_core::container::Flat;
use exla_core::internal::{
    ArgumentList, Execute, Prepare, ProgramInterface, RunFailure, Spinner, invalid,
};
use exla_core::{Argument, Buffer, Error, Executable, Platform, Result};
use exla_hooks::internal::{HooksInternals, OnFailure, Router};
use parking_lot::Mutex;
use smallvec::SmallVec;

use self::steps::LoopState;
use crate::channel::Channel;
use crate::checks::{place_accumulator, place_constants, split_parameters};
use crate::driver::{Driver, IDLE_LIMIT, Loss, Policy, Scheduler, Turn, TurnThread, Workload};
use crate::owner::{Opened, Owner, StreamKind};
use crate::sites::CompiledLoop;
use crate::step::Structures;
use crate::{StreamOptions, StreamSignature};

pub(crate) struct LoneStream {
    pub channel: Channel,
    pub driver: Driver,
    pub compiled: CompiledLoop,

    /// The accumulator and then the constants. What the loop uses of them is on the device. Empty
    /// once they are lost.
    pub arguments: CachePadded<Mutex<ArgumentList>>,
    queue: CachePadded<Mutex<LoopState>>,

    /// The loop is on the device.
    is_running: AtomicBool,
    /// The owner wants the loop to leave when it is out of input.
    is_pausing: AtomicBool,
}

/// While it lives, the loop does not wait for input.
pub(crate) struct Pause<'a>(&'a AtomicBool);

impl LoneStream {
    pub fn open(
        executable: Executable,
        structures: Arc<Structures>,
        accumulator: Flat<Argument>,
        constants: Flat<Argument>,
        mut options: StreamOptions,
    ) -> Result<Opened> {
        let signature = Arc::new(StreamSignature::of_loop(executable.program())?);
        let hooks = std::mem::take(&mut options.hooks);
        // The first step would fail half way, and take the accumulator with it.
        hooks.check_answers(&executable.program().host_calls())?;
        let mut state = executable.argument_shardings().iter().zip(executable.result_shardings());
        if !state.all(|(before, after)| before.is_like(after)) {
            invalid!("the loop gives its state back divided in another way than it takes it");
        }
        let router = Router::new(&executable, hooks, on_failure(&executable))?;
        let device = executable.device().clone();
        let (mut channel, (producer, stepper, consumer)) =
            Channel::new(&device, structures, signature, router, &options)?;
        if executable.devices().len() > 1 && options.spin.is_none() {
            channel.spinner = Spinner::giving_way();
        }
        let mut arguments = place_accumulator(&executable, &channel, accumulator)?;
        arguments.extend(place_constants(&executable, &channel, constants)?);

        let policy = policy(&executable, &options, channel.spinner.clone());
        let stream = Arc::new_cyclic(|stream: &Weak<Self>| Self {
            driver: Driver::new(stream.clone(), &device, policy),
            queue: Mutex::new(LoopState::new(stepper, &channel, &executable)).into(),
            arguments: Mutex::new(arguments).into(),
            channel,
            compiled: CompiledLoop::new(executable),
            is_running: false.into(),
            is_pausing: false.into(),
        });
        for lock in stream.executable().locks() {
            lock.notify_when_wanted(stream.driver.scheduler.wakeup.clone());
        }
        Scheduler::admit_to_all(stream.executable().devices(), options.reserve)?;
        Ok((Owner { kind: StreamKind::Lone(stream), lease: None }, producer, consumer))
    }

    #[inline]
    pub fn executable(&self) -> &Executable {
        &self.compiled.executable
    }

    /// Stops the stream for good. The error carries the accumulator, unless that is lost.
    pub fn fail(&self, cause: Error, kept_accumulator: bool) -> Error {
        let accumulator = kept_accumulator.then(|| self.accumulator());
        self.channel.fail(cause, accumulator, || self.queue.lock().retire())
    }

    /// The accumulator between turns.
    pub fn accumulator(&self) -> Flat<Buffer> {
        let arguments = self.arguments.lock();
        let state = arguments.iter().take(self.executable().signature().results.len());
        self.channel.nested(state.cloned().filter_map(Argument::into_buffer))
    }

    /// Replaces the constants between turns.
    pub fn place_constants(&self, constants: Flat<Argument>) -> Result<()> {
        let (state, _) = split_parameters(self.executable());
        let placed = place_constants(self.executable(), &self.channel, constants)?;
        let mut arguments = self.arguments.lock();
        arguments.truncate(state.len());
        arguments.extend(placed);
        Ok(())
    }

    pub fn pause(&self) -> Pause<'_> {
        self.is_pausing.store(true, SeqCst);
        self.driver.scheduler.wakeup.notify();
        Pause(&self.is_pausing)
    }

    /// Lets the step under way end, and frees the device.
    pub fn halt(&self) {
        self.channel.halted.store(true, SeqCst);
        self.driver.scheduler.wakeup.notify();
        if self.channel.wait_to_leave(|| !self.is_running.load(SeqCst)) {
            self.arguments.lock().clear();
        }
        Scheduler::dismiss_from_all(self.executable().devices());
    }

    /// The devices must be held.
    fn run_loop(&self, thread: TurnThread) -> Result<(), RunFailure> {
        let executable = self.executable();
        let mut arguments = self.arguments.lock();
        let state_length = executable.signature().results.len();
        executable.donate_what_is_unshared(&mut arguments[..state_length], 0);
        let turn = Turn::new(&self.driver, thread, &self.compiled, self);
        // SAFETY: `place` checked the arguments and put them on this device. Only buffers with no
        // other holder are donated, and those are replaced or dropped below.
        let outcome = unsafe {
            executable.execute_with_lock_held(std::slice::from_ref(&arguments), Some(&turn))
        };
        if outcome.as_ref().is_err_and(|failure| failure.started) {
            arguments.clear();
        }
        let state = outcome?;
        arguments.iter_mut().zip(state).for_each(|(argument, buffer)| *argument = buffer.into());
        Ok(())
    }
}

impl Workload for LoneStream {
    fn driver(&self) -> &Driver {
        &self.driver
    }

    fn has_work(&self) -> bool {
        !self.channel.halted.load(SeqCst)
            && self.channel.failure.get().is_none()
            && self.queue.lock().has_input()
    }

    fn launch(&self, thread: TurnThread) {
        let _guards: SmallVec<[_; 1]> =
            self.executable().locks().map(|lock| lock.acquire()).collect();
        self.is_running.store(true, SeqCst);
        // The owner halts and then waits for `is_running`; we set that and then look, so one sees the other.
        if !self.channel.halted.load(SeqCst) {
            let run_failure = self.run_loop(thread).err();
            let kept_accumulator = run_failure.as_ref().is_none_or(|failure| !failure.started)
                && !self.channel.router.has_made_up();
            // A callback's own error says more than the plugin's report of it.
            let cause = self.channel.router.failure().cloned().or(run_failure.map(Error::from));
            if let Some(cause) = cause {
                self.fail(cause, kept_accumulator);
            }
        }
        self.is_running.store(false, SeqCst);
    }

    fn after_turn(&self) {
        self.channel.progress.notify();
    }

    fn fail_to_start(&self, cause: &Error) {
        self.fail(cause.clone(), true);
    }
}

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        self.0.store(false, SeqCst);
    }
}

fn policy(executable: &Executable, options: &StreamOptions, spinner: Spinner) -> Policy {
    let is_on_cpu = executable.device().platform() == Platform::Cpu;
    let is_cheap_to_launch = is_on_cpu && executable.devices().len() == 1;
    let is_asked_to_stay = options.reserve || options.spin.is_some_and(|spin| !spin.is_zero());
    Policy {
        time_slice: options.time_slice,
        spinner,
        // The CPU's devices share the plugin's threads, so no reservation keeps one of those.
        idle_limit: if options.reserve && !is_on_cpu { None } else { Some(IDLE_LIMIT) },
        worker_loses: if is_cheap_to_launch && !is_asked_to_stay {
            Loss::WakeupForLightStep
        } else {
            Loss::Never
        },
    }
}

/// A loop ends its step after a hook has failed. With several devices it must end it in any case,
/// since the others would wait for the one that has left.
pub(crate) fn on_failure(executable: &Executable) -> OnFailure {
    match executable.devices() {
        [_] => OnFailure::AbortIfUnanswered,
        _ => OnFailure::FinishRun,
    }
}
