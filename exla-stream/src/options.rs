//! The options of one stream, and of a pool.

use std::time::Duration;

use exla_hooks::{Hooks, WithHooks};

const TIME_SLICE: Duration = Duration::from_millis(1);

/// Options for [`Step::with_options`](crate::Step::with_options) and
/// [`Pool::with_options`](crate::Pool::with_options). [`WithHooks`] adds callbacks.
#[derive(Clone, Debug)]
#[must_use]
pub struct StreamOptions {
    pub(crate) capacity: Option<usize>,
    pub(crate) time_slice: Duration,
    pub(crate) spin: Option<Duration>,
    pub(crate) reserve: bool,
    pub(crate) hooks: Hooks<'static>,
}

impl Default for StreamOptions {
    fn default() -> Self {
        Self {
            capacity: None,
            time_slice: TIME_SLICE,
            spin: None,
            reserve: false,
            hooks: Hooks::new(),
        }
    }
}

impl StreamOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many steps may be sent and not yet received, from 1 to 65,536. The default is 64, or
    /// as many as fit in 128 MiB if that is fewer, but at least 2.
    pub fn capacity(self, steps: usize) -> Self {
        Self { capacity: Some(steps), ..self }
    }

    /// How long the loop goes on stepping while others wait for the device. The default is 1 ms.
    /// A turn always takes one step.
    pub fn time_slice(self, time_slice: Duration) -> Self {
        Self { time_slice, ..self }
    }

    /// How long the loop and its owner spin before they sleep. By default they spin for up to
    /// 50 µs, and hardly at all where that does not pay.
    pub fn spin(self, time: Duration) -> Self {
        Self { spin: Some(time), ..self }
    }

    /// Keeps the device for this stream until it ends. Other runs and streams get
    /// [`Error::Busy`](exla_core::Error::Busy), and so does this one if another stream is open there.
    pub fn reserve(self, reserve: bool) -> Self {
        Self { reserve, ..self }
    }
}

impl WithHooks<'static> for StreamOptions {
    type Output = Self;

    fn with_hooks(self, hooks: Hooks<'static>) -> Self {
        Self { hooks: self.hooks.with_hooks(hooks), ..self }
    }
}

/// Options for [`Step::pool`](crate::Step::pool). [`WithHooks`] adds callbacks that serve every
/// stream which brings none of that name.
#[derive(Clone, Debug)]
#[must_use]
pub struct PoolOptions {
    pub(crate) slots: usize,
    pub(crate) time_slice: Duration,
    pub(crate) hooks: Hooks<'static>,
}

impl Default for PoolOptions {
    fn default() -> Self {
        Self { slots: 16, time_slice: TIME_SLICE, hooks: Hooks::new() }
    }
}

impl PoolOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many streams may be open at once, from 1 to 65,536. The default is 16. The memory for
    /// all their accumulators is taken when the pool is made.
    pub fn slots(self, slots: usize) -> Self {
        Self { slots, ..self }
    }

    /// As [`StreamOptions::time_slice`], for the pool's loop.
    pub fn time_slice(self, time_slice: Duration) -> Self {
        Self { time_slice, ..self }
    }
}

impl WithHooks<'static> for PoolOptions {
    type Output = Self;

    fn with_hooks(self, hooks: Hooks<'static>) -> Self {
        Self { hooks: self.hooks.with_hooks(hooks), ..self }
    }
}
