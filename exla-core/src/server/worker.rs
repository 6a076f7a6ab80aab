//! The server's thread. It takes the device lock for each run, as any other caller does.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam::channel::Receiver;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::{Handle, Job, Link, QUEUE_LENGTH};
use crate::sync::{Signal, Spinner, panic_text};
use crate::{Argument, Buffer, Device, Error, Result, Tensor, invalid};

pub(super) enum Message {
    /// Uploads the tensor, or zeros.
    Create(Option<Tensor>, Handle, Arc<Ledger>),
    Execute {
        job: Box<dyn Job>,
        arguments: Vec<Handle>,
        results: SmallVec<[Handle; 2]>,
        ledger: Arc<Ledger>,
    },
    Ask(Box<dyn FnOnce() + Send>),
}

/// What the server remembers for one clone of its handle. Only the server's thread locks it.
pub(super) struct Ledger {
    /// Queued work keeps the server alive, so that a new handle finds this queue and not a second one.
    _link: Arc<Link>,
    failure: Mutex<Option<Error>>,
    /// `None` while timestamps are off.
    elapsed: Mutex<Option<Duration>>,
}

impl Ledger {
    pub fn new(link: &Arc<Link>) -> Arc<Self> {
        Arc::new(Self { _link: link.clone(), failure: Mutex::default(), elapsed: Mutex::default() })
    }

    pub fn take_failure(&self) -> Result<()> {
        self.failure.lock().take().map_or(Ok(()), Err)
    }

    pub fn take_elapsed(&self) -> Result<Duration> {
        match &mut *self.elapsed.lock() {
            Some(elapsed) => Ok(std::mem::take(elapsed)),
            None => invalid!("timestamps are off; call `set_timestamps(true)` first"),
        }
    }

    pub fn set_timestamps(&self, on: bool) {
        *self.elapsed.lock() = on.then_some(Duration::ZERO);
    }

    fn time<T>(&self, work: impl FnOnce() -> T) -> T {
        let Some(elapsed) = &mut *self.elapsed.lock() else { return work() };
        let start = Instant::now();
        let outcome = work();
        *elapsed += start.elapsed();
        outcome
    }

    fn settle(&self, handles: &[Handle], outcome: Result<impl IntoIterator<Item = Buffer>>) {
        match outcome {
            Ok(buffers) => handles
                .iter()
                .zip(buffers)
                .for_each(|(handle, buffer)| drop(handle.0.buffer.set(Ok(buffer)))),
            Err(error) => {
                handles.iter().for_each(|handle| drop(handle.0.buffer.set(Err(error.clone()))));
                self.failure.lock().get_or_insert(error);
            }
        }
    }
}

/// Waking a sender for every single slot would cost more than the runs do.
pub(super) fn has_room(queued: usize) -> bool {
    queued <= QUEUE_LENGTH / 2
}

pub(super) fn spawn(device: Device, messages: Receiver<Message>, room: Arc<Signal>) -> Result<()> {
    let serve = move || {
        let mut spinner = Spinner::default();
        for message in &messages {
            if has_room(messages.len()) {
                room.notify();
            }
            handle(&device, message);
            spinner.spin(None, || !messages.is_empty());
        }
    };
    std::thread::Builder::new().name("exla-server".into()).stack_size(8 << 20).spawn(serve)?;
    Ok(())
}

fn handle(device: &Device, message: Message) {
    match message {
        Message::Create(tensor, handle, ledger) => {
            let buffer =
                tensor.map_or_else(|| device.zeros(handle.spec()), |tensor| device.upload(&tensor));
            ledger.settle(&[handle], buffer.map(Some));
        }
        Message::Execute { job, arguments, results, ledger } => {
            let run = || {
                if job.executable().devices() != std::slice::from_ref(device) {
                    invalid!(
                        "the server drives {device:?}, but the executable runs on {:?}",
                        job.executable().devices()
                    );
                }
                job.run_job(arguments.into_iter().map(argument).collect::<Result<_>>()?)
            };
            // The job's closures are dropped in there, and a destructor may panic.
            let outcome = ledger.time(|| catch_unwind(AssertUnwindSafe(run)));
            let panicked = |panic| Error::Panicked {
                callback: "a callback's destructor".into(),
                message: panic_text(panic),
            };
            ledger.settle(&results, outcome.unwrap_or_else(|panic| Err(panicked(panic))));
        }
        Message::Ask(answer) => answer(),
    }
}

fn argument(handle: Handle) -> Result<Argument> {
    let buffer = handle.buffer()?;
    drop(handle);
    let donated = !buffer.is_shared();
    Ok(Argument { donated, ..buffer.into() })
}
