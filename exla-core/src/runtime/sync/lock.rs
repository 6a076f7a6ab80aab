//! The device lock: first come, first served, and its holder can see that others wait.

use std::collections::HashMap;
use std::sync::Arc;

use super::primitives::atomic::Ordering::SeqCst;
use super::primitives::atomic::{AtomicBool, AtomicUsize};
use super::primitives::{Mutex, thread};
use super::{Signal, Spinner};

/// Gives one run, or one compile for a GPU, at a time the use of a device.
#[derive(Default)]
pub struct DeviceLock {
    next_ticket: AtomicUsize,
    serving: AtomicUsize,
    reservation: Mutex<Option<&'static str>>,
    /// Spares each run the reservation's mutex.
    is_reserved: AtomicBool,
    /// The threads that sleep, by their tickets. A release wakes the next one alone.
    sleepers: Mutex<HashMap<usize, thread::Thread>>,
    watchers: Mutex<Vec<Arc<Signal>>>,
}

/// Holds a device until it is dropped.
#[must_use]
pub struct DeviceGuard<'a>(&'a DeviceLock);

impl DeviceLock {
    /// Waits for everyone who came earlier. It does not look at reservations.
    #[inline]
    pub fn acquire(&self) -> DeviceGuard<'_> {
        let ticket = self.next_ticket.fetch_add(1, SeqCst);
        if self.serving.load(SeqCst) != ticket {
            self.wait_for(ticket);
        }
        DeviceGuard(self)
    }

    /// Takes it only if nobody holds it or waits for it.
    pub fn try_acquire(&self) -> Option<DeviceGuard<'_>> {
        let ticket = self.serving.load(SeqCst);
        self.next_ticket.compare_exchange(ticket, ticket.wrapping_add(1), SeqCst, SeqCst).ok()?;
        Some(DeviceGuard(self))
    }

    /// For the holder: whether anyone waits behind it.
    #[inline]
    pub fn is_wanted(&self) -> bool {
        self.next_ticket.load(SeqCst).wrapping_sub(self.serving.load(SeqCst)) > 1
    }

    /// Notifies `signal` whenever someone starts to wait, for a holder that sleeps on it.
    pub fn notify_when_wanted(&self, signal: Arc<Signal>) {
        let mut watchers = self.watchers.lock();
        if !watchers.iter().any(|known| Arc::ptr_eq(known, &signal)) {
            watchers.push(signal);
        }
    }

    /// Turns ordinary runs away with this reason, or with `None` lets them in again.
    pub fn set_reservation(&self, reason: Option<&'static str>) {
        let mut reservation = self.reservation.lock();
        *reservation = reason;
        self.is_reserved.store(reason.is_some(), SeqCst);
    }

    /// The reason for the reservation, if there is one.
    #[inline]
    pub fn reservation(&self) -> Option<&'static str> {
        if self.is_reserved.load(SeqCst) { *self.reservation.lock() } else { None }
    }

    #[cold]
    fn wait_for(&self, ticket: usize) {
        self.watchers.lock().iter().for_each(|signal| signal.notify());
        let ours = || self.serving.load(SeqCst) == ticket;
        let next_in_line = ticket.wrapping_sub(self.serving.load(SeqCst)) <= 1;
        if next_in_line && !cfg!(loom) && Spinner::default().spin(None, ours) {
            return;
        }
        self.sleepers.lock().insert(ticket, thread::current());
        while !ours() {
            thread::park();
        }
        self.sleepers.lock().remove(&ticket);
    }

    #[cold]
    fn wake(&self, ticket: usize) {
        let sleeper = self.sleepers.lock().get(&ticket).cloned();
        if let Some(sleeper) = sleeper {
            sleeper.unpark();
        }
    }
}

impl Drop for DeviceGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        let next = self.0.serving.fetch_add(1, SeqCst).wrapping_add(1);
        // An update and not a load, so that a ticket taken meanwhile is seen, or sees the release.
        if self.0.next_ticket.fetch_add(0, SeqCst) != next {
            self.0.wake(next);
        }
    }
}
