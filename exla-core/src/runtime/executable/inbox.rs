//! Buffers for small host arguments, which an executable keeps and fills again for each run.
//!
//! On CPU, making and destroying a buffer costs as much as a light run does.

use crate::data::{Platform, Result, Tensor};
use crate::pjrt::{BufferHandle, RawBuffer};
use crate::runtime::device::Device;

const LARGEST: usize = 16 << 10;

/// One place for each operand, of each device in turn.
#[derive(Default)]
pub(crate) struct Inbox(Vec<Option<(RawBuffer, usize)>>);

impl Inbox {
    /// Whether an operand that the program does not write over should come this way.
    #[inline]
    pub fn suits(device: &Device, tensor: &Tensor) -> bool {
        device.plugin_platform() == Platform::Cpu && (1..=LARGEST).contains(&tensor.bytes().len())
    }

    /// The buffer of one place, with the tensor in it. Hold the inbox until the run has ended.
    #[inline]
    pub fn fill(&mut self, place: usize, device: &Device, tensor: &Tensor) -> Result<BufferHandle> {
        if self.0.len() <= place {
            self.0.resize_with(place + 1, || None);
        }
        let bytes = tensor.bytes();
        let slot = &mut self.0[place];
        if let Some((buffer, size)) = slot.as_ref().filter(|(_, size)| *size == bytes.len()) {
            // SAFETY: the buffer owns ready host memory of this size. It is never donated or handed
            // out, results never share it, and the last run that read it has ended.
            unsafe { buffer.host_address()?.copy_from_nonoverlapping(bytes.as_ptr(), *size) };
            return Ok(buffer.handle());
        }
        let buffer = device.start_upload(tensor, false)?;
        buffer.wait()?;
        Ok(slot.insert((buffer, bytes.len())).0.handle())
    }
}
