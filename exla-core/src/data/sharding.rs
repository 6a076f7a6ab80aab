//! How a tensor is divided among partitions, and splitting and joining it on the host.

use serde::{Deserialize, Serialize};

use crate::data::{Dims, Result, Tensor, Typespec, check_count, invalid};

const MOST_PARTITIONS: usize = 1 << 16;

/// Which block of a tensor each partition holds. Several may hold the same block.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sharding {
    pub(crate) whole: Typespec,
    pub(crate) shard: Typespec,
    /// For each partition, the index of its block's first element.
    pub(crate) origins: Vec<Dims>,
}

impl Sharding {
    /// Splits each axis over the mesh axis that is named for it, or over none for an empty name.
    ///
    /// ```
    /// # use exla_core::{Sharding, Typespec};
    /// let halves = Sharding::new(&Typespec::of::<f32>([6, 8]), [("model", 2)], ["", "model"])?;
    /// assert_eq!(halves.shard().dims(), [6, 4]);
    /// # Ok::<(), exla_core::Error>(())
    /// ```
    pub fn new(
        whole: &Typespec,
        mesh: impl IntoIterator<Item = (impl Into<String>, usize)>,
        mesh_axes: impl IntoIterator<Item: Into<String>>,
    ) -> Result<Self> {
        let mesh: Vec<_> = mesh.into_iter().map(|(name, size)| (name.into(), size)).collect();
        let names: Vec<String> = mesh_axes.into_iter().map(Into::into).collect();
        let sizes: Dims = mesh.iter().map(|(_, size)| *size).collect();
        let partitions = sizes.iter().fold(1usize, |count, size| count.saturating_mul(*size));
        if !(1..=MOST_PARTITIONS).contains(&partitions) {
            invalid!("the mesh {mesh:?} must have from 1 to {MOST_PARTITIONS} devices");
        }
        // One name per axis, and none twice, is what axis names must be too.
        whole.clone().named(&names)?;

        let mut sharding = Self::unsharded(whole, partitions);
        let mut dims = Dims::from(whole.dims());
        for (axis, name) in names.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            let Some(along) = mesh.iter().position(|(known, _)| known == name) else {
                invalid!("the mesh {mesh:?} has no axis {name:?}; give one with `Jit::mesh`");
            };
            let (size, count) = (dims[axis], sizes[along]);
            if size % count != 0 {
                invalid!(
                    "an axis of size {size} in {whole} does not divide among the {count} devices of {name:?}"
                );
            }
            dims[axis] = size / count;
            for (partition, origin) in sharding.origins.iter_mut().enumerate() {
                origin[axis] = unravel(partition, &sizes)[along] * dims[axis];
            }
        }
        sharding.shard = Typespec::new(whole.element(), dims);
        Ok(sharding)
    }

    /// Over how many devices it is spread.
    pub fn partitions(&self) -> usize {
        self.origins.len()
    }

    /// The typespec of the whole tensor.
    pub fn whole(&self) -> &Typespec {
        &self.whole
    }

    /// The typespec of each partition's block.
    pub fn shard(&self) -> &Typespec {
        &self.shard
    }

    /// Cuts a tensor into one block per partition.
    pub fn split(&self, tensor: &Tensor) -> Result<Vec<Tensor>> {
        self.whole.expect(tensor.spec(), || "the tensor to split".into())?;
        if self.shard.dims() == self.whole.dims() {
            return Ok(vec![tensor.clone(); self.origins.len()]);
        }
        let block = |origin: &Dims| {
            Tensor::filled(self.shard.clone(), |block| {
                self.rows(origin).for_each(|(whole, shard)| {
                    block[shard].copy_from_slice(&tensor.bytes()[whole])
                });
                Ok(())
            })
        };
        self.origins.iter().map(block).collect()
    }

    /// Puts the blocks of all partitions together.
    pub fn join(&self, shards: &[Tensor]) -> Result<Tensor> {
        check_count("shards", self.origins.len(), shards.len())?;
        Tensor::filled(self.whole.clone(), |tensor| {
            for (partition, (origin, block)) in self.origins.iter().zip(shards).enumerate() {
                self.shard.expect(block.spec(), || format!("shard {partition}"))?;
                self.rows(origin).for_each(|(whole, shard)| {
                    tensor[whole].copy_from_slice(&block.bytes()[shard])
                });
            }
            Ok(())
        })
    }

    /// Whether both give each partition the same block, whatever the axes are called.
    pub fn is_like(&self, other: &Self) -> bool {
        self.shard.dims() == other.shard.dims() && self.origins == other.origins
    }

    /// The first partition that holds the same block as this one.
    pub(crate) fn first_holder(&self, partition: usize) -> usize {
        let holds_it = |origin: &Dims| *origin == self.origins[partition];
        self.origins.iter().position(holds_it).unwrap_or(partition)
    }

    /// The same division, on the devices of each of these replicas in turn.
    #[must_use]
    pub fn on_replicas(&self, replicas: usize) -> Self {
        let origins = self.origins.iter().cycle().take(replicas * self.origins.len());
        Self { origins: origins.cloned().collect(), ..self.clone() }
    }

    /// The bytes of each row of a block, in the whole tensor and in the block.
    fn rows(
        &self,
        origin: &Dims,
    ) -> impl Iterator<Item = (std::ops::Range<usize>, std::ops::Range<usize>)> {
        let size = self.shard.element().size();
        let row = self.shard.dims().last().copied().unwrap_or(1);
        (0..self.shard.element_count()).step_by(row.max(1)).map(move |first| {
            let at = unravel(first, self.shard.dims());
            let axes = at.iter().zip(origin).zip(self.whole.dims());
            let start = axes.fold(0, |start, ((at, origin), size)| start * size + at + origin);
            (start * size..(start + row) * size, first * size..(first + row) * size)
        })
    }

    pub(crate) fn unsharded(spec: &Typespec, partitions: usize) -> Self {
        let origin: Dims = spec.dims().iter().map(|_| 0).collect();
        Self { whole: spec.clone(), shard: spec.clone(), origins: vec![origin; partitions] }
    }
}

pub(crate) fn unravel(mut position: usize, dims: &[usize]) -> Dims {
    let mut index = Dims::from_slice(dims);
    for at in index.iter_mut().rev() {
        (position, *at) = (position / *at, position % *at);
    }
    index
}
