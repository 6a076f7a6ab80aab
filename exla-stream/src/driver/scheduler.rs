//! What the loops of one device share: the worker thread that runs their turns, and the reservation.

use std::sync::Arc;

use exla_core::internal::{DeviceAccess, PerDevice, Signal, Task, Worker, run_callback};
use exla_core::{Device, Error, Result};
use parking_lot::Mutex;

use super::watcher::Watcher;
use super::{TurnThread, Workload};

const RESERVED: &str = "a stream has reserved it";

pub(crate) struct Scheduler {
    /// Runs what is queued, first come, first served.
    worker: Arc<Worker<WorkerTask>>,
    /// Where the loop that is on the device sleeps between steps. Notify it of whatever may end
    /// that wait: an input, more work in the queue, or an owner who wants it to stop.
    pub wakeup: Arc<Signal>,
    /// How many streams and pools are open on the device.
    open: Mutex<usize>,
    pub(super) watcher: Arc<Watcher>,
}

/// What waits for the worker.
pub(super) enum WorkerTask {
    Turn(Arc<dyn Workload>),
    /// Work that may block, for a caller that must not.
    Job(Box<dyn FnOnce() + Send>),
}

impl Scheduler {
    pub fn of(device: &Device) -> Arc<Self> {
        static ALL: PerDevice<Scheduler> = PerDevice::new();
        ALL.get(device, || {
            let wakeup = Arc::new(Signal::default());
            device.lock().notify_when_wanted(wakeup.clone());
            Self { worker: Arc::default(), wakeup, open: Mutex::new(0), watcher: Arc::default() }
        })
    }

    /// Whether anything waits behind what the worker is running.
    #[inline]
    pub(super) fn has_queued(&self) -> bool {
        self.worker.has_waiting()
    }

    /// Fails if the system gives no thread.
    pub(super) fn submit(&self, task: WorkerTask) -> Result<()> {
        self.worker.push(task)?;
        self.wakeup.notify();
        Ok(())
    }

    /// Does some work on the worker's thread, between two turns. It goes on if the future is dropped.
    pub async fn run_job<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        self.submit(WorkerTask::Job(Box::new(move || drop_guarded(reply.send(work())))))?;
        let died = |_| {
            Err(Error::Invalid("the thread of the device's streams could not do its work".into()))
        };
        answer.await.unwrap_or_else(died)
    }

    /// [Admits](Self::admit) a stream to each of its devices, or to none.
    pub fn admit_to_all(devices: &[Device], reserve: bool) -> Result<()> {
        for (admitted, device) in devices.iter().enumerate() {
            let outcome = Self::of(device).admit(device, reserve);
            outcome.inspect_err(|_| Self::dismiss_from_all(&devices[..admitted]))?;
        }
        Ok(())
    }

    pub fn dismiss_from_all(devices: &[Device]) {
        devices.iter().for_each(|device| Self::of(device).dismiss(device));
    }

    /// Counts a stream in, and lets it reserve the device if it is alone there.
    pub fn admit(&self, device: &Device, reserve: bool) -> Result<()> {
        let busy = |reason| Err(Error::Busy { device: device.id(), reason });
        let mut open = self.open.lock();
        if let Some(reason) = device.lock().reservation() {
            return busy(reason);
        }
        if reserve && *open > 0 {
            return busy("it cannot be reserved while other streams are open on it");
        }
        *open += 1;
        device.lock().set_reservation(reserve.then_some(RESERVED));
        Ok(())
    }

    /// Counts a stream out. A reservation can only have been its own.
    pub fn dismiss(&self, device: &Device) {
        let mut open = self.open.lock();
        *open -= 1;
        device.lock().set_reservation(None);
    }
}

impl Task for WorkerTask {
    const THREAD: &'static str = "exla-stream";

    fn run(self) {
        match self {
            Self::Turn(workload) => {
                workload.driver().run_turn(&*workload, TurnThread::Worker);
                drop_guarded(workload);
            }
            Self::Job(work) => work(),
        }
    }
}

/// Drops what may be the last hold on a stream's closures. Their destructors can neither wait for a
/// device or a stream, nor unwind through this thread.
pub(crate) fn drop_guarded<T>(holder: T) {
    let drop_it = move || {
        drop(holder);
        Ok(())
    };
    if let Err(error) = run_callback(|| "a callback's destructor".into(), drop_it) {
        tracing::warn!("{error}");
    }
}
