//! Devices: their buffers, their locks, and the copies that a running program's calls need.

mod buffer;
mod connection;
mod copier;
mod free_memory;
mod per_device;
mod sharded;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub use buffer::Upload;
pub(crate) use connection::Connection;
pub use copier::{Copier, DriverCalls};
use easy_ext::ext;
pub use free_memory::FreeMemory;
pub use per_device::PerDevice;

use crate::data::callback::ensure_may_wait;
use crate::data::{Error, Platform, Result};
use crate::pjrt::{MemoryUsage, Plugin, RawClient, RawDevice};
use crate::runtime::processes::Processes;
use crate::runtime::sync::{DeviceGuard, DeviceLock};

/// One CPU device or GPU of a client. It keeps the client alive.
#[derive(Clone)]
pub struct Device {
    pub(crate) connection: Arc<Connection>,
    pub(crate) id: usize,
}

impl Device {
    /// The position among the client's devices.
    pub fn id(&self) -> usize {
        self.id
    }

    /// The model, such as `cpu` or `NVIDIA H100`.
    pub fn kind(&self) -> &str {
        &self.raw().kind
    }

    /// The kind of device that it is.
    #[inline]
    pub fn platform(&self) -> Platform {
        self.connection.platform
    }

    /// The memory in use now.
    pub fn memory_usage(&self) -> MemoryUsage {
        let reported = if self.plugin_platform() == Platform::Cpu {
            None
        } else {
            self.client().memory_usage(self.id)
        };
        reported.unwrap_or_else(|| MemoryUsage {
            bytes_in_use: self.state().buffer_bytes.load(Relaxed),
            bytes_limit: None,
        })
    }

    /// The platform of the plugin's own memory, threads and compiler, whatever a rehearsal pretends.
    #[inline]
    pub(crate) fn plugin_platform(&self) -> Platform {
        self.client().platform
    }

    /// What a run on several CPU devices takes before their own locks. The CPU plugins start such a
    /// run only when the one before it has ended, also if the two share no device.
    pub(crate) fn multi_device_lock(&self) -> Option<&DeviceLock> {
        (self.plugin_platform() == Platform::Cpu).then(|| &self.connection.multi_device_runs)
    }

    #[inline]
    pub(crate) fn client(&self) -> &RawClient {
        &self.connection.client
    }

    pub(crate) fn raw(&self) -> &RawDevice {
        &self.client().devices[self.id]
    }

    /// Another device of the same client.
    pub(crate) fn sibling(&self, id: usize) -> Self {
        Self { connection: self.connection.clone(), id }
    }

    /// Waits for the device, in order to do `action`.
    #[inline]
    pub(crate) fn acquire(&self, action: &'static str) -> Result<DeviceGuard<'_>> {
        self.ensure_usable(action)?;
        Ok(self.lock().acquire())
    }

    /// Fails where waiting for the device is not allowed, or it is reserved.
    #[inline]
    pub(crate) fn ensure_usable(&self, action: &'static str) -> Result<()> {
        ensure_may_wait(action)?;
        match self.lock().reservation() {
            Some(reason) => Err(Error::Busy { device: self.id, reason }),
            None => Ok(()),
        }
    }

    /// A transfer on the CPU needs no lock. On a GPU it does, and it ignores a reservation, because
    /// it may be made by whoever has reserved the device.
    #[inline]
    fn acquire_for_transfer(&self) -> Result<Option<DeviceGuard<'_>>> {
        if self.plugin_platform() == Platform::Cpu {
            return Ok(None);
        }
        ensure_may_wait("transfer a buffer")?;
        self.ensure_not_forked("transfer a buffer")?;
        Ok(Some(self.lock().acquire()))
    }

    #[inline]
    pub(crate) fn plugin(&self) -> Plugin {
        self.client().plugin
    }

    #[inline]
    pub(crate) fn shares_client_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.connection, &other.connection)
    }

    #[inline]
    fn state(&self) -> &connection::DeviceState {
        &self.connection.devices[self.id]
    }
}

/// What a run needs of its device.
#[ext(DeviceAccess)]
pub impl Device {
    /// What each run on it holds.
    #[inline]
    fn lock(&self) -> &DeviceLock {
        &self.state().lock
    }

    /// The way to the tensors of the custom calls on it.
    #[inline]
    fn copier(&self) -> &Copier {
        &self.state().copier
    }

    /// Those of its client.
    fn processes(&self) -> &Processes {
        &self.connection.processes
    }

    /// Refuses `action`, which needs threads, if they stayed in the parent of a forked process.
    #[inline]
    fn ensure_not_forked(&self, action: &'static str) -> Result<()> {
        if self.client().is_forked() { Err(Error::Forked(action)) } else { Ok(()) }
    }
}

impl PartialEq for Device {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.shares_client_with(other) && self.id == other.id
    }
}

impl Eq for Device {}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.client().platform_name, self.id)
    }
}
