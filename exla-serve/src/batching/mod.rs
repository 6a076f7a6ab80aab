//! Gathers calls from many tasks into batches.

pub(crate) mod batcher;
mod call;
mod costs;
mod load;
mod options;
mod queue;
mod rows;
pub(crate) mod shapes;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use exla_core::container::{Flat, Structure};
use exla_core::internal::{ArgumentParts, ensure_may_wait, invalid, pending};
use exla_core::{Arguments, Container, Pending, Result, Tensor, Typespec};

use self::batcher::{Batcher, Checked};
pub use self::options::ServingOptions;

/// A function that any number of tasks call, and that runs their calls together. Clones share it.
///
/// The first axis of each input and output is the batch, and a function that mixes rows is refused. The function is compiled for a few shapes,
/// its *buckets*. A call may have any number of rows, and gets back its own as an `O`. On an idle
/// device it starts at once: batches form while the devices are busy. A lone call whose run is known
/// to take under 100 µs runs on its caller's thread.
pub struct Serving<O = Vec<Tensor>> {
    pub(crate) batcher: Arc<Batcher>,
    structures: Arc<Structures>,
    output: PhantomData<fn() -> O>,
}

/// The containers of a traced function. An exported one has flat lists, and any container fits those.
#[derive(Default)]
struct Structures {
    input: Option<Structure>,
    output: Structure,
}

/// What a [`Serving`] has done so far.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ServingStats {
    /// The calls that have rows which are in no batch yet.
    pub waiting_calls: usize,
    /// One for each bucket.
    pub buckets: Vec<BucketStats>,
}

/// The runs of one bucket that gave results.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BucketStats {
    /// The leaves of its inputs.
    pub inputs: Vec<Typespec>,
    /// The leaves of its outputs.
    pub outputs: Vec<Typespec>,
    /// How many batches it ran.
    pub runs: u64,
    /// The callers' rows in them.
    pub rows: u64,
    /// Their other rows.
    pub padding_rows: u64,
    /// What they took, with their transfers and any wait for the device.
    pub time: Duration,
}

impl<O> Serving<O> {
    /// What it has done so far.
    pub fn stats(&self) -> ServingStats {
        self.batcher.stats()
    }

    fn new(batcher: Batcher, structures: Structures) -> Self {
        Self { batcher: Arc::new(batcher), structures: Arc::new(structures), output: PhantomData }
    }
}

impl<O: Container<Tensor> + 'static> Serving<O> {
    /// Gives the outputs for these rows. The future waits for a place if the queue is full.
    ///
    /// Inputs that are not on the host are fetched here and now, which blocks for a GPU's buffer.
    ///
    /// # Errors
    /// If the inputs fit no bucket, or the function fails on these rows by themselves.
    pub fn call(&self, inputs: impl Arguments) -> Pending<O> {
        let checked = self.check(inputs);
        let batcher = self.batcher.clone();
        let structures = self.structures.clone();
        pending(async move {
            ensure_may_wait("wait for a serving")?;
            let ticket = batcher.accept(checked?).await;
            structures.output.rebuild(ticket.answer().await?)
        })
    }

    /// Like [`call`](Self::call), but the call is in the queue when this returns.
    ///
    /// # Errors
    /// [`Error::Full`](exla_core::Error::Full) if the queue is. Pass a reference, to keep the inputs then.
    pub fn try_call(&self, inputs: impl Arguments) -> Result<Pending<O>> {
        let ticket = self.batcher.clone().try_accept(self.check(inputs)?)?;
        let structures = self.structures.clone();
        Ok(pending(async move {
            ensure_may_wait("wait for a serving")?;
            structures.output.rebuild(ticket.answer().await?)
        }))
    }

    fn check(&self, inputs: impl Arguments) -> Result<Checked> {
        let flat = Flat::of(&inputs);
        if self.structures.input.as_ref().is_some_and(|traced| *traced != flat.structure) {
            invalid!(
                "the inputs have other list lengths, map keys, options or kept fields than the buckets"
            );
        }
        let mut tensors = Vec::new();
        for (index, leaf) in flat.leaves.iter().enumerate() {
            tensors.push(leaf.fetch(&|| format!("input {index}"))?);
        }
        self.batcher.check(tensors)
    }
}

impl<O> Clone for Serving<O> {
    fn clone(&self) -> Self {
        Self {
            batcher: self.batcher.clone(),
            structures: self.structures.clone(),
            output: PhantomData,
        }
    }
}

impl<O> fmt::Debug for Serving<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let buckets = self.batcher.shapes.buckets.iter().map(|bucket| &bucket.inputs);
        f.debug_struct("Serving").field("buckets", &Vec::from_iter(buckets)).finish()
    }
}
