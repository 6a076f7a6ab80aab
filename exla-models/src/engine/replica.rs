//! One device's copy of a model: its thread, and the way to it.

use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;

use super::Stats;
use super::block_pool::BlockPool;
use super::request::Request;
use super::runner::Runner;
use super::scheduler::{Scheduler, Sequence};
use super::worker::Worker;
use crate::{Error, LoadOptions, Result};

/// Dropping it ends the thread, and waits for that.
#[derive(Debug)]
pub(super) struct Replica {
    arrivals: Option<mpsc::Sender<Vec<Sequence<Request>>>>,
    thread: Option<JoinHandle<()>>,
    stats: Arc<Mutex<Stats>>,
    /// Each request holds a clone until the thread lets go of it.
    pub ticket: Arc<()>,
}

impl Replica {
    pub fn start(runner: Runner, options: &LoadOptions) -> Result<Self> {
        let size = runner.cache_size;
        let stats = Arc::new(Mutex::new(Stats { pages: size.pages, ..Stats::default() }));
        let pool = BlockPool::new(size.pages, size.kept_pages);
        let scheduler = Scheduler::new(pool, options.slots, options.step_tokens);
        let (sender, arrivals) = mpsc::channel();
        let worker = Worker { scheduler, runner, arrivals, stats: stats.clone() };
        // A user's model is traced on this stack, so it is as large as a main thread's.
        let builder = std::thread::Builder::new().name("exla-engine".into()).stack_size(8 << 20);
        let thread = builder.spawn(|| worker.run()).map_err(exla::Error::from)?;
        Ok(Self { arrivals: Some(sender), thread: Some(thread), stats, ticket: Arc::default() })
    }

    pub fn send(&self, sequences: Vec<Sequence<Request>>) -> Result<()> {
        let arrivals = self.arrivals.as_ref().expect("only the destructor takes it");
        arrivals.send(sequences).map_err(|_| Error::Stopped)
    }

    /// Its requests, also those that have not arrived yet. One that has stopped must not look idle.
    pub fn load(&self) -> usize {
        if self.has_stopped() { usize::MAX } else { Arc::strong_count(&self.ticket) - 1 }
    }

    pub fn stats(&self) -> Stats {
        *self.stats.lock().expect("no holder of the lock panics")
    }

    pub fn has_stopped(&self) -> bool {
        self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.arrivals = None;
        // Its panic has been printed, and has ended every request.
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
