//! One thread that runs tasks in order. It starts with the first task and ends when idle, so it
//! keeps nothing alive and needs no shutdown.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Signal, Spinner};
use crate::Result;

const IDLE_LIFE: Duration = Duration::from_secs(2);
/// Light programs and their callbacks run on this stack, so it is as large as a main thread's.
const STACK_BYTES: usize = 8 << 20;

/// Work for a [`Worker`].
pub trait Task: Send + 'static {
    /// The name of the thread.
    const THREAD: &'static str;
    /// Does the work. It must not panic.
    fn run(self);
}

/// A queue of tasks with a thread of its own. Those who push bound it.
pub struct Worker<T> {
    queue: Mutex<Queue<T>>,
    waiting: AtomicUsize,
    pushed: Signal,
}

struct Queue<T> {
    tasks: VecDeque<T>,
    has_thread: bool,
}

impl<T> Default for Worker<T> {
    fn default() -> Self {
        let queue = Mutex::new(Queue { tasks: VecDeque::new(), has_thread: false });
        Self { queue, waiting: AtomicUsize::new(0), pushed: Signal::default() }
    }
}

impl<T: Task> Worker<T> {
    /// Queues a task. Fails only if the system gives no thread.
    pub fn push(self: &Arc<Self>, task: T) -> Result<()> {
        let mut queue = self.queue.lock();
        if !queue.has_thread {
            let worker = Arc::clone(self);
            let thread = std::thread::Builder::new().name(T::THREAD.into()).stack_size(STACK_BYTES);
            thread.spawn(move || worker.work())?;
            queue.has_thread = true;
        }
        queue.tasks.push_back(task);
        drop(queue);
        // Counted after the unlock, so that a spinning worker does not run into the held mutex.
        self.waiting.fetch_add(1, SeqCst);
        self.pushed.notify();
        Ok(())
    }

    /// Whether tasks wait behind the one that runs.
    #[inline]
    pub fn has_waiting(&self) -> bool {
        self.waiting.load(SeqCst) > 0
    }

    fn work(&self) {
        let mut spinner = Spinner::default();
        loop {
            let woken = spinner.spin(None, || self.has_waiting())
                || self.pushed.wait(Some(Instant::now() + IDLE_LIFE), || self.has_waiting());
            let mut queue = self.queue.lock();
            if woken {
                let task = queue.tasks.pop_front().expect("a task is queued before it is counted");
                self.waiting.fetch_sub(1, SeqCst);
                drop(queue);
                task.run();
            } else if queue.tasks.is_empty() {
                queue.has_thread = false;
                return;
            }
        }
    }
}
