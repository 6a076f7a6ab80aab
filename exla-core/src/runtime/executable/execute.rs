//! One run: taking the devices, gathering the operands, launching and waiting.
//!
//! A run has always ended when these functions return. That is what lets a handler borrow from the
//! caller, and what makes every `Buffer` ready.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use easy_ext::ext;
use parking_lot::MutexGuard;
use smallvec::SmallVec;

use super::inbox::Inbox;
use super::{ArgumentList, Executable};
use crate::data::container::argument::ArgumentData;
use crate::data::interface::Delivery;
use crate::data::program::ProgramInterface;
use crate::data::{Buffer, Error, Platform, Result, RunFailure, probe_memory};
use crate::pjrt::ffi::{CallFrame, Callees, Handler, RunContext};
use crate::pjrt::{BufferHandle, Launch, RawBuffer};
use crate::runtime::device::{Device, DeviceAccess};
use crate::runtime::kernel::KernelRun;
use crate::runtime::sync::{DeviceGuard, DeviceLock};

/// The results from one device.
pub type ResultList = SmallVec<[Buffer; 2]>;

/// The operands of all devices, and what must be held while the run reads them.
#[derive(Default)]
struct Operands<'a> {
    handles: SmallVec<[BufferHandle; 8]>,
    /// The positions that the program could write over, and must not.
    undonated: SmallVec<[i64; 4]>,
    uploads: SmallVec<[RawBuffer; 2]>,
    inbox: Option<MutexGuard<'a, Inbox>>,
}

/// Runs an executable on arguments that are prepared.
#[ext(Execute)]
pub impl Executable {
    /// Takes the devices and runs. Returns the results of one device after another.
    ///
    /// # Safety
    /// `lists` has passed [`prepare`](super::Prepare::prepare), and once the run has started, the donated
    /// buffers in it are not used again.
    #[inline]
    unsafe fn execute(
        &self,
        lists: &[ArgumentList],
        handler: Option<&dyn Handler>,
    ) -> Result<ResultList, RunFailure> {
        // Every run takes its devices in the same order, so no two wait for each other.
        let mut guards = SmallVec::<[DeviceGuard<'_>; 1]>::new();
        if let Some(lock) = self.multi_device_lock() {
            // A stream that has reserved one of the devices may be holding it.
            self.devices().iter().try_for_each(|device| device.ensure_usable("run a program"))?;
            guards.push(lock.acquire());
        }
        for device in self.devices() {
            guards.push(device.acquire("run a program")?);
        }
        // SAFETY: the caller's duty is the same.
        unsafe { self.execute_with_lock_held(lists, handler) }
    }

    /// Like [`execute`](Self::execute), on devices that the caller holds.
    ///
    /// # Safety
    /// As for that.
    unsafe fn execute_with_lock_held(
        &self,
        lists: &[ArgumentList],
        handler: Option<&dyn Handler>,
    ) -> Result<ResultList, RunFailure> {
        let _span = tracing::trace_span!("run").entered();
        let compiled = &*self.0.compiled;
        let connection = &self.device().connection;
        let client = &connection.client;
        let devices = compiled.devices.len();
        let has_several_devices = devices > 1;
        // A forked process can run only what runs on the calling thread: a light program on one CPU.
        let is_forked = client.is_forked();
        if is_forked
            && (has_several_devices
                || client.platform != Platform::Cpu
                || connection.is_stuck.load(Relaxed))
        {
            return Err(Error::Forked("run a program").into());
        }
        // The CPU plugins take the donated buffers first, and find out only then that memory is short.
        if let Some(bytes) = self.0.bytes_to_probe {
            probe_memory(bytes)?;
        }
        let mut operands = Operands::default();
        self.gather(lists, &mut operands)?;

        let kernels = KernelRun {
            kernels: &compiled.kernels,
            threads: connection.kernel_threads,
            has_other_devices: has_several_devices,
            host: handler,
            clock: compiled.profiler.as_ref().map(|profiler| profiler.clock(self.device().id())),
            failure: OnceLock::new(),
        };
        let callees = Callees { host: handler, kernels: &kernels };
        let mut context = None;
        if handler.is_some() || !compiled.kernels.is_empty() || kernels.clock.is_some() {
            context = Some(RunContext::new(client.plugin, &callees, has_several_devices)?);
        }
        let launch = Launch {
            devices,
            operands: &operands.handles,
            undonated: &operands.undonated,
            context: context.as_ref(),
        };
        // SAFETY: the operands were checked. They and the context outlive the wait, or are leaked.
        let running = match unsafe { compiled.raw.launch(launch) } {
            Ok(running) => running,
            Err(error) => {
                if has_several_devices {
                    abandon(context, operands, lists);
                } else {
                    // The failure to launch says more.
                    let _ = self.end_transfers();
                }
                return Err(failure_to_launch(error, &kernels, lists));
            }
        };
        if is_forked && !running.has_ended() {
            connection.is_stuck.store(true, Relaxed);
            abandon(context, operands, lists);
            return Err(RunFailure { error: Error::Forked("run a heavy program"), started: true });
        }

        let shardings = &self.0.results;
        let mut results = ResultList::new();
        results.reserve(shardings.len() * devices);
        let mut statuses = SmallVec::<[_; 1]>::new();
        // A status comes last, and has no sharding.
        let status = self.0.has_status.then_some(None);
        let of_device =
            |device| shardings.iter().map(Some).chain(status).map(move |it| (device, it));
        let mut expected = compiled.devices.iter().flat_map(of_device);
        let outcome =
            running.wait(|raw| match expected.next().expect("`new` has counted the results") {
                (device, Some(sharding)) => {
                    results.push(device.adopt(raw, sharding.shard().clone()))
                }
                (_, None) => statuses.push(raw),
            });
        let outcome = outcome.and(self.end_transfers());
        let review = |()| statuses.iter().try_for_each(|status| self.review(status, handler));
        match kernels.failure.get().cloned().or_else(|| outcome.and_then(review).err()) {
            None if lists.len() < devices => Ok(self.join_results(results)),
            None => Ok(results),
            Some(error) => Err(RunFailure { error, started: true }),
        }
    }

    /// All that a run must hold, in the order in which everyone takes them.
    #[inline]
    fn locks(&self) -> impl Iterator<Item = &DeviceLock> {
        self.multi_device_lock().into_iter().chain(self.devices().iter().map(Device::lock))
    }

    /// Which of its devices makes this call, if the plugin says.
    #[inline]
    fn calling_device(&self, frame: &CallFrame<'_>) -> Option<usize> {
        if let [_] = self.devices() {
            return Some(0);
        }
        let ordinal = frame.device_ordinal()?;
        self.devices().iter().position(|device| device.raw().ordinal == ordinal)
    }

    /// Whether one run takes as long as another, whatever their values, and waits for nobody.
    fn has_steady_time(&self) -> bool {
        self.device().plugin_platform() == Platform::Cpu
            && self.devices().len() == 1
            && !self.program().calls_host()
            && !self.program().has_unsteady_time()
            && self.0.compiled.kernels.iter().all(|kernel| !kernel.may_refuse_values)
    }
}

impl Executable {
    #[inline]
    fn multi_device_lock(&self) -> Option<&DeviceLock> {
        if self.devices().len() > 1 { self.device().multi_device_lock() } else { None }
    }

    /// A handler is told of a failed check in place of the caller, who then still gets the results.
    fn review(&self, status: &RawBuffer, handler: Option<&dyn Handler>) -> Result<()> {
        let spec = self.0.compiled.raw.results().last().expect("the status is the last result");
        let status = self.device().read_with_lock_held(status, spec)?;
        let verdict = self.program().verdict(status.bytes());
        match handler {
            Some(handler) => verdict.or_else(|error| handler.on_failed_check(error)),
            None => verdict,
        }
    }

    #[inline]
    fn end_transfers(&self) -> Result<()> {
        let ended = self.devices().iter().map(|device| device.copier().end_run());
        ended.fold(Ok(()), Result::and)
    }

    /// Finds the handle of each operand, and starts to upload those that are on the host.
    #[inline]
    fn gather<'a>(&'a self, lists: &[ArgumentList], operands: &mut Operands<'a>) -> Result<()> {
        let Operands { handles, undonated, uploads, inbox } = operands;
        let parameters = &self.signature().parameters;
        handles.reserve(parameters.len() * self.devices().len());
        let is_spread = lists.len() < self.devices().len();
        for (number, (device, list)) in self.devices().iter().zip(lists.iter().cycle()).enumerate()
        {
            let arguments = list.iter().zip(parameters);
            let passed = arguments.filter(|(_, parameter)| parameter.delivery == Delivery::Operand);
            for (position, (argument, parameter)) in passed.enumerate() {
                let handle = match &argument.data {
                    ArgumentData::Device(buffer) => {
                        let raw =
                            if is_spread { buffer.shards()[number].raw() } else { buffer.raw() };
                        if parameter.donatable && !(argument.donated && raw.may_be_overwritten()) {
                            undonated.push(position as i64);
                        }
                        raw.handle()
                    }
                    ArgumentData::Host(tensor)
                        if !parameter.donatable && Inbox::suits(device, tensor) =>
                    {
                        let inbox = inbox.get_or_insert_with(|| self.0.compiled.inbox.lock());
                        inbox.fill(handles.len(), device, tensor)?
                    }
                    ArgumentData::Host(tensor) => {
                        let upload = device.start_upload(tensor, !parameter.donatable)?;
                        let handle = upload.handle();
                        uploads.push(upload);
                        handle
                    }
                    _ => unreachable!("`prepare` fetches all other operands"),
                };
                handles.push(handle);
            }
        }
        Ok(())
    }
}

/// Leaks all of ours that a run which cannot be waited for may still use.
#[cold]
fn abandon(context: Option<RunContext<'_>>, operands: Operands<'_>, lists: &[ArgumentList]) {
    if let Some(context) = context {
        context.abandon();
    }
    std::mem::forget(operands.uploads);
    // The plugin keeps its own memory alive, but not what we lent it.
    for buffer in buffers_among(lists).filter(|buffer| !buffer.raw().may_be_overwritten()) {
        std::mem::forget(buffer.clone());
    }
}

/// A light program runs inside its launch, so one that fails there may well have started.
#[cold]
fn failure_to_launch(error: Error, kernels: &KernelRun<'_>, lists: &[ArgumentList]) -> RunFailure {
    // The results and the scratch space are allocated before anything runs.
    let never_ran = matches!(error, Error::OutOfMemory(_))
        && !kernels.has_other_devices
        && !buffers_among(lists).any(|buffer| buffer.raw().is_deleted());
    RunFailure { error: kernels.failure.get().cloned().unwrap_or(error), started: !never_ran }
}

fn buffers_among(lists: &[ArgumentList]) -> impl Iterator<Item = &Buffer> {
    lists.iter().flatten().flat_map(|argument| match &argument.data {
        ArgumentData::Device(buffer) => buffer.shards(),
        _ => &[],
    })
}
