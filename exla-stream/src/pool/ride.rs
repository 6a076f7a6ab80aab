//! One turn of a pool: it launches the loop that fits the streams with an input, the *riders*, and
//! serves it on whichever thread XLA calls from. When another width fits better, the turn ends.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use exla_core::internal::{
    Abort, ArgumentList, CallFrame, DeviceAccess, Handler, ProgramInterface, Site, Spinner,
    Storage, invalid,
};
use exla_core::{Delivery, Error, Result, Typespec};

use super::loops::{Loops, MappedLoop};
use super::stores::Serving;
use super::{Batcher, Member};
use crate::device_streams::{IDLE_STAY, Runner, release};
use crate::ring::{Stepper, release_large};
use crate::sites::answer;

/// The loop's own state, which lasts from one turn to the next.
#[derive(Default)]
pub(super) struct Riders {
    /// Each is scheduled, and has an input.
    aboard: Vec<Arc<Member>>,
    /// Those whose callbacks have failed. They get their accumulators when the loop has stopped.
    failing: Vec<Arc<Member>>,
    /// A step has begun, and its outputs are not published yet.
    in_step: bool,
    has_stepped: bool,
    /// For each row of the step under way, its rider's position among those aboard.
    rider_of_row: Vec<usize>,
    /// Where the inputs of all rows are put together, one tensor after another.
    inputs: Vec<Storage>,
    spinner: Spinner,
}

struct Ride<'a> {
    pool: &'a Batcher,
    loops: &'a Loops,
    running: &'a MappedLoop,
    runner: Runner,
    began: Instant,
    /// A failure of ours, which ends the run.
    failure: OnceLock<Error>,
}

impl Riders {
    pub fn has_waiting(&self) -> bool {
        !self.aboard.is_empty()
    }

    /// Takes on the streams that are ready, and lets go of those that must not step.
    fn board(&mut self, pool: &Batcher) {
        let earlier = self.aboard.len();
        pool.take_ready(&mut self.aboard);
        // A sender that was held up may announce an input that has been stepped since.
        let came_for_nothing = |member: &mut Arc<Member>| {
            let stays = member.stays_aboard(&member.queue.lock().0);
            if !stays {
                member.port.progress.notify();
            }
            !stays
        };
        self.aboard.extract_if(earlier.., came_for_nothing).for_each(release);

        let cannot_step = |member: &mut Arc<Member>| {
            let port = &member.port;
            port.halted.load(SeqCst)
                || port.failure.get().is_some()
                || port.router.failure().is_some()
        };
        for member in self.aboard.extract_if(.., cannot_step) {
            match member.port.halted.load(SeqCst) || member.port.failure.get().is_some() {
                true => release(member),
                false => self.failing.push(member),
            }
        }
    }

    /// Lets the owners receive the outputs of the step under way, if there is one.
    fn publish(&mut self) {
        if !std::mem::take(&mut self.in_step) {
            return;
        }
        let gets_off = |member: &mut Arc<Member>| {
            let (stepper, _) = &mut *member.queue.lock();
            if !member.port.is_spoilt() {
                member.is_in_step.store(false, Relaxed);
                stepper.finish();
            }
            let stays = member.stays_aboard(stepper);
            member.port.progress.notify();
            !stays
        };
        for member in self.aboard.extract_if(.., gets_off) {
            if let Some(last_hold) = Arc::into_inner(member) {
                release(last_hold);
            }
        }
    }
}

impl Member {
    /// Unschedules it if it has no input. One that has failed stays, so that its owner waits to be told.
    fn stays_aboard(&self, stepper: &Stepper) -> bool {
        self.port.router.failure().is_some() || self.port.schedule.end_turn(|| stepper.has_input())
    }
}

impl Batcher {
    pub(super) fn ride(&self, runner: Runner) {
        let _guard = self.device().lock().acquire();
        let mut riders = self.riders.lock();
        riders.board(self);
        riders.has_stepped = false;
        let count = riders.aboard.len();
        drop(riders);

        if count > 0 {
            let loops = &*self.loops();
            let running = loops.for_streams(count);
            let ride = Ride {
                pool: self,
                loops,
                running,
                runner,
                began: Instant::now(),
                failure: OnceLock::new(),
            };
            let constants = self.constants.iter().cloned();
            let outcome = self.stores.run(
                &running.executable,
                ArgumentList::new(),
                constants,
                Serving::Loop(&ride),
            );
            if let Err(failure) = outcome {
                let cause = ride.failure.into_inner().unwrap_or(failure.error);
                self.after_failed_run(cause, failure.started);
            }
        }

        let failing = std::mem::take(&mut self.riders.lock().failing);
        for member in failing {
            let router = &member.port.router;
            let accumulator =
                if router.is_cut_off() { None } else { self.stores.take(member.slot).ok() };
            let cause = router.failure().cloned().expect("that is why it is failing");
            member.fail(cause, accumulator.map(|leaves| member.port.nested(leaves)));
            release(member);
        }
    }

    /// A run that never started fails its riders alone, and they keep their accumulators.
    #[cold]
    fn after_failed_run(&self, cause: Error, has_started: bool) {
        if has_started {
            self.fail_all(&cause);
        }
        let riders = &mut *self.riders.lock();
        riders.in_step = false;
        for member in riders.aboard.drain(..) {
            member.port.router.fail(cause.clone());
            riders.failing.push(member);
        }
    }
}

impl Ride<'_> {
    /// Waits until it is clear whether the loop should take another step, and says so.
    fn go_on(&self, riders: &mut Riders) -> bool {
        let pool = self.pool;
        let others_wait = || pool.device_streams.others_wait(pool.device());
        riders.publish();
        riders.board(pool);
        let has_stepped = std::mem::replace(&mut riders.has_stepped, true);
        if !riders.failing.is_empty() || (has_stepped && self.runner == Runner::Caller) {
            return false;
        }
        // A loop that waited would start on the first input, where a caller has more to send.
        if riders.aboard.is_empty() && self.runner == Runner::Worker && !pool.expects_callers() {
            let is_clear = || pool.has_ready() || others_wait() || pool.is_closed();
            pool.device_streams.wait_between_steps(&mut riders.spinner, Some(IDLE_STAY), is_clear);
            riders.board(pool);
        }

        let count = riders.aboard.len();
        let fits_best = count > 0 && self.loops.for_streams(count).rows == self.running.rows;
        let overstays = has_stepped && others_wait() && self.began.elapsed() >= pool.time_slice;
        riders.in_step = fits_best && !overstays && riders.failing.is_empty();
        riders.in_step
    }

    fn row_of(&self, position: usize, member: &Member) -> usize {
        if self.running.rows == self.pool.slots { member.slot } else { position }
    }

    fn answer_go_on(&self, frame: &CallFrame<'_>, riders: &mut Riders) -> Result<()> {
        let copier = self.pool.device().copier();
        match (&self.running.gate, self.go_on(riders)) {
            (None, goes_on) => copier.write(frame, [answer(goes_on)]),
            (Some(gate), false) => gate.close(copier, frame),
            (Some(gate), true) => gate.open(copier, frame, self.gather_inputs(riders)?),
        }
    }

    /// Puts the riders' inputs into their rows, and gives the tensors that the loop uses.
    fn gather_inputs<'r>(
        &self,
        riders: &'r mut Riders,
    ) -> Result<impl Iterator<Item = &'r Storage>> {
        let Riders { aboard, rider_of_row, inputs, .. } = riders;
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
        rider_of_row.resize(self.running.rows, 0);

        for (position, member) in aboard.iter().enumerate() {
            let row = self.row_of(position, member);
            rider_of_row[row] = position;
            if let Some(slot) = slots.get_mut(row) {
                *slot = (member.slot as i32).to_le_bytes();
            }
            let (stepper, _) = &mut *member.queue.lock();
            let (packet, _) = stepper.current().expect("a rider has an input");
            member.is_in_step.store(true, Relaxed);
            // A packet holds what the step may use with any hooks, which this loop need not all have.
            let in_packet = fed
                .iter_mut()
                .zip(&member.port.signature.inputs)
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

    fn take_output(&self, frame: &CallFrame<'_>, riders: &mut Riders) -> Result<()> {
        let is_gated = self.running.gate.is_some();
        // A gated loop comes here on its way out too.
        if is_gated && !riders.in_step {
            return Ok(());
        }
        self.split_outputs(frame, riders)?;
        // It has no hooks, and XLA waits for the device once more before it asks whether to go on.
        if is_gated {
            riders.publish();
        }
        Ok(())
    }

    fn split_outputs(&self, frame: &CallFrame<'_>, riders: &Riders) -> Result<()> {
        let sizes: smallvec::SmallVec<[_; 4]> =
            self.pool.signature.stream.outputs.iter().map(Typespec::byte_size).collect();
        self.pool.device().copier().read(frame, &self.running.handed_over, |views| {
            for (position, member) in riders.aboard.iter().enumerate() {
                let row = self.row_of(position, member);
                let (stepper, outbox) = &mut *member.queue.lock();
                let (_, packet) = stepper.current().expect("a rider has an input");
                let of_row = views
                    .iter()
                    .zip(&sizes)
                    .map(|(view, &size)| &view.bytes()[row * size..][..size]);
                if let Err(error) = outbox.fill(packet, of_row) {
                    member.port.router.fail(error);
                    member.port.router.cut_off();
                }
                if let Some(statuses) = views.get(sizes.len()) {
                    let status = &statuses.bytes().as_chunks::<4>().0[row];
                    member.port.note_status(self.running.executable.program(), status);
                }
            }
            Ok(())
        })
    }

    fn call_hook(&self, frame: &CallFrame<'_>, riders: &Riders) -> Result<()> {
        let flags = self.running.executable.program().flags();
        let Some(site @ Site::Hook(hook)) = frame.flag().and_then(|flag| flags.get(flag)) else {
            invalid!("a pool's loop calls the host at a site that its flag table lacks");
        };
        let copier = self.pool.device().copier();
        let after_payload = hook.payload.leaves.len();
        let row = copier.read_from(frame, after_payload, &[Typespec::scalar::<i32>()], |row| {
            row[0].scalar::<i32>()
        })?;
        let member = &riders.aboard[riders.rider_of_row[row as usize]];

        member.in_callback.store(true, SeqCst);
        let outcome = member.port.router.serve_at(frame, Some(site), &[]);
        member.in_callback.store(false, SeqCst);
        if member.port.halted.load(SeqCst) {
            member.port.progress.notify();
        }
        outcome.or_else(|Abort| {
            invalid!("a pool's loop could not be given an answer to its host call")
        })
    }
}

impl Handler for Ride<'_> {
    /// A kernel without a row works on constants, for all the riders. The other streams go on.
    fn on_failed_kernel(&self, cause: &Error, row: Option<usize>) -> bool {
        let riders = self.pool.riders.lock();
        let affected = match row {
            Some(row) => std::slice::from_ref(&riders.aboard[riders.rider_of_row[row]]),
            None => &riders.aboard,
        };
        affected.iter().all(|member| member.port.router.survives_failed_kernel(cause))
    }

    fn call(&self, frame: &CallFrame<'_>) -> Result<(), Abort> {
        let riders = &mut *self.pool.riders.lock();
        let flags = self.running.flags;
        let outcome = match frame.flag() {
            Some(flag) if flag == flags.go_on => self.answer_go_on(frame, riders),
            Some(flag) if flag == flags.input => self
                .gather_inputs(riders)
                .and_then(|inputs| self.pool.device().copier().write(frame, inputs)),
            Some(flag) if flag == flags.output => self.take_output(frame, riders),
            _ => self.call_hook(frame, riders),
        };
        outcome.map_err(|error| {
            self.failure.get_or_init(|| error);
            Abort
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
