//! What the streams of one device share: the thread that runs their turns, and the reservation.
//!
//! Waking that thread and being woken by it costs more than a light step. So a turn may be *deferred*:
//! it is left for its sender, who is expected to wait for the output and can as well run it. If
//! the sender does not come, a second thread soon starts it.

use std::sync::Arc;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use exla_core::internal::{DeviceAccess, PerDevice, Signal, Spinner, Task, Worker, run_callback};
use exla_core::{Device, Error, Result};
use parking_lot::Mutex;

use crate::pool::Batcher;
use crate::resident::Resident;

const RESERVED: &str = "a stream has reserved it";
/// A deferred turn that nobody takes starts after one or two of these.
const WATCH_INTERVAL: Duration = Duration::from_micros(500);
/// A waiting loop may sit on a thread of the plugin's pool, which work that we cannot see may
/// need. So that this is never a hang, a loop that has been idle for this long leaves the device.
pub(crate) const IDLE_STAY: Duration = Duration::from_secs(1);

pub(crate) struct DeviceStreams {
    /// Launches the loops, one after another.
    worker: Arc<Worker<Queued>>,
    /// Where the loop that is on the device sleeps between steps. Notify it of whatever may end
    /// that wait: an input, another stream in the queue, or an owner who wants it to stop.
    pub bell: Arc<Signal>,
    open: Mutex<usize>,
    deferred: Mutex<Deferred>,
    /// The address of the stream or pool whose turn is deferred. It spares the others the mutex.
    deferred_for: AtomicPtr<()>,
    watcher: Arc<Worker<Watch>>,
}

/// What waits for the device.
pub(crate) enum Queued {
    Stream(Arc<Resident>),
    Pool(Arc<Batcher>),
    /// Work that may block, for a caller that must not.
    Errand(Box<dyn FnOnce() + Send>),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Start {
    Now,
    Deferred,
}

/// Whose thread a turn runs on.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Runner {
    Worker,
    /// It waits for one output, so the loop takes one step and never waits for input.
    Caller,
}

#[derive(Default)]
struct Deferred {
    turn: Option<Queued>,
    /// How many turns have been deferred so far.
    count: u64,
    is_watched: bool,
}

struct Watch(Arc<DeviceStreams>);

impl DeviceStreams {
    pub fn of(device: &Device) -> Arc<Self> {
        static ALL: PerDevice<DeviceStreams> = PerDevice::new();
        ALL.get(device, || {
            let bell = Arc::new(Signal::default());
            device.lock().notify_when_wanted(bell.clone());
            Self {
                worker: Arc::default(),
                bell,
                open: Mutex::new(0),
                deferred: Mutex::default(),
                deferred_for: AtomicPtr::default(),
                watcher: Arc::default(),
            }
        })
    }

    /// For the loop that is on the device: whether anything else wants it.
    #[inline]
    pub fn others_wait(&self, device: &Device) -> bool {
        device.lock().is_wanted() || self.worker.has_waiting()
    }

    /// For the same loop: spins and then sleeps until `is_clear` holds, or the time is up.
    #[inline]
    pub fn wait_between_steps(
        &self,
        spinner: &mut Spinner,
        limit: Option<Duration>,
        is_clear: impl Fn() -> bool,
    ) {
        if !spinner.spin(None, &is_clear) {
            self.bell.wait(limit.map(|limit| std::time::Instant::now() + limit), is_clear);
        }
    }

    #[inline]
    pub fn submit(self: &Arc<Self>, turn: Queued, start: Start) {
        let due = match start {
            Start::Now => Some(turn),
            Start::Deferred => self.defer(turn),
        };
        let Some(due) = due else { return };
        match self.worker.push(due) {
            Ok(()) => self.bell.notify(),
            Err(refused) => refused.value.refuse(refused.error),
        }
    }

    /// Takes the deferred turn, if it is that of the stream or pool at this address.
    #[inline]
    pub fn claim(&self, address: *const ()) -> Option<Queued> {
        let is_ours = || self.deferred_for.load(SeqCst).cast_const() == address;
        if !is_ours() {
            return None;
        }
        let mut deferred = self.deferred.lock();
        if is_ours() { self.replace_deferred(&mut deferred, None) } else { None }
    }

    /// Does some work on the worker's thread, between two turns. It goes on if the future is dropped.
    pub async fn errand<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        self.submit(Queued::Errand(Box::new(move || drop(reply.send(work())))), Start::Now);
        let died = |_| {
            Err(Error::Invalid("the thread of the device's streams could not do its work".into()))
        };
        answer.await.unwrap_or_else(died)
    }

    /// Gives a turn that has to start now: the one that was deferred before, or else this one if
    /// there is no thread to watch it.
    #[inline]
    fn defer(self: &Arc<Self>, turn: Queued) -> Option<Queued> {
        let mut deferred = self.deferred.lock();
        if !deferred.is_watched && self.watcher.push(Watch(self.clone())).is_err() {
            return Some(turn);
        }
        deferred.is_watched = true;
        deferred.count += 1;
        self.replace_deferred(&mut deferred, Some(turn))
    }

    #[inline]
    fn replace_deferred(&self, deferred: &mut Deferred, turn: Option<Queued>) -> Option<Queued> {
        let address = match &turn {
            Some(Queued::Stream(stream)) => Arc::as_ptr(stream).cast(),
            Some(Queued::Pool(pool)) => Arc::as_ptr(pool).cast(),
            _ => std::ptr::null::<()>(),
        };
        self.deferred_for.store(address.cast_mut(), SeqCst);
        std::mem::replace(&mut deferred.turn, turn)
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

impl Queued {
    /// There is no thread to run it on.
    #[cold]
    fn refuse(self, error: Error) {
        match self {
            Self::Stream(stream) => drop(stream.fail(error, true)),
            Self::Pool(pool) => pool.fail_all(&error),
            Self::Errand(_) => {}
        }
    }
}

impl Task for Queued {
    const THREAD: &'static str = "exla-stream";

    fn run(self) {
        match self {
            Self::Stream(stream) => {
                stream.run_turn(Runner::Worker);
                release(stream);
            }
            Self::Pool(pool) => {
                pool.run_turn(Runner::Worker);
                release(pool);
            }
            Self::Errand(work) => work(),
        }
    }
}

impl Task for Watch {
    const THREAD: &'static str = "exla-deferred";

    /// Ends at the first interval in which no turn was deferred.
    fn run(self) {
        let streams = self.0;
        let mut deferred = streams.deferred.lock();
        loop {
            let count = deferred.count;
            parking_lot::MutexGuard::unlocked(&mut deferred, || std::thread::sleep(WATCH_INTERVAL));
            if deferred.count == count {
                break;
            }
        }
        deferred.is_watched = false;
        let forgotten = streams.replace_deferred(&mut deferred, None);
        drop(deferred);
        if let Some(turn) = forgotten {
            if let Queued::Pool(pool) = &turn {
                pool.note_forgotten_turn();
            }
            streams.submit(turn, Start::Now);
        }
    }
}

/// Drops what may be the last hold on a stream's closures. Their destructors must neither block
/// this thread nor unwind through it.
pub(crate) fn release<T>(holder: T) {
    let drop_it = move || {
        drop(holder);
        Ok(())
    };
    if let Err(error) = run_callback(|| "a callback's destructor".into(), drop_it) {
        tracing::warn!("{error}");
    }
}
