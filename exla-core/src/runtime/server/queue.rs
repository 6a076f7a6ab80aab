//! A device's one queue of messages. Its places are given out first come, first served.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::message::Message;
use crate::data::callback::ensure_may_wait;
use crate::data::{Error, Result};
use crate::runtime::device::Device;
use crate::runtime::sync::Worker;

/// How many messages may wait for one device.
pub const QUEUE_LENGTH: usize = 256;

pub(super) struct Queue {
    pub device: Device,
    pub worker: Arc<Worker<Message>>,
    places: Semaphore,
    /// How many tasks wait for a place.
    waiting: AtomicUsize,
    /// How many places have become free and are not on offer yet. Only the worker touches it.
    freed: AtomicUsize,
}

/// The right to queue one message. If it is dropped unused, it goes to the next in line.
pub(super) type Ticket<'a> = SemaphorePermit<'a>;

impl Queue {
    /// The device's queue. A message keeps its queue alive, so there are never two.
    pub fn of(device: &Device) -> Arc<Self> {
        static QUEUES: Mutex<Vec<Weak<Queue>>> = Mutex::new(Vec::new());
        let mut queues = QUEUES.lock();
        queues.retain(|queue| queue.strong_count() > 0);
        let mut alive = queues.iter().filter_map(Weak::upgrade);
        if let Some(queue) = alive.find(|queue| queue.device == *device) {
            return queue;
        }
        let queue = Arc::new(Self {
            device: device.clone(),
            worker: Arc::default(),
            places: Semaphore::new(QUEUE_LENGTH),
            waiting: AtomicUsize::new(0),
            freed: AtomicUsize::new(0),
        });
        queues.push(Arc::downgrade(&queue));
        queue
    }

    /// It never gets ahead of those who wait.
    pub fn try_take_ticket(&self) -> Result<Ticket<'_>> {
        self.places.try_acquire().map_err(|_| Error::Full("the compute server is behind"))
    }

    pub async fn take_ticket(&self) -> Result<Ticket<'_>> {
        struct Waiting<'a>(&'a AtomicUsize);
        impl Drop for Waiting<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, SeqCst);
            }
        }
        if let Ok(ticket) = self.try_take_ticket() {
            return Ok(ticket);
        }
        ensure_may_wait("wait for the compute server")?;
        self.waiting.fetch_add(1, SeqCst);
        let _waiting = Waiting(&self.waiting);
        Ok(self.places.acquire().await.expect("the semaphore is never closed"))
    }

    /// For the worker, as it starts on a message. While there is more work, places are offered in
    /// batches: waking a sender for every single one would cost more than the runs do.
    pub fn free_a_place(&self) {
        let mut freed = self.freed.load(Relaxed) + 1;
        let nobody_waits = self.waiting.load(SeqCst) == 0;
        if nobody_waits || freed >= QUEUE_LENGTH / 2 || !self.worker.has_waiting() {
            self.places.add_permits(freed);
            freed = 0;
        }
        self.freed.store(freed, Relaxed);
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.worker.retire();
    }
}
