//! A [`Buffer`] whose parts lie on several devices. Each part is an ordinary buffer.

use std::fmt;

use super::Device;
use crate::data::container::argument::{ArgumentData, ArgumentParts};
use crate::data::{
    Argument, Buffer, DeviceMemory, Result, Sharding, Tensor, Typespec, check_count, invalid,
};
use crate::runtime::device::Upload;

pub(super) struct Sharded {
    pub shards: Vec<Buffer>,
    sharding: Sharding,
    /// Replicas have made it, so those that hold the same block need not agree on it.
    copies_may_differ: bool,
}

impl Buffer {
    /// Makes one value of parts that lie on devices with consecutive numbers, without a copy.
    ///
    /// Parts that hold the same block may differ, as the states of replicas do. The value then
    /// cannot be read whole.
    pub fn from_shards(sharding: &Sharding, shards: Vec<Self>) -> Result<Self> {
        check_count("shards", sharding.partitions(), shards.len())?;
        let Some(first) = shards.first() else { invalid!("a buffer needs at least one shard") };
        let devices = first.device().and_next(shards.len())?;
        for (index, (shard, device)) in shards.iter().zip(&devices).enumerate() {
            sharding.shard().expect(shard.spec(), || format!("shard {index}"))?;
            if !shard.is_on(device) {
                invalid!("shard {index} is {shard:?}, but must be on {device:?} alone");
            }
        }
        Ok(Self::joined(sharding.clone(), shards, true))
    }

    /// How it is divided, if it lies on several devices.
    pub fn sharding(&self) -> Option<&Sharding> {
        self.sharded().map(|sharded| &sharded.sharding)
    }

    /// Its part on each device. A buffer on one device is its own only part.
    #[inline]
    pub fn shards(&self) -> &[Self] {
        self.sharded().map_or(std::slice::from_ref(self), |sharded| &sharded.shards)
    }

    /// The shards must fit the sharding.
    pub(crate) fn joined(sharding: Sharding, mut shards: Vec<Self>, may_differ: bool) -> Self {
        if shards.len() == 1 {
            return shards.remove(0);
        }
        let spec = sharding.whole().clone();
        Self::new(spec, Sharded { shards, sharding, copies_may_differ: may_differ })
    }

    /// Whether all of it lies on this device, and nothing on another.
    #[inline]
    pub fn is_on(&self, device: &Device) -> bool {
        self.sharded().is_none() && self.device() == device
    }

    /// Fails if two of its shards should hold the same block, and do not.
    pub(crate) fn check_copies(&self) -> Result<()> {
        let Some(parts) = self.sharded().filter(|parts| parts.copies_may_differ) else {
            return Ok(());
        };
        let has_copies = (0..parts.shards.len()).any(|at| parts.sharding.first_holder(at) < at);
        if has_copies { self.to_host().map(drop) } else { Ok(()) }
    }

    /// Whether it lies on the devices from `first` on, divided like this.
    pub(crate) fn is_divided(&self, sharding: &Sharding, first: &Device) -> bool {
        match self.sharding() {
            Some(ours) => ours.is_like(sharding) && self.device() == first,
            None => sharding.partitions() == 1 && self.device() == first,
        }
    }

    #[inline]
    pub(super) fn sharded(&self) -> Option<&Sharded> {
        self.memory().downcast_ref()
    }
}

impl Device {
    /// Divides a value among the devices from this one on. What lies there already is shared, and
    /// what has the right blocks elsewhere is copied from device to device.
    pub(crate) fn divide(
        &self,
        value: &Argument,
        sharding: &Sharding,
        what: &dyn Fn() -> String,
    ) -> Result<Buffer> {
        sharding.whole().expect(value.spec(), what)?;
        let devices = self.and_next(sharding.partitions())?;
        let is_whole_everywhere = sharding.shard().dims() == sharding.whole().dims();
        let mut may_differ = false;
        let shards: Result<Vec<_>> = match &value.data {
            ArgumentData::Device(buffer) if buffer.is_divided(sharding, self) => {
                return Ok(buffer.clone());
            }
            ArgumentData::Device(buffer) => match buffer.sharded() {
                Some(parts) if parts.sharding.is_like(sharding) => {
                    may_differ = parts.copies_may_differ;
                    parts.shards.iter().zip(&devices).map(|(part, to)| part.copy_to(to)).collect()
                }
                None if is_whole_everywhere => {
                    let on = |device| {
                        if buffer.is_on(device) {
                            Ok(buffer.clone())
                        } else {
                            buffer.copy_to(device)
                        }
                    };
                    devices.iter().map(on).collect()
                }
                _ => upload_blocks(&value.fetch(what)?, sharding, &devices),
            },
            _ => upload_blocks(&value.fetch(what)?, sharding, &devices),
        };
        Ok(Buffer::joined(sharding.clone(), shards?, may_differ))
    }

    /// This device and those after it, `count` in all.
    fn and_next(&self, count: usize) -> Result<Vec<Self>> {
        let available = self.client().devices.len() - self.id;
        if count > available {
            invalid!(
                "the sharding needs {count} devices, but the client has {available} from device {} on",
                self.id
            );
        }
        Ok((self.id..self.id + count).map(|id| self.sibling(id)).collect())
    }
}

fn upload_blocks(whole: &Tensor, sharding: &Sharding, devices: &[Device]) -> Result<Vec<Buffer>> {
    let blocks = sharding.split(whole)?;
    blocks.iter().zip(devices).map(|(block, device)| device.upload(block)).collect()
}

impl DeviceMemory for Sharded {
    fn to_host(&self, _: &Typespec) -> Result<Tensor> {
        let mut blocks: Vec<Tensor> = Vec::new();
        for (partition, shard) in self.shards.iter().enumerate() {
            let first = self.sharding.first_holder(partition);
            let Some(known) = blocks.get(first) else {
                blocks.push(shard.to_host()?);
                continue;
            };
            if self.copies_may_differ && shard.to_host()?.bytes() != known.bytes() {
                invalid!(
                    "the replicas on {:?} and {:?} hold different values of {}, so there is no whole one; read each from `Buffer::shards`",
                    self.shards[first].device(),
                    shard.device(),
                    shard.spec()
                );
            }
            blocks.push(known.clone());
        }
        self.sharding.join(&blocks)
    }

    fn has_shared_parts(&self) -> bool {
        self.shards.iter().any(Buffer::is_shared)
    }
}

impl fmt::Debug for Sharded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.shards.iter().map(Buffer::device)).finish()
    }
}
