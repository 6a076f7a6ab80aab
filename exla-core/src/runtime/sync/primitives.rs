//! What our concurrent code is built from: the real thing, or loom's model of it under `--cfg loom`.

#[cfg(not(loom))]
pub use std::{sync::atomic, thread};

#[cfg(loom)]
pub use loom::{cell::UnsafeCell, sync::atomic, thread};
#[cfg(not(loom))]
pub use parking_lot::Mutex;

/// A cell with the interface of loom's, which sees each access.
#[cfg(not(loom))]
#[derive(Default)]
#[repr(transparent)]
pub struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

#[cfg(not(loom))]
impl<T> UnsafeCell<T> {
    /// Hands out the address, for writing.
    #[inline]
    pub fn with_mut<R>(&self, access: impl FnOnce(*mut T) -> R) -> R {
        access(self.0.get())
    }
}

/// Loom's mutex, with the interface of `parking_lot`'s.
#[cfg(loom)]
#[derive(Default)]
pub struct Mutex<T>(loom::sync::Mutex<T>);

#[cfg(loom)]
impl<T> Mutex<T> {
    /// Waits for the mutex.
    pub fn lock(&self) -> loom::sync::MutexGuard<'_, T> {
        self.0.lock().expect("no model panics under a lock")
    }
}
