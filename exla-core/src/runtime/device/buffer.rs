//! The memory behind a [`Buffer`], and the transfers to and from it.
//!
//! A `Buffer` is always ready and row-major: runs are awaited before their results are wrapped,
//! and programs that ask for another layout never reach the plugin.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;

use easy_ext::ext;

use super::Device;
use crate::data::{Buffer, DeviceMemory, Platform, Result, Tensor, Typespec};
use crate::pjrt::RawBuffer;

struct OnDevice {
    // Before `device`, which may be what keeps the client alive.
    raw: RawBuffer,
    device: Device,
    bytes: usize,
}

/// The way of one tensor onto a device.
#[ext(Upload)]
pub impl Device {
    /// Puts a tensor on this device, and waits for the transfer. On CPU, large tensors are shared
    /// and not copied.
    fn upload(&self, tensor: &Tensor) -> Result<Buffer> {
        let _guard = self.acquire_for_transfer()?;
        let mut raw = self.start_upload(tensor, true)?;
        if self.plugin_platform() == Platform::Cpu {
            raw.wait()?;
        } else {
            raw.end_loan()?;
        }
        Ok(self.adopt(raw, tensor.spec().clone()))
    }
}

impl Device {
    /// With `lend`, the plugin may keep reading the tensor's memory.
    #[inline]
    pub(crate) fn start_upload(&self, tensor: &Tensor, lend: bool) -> Result<RawBuffer> {
        RawBuffer::upload(self.client(), self.id, tensor, lend)
    }

    /// Copies a buffer of this client to the host. On a GPU, the caller has that buffer's device.
    pub(crate) fn read_with_lock_held(&self, raw: &RawBuffer, spec: &Typespec) -> Result<Tensor> {
        Tensor::filled(spec.clone(), |bytes| match bytes.len() {
            0 => Ok(()),
            _ if self.plugin_platform() == Platform::Cpu => raw.read_in_place(bytes),
            _ => raw.download(spec.rank(), bytes),
        })
    }

    /// `raw` must be ready, on this device, and of this typespec.
    #[inline]
    pub(crate) fn adopt(&self, raw: RawBuffer, spec: Typespec) -> Buffer {
        let bytes = spec.byte_size();
        self.state().buffer_bytes.fetch_add(bytes, Relaxed);
        Buffer::new(spec, OnDevice { raw, device: self.clone(), bytes })
    }
}

impl Buffer {
    /// Where the buffer lies, or its first shard.
    #[inline]
    pub fn device(&self) -> &Device {
        &self.shards()[0].on_device().device
    }

    /// Copies the data to a device of any client. Between two GPUs of one client, it goes directly.
    pub fn copy_to(&self, device: &Device) -> Result<Self> {
        let source = self.device();
        let is_direct = self.sharding().is_none() && source.shares_client_with(device);
        // A CPU's memory is the host's, so the plugin would make the same one copy, on a thread
        // that a stream may be holding.
        match is_direct && source != device && device.plugin_platform() != Platform::Cpu {
            true => self.copy_by_plugin(device),
            false => device.upload(&self.to_host()?),
        }
    }

    /// `device` is another one of the same client.
    fn copy_by_plugin(&self, device: &Device) -> Result<Self> {
        let mut both = [self.device(), device];
        both.sort_by_key(|device| device.id);
        let _guards = [both[0].acquire_for_transfer()?, both[1].acquire_for_transfer()?];
        let raw = self.raw().copy_to(device.client(), device.id)?;
        raw.wait()?;
        Ok(device.adopt(raw, self.spec().clone()))
    }

    #[inline]
    pub(crate) fn raw(&self) -> &RawBuffer {
        &self.on_device().raw
    }

    #[inline]
    fn on_device(&self) -> &OnDevice {
        self.memory().downcast_ref().expect("a sharded buffer is taken apart before it gets here")
    }
}

impl DeviceMemory for OnDevice {
    fn to_host(&self, spec: &Typespec) -> Result<Tensor> {
        let _guard = self.device.acquire_for_transfer()?;
        self.device.read_with_lock_held(&self.raw, spec)
    }
}

impl Drop for OnDevice {
    #[inline]
    fn drop(&mut self) {
        self.device.state().buffer_bytes.fetch_sub(self.bytes, Relaxed);
    }
}

impl fmt::Debug for OnDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.device.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use crate::{Client, Tensor};

    /// Only GPUs go this way, but the CPU plugin has the same function.
    #[test]
    fn the_plugin_copies_between_devices() -> crate::Result<()> {
        let client = Client::cpu()?;
        let tensor = Tensor::from(&Vec::from_iter(0..100_000)[..]);
        let copy = client.upload(&tensor)?.copy_by_plugin(&client.devices()[3])?;
        assert_eq!((copy.device().id(), copy.to_host()?), (3, tensor));
        Ok(())
    }
}
