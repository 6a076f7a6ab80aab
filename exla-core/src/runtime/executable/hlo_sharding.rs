//! Reads the shardings that the compiler has settled on.

use super::proto;
use crate::data::sharding::unravel;
use crate::data::{Dims, Result, Sharding, Typespec, invalid};

impl Sharding {
    /// `declared` is the whole tensor's typespec, where the program's text gave it.
    pub(super) fn from_hlo(
        sharding: Option<&proto::OpSharding>,
        shard: &Typespec,
        declared: Option<&Typespec>,
        partitions: usize,
    ) -> Result<Self> {
        let mut result = Self::unsharded(shard, partitions);
        match sharding.filter(|sharding| sharding.kind != proto::REPLICATED_SHARDING) {
            None => {}
            Some(sharding)
                if sharding.kind == proto::TILED_SHARDING
                    && sharding.tiles.len() >= shard.rank() =>
            {
                // Tile axes past the tensor's own count copies.
                let tiles: Dims = sharding.tiles.iter().map(|&count| count as usize).collect();
                for (tile, partition) in partitions_by_tile(sharding).into_iter().enumerate() {
                    if let Some(origin) = result.origins.get_mut(partition) {
                        let place = unravel(tile, &tiles);
                        *origin =
                            place.iter().zip(shard.dims()).map(|(at, size)| at * size).collect();
                    }
                }
                let dims: Dims =
                    shard.dims().iter().zip(&tiles).map(|(size, count)| size * count).collect();
                result.whole = Typespec::new(shard.element(), dims);
            }
            Some(_) => invalid!(
                "{shard} has a kind of sharding that is not supported; use tiled or replicated"
            ),
        }
        if let Some(declared) = declared {
            if !declared.accepts(&result.whole) {
                invalid!("{declared} does not divide evenly into shards of {shard}");
            }
            result.whole = declared.clone();
        }
        Ok(result)
    }
}

/// XLA lists the partitions, or describes them as a count that is reshaped and then transposed.
fn partitions_by_tile(sharding: &proto::OpSharding) -> Vec<usize> {
    if !sharding.devices.is_empty() {
        return sharding.devices.iter().map(|&partition| partition as usize).collect();
    }
    let dims: Dims = sharding.iota_dims.iter().map(|&size| size as usize).collect();
    let order = || sharding.iota_order.iter().map(|&axis| axis as usize);
    let transposed: Dims = order().map(|axis| dims[axis]).collect();
    let partition = |tile| {
        let at = unravel(tile, &transposed);
        order().zip(at).map(|(axis, at)| at * dims[axis + 1..].iter().product::<usize>()).sum()
    };
    (0..dims.iter().product()).map(partition).collect()
}
