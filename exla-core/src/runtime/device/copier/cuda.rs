//! NVIDIA's driver, which cudarc loads at its first use. The plugin has loaded it by then.

use std::ptr::{null_mut, with_exposed_provenance_mut};

use cudarc::driver::sys::{self, CUresult};

use super::driver::{CopyDriver, CudaStream};
use crate::data::{Error, Result};
use crate::pjrt::ffi::CallFrame;

/// The driver, for one device.
pub(super) struct Cuda {
    /// The plugin's context for the device, from the first call to the host on. The client keeps it alive.
    context: sys::CUcontext,
}

// SAFETY: a context may be made current on any thread.
unsafe impl Send for Cuda {}

impl Cuda {
    pub fn new() -> Self {
        Self { context: null_mut() }
    }

    /// The driver's functions need a current context, which only XLA's own threads have. Whatever
    /// was current is put back, because XLA remembers it.
    fn in_context(&self, operation: &'static str, call: impl FnOnce() -> CUresult) -> Result<()> {
        // SAFETY: the context is live, and it is taken off this thread's stack again.
        unsafe {
            check(operation, sys::cuCtxPushCurrent_v2(self.context))?;
            let outcome = check(operation, call());
            outcome.and(check(operation, sys::cuCtxPopCurrent_v2(&mut null_mut())))
        }
    }
}

impl CopyDriver for Cuda {
    fn stream_of(&mut self, frame: &CallFrame<'_>) -> Result<CudaStream> {
        let Some(stream) = frame.stream() else {
            return Err(Error::Invalid("the plugin gave a handler no CUDA stream".into()));
        };
        if self.context.is_null() {
            // SAFETY: the stream is the running program's.
            let status = unsafe { sys::cuStreamGetCtx(stream.cast(), &raw mut self.context) };
            check("find the GPU's context", status)?;
        }
        Ok(CudaStream(stream.expose_provenance()))
    }

    fn allocate(&mut self, len: usize) -> Result<*mut u8> {
        let mut memory = null_mut();
        // SAFETY: the driver only writes the pointer.
        let allocate =
            || unsafe { sys::cuMemHostAlloc(&raw mut memory, len, sys::CU_MEMHOSTALLOC_PORTABLE) };
        self.in_context("allocate pinned host memory", allocate)?;
        Ok(memory.cast())
    }

    unsafe fn free(&mut self, memory: *mut u8) {
        // SAFETY: the caller's duty is the same.
        let free = || unsafe { sys::cuMemFreeHost(memory.cast()) };
        if let Err(error) = self.in_context("free pinned host memory", free) {
            tracing::warn!("{error}");
        }
    }

    unsafe fn to_device(
        &mut self,
        stream: CudaStream,
        from: *const u8,
        to: *mut u8,
        len: usize,
    ) -> Result<()> {
        // SAFETY: the caller's duty is the same.
        let copy = || unsafe {
            sys::cuMemcpyHtoDAsync_v2(to.addr() as u64, from.cast(), len, raw(stream))
        };
        self.in_context("copy to the GPU", copy)
    }

    unsafe fn to_host(
        &mut self,
        stream: CudaStream,
        from: *const u8,
        to: *mut u8,
        len: usize,
    ) -> Result<()> {
        // SAFETY: the caller's duty is the same.
        let copy = || unsafe {
            sys::cuMemcpyDtoHAsync_v2(to.cast(), from.addr() as u64, len, raw(stream))
        };
        self.in_context("copy from the GPU", copy)
    }

    unsafe fn synchronize(&mut self, stream: CudaStream) -> Result<()> {
        // SAFETY: the caller's duty is the same.
        self.in_context("wait for the GPU", || unsafe { sys::cuStreamSynchronize(raw(stream)) })
    }
}

fn raw(stream: CudaStream) -> sys::CUstream {
    with_exposed_provenance_mut(stream.0)
}

fn check(operation: &'static str, status: CUresult) -> Result<()> {
    const INTERNAL: u32 = 13;
    match status {
        CUresult::CUDA_SUCCESS => Ok(()),
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => {
            Err(Error::OutOfMemory(format!("cannot {operation}")))
        }
        // cudarc tries that name before the driver's own.
        CUresult::CUDA_ERROR_STUB_LIBRARY => Err(Error::NoCuda(
            "`libcuda.so` is the toolkit's stub; take its `stubs` folder off LD_LIBRARY_PATH"
                .into(),
        )),
        _ => {
            let message = format!("the CUDA driver returned {status:?}");
            Err(Error::Xla { operation, code: INTERNAL, message })
        }
    }
}
