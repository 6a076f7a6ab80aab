//! Feeds a pool's loop with the inputs of all its active streams at once.
//!
//! A turn launches the narrowest loop that has a row for each. When another width fits better, it ends.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use exla_core::internal::{
    Abort, ArgumentList, CallFrame, DeviceAccess, ProgramInterface, Site, Storage, invalid,
};
use exla_core::{Delivery, Error, Result, Typespec};

use super::batch::Batch;
use super::loops::{Loops, MappedLoop};
use super::stores::HostCalls;
use super::{BatchedPool, Member};
use crate::driver::{Driver, InputWriter, Steps, Turn, TurnThread, Workload, drop_guarded};
use crate::ring::release_large;

/// The steps of one turn.
struct PoolSteps<'a> {
    pool: &'a BatchedPool,
    loops: &'a Loops,
    running: &'a MappedLoop,
    /// A failure of ours, which ends the run.
    failure: OnceLock<Error>,
}

impl Workload for BatchedPool {
    fn driver(&self) -> &Driver {
        &self.driver
    }

    #[inline]
    fn has_work(&self) -> bool {
        self.has_ready() || !self.batch.lock().active.is_empty()
    }

    fn launch(&self, thread: TurnThread) {
        let _guard = self.device().lock().acquire();
        let mut batch = self.batch.lock();
        batch.refresh(self);
        let count = batch.active.len();
        drop(batch);
        if count > 0 {
            self.run_loop(count, thread);
        }

        let failing = std::mem::take(&mut self.batch.lock().failing);
        for member in failing {
            let router = &member.channel.router;
            let accumulator =
                if router.is_cut_off() { None } else { self.stores.take(member.slot).ok() };
            let cause = router.failure().cloned().expect("that is why it is failing");
            member.fail(cause, accumulator.map(|leaves| member.channel.nested(leaves)));
            drop_guarded(member);
        }
    }

    fn fail_to_start(&self, cause: &Error) {
        self.fail_all(cause);
        let active = std::mem::take(&mut self.batch.lock().active);
        drop_guarded(active);
    }
}

impl BatchedPool {
    /// The device must be held.
    fn run_loop(&self, streams: usize, thread: TurnThread) {
        let loops = &*self.loops();
        let running = loops.for_streams(streams);
        let steps = PoolSteps { pool: self, loops, running, failure: OnceLock::new() };
        let turn = Turn::new(&self.driver, thread, &running.compiled, &steps);
        let constants = self.constants.iter().cloned();
        let executable = &running.compiled.executable;
        let outcome =
            self.stores.run(executable, ArgumentList::new(), constants, HostCalls::Loop(&turn));
        if let Err(failure) = outcome {
            let cause = steps.failure.get().cloned().unwrap_or(failure.error);
            self.after_failed_run(cause, failure.started);
        }
    }

    /// A run that never started fails the active streams alone, and they keep their accumulators.
    #[cold]
    fn after_failed_run(&self, cause: Error, has_started: bool) {
        if has_started {
            self.fail_all(&cause);
        }
        let batch = &mut *self.batch.lock();
        for member in batch.active.drain(..) {
            member.channel.router.fail(cause.clone());
            batch.failing.push(member);
        }
    }
}

impl Steps for PoolSteps<'_> {
    #[inline]
    fn has_input(&self) -> bool {
        self.pool.has_work()
    }

    #[inline]
    fn wants_to_leave(&self) -> bool {
        self.pool.is_closed()
    }

    fn begin_step(&self) -> bool {
        let mut batch = self.pool.batch.lock();
        batch.refresh(self.pool);
        let count = batch.active.len();
        let fits_best = count > 0 && self.loops.for_streams(count).rows == self.running.rows;
        fits_best && batch.failing.is_empty()
    }

    fn write_inputs(&self, _device: usize, writer: InputWriter<'_>) -> Result<()> {
        writer.write(self.gather_inputs(&mut self.pool.batch.lock())?)
    }

    fn read_outputs(&self, _device: usize, frame: &CallFrame<'_>) -> Result<()> {
        let batch = self.pool.batch.lock();
        let sizes: smallvec::SmallVec<[_; 4]> =
            self.pool.signature.stream.outputs.iter().map(Typespec::byte_size).collect();
        self.pool.device().copier().read(frame, &self.running.handed_over, |views| {
            for (position, member) in batch.active.iter().enumerate() {
                let row = self.row_of(position, member);
                let (stepper, outbox) = &mut *member.queue.lock();
                let (_, packet) = stepper.current().expect("an active stream has an input");
                let of_row = views
                    .iter()
                    .zip(&sizes)
                    .map(|(view, &size)| &view.bytes()[row * size..][..size]);
                if let Err(error) = outbox.fill(packet, of_row) {
                    member.channel.router.fail(error);
                    member.channel.router.cut_off();
                }
                if let Some(statuses) = views.get(sizes.len()) {
                    let status = &statuses.bytes().as_chunks::<4>().0[row];
                    member.channel.note_status(self.running.compiled.executable.program(), status);
                }
            }
            Ok(())
        })
    }

    fn end_step(&self) {
        self.pool.batch.lock().publish_outputs();
    }

    fn call_back(&self, frame: &CallFrame<'_>) -> Result<(), Abort> {
        self.call_hook(frame).map_err(|cause| self.abort(cause))
    }

    fn abort(&self, cause: Error) -> Abort {
        self.failure.get_or_init(|| cause);
        Abort
    }

    /// A kernel without a row works for all the active streams. The others go on.
    fn on_failed_kernel(&self, cause: &Error, row: Option<usize>) -> bool {
        let batch = self.pool.batch.lock();
        let affected = match row {
            Some(row) => std::slice::from_ref(&batch.active[batch.member_of_row[row]]),
            None => &batch.active,
        };
        affected.iter().all(|member| member.channel.router.survives_failed_kernel(cause))
    }
}

impl PoolSteps<'_> {
    fn row_of(&self, position: usize, member: &Member) -> usize {
        if self.running.rows == self.pool.slots { member.slot } else { position }
    }

    /// Puts the streams' inputs into their rows, and gives the tensors that the loop uses.
    fn gather_inputs<'r>(&self, batch: &'r mut Batch) -> Result<impl Iterator<Item = &'r Storage>> {
        let Batch { active, member_of_row, inputs, .. } = batch;
        let parameters = &self.running.signature.inputs;
        inputs.resize(parameters.len(), Storage::zeroed(0)?);
        let mut tensors = smallvec::SmallVec::<[_; 4]>::new();
        for (storage, parameter) in inputs.iter_mut().zip(parameters) {
            // The rows without a stream compute on zeros, and not on what another has sent.
            let is_used = parameter.delivery != Delivery::Unused;
            tensors.push(cleared(storage, if is_used { parameter.spec.byte_size() } else { 0 })?);
        }
        let (slots, fed) = tensors.split_first_mut().expect("the slots come first");
        let (slots, _) = slots.as_chunks_mut::<4>();
        slots.fill((self.pool.slots as i32).to_le_bytes());
        member_of_row.resize(self.running.rows, 0);

        for (position, member) in active.iter().enumerate() {
            let row = self.row_of(position, member);
            member_of_row[row] = position;
            if let Some(slot) = slots.get_mut(row) {
                *slot = (member.slot as i32).to_le_bytes();
            }
            let (stepper, _) = &mut *member.queue.lock();
            let (packet, _) = stepper.current().expect("an active stream has an input");
            member.is_in_step.store(true, Relaxed);
            // A packet holds what the step may use with any hooks, which this loop need not all have.
            let in_packet = fed
                .iter_mut()
                .zip(&member.channel.signature.inputs)
                .filter(|(_, it)| it.delivery != Delivery::Unused);
            for ((bytes, _), sent) in
                in_packet.zip(&*packet).filter(|((bytes, _), _)| !bytes.is_empty())
            {
                let sent = sent.bytes();
                bytes[row * sent.len()..][..sent.len()].copy_from_slice(sent);
            }
            release_large(packet);
        }
        drop(tensors);
        let used = inputs.iter().zip(parameters).filter(|(_, it)| it.delivery != Delivery::Unused);
        Ok(used.map(|(storage, _)| storage))
    }

    fn call_hook(&self, frame: &CallFrame<'_>) -> Result<()> {
        let flags = self.running.compiled.executable.program().flags();
        let Some(site @ Site::Hook(hook)) = frame.flag().and_then(|flag| flags.get(flag)) else {
            invalid!("a pool's loop calls the host at a site that its flag table lacks");
        };
        let copier = self.pool.device().copier();
        let after_payload = hook.payload.leaves.len();
        let row = copier.read_from(frame, after_payload, &[Typespec::scalar::<i32>()], |row| {
            row[0].scalar::<i32>()
        })?;
        let batch = self.pool.batch.lock();
        let member = batch.active[batch.member_of_row[row as usize]].clone();
        // A callback may take any time, and a turn that has just ended may still ask for the batch.
        drop(batch);

        member.in_callback.store(true, SeqCst);
        let outcome = member.channel.router.serve_at(frame, Some(site), &[]);
        member.in_callback.store(false, SeqCst);
        if member.channel.halted.load(SeqCst) {
            member.channel.progress.notify();
        }
        outcome.or_else(|Abort| {
            invalid!("a pool's loop could not be given an answer to its host call")
        })
    }
}

/// `size` zeros, in the memory that `storage` has if that fits.
fn cleared(storage: &mut Storage, size: usize) -> Result<&mut [u8]> {
    match storage.bytes_mut() {
        Some(bytes) if bytes.len() == size => bytes.fill(0),
        _ => *storage = Storage::zeroed(size)?,
    }
    Ok(storage.bytes_mut().expect("it has no other holder"))
}
