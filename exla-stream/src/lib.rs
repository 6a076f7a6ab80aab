//! Loops that stay on the device and are fed from the host.
//!
//! A [`Step`] is `(input, accumulator, constants) -> (output, next accumulator)`, wrapped in a
//! `while` loop. Opening it gives a [`Stream`]. The loop yields the device whenever anything else
//! wants it, so any number of streams, runs and compiles can share one. A [`Pool`] steps many
//! streams in one loop. Most programs want the `exla` crate.

mod channel;
mod checks;
mod driver;
mod exported;
mod gate;
mod halves;
#[doc(hidden)]
pub mod internal;
mod lone;
#[cfg(all(test, loom))]
mod models;
mod options;
mod outbox;
mod owner;
mod pool;
mod ring;
mod sites;
mod step;
mod stream;
mod update;
mod wrap;

pub use halves::{Receiver, Sender, Unsent};
pub use options::{PoolOptions, StreamOptions};
pub use pool::Pool;
pub use sites::StreamSignature;
pub use step::Step;
pub use stream::Stream;
pub use update::Update;
