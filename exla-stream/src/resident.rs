//! A stream with a loop of its own, and the owner's side of scheduling it.
//!
//! The owner may touch the accumulator only while the stream is not scheduled.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use crossbeam::atomic::AtomicCell;
use crossbeam::utils::CachePadded;
use exla_core::container::Flat;
use exla_core::internal::{ArgumentList, Execute, ProgramInterface, Spinner};
use exla_core::{Argument, Buffer, Error, Executable, Result};
use exla_hooks::internal::{HooksInternals, OnFailure, Router};
use parking_lot::Mutex;

use crate::checks::{place_accumulator, place_constants, split_parameters};
use crate::device_streams::{DeviceStreams, Queued, Runner, Start};
use crate::gate::Gate;
use crate::owner::{Home, Opened, Owner};
use crate::port::Port;
use crate::sites::LoopFlags;
use crate::step::Structures;
use crate::team::Team;
use crate::turn::Loop;
use crate::{StreamOptions, StreamSignature};

pub(crate) struct Resident {
    pub port: Port,
    pub executable: Executable,
    pub flags: LoopFlags,
    pub gate: Option<Gate>,
    pub device_streams: Arc<DeviceStreams>,
    /// For a loop on several devices.
    pub team: Option<Team>,
    pub time_slice: Duration,
    pub reserved: bool,
    /// Its options ask for a loop that waits on the device, whatever that costs.
    pub always_stays: bool,

    /// The accumulator and then the constants. What the loop uses of them is on the device. Empty
    /// once they are lost.
    pub arguments: CachePadded<Mutex<ArgumentList>>,
    pub looping: CachePadded<Mutex<Loop>>,

    /// The loop is on the device.
    pub running: AtomicBool,
    /// The owner wants the loop to stop when it is out of input.
    pub pausing: AtomicBool,
    /// The owner's core, when it launches the loop for an exchange. The system likes to wake a thread on
    /// the core of its waker, and leaves it there for longer than a trial of the loop lasts.
    pub core_to_avoid: AtomicCell<Option<u32>>,
}

/// While it lives, the loop does not wait for input.
pub(crate) struct Pause<'a>(&'a AtomicBool);

impl Resident {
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
        let team = Team::of(&executable)?;
        let router = Router::new(&executable, hooks, on_failure(&executable))?;
        let device = executable.device().clone();
        let (mut port, (feeder, stepper, drain)) =
            Port::new(&device, structures, signature, router, &options)?;

        if team.is_some() && options.spin.is_none() {
            port.spinner = Spinner::giving_way();
        }
        let mut arguments = place_accumulator(&executable, &port, accumulator)?;
        arguments.extend(place_constants(&executable, &port, constants)?);
        let device_streams = DeviceStreams::of(&device);
        for lock in executable.locks() {
            lock.notify_when_wanted(device_streams.bell.clone());
        }

        let resident = Arc::new(Self {
            looping: Mutex::new(Loop::new(stepper, &port, &executable)).into(),
            arguments: Mutex::new(arguments).into(),
            flags: LoopFlags::in_table(executable.program().flags()),
            gate: Gate::of_loop(executable.program()),
            device_streams,
            team,
            time_slice: options.time_slice,
            reserved: options.reserve,
            always_stays: options.reserve || options.spin.is_some_and(|spin| !spin.is_zero()),
            port,
            executable,
            running: false.into(),
            pausing: false.into(),
            core_to_avoid: AtomicCell::new(None),
        });
        DeviceStreams::admit_to_all(resident.executable.devices(), options.reserve)?;
        Ok((Owner { home: Home::Alone(resident), seat: None }, feeder, drain))
    }

    /// Stops the stream for good. The error carries the accumulator, unless that is lost.
    pub fn fail(&self, cause: Error, kept_accumulator: bool) -> Error {
        let accumulator = kept_accumulator.then(|| self.accumulator());
        self.port.fail(cause, accumulator, || self.looping.lock().retire())
    }

    /// The accumulator between turns.
    pub fn accumulator(&self) -> Flat<Buffer> {
        let arguments = self.arguments.lock();
        let state = arguments.iter().take(self.executable.signature().results.len());
        self.port.nested(state.cloned().filter_map(Argument::into_buffer))
    }

    /// Replaces the constants between turns.
    pub fn place_constants(&self, constants: Flat<Argument>) -> Result<()> {
        let (state, _) = split_parameters(&self.executable);
        let placed = place_constants(&self.executable, &self.port, constants)?;
        let mut arguments = self.arguments.lock();
        arguments.truncate(state.len());
        arguments.extend(placed);
        Ok(())
    }

    pub fn pause(&self) -> Pause<'_> {
        self.pausing.store(true, SeqCst);
        self.device_streams.bell.notify();
        Pause(&self.pausing)
    }

    #[inline]
    pub fn announce_input(self: &Arc<Self>, start: Start) {
        if self.port.schedule.announce_input(&self.device_streams.bell) {
            self.device_streams.submit(Queued::Stream(self.clone()), start);
        }
    }

    #[inline]
    pub fn take_deferred_turn(self: &Arc<Self>) -> bool {
        let is_ours = self.device_streams.claim(Arc::as_ptr(self).cast()).is_some();
        if is_ours {
            self.run_turn(Runner::Caller);
        }
        is_ours
    }

    #[inline]
    pub fn start_deferred_turn(self: &Arc<Self>) {
        if let Some(turn) = self.device_streams.claim(Arc::as_ptr(self).cast()) {
            self.device_streams.submit(turn, Start::Now);
        }
    }

    /// Lets the step under way end, and frees the device.
    pub fn halt(self: &Arc<Self>) {
        self.port.halted.store(true, SeqCst);
        drop(self.device_streams.claim(Arc::as_ptr(self).cast()));
        self.device_streams.bell.notify();
        if self.port.wait_to_leave(|| !self.running.load(SeqCst)) {
            self.arguments.lock().clear();
        }
        DeviceStreams::dismiss_from_all(self.executable.devices());
    }
}

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        self.0.store(false, SeqCst);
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
