//! A GPU's transfers. Small tensors go through pinned host memory. Large ones go straight between
//! the device and the tensor, so that exla does not copy them on the host.
//!
//! Copies are asynchronous. An upload only queues its copy, and keeps its source until the stream
//! is next synchronized. A download must synchronize anyway, so a stream's step does that once.

#[cfg(test)]
mod tests;

use smallvec::SmallVec;

use super::driver::{CopyDriver, CudaStream};
use crate::data::{Result, Storage};
use crate::pjrt::ffi::CallFrame;

const ALIGNMENT: usize = 64;
/// From this size on, the driver gets the tensor's own memory.
const LARGE: usize = 1 << 20;
const LEAST_PINNED: usize = 2 << 20;
/// What a hook or a pool is shown lies in pinned memory, unless it is larger than this.
pub(super) const MOST_PINNED: usize = 64 << 20;
/// Pinning takes milliseconds, so memory is given back only after this many downloads without a use for it.
const PATIENCE: usize = 64;

/// A tensor on the device: its address and its size.
pub(super) type DeviceBytes = (*mut u8, usize);

/// What one device's transfers have asked of the driver so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DriverCalls {
    /// Copies to the device.
    pub uploads: usize,
    /// Copies from it.
    pub downloads: usize,
    /// Waits for it.
    pub synchronizations: usize,
    /// What was copied on the host, between a tensor and pinned memory.
    pub staged_bytes: usize,
}

pub(super) struct Staging {
    driver: Box<dyn CopyDriver>,
    pub calls: DriverCalls,
    pinned: *mut u8,
    capacity: usize,
    /// How many downloads in a row would have done with half of the capacity.
    oversized_for: usize,
    /// Freeing may wait for other GPUs, which may be waiting for this one. So it is left to the run's end.
    outgrown: Vec<*mut u8>,

    /// The stream of the uploads that may not have run yet.
    stream: CudaStream,
    /// They read this much of the pinned memory, and these tensors.
    used: usize,
    lent: Vec<Storage>,
}

// SAFETY: the pinned memory is this value's alone.
unsafe impl Send for Staging {}

impl Staging {
    pub fn new(driver: Box<dyn CopyDriver>) -> Self {
        Self {
            driver,
            calls: DriverCalls::default(),
            pinned: std::ptr::null_mut(),
            capacity: 0,
            oversized_for: 0,
            outgrown: Vec::new(),
            stream: CudaStream::default(),
            used: 0,
            lent: Vec::new(),
        }
    }

    /// Makes the copies that follow go to the stream of this call.
    pub fn serve(&mut self, frame: &CallFrame<'_>) -> Result<()> {
        let stream = self.driver.stream_of(frame)?;
        self.switch_to(stream)
    }

    /// # Safety
    /// `to` is device memory of the source's size, for work on the stream that is served.
    pub unsafe fn upload(&mut self, source: &Storage, to: *mut u8) -> Result<()> {
        let bytes = source.bytes();
        let from = if bytes.len() < LARGE { self.stage(bytes)? } else { self.borrow(source)? };
        self.calls.uploads += 1;
        // SAFETY: the source stays as it is until the next synchronization.
        unsafe { self.driver.to_device(self.stream, from, to, bytes.len()) }
    }

    /// Fills each destination from its source, and waits for that.
    ///
    /// # Safety
    /// Each source is device memory as for [`upload`](Self::upload), of its destination's size.
    pub unsafe fn download(
        &mut self,
        sources: &[DeviceBytes],
        destinations: &mut [&mut [u8]],
    ) -> Result<()> {
        let mut room = 0;
        let mut place = |&(_, len): &DeviceBytes| {
            let is_staged = len < LARGE && room + len <= MOST_PINNED;
            is_staged.then(|| take(&mut room, len))
        };
        let offsets: SmallVec<[_; 4]> = sources.iter().map(&mut place).collect();
        self.make_room_for_downloads(room)?;

        let target = |(offset, destination): (&Option<usize>, &mut &mut [u8])| match *offset {
            Some(offset) => self.pinned.wrapping_add(offset),
            None => destination.as_mut_ptr(),
        };
        let targets: SmallVec<[_; 4]> =
            offsets.iter().zip(&mut *destinations).map(target).collect();
        // SAFETY: each target has its source's size, and is borrowed until this has returned.
        unsafe { self.copy_to_host(sources, &targets) }?;

        for (offset, destination) in offsets.into_iter().zip(destinations) {
            if let Some(offset) = offset {
                // SAFETY: the copy into this region has run.
                destination.copy_from_slice(unsafe { self.region(offset, destination.len()) });
                self.calls.staged_bytes += destination.len();
            }
        }
        Ok(())
    }

    /// Brings the sources into pinned memory, and shows them there.
    ///
    /// # Safety
    /// Each source is device memory as for [`upload`](Self::upload).
    pub unsafe fn show(&mut self, sources: &[DeviceBytes]) -> Result<SmallVec<[&[u8]; 4]>> {
        let mut room = 0;
        let offsets: SmallVec<[_; 4]> =
            sources.iter().map(|&(_, len)| take(&mut room, len)).collect();
        self.make_room_for_downloads(room)?;
        let targets: SmallVec<[_; 4]> =
            offsets.iter().map(|&offset| self.pinned.wrapping_add(offset)).collect();
        // SAFETY: the regions lie inside the pinned memory. They are read once their copies have
        // run, and the borrow of `self` keeps them from being reused.
        unsafe {
            self.copy_to_host(sources, &targets)?;
            Ok(offsets
                .into_iter()
                .zip(sources)
                .map(|(offset, &(_, len))| self.region(offset, len))
                .collect())
        }
    }

    /// Lets go of the sources of uploads, and of the pinned memory that is not needed.
    pub fn end_run(&mut self) -> Result<()> {
        let outcome = self.finish_uploads();
        if self.oversized_for > PATIENCE {
            self.put_aside();
        }
        self.free_outgrown();
        outcome
    }

    /// Waits for the uploads that may not have run yet, and lets go of their sources.
    fn finish_uploads(&mut self) -> Result<()> {
        if self.used == 0 && self.lent.is_empty() { Ok(()) } else { self.synchronize() }
    }

    fn switch_to(&mut self, stream: CudaStream) -> Result<()> {
        if stream != self.stream {
            self.finish_uploads()?;
            self.stream = stream;
        }
        Ok(())
    }

    /// Copies a small source into a region that no upload is reading.
    fn stage(&mut self, bytes: &[u8]) -> Result<*const u8> {
        if self.capacity == 0 {
            self.resize(LEAST_PINNED)?;
        }
        if self.used + bytes.len() > self.capacity {
            self.synchronize()?;
        }
        let region = self.pinned.wrapping_add(take(&mut self.used, bytes.len()));
        // SAFETY: the region lies inside the pinned memory, after all that is in use.
        unsafe { region.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        self.calls.staged_bytes += bytes.len();
        Ok(region)
    }

    /// Keeps a large source alive. Lazy arguments are made one by one to save memory, so few are kept.
    fn borrow(&mut self, source: &Storage) -> Result<*const u8> {
        if self.lent.iter().map(|lent| lent.bytes().len()).sum::<usize>() > MOST_PINNED {
            self.synchronize()?;
        }
        Ok(self.lent.push_mut(source.clone()).bytes().as_ptr())
    }

    /// Downloads may write where uploads read, because the stream runs those first.
    fn make_room_for_downloads(&mut self, room: usize) -> Result<()> {
        let fitting = room.max(1).next_multiple_of(LEAST_PINNED);
        self.oversized_for = if 2 * fitting <= self.capacity { self.oversized_for + 1 } else { 0 };
        if fitting > self.capacity {
            self.resize(fitting)?;
        }
        Ok(())
    }

    fn resize(&mut self, capacity: usize) -> Result<()> {
        self.put_aside();
        self.pinned = self.driver.allocate(capacity)?;
        self.capacity = capacity;
        Ok(())
    }

    /// Uploads may go on reading it until the run's end.
    fn put_aside(&mut self) {
        self.oversized_for = 0;
        if std::mem::take(&mut self.capacity) > 0 {
            self.outgrown.push(self.pinned);
        }
    }

    fn free_outgrown(&mut self) {
        for memory in self.outgrown.drain(..) {
            // SAFETY: it came from `allocate`, and the run's uploads have been waited for.
            unsafe { self.driver.free(memory) };
        }
    }

    /// # Safety
    /// Each source is device memory, and each target is host memory of the same size.
    unsafe fn copy_to_host(&mut self, sources: &[DeviceBytes], targets: &[*mut u8]) -> Result<()> {
        let mut copies = sources.iter().zip(targets).filter(|((_, len), _)| *len > 0);
        let queued = copies.try_for_each(|(&(from, len), &to)| {
            self.calls.downloads += 1;
            // SAFETY: the caller vouches for both, and the copy has run when this function returns.
            unsafe { self.driver.to_host(self.stream, from, to, len) }
        });
        // Also after a failure, since the copies before it would write to memory that is gone.
        queued.and(self.synchronize())
    }

    fn synchronize(&mut self) -> Result<()> {
        self.calls.synchronizations += 1;
        // SAFETY: the plugin's streams live as long as its client, which outlives `self`.
        let outcome = unsafe { self.driver.synchronize(self.stream) };
        // A stream that has failed runs nothing more.
        self.used = 0;
        self.lent.clear();
        outcome
    }

    /// # Safety
    /// It lies inside the pinned memory, and a download has filled it.
    unsafe fn region(&self, offset: usize, len: usize) -> &[u8] {
        // SAFETY: the caller's duty is the same.
        unsafe { std::slice::from_raw_parts(self.pinned.add(offset), len) }
    }
}

impl Drop for Staging {
    /// Each run has finished its uploads.
    fn drop(&mut self) {
        self.put_aside();
        self.free_outgrown();
    }
}

/// Gives the offset of the next `len` bytes, and moves `end` past them.
fn take(end: &mut usize, len: usize) -> usize {
    let offset = *end;
    *end += len.next_multiple_of(ALIGNMENT);
    offset
}
