//! The options of one stream.

use std::time::Duration;

use exla_hooks::{Hooks, WithHooks};

/// Options for [`Step::open_with`](crate::Step::open_with). [`WithHooks`] adds callbacks.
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
            time_slice: Duration::from_millis(1),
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
