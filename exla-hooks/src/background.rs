//! Background callbacks. Each device has one thread for them, and each run a bounded share of it.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};

use exla_core::container::Flat;
use exla_core::internal::{PerDevice, Signal, Task, Worker, run_callback};
use exla_core::{Device, Error, Result, Tensor};

use crate::HookCall;
use crate::hooks::BackgroundFn;

const QUEUED_CALLS: usize = 64;
const QUEUED_BYTES: usize = 256 << 20;

/// The calls of one run that have not finished.
pub(crate) struct Backlog {
    worker: Arc<Worker<BackgroundCall>>,
    calls: AtomicUsize,
    bytes: AtomicUsize,
    shrank: Signal,
    /// The run's first failure, inline or not.
    failure: Arc<OnceLock<Error>>,
}

pub(crate) struct BackgroundCall {
    pub name: Arc<str>,
    pub closure: Arc<BackgroundFn>,
    pub payload: Flat<Tensor>,
    pub call: HookCall,
    pub backlog: Arc<Backlog>,
}

impl Backlog {
    pub fn new(device: &Device, failure: Arc<OnceLock<Error>>) -> Arc<Self> {
        static WORKERS: PerDevice<Worker<BackgroundCall>> = PerDevice::new();
        Arc::new(Self {
            worker: WORKERS.get(device, Worker::default),
            calls: AtomicUsize::new(0),
            bytes: AtomicUsize::new(0),
            shrank: Signal::default(),
            failure,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.calls.load(SeqCst) == 0
    }

    pub fn shrank(&self) -> &Signal {
        &self.shrank
    }

    fn remove(&self, bytes: usize) {
        self.bytes.fetch_sub(bytes, SeqCst);
        self.calls.fetch_sub(1, SeqCst);
        self.shrank.notify();
    }
}

impl BackgroundCall {
    /// Waits for room, and queues the call.
    pub fn submit(self) -> Result<()> {
        let backlog = self.backlog.clone();
        let bytes = self.bytes();
        let has_room = || {
            backlog.calls.load(SeqCst) < QUEUED_CALLS
                && backlog.bytes.load(SeqCst) + bytes <= QUEUED_BYTES
        };
        backlog.shrank.wait(None, || backlog.is_empty() || has_room());
        backlog.calls.fetch_add(1, SeqCst);
        backlog.bytes.fetch_add(bytes, SeqCst);
        backlog.worker.push(self).map_err(|refused| {
            backlog.remove(bytes);
            refused.error
        })
    }

    fn bytes(&self) -> usize {
        self.payload.leaves.iter().map(|tensor| tensor.bytes().len()).sum()
    }
}

impl Task for BackgroundCall {
    const THREAD: &'static str = "exla-hooks";

    fn run(self) {
        let bytes = self.bytes();
        let Self { name, closure, payload, call, backlog } = self;
        // The closure is dropped in there too: its destructor is the user's code as well.
        let deliver = move || closure(&payload.structure, &payload.leaves, call);
        if let Err(error) = run_callback(|| format!("the hook {name:?}"), deliver) {
            backlog.failure.get_or_init(|| error);
        }
        backlog.remove(bytes);
    }
}
