//! Tries the signal and the device lock in every interleaving. `cargo xtask loom` runs these.

use std::sync::Arc;

use loom::cell::UnsafeCell;
use loom::sync::atomic::AtomicUsize;
use loom::sync::atomic::Ordering::Relaxed;
use loom::thread;

use super::{DeviceLock, Signal};

/// A count that only goes up, with a signal for each change.
#[derive(Default)]
struct Counter {
    count: AtomicUsize,
    changed: Signal,
}

impl Counter {
    fn raise(&self) {
        self.count.fetch_add(1, Relaxed);
        self.changed.notify();
    }

    fn wait_for(&self, count: usize) {
        self.changed.wait(None, || self.count.load(Relaxed) >= count);
    }
}

fn spawn<T: 'static>(shared: &Arc<T>, work: fn(&T)) -> thread::JoinHandle<()> {
    let shared = shared.clone();
    thread::spawn(move || work(&shared))
}

#[test]
fn no_sleeper_misses_a_notification() {
    loom::model(|| {
        let counter = Arc::new(Counter::default());
        let first = spawn(&counter, |counter| counter.wait_for(1));
        let second = spawn(&counter, |counter| counter.wait_for(2));
        counter.raise();
        counter.raise();
        first.join().unwrap();
        second.join().unwrap();
    });
}

#[test]
fn a_task_hears_of_two_notifiers() {
    loom::model(|| {
        let counter = Arc::new(Counter::default());
        let notifiers = [(); 2].map(|()| spawn(&counter, Counter::raise));
        loom::future::block_on(counter.changed.wait_async(|| counter.count.load(Relaxed) == 2));
        notifiers.into_iter().for_each(|notifier| notifier.join().unwrap());
    });
}

#[test]
fn one_who_only_tries_gets_the_device_alone_or_not_at_all() {
    fn use_device((lock, uses): &(DeviceLock, UnsafeCell<usize>)) {
        let _guard = lock.try_acquire().unwrap_or_else(|| lock.acquire());
        // SAFETY: loom fails the model if the lock lets two threads in here.
        uses.with_mut(|uses| unsafe { *uses += 1 });
    }
    loom::model(|| {
        let device = Arc::default();
        let other = spawn(&device, use_device);
        use_device(&device);
        other.join().unwrap();
        assert!(device.0.try_acquire().is_some());
    });
}

#[test]
fn the_device_has_one_holder_at_a_time_and_everyone_gets_it() {
    fn use_device((lock, uses): &(DeviceLock, UnsafeCell<usize>)) {
        let _guard = lock.acquire();
        // SAFETY: loom fails the model if the lock lets two threads in here.
        uses.with_mut(|uses| unsafe { *uses += 1 });
    }
    loom::model(|| {
        let device = Arc::default();
        let others = [(); 2].map(|()| spawn(&device, use_device));
        use_device(&device);
        others.into_iter().for_each(|other| other.join().unwrap());
        // SAFETY: the others have ended.
        assert_eq!(device.1.with(|uses| unsafe { *uses }), 3);
    });
}

#[test]
fn a_holder_that_sleeps_hears_that_the_device_is_wanted() {
    loom::model(|| {
        let lock = Arc::new(DeviceLock::default());
        let wanted = Arc::new(Signal::default());
        lock.notify_when_wanted(wanted.clone());
        let guard = lock.acquire();
        let other = spawn(&lock, |lock| drop(lock.acquire()));
        wanted.wait(None, || lock.is_wanted());
        drop(guard);
        other.join().unwrap();
    });
}
