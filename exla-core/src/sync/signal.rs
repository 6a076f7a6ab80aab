//! Lets threads and tasks sleep until a condition on other shared state holds.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering, fence};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Instant;

use parking_lot::Mutex;

/// Change the state and then [`notify`](Self::notify); with no sleeper that costs one fence.
///
/// A sleeper announces itself and then reads the state. A notifier writes the state and then reads
/// the announcement. The two fences order these, so that one of them always sees the other.
#[derive(Default)]
pub struct Signal {
    has_sleepers: AtomicBool,
    sleepers: Mutex<Vec<Waker>>,
}

impl Signal {
    /// Wakes every sleeper, to look at its condition again.
    #[inline]
    pub fn notify(&self) {
        fence(Ordering::SeqCst);
        if self.has_sleepers.load(Ordering::Relaxed) {
            self.wake_all();
        }
    }

    /// Blocks until `ready` holds, or returns false at the deadline.
    pub fn wait(&self, deadline: Option<Instant>, mut ready: impl FnMut() -> bool) -> bool {
        if ready() {
            return true;
        }
        let waker = thread_waker();
        while self.poll(&waker, &mut ready).is_pending() {
            match deadline.map(|deadline| deadline.checked_duration_since(Instant::now())) {
                None => thread::park(),
                Some(Some(left)) => thread::park_timeout(left),
                Some(None) => return false,
            }
        }
        true
    }

    /// Completes when `ready` holds.
    pub async fn wait_async(&self, mut ready: impl FnMut() -> bool) {
        std::future::poll_fn(|context| self.poll(context.waker(), &mut ready)).await;
    }

    fn poll(&self, waker: &Waker, mut ready: impl FnMut() -> bool) -> Poll<()> {
        if ready() {
            return Poll::Ready(());
        }
        let mut sleepers = self.sleepers.lock();
        if !sleepers.iter().any(|sleeper| sleeper.will_wake(waker)) {
            sleepers.push(waker.clone());
        }
        self.has_sleepers.store(true, Ordering::Relaxed);
        drop(sleepers);
        fence(Ordering::SeqCst);
        if ready() { Poll::Ready(()) } else { Poll::Pending }
    }

    #[cold]
    fn wake_all(&self) {
        let mut sleepers = self.sleepers.lock();
        self.has_sleepers.store(false, Ordering::Relaxed);
        let woken = std::mem::take(&mut *sleepers);
        drop(sleepers);
        woken.into_iter().for_each(Waker::wake);
    }
}

/// Runs a future on this thread, for callers that have no executor.
///
/// Do not call it inside a callback: the future may need the device that waits for the callback.
pub fn block_on<F: IntoFuture>(future: F) -> F::Output {
    let mut future = std::pin::pin!(future.into_future());
    let unpark = Unpark::new();
    let waker = unpark.clone().into();
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        // A blocking call inside the future may have used up the thread's own wake-up.
        while !unpark.woken.swap(false, Ordering::Acquire) {
            thread::park();
        }
    }
}

struct Unpark {
    thread: Thread,
    woken: AtomicBool,
}

impl Unpark {
    fn new() -> Arc<Self> {
        Arc::new(Self { thread: thread::current(), woken: AtomicBool::new(false) })
    }
}

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.woken.store(true, Ordering::Release);
        self.thread.unpark();
    }
}

fn thread_waker() -> Waker {
    thread_local! {
        static WAKER: Waker = Unpark::new().into();
    }
    // A stream may be dropped by another thread-local's destructor, after this one is gone.
    WAKER.try_with(Waker::clone).unwrap_or_else(|_| Unpark::new().into())
}
