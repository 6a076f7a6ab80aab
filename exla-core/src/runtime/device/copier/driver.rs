//! The seam between exla and a GPU's driver: all that a transfer needs of it.

use crate::data::Result;
use crate::pjrt::ffi::CallFrame;

/// Where the driver queues a device's work, in order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct CudaStream(pub usize);

/// Any thread may call these. The unsafe functions need a live stream, and memory that stays
/// valid until the copy has run, which only [`synchronize`](Self::synchronize) promises.
pub(super) trait CopyDriver: Send {
    /// The stream that a program runs on. This is called before anything else.
    fn stream_of(&mut self, frame: &CallFrame<'_>) -> Result<CudaStream>;
    /// Host memory that is pinned, so that the device reads and writes it directly.
    fn allocate(&mut self, len: usize) -> Result<*mut u8>;
    unsafe fn free(&mut self, memory: *mut u8);
    unsafe fn to_device(
        &mut self,
        stream: CudaStream,
        from: *const u8,
        to: *mut u8,
        len: usize,
    ) -> Result<()>;
    unsafe fn to_host(
        &mut self,
        stream: CudaStream,
        from: *const u8,
        to: *mut u8,
        len: usize,
    ) -> Result<()>;
    unsafe fn synchronize(&mut self, stream: CudaStream) -> Result<()>;
}

/// For a CPU that rehearses a GPU's part. Its "device memory" is the host's, and each copy runs at once.
pub(super) struct HostDriver;

impl CopyDriver for HostDriver {
    fn stream_of(&mut self, _: &CallFrame<'_>) -> Result<CudaStream> {
        Ok(CudaStream::default())
    }

    fn allocate(&mut self, len: usize) -> Result<*mut u8> {
        // SAFETY: any size may be asked for.
        let memory = unsafe { libc::calloc(len, 1) };
        if memory.is_null() {
            Err(crate::data::Error::host_is_full(len))
        } else {
            Ok(memory.cast())
        }
    }

    unsafe fn free(&mut self, memory: *mut u8) {
        // SAFETY: it came from `allocate`.
        unsafe { libc::free(memory.cast()) }
    }

    unsafe fn to_device(
        &mut self,
        _: CudaStream,
        from: *const u8,
        to: *mut u8,
        len: usize,
    ) -> Result<()> {
        // SAFETY: the caller vouches for both.
        unsafe { to.copy_from_nonoverlapping(from, len) };
        Ok(())
    }

    unsafe fn to_host(
        &mut self,
        stream: CudaStream,
        from: *const u8,
        to: *mut u8,
        len: usize,
    ) -> Result<()> {
        // SAFETY: the caller's duty is the same.
        unsafe { self.to_device(stream, from, to, len) }
    }

    unsafe fn synchronize(&mut self, _: CudaStream) -> Result<()> {
        Ok(())
    }
}
