//! Owns a `PJRT_Buffer`, and transfers to and from it.

use pjrt_sys as sys;
use smallvec::SmallVec;

use super::{Plugin, RawClient, slice};
use crate::data::{Platform, Result, Storage, Tensor};

pub(crate) struct RawBuffer {
    plugin: Plugin,
    handle: *mut sys::PJRT_Buffer,
    /// Host memory that the plugin reads in place, or is still copying.
    lent: Option<Box<Storage>>,
}

// SAFETY: PJRT buffers are thread-safe, and the handle never changes.
unsafe impl Send for RawBuffer {}
// SAFETY: as above.
unsafe impl Sync for RawBuffer {}

/// Names a buffer as the operand of a run, and does not keep it alive.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct BufferHandle(*mut sys::PJRT_Buffer);

impl RawBuffer {
    /// # Safety
    /// `handle` is a buffer of `plugin` that the caller owns.
    #[inline]
    pub(super) unsafe fn adopt(plugin: Plugin, handle: *mut sys::PJRT_Buffer) -> Self {
        Self { plugin, handle, lent: None }
    }

    /// Starts a transfer. With `lend`, the plugin may keep reading the tensor's memory.
    #[inline]
    pub fn upload(client: &RawClient, device: usize, tensor: &Tensor, lend: bool) -> Result<Self> {
        let plugin = client.plugin;
        let spec = tensor.spec();
        let lent = (lend && Storage::of(tensor).is_shared())
            .then(|| Box::new(Storage::of(tensor).clone()));
        let arguments = sys::PJRT_Client_BufferFromHostBuffer_Args {
            client: client.handle()?,
            data: tensor.bytes().as_ptr().cast(),
            type_: spec.element().pjrt(),
            dims: spec.dims().as_ptr().cast(),
            num_dims: spec.rank(),
            host_buffer_semantics: match (&lent, client.platform == Platform::Cpu) {
                (None, _) => sys::PJRT_HostBufferSemantics_kImmutableOnlyDuringCall,
                (Some(_), true) => sys::PJRT_HostBufferSemantics_kImmutableZeroCopy,
                (Some(_), false) => sys::PJRT_HostBufferSemantics_kImmutableUntilTransferCompletes,
            },
            device: client.devices[device].handle,
            memory: client.devices[device].memory,
            ..Default::default()
        };
        // SAFETY: a tensor's sizes fit an i64 and match its bytes. Lent memory is immutable while
        // shared, and `self` holds it until the buffer is ready and destroyed.
        unsafe {
            let done = plugin.call("upload a tensor", arguments)?;
            plugin.release(sys::PJRT_Event_Destroy_Args {
                event: done.done_with_host_buffer,
                ..Default::default()
            });
            Ok(Self { plugin, handle: done.buffer, lent })
        }
    }

    /// Starts a copy to another device of its client.
    pub fn copy_to(&self, client: &RawClient, device: usize) -> Result<Self> {
        let arguments = sys::PJRT_Buffer_CopyToDevice_Args {
            buffer: self.handle,
            dst_device: client.devices[device].handle,
            ..Default::default()
        };
        // SAFETY: the buffer and the device are live, and the copy is ours.
        unsafe {
            let done = self.plugin.call("copy a buffer", arguments)?;
            Ok(Self::adopt(self.plugin, done.dst_buffer))
        }
    }

    #[inline]
    pub fn handle(&self) -> BufferHandle {
        BufferHandle(self.handle)
    }

    /// Lent memory belongs to an immutable tensor, so a program must not write over it.
    #[inline]
    pub fn may_be_overwritten(&self) -> bool {
        self.lent.is_none()
    }

    /// Whether a run has taken over the memory, or the plugin cannot say.
    pub fn is_deleted(&self) -> bool {
        let arguments =
            sys::PJRT_Buffer_IsDeleted_Args { buffer: self.handle, ..Default::default() };
        // SAFETY: the handle is live, also after its memory was donated.
        unsafe { self.plugin.api().call(arguments) }.map_or(true, |answer| answer.is_deleted)
    }

    pub fn wait(&self) -> Result<()> {
        const OPERATION: &str = "upload a tensor";
        // SAFETY: the buffer is live, and the event is ours.
        unsafe {
            let ready =
                sys::PJRT_Buffer_ReadyEvent_Args { buffer: self.handle, ..Default::default() };
            self.plugin.finish(OPERATION, self.plugin.call(OPERATION, ready)?.event)
        }
    }

    /// Waits for the transfer, and lets go of the host's memory. Not for the CPU, which goes on
    /// reading that.
    pub fn end_loan(&mut self) -> Result<()> {
        self.wait()?;
        self.lent = None;
        Ok(())
    }

    /// Where a CPU buffer's data is.
    #[inline]
    pub fn host_address(&self) -> Result<*mut u8> {
        let arguments = sys::PJRT_Buffer_OpaqueDeviceMemoryDataPointer_Args {
            buffer: self.handle,
            ..Default::default()
        };
        // SAFETY: the buffer is live.
        Ok(unsafe { self.plugin.call("read a buffer", arguments) }?.device_memory_ptr.cast())
    }

    /// Copies the data of a CPU buffer. [`download`](Self::download) would go through a thread
    /// pool, which costs three times a whole run.
    #[inline]
    pub fn read_in_place(&self, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: the buffer is ready, dense and of this size. It cannot be donated meanwhile,
        // because only a buffer with no other holder is.
        bytes.copy_from_slice(unsafe { slice(self.host_address()?, bytes.len()) });
        Ok(())
    }

    /// Copies the data of any device's buffer, and waits for that.
    pub fn download(&self, rank: usize, bytes: &mut [u8]) -> Result<()> {
        const OPERATION: &str = "read a buffer";
        let minor_to_major: SmallVec<[i64; 4]> = (0..rank as i64).rev().collect();
        let tiled = sys::PJRT_Buffer_MemoryLayout_Tiled {
            struct_size: sys::PJRT_Buffer_MemoryLayout_Tiled_STRUCT_SIZE as usize,
            minor_to_major: minor_to_major.as_ptr(),
            minor_to_major_size: rank,
            ..Default::default()
        };
        let mut row_major = sys::PJRT_Buffer_MemoryLayout {
            struct_size: sys::PJRT_Buffer_MemoryLayout_STRUCT_SIZE as usize,
            __bindgen_anon_1: sys::PJRT_Buffer_MemoryLayout__bindgen_ty_1 { tiled },
            type_: sys::PJRT_Buffer_MemoryLayout_Type_Tiled,
            ..Default::default()
        };
        let arguments = sys::PJRT_Buffer_ToHostBuffer_Args {
            src: self.handle,
            host_layout: &raw mut row_major,
            dst: bytes.as_mut_ptr().cast(),
            dst_size: bytes.len(),
            ..Default::default()
        };
        // SAFETY: the destination stays borrowed until the copy's event has been awaited.
        unsafe { self.plugin.finish(OPERATION, self.plugin.call(OPERATION, arguments)?.event) }
    }
}

impl Drop for RawBuffer {
    #[inline]
    fn drop(&mut self) {
        if self.lent.is_some() {
            // A run that failed to start has not waited for the copy out of the lent memory.
            let _ = self.wait();
        }
        // SAFETY: only `self` holds the handle, and its holder keeps the client alive.
        unsafe {
            self.plugin.release(sys::PJRT_Buffer_Destroy_Args {
                buffer: self.handle,
                ..Default::default()
            })
        }
    }
}
