//! Feeds a lone stream's loop from its queue, one input for each step.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use exla_core::internal::{Abort, CallFrame, DeviceAccess, ProgramInterface};
use exla_core::{Error, Executable, Result, Typespec};

use super::LoneStream;
use crate::channel::Channel;
use crate::driver::{InputWriter, Steps};
use crate::outbox::Outbox;
use crate::ring::{Leftovers, Packet, Stepper, release_large};

/// The loop's end of the stream's queue.
pub(super) struct LoopState {
    stepper: Stepper,
    outbox: Outbox,
    /// What each replica gives after a step.
    handed_over: Arc<[Typespec]>,
    /// With several devices: the outputs of each replica, until all have ended the step.
    of_replicas: Vec<(Outbox, Packet)>,
    /// The step of the next input has begun, and has given no output.
    is_in_step: bool,
}

impl LoopState {
    pub fn new(stepper: Stepper, channel: &Channel, executable: &Executable) -> Self {
        let handed_over = channel.signature.handed_over(executable.program(), &[]);
        let outbox = || Outbox::new(handed_over.len());
        let staged =
            if executable.devices().len() > 1 { executable.program().replicas() } else { 0 };
        Self {
            stepper,
            outbox: outbox(),
            of_replicas: (0..staged).map(|_| (outbox(), Packet::new())).collect(),
            handed_over: handed_over.into(),
            is_in_step: false,
        }
    }

    #[inline]
    pub fn has_input(&self) -> bool {
        self.stepper.has_input()
    }

    pub fn retire(&mut self) -> Leftovers {
        self.stepper.retire(self.is_in_step)
    }
}

impl Steps for LoneStream {
    #[inline]
    fn has_input(&self) -> bool {
        self.queue.lock().has_input()
    }

    #[inline]
    fn wants_to_leave(&self) -> bool {
        self.must_stop() || self.is_pausing.load(SeqCst)
    }

    #[inline]
    fn begin_step(&self) -> bool {
        let mut queue = self.queue.lock();
        let begins = queue.has_input() && !self.must_stop();
        queue.is_in_step |= begins;
        queue.stepper.prefetch();
        begins
    }

    #[inline]
    fn write_inputs(&self, device: usize, writer: InputWriter<'_>) -> Result<()> {
        let mut queue = self.queue.lock();
        let replicas = queue.of_replicas.len();
        let (input, _) = current(&mut queue.stepper);
        if replicas == 0 {
            writer.write(&*input)?;
            release_large(input);
            return Ok(());
        }
        let each = input.len() / replicas;
        let replica = device / self.executable().program().partitions();
        let ours: Packet = input[replica * each..][..each].iter().cloned().collect();
        // The devices copy at the same time.
        drop(queue);
        writer.write(&ours)
    }

    #[inline]
    fn read_outputs(&self, device: usize, frame: &CallFrame<'_>) -> Result<()> {
        if self.executable().devices().len() > 1 {
            return self.stage_outputs(device, frame);
        }
        let LoopState { stepper, outbox, handed_over, .. } = &mut *self.queue.lock();
        let (_, output) = current(stepper);
        outbox.receive(output, self.channel.device.copier(), frame, handed_over)?;
        self.note_status(output);
        Ok(())
    }

    #[inline]
    fn end_step(&self) {
        let LoopState { stepper, of_replicas, is_in_step, .. } = &mut *self.queue.lock();
        if !of_replicas.is_empty() {
            let (input, output) = current(stepper);
            release_large(input);
            output.clear();
            output.extend(of_replicas.iter_mut().flat_map(|(_, staged)| staged.drain(..)));
        }
        if !self.channel.is_spoiled() {
            *is_in_step = false;
            stepper.finish();
            self.channel.progress.notify();
        }
    }

    fn call_back(&self, frame: &CallFrame<'_>) -> Result<(), Abort> {
        self.channel.router.serve(frame, &[])
    }

    fn abort(&self, cause: Error) -> Abort {
        self.channel.router.fail(cause)
    }

    fn on_failed_kernel(&self, cause: &Error, _row: Option<usize>) -> bool {
        self.channel.router.survives_failed_kernel(cause)
    }
}

impl LoneStream {
    #[inline]
    fn must_stop(&self) -> bool {
        self.channel.halted.load(SeqCst) || self.channel.router.failure().is_some()
    }

    /// Keeps one device's outputs until the step has ended on all.
    fn stage_outputs(&self, device: usize, frame: &CallFrame<'_>) -> Result<()> {
        let program = self.executable().program();
        // Every partition has the whole output.
        if !device.is_multiple_of(program.partitions()) {
            return Ok(());
        }
        let replica = device / program.partitions();
        let mut queue = self.queue.lock();
        let handed_over = queue.handed_over.clone();
        let (mut outbox, mut staged) = std::mem::take(&mut queue.of_replicas[replica]);
        // The copy waits for the device, which may be waiting for another that needs the lock.
        drop(queue);
        let copier = self.executable().devices()[device].copier();
        let outcome = outbox.receive(&mut staged, copier, frame, &handed_over);
        if outcome.is_ok() {
            self.note_status(&staged);
        }
        staged.truncate(self.channel.signature.outputs.len() / program.replicas());
        self.queue.lock().of_replicas[replica] = (outbox, staged);
        outcome
    }

    /// `handed_over` is what one replica has given.
    #[inline]
    fn note_status(&self, handed_over: &Packet) {
        let program = self.executable().program();
        if let Some(status) = handed_over.last().filter(|_| program.has_checks()) {
            self.channel.note_status(program, status.bytes());
        }
    }
}

/// The input of the step under way, and the place for its output.
#[inline]
fn current(stepper: &mut Stepper) -> (&mut Packet, &mut Packet) {
    stepper.current().expect("a step begins only with an input")
}
