//! Loops that stay on the device and are fed from the host.
//!
//! A [`Step`] is `(input, accumulator, constants) -> (output, next accumulator)`, wrapped in a
//! `while` loop. Opening it gives a [`Stream`]. The loop yields the device whenever anything else
//! wants it, so any number of streams, runs and compiles can share one. A [`Pool`] steps many
//! streams in one loop. Most programs want the `exla` crate.

mod checks;
mod device_streams;
mod exchanges;
mod gate;
mod halves;
#[doc(hidden)]
pub mod internal;
#[cfg(all(test, loom))]
mod models;
mod options;
mod outbox;
mod owner;
mod pace;
mod pool;
mod port;
mod resident;
mod ring;
mod schedule;
mod sites;
mod step;
mod stream;
mod team;
mod turn;
mod update;
mod wrap;

pub use halves::{Receiver, Sender};
pub use options::{PoolOptions, StreamOptions};
pub use pool::Pool;
pub use sites::StreamSignature;
pub use step::Step;
pub use stream::Stream;
pub use update::Update;
