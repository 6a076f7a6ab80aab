//! One thread that runs tasks in order. It starts with the first task and ends when idle, so it
//! keeps nothing alive and needs no shutdown.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use crossbeam::queue::SegQueue;
use parking_lot::Mutex;

use super::{Signal, Spinner, threads};
use crate::data::callback::panic_text;
use crate::data::{Refused, Result};

const IDLE_LIFE: Duration = Duration::from_secs(2);

// The two parts of a worker's state. They share a word, so that the thread can end in one step,
// and only if no task is on its way.
const HAS_THREAD: usize = 1;
const ONE_TASK: usize = 2;

/// Work for a [`Worker`].
pub trait Task: Send + 'static {
    /// The name of the thread.
    const THREAD: &'static str;
    /// Does the work. A panic is logged, and the next task runs.
    fn run(self);
}

/// A queue of tasks with a thread of its own. It has no limit: those who push must keep one.
pub struct Worker<T> {
    tasks: SegQueue<T>,
    /// Counts the tasks that are queued or about to be, and says whether the thread exists.
    state: AtomicUsize,
    starting: Mutex<()>,
    is_retired: AtomicBool,
    changed: Signal,
}

impl<T> Default for Worker<T> {
    fn default() -> Self {
        Self {
            tasks: SegQueue::new(),
            state: AtomicUsize::new(0),
            starting: Mutex::new(()),
            is_retired: AtomicBool::new(false),
            changed: Signal::default(),
        }
    }
}

impl<T: Task> Worker<T> {
    /// Queues a task. It is handed back only if the system gives no thread.
    #[inline]
    pub fn push(self: &Arc<Self>, task: T) -> Result<(), Refused<T>> {
        let had_thread = self.state.fetch_add(ONE_TASK, SeqCst) & HAS_THREAD != 0;
        if !had_thread && let Err(error) = self.start() {
            self.state.fetch_sub(ONE_TASK, SeqCst);
            return Err(Refused::new(task, error));
        }
        self.tasks.push(task);
        self.changed.notify();
        Ok(())
    }

    /// Whether tasks wait behind the one that runs.
    #[inline]
    pub fn has_waiting(&self) -> bool {
        self.state.load(SeqCst) >= ONE_TASK
    }

    /// Lets the thread end as soon as it has nothing to do.
    pub(crate) fn retire(&self) {
        self.is_retired.store(true, SeqCst);
        self.changed.notify();
    }

    /// The caller's task is counted already, so the new thread cannot end before it has run.
    #[cold]
    fn start(self: &Arc<Self>) -> Result<()> {
        let _alone = self.starting.lock();
        if self.state.load(SeqCst) & HAS_THREAD == 0 {
            let worker = Arc::clone(self);
            threads::spawn(T::THREAD, move || worker.work())?;
            self.state.fetch_or(HAS_THREAD, SeqCst);
        }
        Ok(())
    }

    fn work(&self) {
        let mut spinner = Spinner::default();
        let has_news = || !self.tasks.is_empty() || self.is_retired.load(SeqCst);
        loop {
            if !spinner.spin(None, has_news) {
                self.changed.wait(Some(Instant::now() + IDLE_LIFE), has_news);
            }
            if let Some(task) = self.tasks.pop() {
                self.state.fetch_sub(ONE_TASK, SeqCst);
                if let Err(panic) = catch_unwind(AssertUnwindSafe(|| task.run())) {
                    tracing::warn!("a task of {} panicked: {}", T::THREAD, panic_text(panic));
                }
            } else if self.state.compare_exchange(HAS_THREAD, 0, SeqCst, SeqCst).is_ok() {
                return;
            }
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::sync::mpsc;

    use super::*;

    struct Closure(Box<dyn FnOnce() + Send>);

    impl Task for Closure {
        const THREAD: &'static str = "exla-test";

        fn run(self) {
            self.0();
        }
    }

    #[test]
    fn no_task_is_lost_or_reordered_though_the_thread_keeps_ending() {
        let worker = Arc::new(Worker::default());
        worker.retire();
        worker.push(Closure(Box::new(|| panic!("on purpose")))).unwrap();
        let pusher = || {
            let (done, order) = mpsc::channel();
            for round in 0..500 {
                for number in [2 * round, 2 * round + 1] {
                    let done = done.clone();
                    worker.push(Closure(Box::new(move || done.send(number).unwrap()))).unwrap();
                }
                for number in [2 * round, 2 * round + 1] {
                    assert_eq!(order.recv_timeout(Duration::from_secs(60)), Ok(number));
                }
            }
        };
        std::thread::scope(|scope| {
            scope.spawn(pusher);
            pusher();
        });
    }
}
