//! Accepts calls, and runs their batches on one thread for each device.
//!
//! Nothing here waits for a batch to fill. A device takes what is there whenever it is free.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use exla_core::internal::{
    ArgumentList, DeviceAccess, Execute, Prepare, ResultList, Task, Worker, invalid,
};
use exla_core::{Argument, Buffer, Error, Executable, Result, Tensor, Typespec};
use exla_hooks::Hooks;
use exla_hooks::internal::run_lists;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::call::{AcceptedCall, Part, gather};
use super::queue::{Batch, Queue};
use super::shapes::{Shapes, with_rows};
use super::{BucketStats, ServingStats};

pub(crate) struct Batcher {
    pub shapes: Shapes,
    devices: Vec<(Loaded, Arc<Worker<BatchTask>>)>,
    queue: Mutex<Queue>,
    /// One for each call that may be accepted.
    places: Arc<Semaphore>,
    /// Whether no input can make a run longer than those before it.
    has_steady_time: bool,
}

type RunProgram = fn(&(Executable, Hooks<'static>), ArgumentList) -> Result<ResultList>;

/// All that one device needs.
pub(super) struct Loaded {
    /// One for each bucket.
    pub programs: Vec<(Executable, Hooks<'static>)>,
    pub constants: Vec<Buffer>,
}

/// A call whose inputs fit a family.
pub(crate) struct Checked {
    inputs: Vec<Tensor>,
    family: usize,
}

/// The caller's hold on an accepted call. Dropping it takes what has not run out of the queue.
pub(crate) struct Ticket {
    batcher: Arc<Batcher>,
    call: Arc<AcceptedCall>,
    family: usize,
    answer: oneshot::AsyncReceiver<Result<Vec<Tensor>>>,
    _place: OwnedSemaphorePermit,
}

/// A device's work, from the moment it is woken until no call is left.
struct BatchTask {
    batcher: Arc<Batcher>,
    device: usize,
}

impl Batcher {
    pub(super) fn new(
        shapes: Shapes,
        devices: Vec<Loaded>,
        capacity: Option<usize>,
    ) -> Result<Self> {
        let most_rows = shapes.most_rows();
        let capacity = capacity.unwrap_or(most_rows.saturating_mul(4 * devices.len()).max(1024));
        if capacity == 0 {
            invalid!("a serving must have room for at least one call");
        }
        let mut programs = devices.iter().flat_map(|loaded| &loaded.programs);
        Ok(Self {
            has_steady_time: programs.all(|(program, _)| program.has_steady_time()),
            queue: Mutex::new(Queue::new(&shapes, devices.len())),
            places: Arc::new(Semaphore::new(capacity.min(Semaphore::MAX_PERMITS))),
            devices: devices.into_iter().map(|loaded| (loaded, Arc::default())).collect(),
            shapes,
        })
    }

    pub fn check(&self, inputs: Vec<Tensor>) -> Result<Checked> {
        let (first_program, _) = &self.devices[0].0.programs[0];
        first_program.device().ensure_not_forked("call a serving")?;
        let family = self.shapes.family_of(&inputs)?;
        Ok(Checked { inputs, family })
    }

    /// The typespecs that a call's outputs will have.
    pub fn outputs_of(&self, call: &Checked) -> Vec<Typespec> {
        let outputs = &self.shapes.smallest(call.family).outputs;
        outputs.iter().map(|spec| with_rows(spec, call.rows())).collect()
    }

    /// Waits for a place, behind those who came earlier.
    pub async fn accept(self: Arc<Self>, call: Checked) -> Ticket {
        let place = self.places.clone().acquire_owned().await;
        self.enqueue(call, place.expect("the semaphore is never closed"))
    }

    pub fn try_accept(self: Arc<Self>, call: Checked) -> Result<Ticket> {
        let place = self.places.clone().try_acquire_owned();
        let place = place.map_err(|_| Error::Full("too many calls are waiting for this model"))?;
        Ok(self.enqueue(call, place))
    }

    pub fn stats(&self) -> ServingStats {
        let queue = self.queue.lock();
        let mut buckets = Vec::new();
        for (numbers, family) in self.shapes.families.iter().zip(&queue.families) {
            for (&number, record) in numbers.iter().zip(family.costs.records()) {
                let bucket = &self.shapes.buckets[number];
                buckets.push(BucketStats {
                    inputs: bucket.inputs.clone(),
                    outputs: bucket.outputs.clone(),
                    runs: record.runs,
                    rows: record.rows,
                    padding_rows: record.runs * bucket.rows as u64 - record.rows,
                    time: record.time,
                });
            }
        }
        ServingStats { waiting_calls: queue.waiting_calls(), buckets }
    }

    fn enqueue(self: Arc<Self>, checked: Checked, place: OwnedSemaphorePermit) -> Ticket {
        let family = checked.family;
        let without_rows = (checked.rows() == 0).then(|| self.outputs_of(&checked));
        let (reply, answer) = oneshot::async_channel();
        let call = Arc::new(AcceptedCall::new(checked.inputs, reply));
        match without_rows {
            Some(outputs) => call.finish(outputs.into_iter().map(Tensor::zeros).collect()),
            None => {
                if !self.has_run_here(family, &call) {
                    self.queue.lock().push(family, call.clone(), 0);
                }
                self.wake_a_device();
            }
        }
        Ticket { batcher: self, call, family, answer, _place: place }
    }

    /// Runs a brief lone call on its caller's thread, if that is sure not to wait.
    fn has_run_here(&self, family: usize, call: &Arc<AcceptedCall>) -> bool {
        if !self.has_steady_time {
            return false;
        }
        let Some(device) = self.queue.lock().device_for_lone_call(family, call.rows) else {
            return false;
        };
        let batch = Batch { family, parts: vec![Part { call: call.clone(), rows: 0..call.rows }] };
        let run = || self.run(device, &batch, |(program, _), list| run_if_free(program, list));
        // Whatever goes wrong here is tried again in the queue, which reports it.
        let outcome = catch_unwind(AssertUnwindSafe(run));
        self.queue.lock().idle_devices.push(device);
        matches!(outcome, Ok(Ok(())))
    }

    /// Starts an idle device, if there is one and a call waits.
    fn wake_a_device(self: &Arc<Self>) {
        let mut queue = self.queue.lock();
        if queue.waiting_calls() == 0 {
            return;
        }
        let Some(device) = queue.idle_devices.pop() else { return };
        drop(queue);
        let (_, worker) = &self.devices[device];
        if let Err(refused) = worker.push(BatchTask { batcher: self.clone(), device }) {
            // The system gives no thread, and those who wait must hear of it.
            while let Some(batch) = self.next_batch_or_rest(device) {
                self.fail(&batch, &refused.error);
            }
        }
    }

    fn next_batch_or_rest(&self, device: usize) -> Option<Batch> {
        let mut queue = self.queue.lock();
        let batch = queue.next_batch();
        if batch.is_none() {
            queue.idle_devices.push(device);
        }
        batch
    }

    /// A batch that fails is halved until the call that is at fault stands alone.
    fn run_or_halve(&self, device: usize, family: usize, parts: &[Part]) {
        let parts: Vec<_> = parts.iter().filter(|part| part.call.is_wanted()).cloned().collect();
        if parts.is_empty() {
            return;
        }
        let batch = Batch { family, parts };
        let in_turn: RunProgram =
            |(program, hooks), list| Ok(run_lists(program, &mut [list], hooks.clone())?);
        let Err(error) = self.run(device, &batch, in_turn) else { return };
        if batch.parts.len() == 1 {
            return self.fail(&batch, &error);
        }
        for half in batch.parts.chunks(batch.parts.len().div_ceil(2)) {
            self.run_or_halve(device, family, half);
        }
    }

    fn run(
        &self,
        device: usize,
        Batch { family, parts }: &Batch,
        run_program: RunProgram,
    ) -> Result<()> {
        let start = Instant::now();
        let rows: usize = parts.iter().map(|part| part.rows.len()).sum();
        let numbers = &self.shapes.families[*family];
        let position = numbers.partition_point(|&number| self.shapes.buckets[number].rows < rows);
        let number = numbers[position];

        let (loaded, _) = &self.devices[device];
        let mut arguments = ArgumentList::new();
        for (index, spec) in self.shapes.buckets[number].inputs.iter().enumerate() {
            arguments.push(gather(parts, index, spec, self.shapes.padded_axis)?.into());
        }
        arguments.extend(loaded.constants.iter().cloned().map(Argument::from));
        let results = run_program(&loaded.programs[number], arguments)?;
        let results = results.iter().map(Buffer::to_host).collect::<Result<Vec<_>>>()?;
        self.queue.lock().families[*family].costs.note_run(position, rows, start.elapsed());

        let mut first_row = 0;
        for part in parts {
            part.deliver(&results, first_row);
            first_row += part.rows.len();
        }
        Ok(())
    }

    fn fail(&self, batch: &Batch, error: &Error) {
        for part in &batch.parts {
            self.queue.lock().remove(batch.family, &part.call);
            part.call.finish(Err(error.clone()));
        }
    }
}

impl Checked {
    pub fn rows(&self) -> usize {
        self.inputs[0].spec().dims()[0]
    }
}

impl Ticket {
    pub async fn answer(mut self) -> Result<Vec<Tensor>> {
        (&mut self.answer).await.expect("the ticket holds the call, which holds the reply")
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if self.call.give_up() {
            self.batcher.queue.lock().remove(self.family, &self.call);
        }
    }
}

impl Task for BatchTask {
    const THREAD: &'static str = "exla-serving";

    fn run(self) {
        let Self { batcher, device } = self;
        while let Some(batch) = batcher.next_batch_or_rest(device) {
            batcher.wake_a_device();
            let run = || batcher.run_or_halve(device, batch.family, &batch.parts);
            if catch_unwind(AssertUnwindSafe(run)).is_err() {
                batcher.fail(&batch, &Error::Invalid("the serving's thread has panicked".into()));
            }
        }
    }
}

/// Runs a program on one device, or is [`Error::Busy`] at once.
fn run_if_free(program: &Executable, arguments: ArgumentList) -> Result<ResultList> {
    let mut lists = [arguments];
    program.prepare(&mut lists)?;
    let lock = program.device().lock();
    let Some(_guard) = lock.try_acquire().filter(|_| lock.reservation().is_none()) else {
        return Err(Error::Busy { device: program.device().id(), reason: "another run has it" });
    };
    // SAFETY: the lists are prepared, and are dropped after the run.
    Ok(unsafe { program.execute_with_lock_held(&lists, None) }?)
}
