use std::sync::Arc;

use parking_lot::Mutex;

use super::*;
use crate::data::Error;

/// Runs each copy as late as a GPU may: at the synchronization of its stream.
#[derive(Clone, Default)]
struct Latest(Arc<Mutex<Record>>);

#[derive(Default)]
struct Record {
    /// The stream, the source, the target and the size.
    queued: Vec<(CudaStream, usize, usize, usize)>,
    /// The host's side of every copy so far.
    host_addresses: Vec<usize>,
    pinned: Vec<Vec<u8>>,
    /// A download of this size fails.
    refused_size: Option<usize>,
}

impl Latest {
    fn queue(&self, stream: CudaStream, from: *const u8, to: *mut u8, len: usize) {
        self.0.lock().queued.push((stream, from.expose_provenance(), to.expose_provenance(), len));
    }

    fn pinned_bytes(&self) -> usize {
        self.0.lock().pinned.iter().map(Vec::len).sum()
    }
}

impl CopyDriver for Latest {
    fn stream_of(&mut self, _: &CallFrame<'_>) -> Result<CudaStream> {
        unreachable!("these tests have no running program")
    }

    fn allocate(&mut self, len: usize) -> Result<*mut u8> {
        Ok(self.0.lock().pinned.push_mut(vec![0; len]).as_mut_ptr())
    }

    unsafe fn free(&mut self, memory: *mut u8) {
        let mut record = self.0.lock();
        assert!(record.queued.is_empty(), "freed with copies pending");
        record.pinned.retain(|block| block.as_ptr() != memory);
    }

    unsafe fn to_device(
        &mut self,
        stream: CudaStream,
        from: *const u8,
        to: *mut u8,
        len: usize,
    ) -> Result<()> {
        self.0.lock().host_addresses.push(from.addr());
        self.queue(stream, from, to, len);
        Ok(())
    }

    unsafe fn to_host(
        &mut self,
        stream: CudaStream,
        from: *const u8,
        to: *mut u8,
        len: usize,
    ) -> Result<()> {
        if self.0.lock().refused_size == Some(len) {
            return Err(Error::Invalid("refused".into()));
        }
        self.0.lock().host_addresses.push(to.addr());
        self.queue(stream, from, to, len);
        Ok(())
    }

    unsafe fn synchronize(&mut self, stream: CudaStream) -> Result<()> {
        for (_, from, to, len) in self.0.lock().queued.extract_if(.., |copy| copy.0 == stream) {
            let to = std::ptr::with_exposed_provenance_mut::<u8>(to);
            // SAFETY: whoever queued the copy keeps its memory until now.
            unsafe { to.copy_from(std::ptr::with_exposed_provenance(from), len) }
        }
        Ok(())
    }
}

fn staging() -> (Staging, Latest) {
    let driver = Latest::default();
    (Staging::new(Box::new(driver.clone())), driver)
}

fn pattern(size: usize, seed: usize) -> Vec<u8> {
    (0..size).map(|at| (at / 1000 + seed) as u8).collect()
}

fn on_device(memory: &mut [u8]) -> DeviceBytes {
    (memory.as_mut_ptr(), memory.len())
}

#[test]
fn no_source_is_reused_or_dropped_before_its_copy_has_run() {
    let (mut staging, _) = staging();
    let sizes = [1, 700_000, 700_001, 3, 900_000, 5 << 20, 64, 900_000, 900_000, 4 << 20, 9];
    let mut device: Vec<Vec<u8>> = sizes.iter().map(|&size| vec![0; size]).collect();
    let sources: Vec<_> = device.iter_mut().map(|memory| on_device(memory)).collect();
    for (index, &(address, size)) in sources.iter().enumerate() {
        staging.switch_to(CudaStream(index / 9)).unwrap();
        let mut source = Storage::copy_of(&pattern(size, index)).unwrap();
        // SAFETY: the memory has the source's size, and outlives the last synchronization.
        unsafe { staging.upload(&source, address) }.unwrap();
        source.bytes_mut().into_iter().for_each(|bytes| bytes.fill(0));
    }
    // SAFETY: as above.
    let shown = unsafe { staging.show(&sources) }.unwrap();
    for (index, bytes) in shown.iter().enumerate() {
        assert!(*bytes == pattern(sizes[index], index), "tensor {index}");
    }
}

#[test]
fn a_large_tensor_is_not_copied_on_the_host() {
    let (mut staging, driver) = staging();
    let mut device = vec![0; 3 * LARGE];
    let place = on_device(&mut device);
    let source = Storage::copy_of(&pattern(3 * LARGE, 7)).unwrap();
    let mut destination = vec![0; 3 * LARGE];
    // SAFETY: all three have one size, and outlive the copies.
    unsafe {
        staging.upload(&source, place.0).unwrap();
        staging.download(&[place], &mut [&mut destination]).unwrap();
    }
    assert!(destination == source.bytes());
    let own_addresses = [source.bytes().as_ptr().addr(), destination.as_ptr().addr()];
    assert_eq!(driver.0.lock().host_addresses, own_addresses);
    let expected = DriverCalls { uploads: 1, downloads: 1, synchronizations: 1, staged_bytes: 0 };
    assert_eq!(staging.calls, expected);
}

#[test]
fn pinned_memory_fits_the_download_and_is_freed_between_runs_only() {
    let (mut staging, driver) = staging();
    let mut large = vec![0; 9 << 20];
    let mut small = [0; 64];
    let show = |staging: &mut Staging, memory: &mut [u8]| {
        // SAFETY: the memory outlives the copy.
        unsafe { staging.show(&[on_device(memory)]) }.unwrap();
    };
    show(&mut staging, &mut small);
    show(&mut staging, &mut large);
    assert_eq!(driver.pinned_bytes(), LEAST_PINNED + (10 << 20));
    for _ in 0..=PATIENCE {
        staging.end_run().unwrap();
        show(&mut staging, &mut small);
        assert_eq!(driver.pinned_bytes(), 10 << 20);
    }
    staging.end_run().unwrap();
    show(&mut staging, &mut small);
    assert_eq!(driver.pinned_bytes(), LEAST_PINNED);
    drop(staging);
    assert_eq!(driver.pinned_bytes(), 0);
}

#[test]
fn a_failed_download_leaves_no_copy_behind() {
    let (mut staging, driver) = staging();
    driver.0.lock().refused_size = Some(5);
    let sources = [&mut vec![1; LARGE][..], &mut [2; 5]];
    let sources = sources.map(on_device);
    // SAFETY: the sizes agree, and the memory outlives the call.
    let outcome = unsafe { staging.download(&sources, &mut [&mut vec![0; LARGE], &mut [0; 5]]) };
    assert!(outcome.is_err());
    assert!(driver.0.lock().queued.is_empty());
}
