//! The order in which a training loop takes its examples.

use exla_core::internal::invalid;

use crate::{Result, Tensor, Typespec};

/// Shuffled batches of the numbers of examples. Each epoch has every example once, in a new order,
/// and ends with a short batch if some are left over.
///
/// The order depends on the seed alone, and stays the same in every release. So a run resumes from
/// nothing but its number of steps.
///
/// ```
/// use exla::Batches;
///
/// let batches = Batches::new(10, 4)?.seed(7).epochs(2);
/// assert!(batches.clone().map(|batch| batch.examples.len()).eq([4, 4, 2, 4, 4, 2]));
/// assert!(batches.clone().resume_at(4).eq(batches.skip(4)));
/// # Ok::<(), exla::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Batches {
    examples: usize,
    size: usize,
    seed: u64,
    epochs: usize,
    step: usize,
    /// That of the epoch at hand, once it has been needed.
    order: Vec<usize>,
}

/// Some examples.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Batch {
    /// How many batches came before it.
    pub step: usize,
    /// From 0.
    pub epoch: usize,
    /// Their numbers.
    pub examples: Vec<usize>,
    size: usize,
}

impl Batches {
    /// One epoch of this many examples, with the seed 0.
    ///
    /// # Errors
    /// If either number is 0.
    pub fn new(examples: usize, size: usize) -> Result<Self> {
        if examples == 0 || size == 0 {
            invalid!("cannot make batches of {size} from {examples} examples");
        }
        Ok(Self { examples, size, seed: 0, epochs: 1, step: 0, order: Vec::new() })
    }

    /// Chooses the order.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, order: Vec::new(), ..self }
    }

    /// Goes through the examples this often.
    pub fn epochs(self, epochs: usize) -> Self {
        Self { epochs, ..self }
    }

    /// Starts after this many batches, without making those.
    pub fn resume_at(self, step: usize) -> Self {
        Self { step, order: Vec::new(), ..self }
    }

    /// The batches of all epochs, wherever it starts.
    pub fn steps(&self) -> usize {
        self.steps_per_epoch().saturating_mul(self.epochs)
    }

    fn steps_per_epoch(&self) -> usize {
        self.examples.div_ceil(self.size)
    }

    /// Sorts by a hash. A library's shuffle may change between its versions.
    fn order_in(&self, epoch: usize) -> Vec<usize> {
        let key = mixed(mixed(self.seed).wrapping_add(epoch as u64));
        let mut order = Vec::from_iter(0..self.examples);
        order.sort_by_cached_key(|&example| mixed(key.wrapping_add(mixed(example as u64))));
        order
    }
}

impl Iterator for Batches {
    type Item = Batch;

    fn next(&mut self) -> Option<Batch> {
        let Self { step, size, .. } = *self;
        if step >= self.steps() {
            return None;
        }
        let epoch = step / self.steps_per_epoch();
        let first = step % self.steps_per_epoch() * size;
        if first == 0 || self.order.is_empty() {
            self.order = self.order_in(epoch);
        }
        self.step += 1;
        Some(Batch {
            step,
            epoch,
            examples: self.order[first..].iter().take(size).copied().collect(),
            size,
        })
    }
}

impl Batch {
    /// The rows of these examples, from a tensor whose first axis has all.
    pub fn rows(&self, all: &Tensor) -> Result<Tensor> {
        take_rows(all, &self.examples)
    }

    /// The same, always of the full size, as a stream needs. A short batch repeats its examples, and
    /// [`weights`](Self::weights) keeps those out of the loss.
    pub fn padded_rows(&self, all: &Tensor) -> Result<Tensor> {
        take_rows(all, &Vec::from_iter(self.examples.iter().copied().cycle().take(self.size)))
    }

    /// An `f32` for each padded row, such that `(losses * weights).sum(..)` is the mean of the real ones.
    pub fn weights(&self) -> Tensor {
        let mut weights = vec![1.0 / self.examples.len() as f32; self.examples.len()];
        weights.resize(self.size, 0.0);
        weights.into()
    }
}

fn take_rows(all: &Tensor, rows: &[usize]) -> Result<Tensor> {
    let spec = all.spec();
    let Some((count, row)) = spec.dims().split_first() else { invalid!("{spec} has no rows") };
    if let Some(missing) = rows.iter().find(|&row| row >= count) {
        invalid!("{spec} has no row for the example {missing}");
    }
    let row_bytes = spec.byte_size() / count.max(&1);
    Tensor::filled(Typespec::new(spec.element(), [&[rows.len()], row].concat()), |bytes| {
        for (target, row) in bytes.chunks_mut(row_bytes.max(1)).zip(rows) {
            target.copy_from_slice(&all.bytes()[row * row_bytes..][..row_bytes]);
        }
        Ok(())
    })
}

/// SplitMix64's step.
fn mixed(number: u64) -> u64 {
    let number = number.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let number = (number ^ (number >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let number = (number ^ (number >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    number ^ (number >> 31)
}
