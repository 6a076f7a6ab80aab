//! Batches of calls, and the HTTP server.

mod batches;
#[cfg(feature = "http")]
#[path = "../../common/http.rs"]
mod client;
#[cfg(feature = "http")]
mod http;
mod rows;
mod setup;
mod shapes;

use std::sync::mpsc;
use std::time::Duration;

use exla::prelude::*;
use exla::{Serving, ServingOptions};

use crate::common::Outcome;
use crate::common::programs::Diverged;

/// A batch with this in it fails.
const POISON: i32 = 13;
/// A batch with this in it waits at the gate.
const HOLD: i32 = -1;

/// The test's side of [`gated`].
struct Gate {
    batches: mpsc::Receiver<Vec<i32>>,
    release: mpsc::Sender<()>,
}

impl Gate {
    /// Waits for the next batch, and gives it with its padding.
    fn next_batch(&self) -> Vec<i32> {
        self.batches.recv().unwrap()
    }

    fn open(&self) {
        self.release.send(()).unwrap();
    }

    fn batches_so_far(&self) -> Vec<Vec<i32>> {
        self.batches.try_iter().collect()
    }
}

/// Doubles vectors of `s32`, in buckets of these sizes, and shows each batch to the test.
fn gated(
    client: &Client,
    sizes: &[usize],
    options: ServingOptions,
) -> Outcome<(Serving<Tensor>, Gate)> {
    let (show, batches) = mpsc::channel();
    let (release, released) = mpsc::channel();
    let gate = move |batch: TensorView| -> Result<(), BoxError> {
        let batch = batch.to_vec::<i32>()?;
        let _ = show.send(batch.clone());
        if batch.contains(&HOLD) {
            let _ = released.recv();
        }
        if batch.contains(&POISON) { Err(Diverged(POISON).into()) } else { Ok(()) }
    };
    let buckets = sizes.iter().map(|&rows| Typespec::of::<i32>([rows]));
    let double = |x: Expr, factor: Expr| x.hook("gate") * factor;
    let serving = Serving::trace(client, double, buckets, 2, options.with_hook("gate", gate))?;
    Ok((serving, Gate { batches, release }))
}

/// The watchdog ends a wait for what never happens.
fn wait_until(mut happened: impl FnMut() -> bool) {
    while !happened() {
        std::thread::sleep(Duration::from_millis(2));
    }
}
