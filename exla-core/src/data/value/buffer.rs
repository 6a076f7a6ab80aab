//! A tensor on a device, as far as containers and errors need to know it.
//!
//! The runtime supplies the memory, and has the methods that speak of devices.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use crate::data::{Result, Tensor, Typespec};

/// An immutable tensor on a device, or [divided](Self::sharding) among several. Clones share the memory.
#[derive(Clone)]
pub struct Buffer(Arc<Contents<dyn DeviceMemory>>);

struct Contents<M: ?Sized> {
    spec: Typespec,
    memory: M,
}

/// What holds a buffer's elements. It prints as the name of its device.
pub(crate) trait DeviceMemory: Any + Send + Sync + fmt::Debug {
    fn to_host(&self, spec: &Typespec) -> Result<Tensor>;

    /// Whether it is made of other buffers, one of which has a clone.
    fn has_shared_parts(&self) -> bool {
        false
    }
}

impl Buffer {
    #[inline]
    pub(crate) fn new(spec: Typespec, memory: impl DeviceMemory) -> Self {
        Self(Arc::new(Contents { spec, memory }))
    }

    /// The type and shape.
    #[inline]
    pub fn spec(&self) -> &Typespec {
        &self.0.spec
    }

    /// Copies the data to the host. On CPU it never waits for the device.
    pub fn to_host(&self) -> Result<Tensor> {
        self.0.memory.to_host(self.spec())
    }

    /// Whether a clone of this buffer or of a shard exists, which rules out donating it.
    #[inline]
    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1 || self.0.memory.has_shared_parts()
    }

    #[inline]
    pub(crate) fn memory(&self) -> &dyn Any {
        &self.0.memory
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {:?}", self.spec(), &self.0.memory)
    }
}
