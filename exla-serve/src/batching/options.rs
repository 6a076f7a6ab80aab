//! The options of a serving.

use exla_hooks::{Hooks, WithHooks};

/// Options for a [`Serving`](super::Serving). [`WithHooks`] adds callbacks, which see whole batches.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ServingOptions {
    pub(super) padded_axis: Option<usize>,
    pub(super) devices: Option<usize>,
    pub(super) capacity: Option<usize>,
    pub(super) hooks: Hooks<'static>,
}

impl ServingOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Pads this axis with zeros, in each input that has it, up to the smallest bucket that fits the
    /// call. It is for models that take a mask. Outputs keep the sizes of that bucket. Inputs that
    /// are equally long there in every bucket must be so in a call.
    pub fn pad(self, axis: usize) -> Self {
        Self { padded_axis: Some(axis), ..self }
    }

    /// Runs batches on this many devices, from the client's current one on. Each gets the constants.
    pub fn devices(self, count: usize) -> Self {
        Self { devices: Some(count), ..self }
    }

    /// How many calls may be accepted and not yet answered. The default is 1,024, or enough for
    /// four of the largest batches on each device if that is more.
    pub fn capacity(self, calls: usize) -> Self {
        Self { capacity: Some(calls), ..self }
    }
}

impl WithHooks<'static> for ServingOptions {
    type Output = Self;

    fn with_hooks(self, hooks: Hooks<'static>) -> Self {
        Self { hooks: self.hooks.with_hooks(hooks), ..self }
    }
}
