//! Goes between blocking and async code, on any executor or none.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake};
use std::thread::{self, Thread};

use tokio::sync::Semaphore;

use super::threads;
use crate::data::{Error, Result};

/// Does work that may block on a thread of its own. If the future is dropped, work that has begun
/// goes on.
pub async fn unblock<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    /// Without a bound, futures that are dropped could leave any number of threads behind.
    static THREADS: Semaphore = Semaphore::const_new(16);
    let permit = THREADS.acquire().await;
    let (reply, answer) = oneshot::channel();
    threads::spawn("exla-copy", move || {
        drop(reply.send(work()));
        drop(permit);
    })?;
    answer.await.unwrap_or_else(|_| Err(Error::Invalid("a helper thread has died".into())))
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
