//! Copies between the host and the tensors of a custom call. On the CPU those are host memory.

mod cuda;
mod driver;
mod staging;

use parking_lot::Mutex;
use smallvec::SmallVec;

use self::cuda::Cuda;
use self::driver::{CopyDriver, HostDriver};
pub use self::staging::DriverCalls;
use self::staging::{DeviceBytes, MOST_PINNED, Staging};
use crate::data::{Error, Platform, Result, Storage, Tensor, TensorView, Typespec};
use crate::pjrt::ffi::{CallFrame, DeviceSlice};
use crate::pjrt::slice;

/// Reads the operands and fills the results of the custom calls on one device.
pub struct Copier {
    /// For a GPU, and for a CPU that rehearses one's part.
    staging: Option<Mutex<Staging>>,
}

impl Copier {
    /// `actual` is the plugin's own platform.
    pub(super) fn new(platform: Platform, actual: Platform) -> Self {
        let driver: Box<dyn CopyDriver> = match (platform, actual) {
            (Platform::Cpu, _) => return Self { staging: None },
            (_, Platform::Cpu) => Box::new(HostDriver),
            _ => Box::new(Cuda::new()),
        };
        Self { staging: Some(Mutex::new(Staging::new(driver))) }
    }

    /// What has been asked of the driver so far.
    pub fn driver_calls(&self) -> DriverCalls {
        self.staging.as_ref().map(|staging| staging.lock().calls).unwrap_or_default()
    }

    /// Lets go of all that the run which has just ended was given.
    #[inline]
    pub(crate) fn end_run(&self) -> Result<()> {
        self.staging.as_ref().map_or(Ok(()), |staging| staging.lock().end_run())
    }

    /// Shows the operands to `reader`. On CPU nothing is copied.
    #[inline]
    pub fn read<T>(
        &self,
        frame: &CallFrame<'_>,
        specs: &[Typespec],
        reader: impl FnOnce(&[TensorView<'_>]) -> Result<T>,
    ) -> Result<T> {
        self.read_from(frame, 0, specs, reader)
    }

    /// Like [`read`](Self::read), for the operands from this position on.
    #[inline]
    pub fn read_from<T>(
        &self,
        frame: &CallFrame<'_>,
        first: usize,
        specs: &[Typespec],
        reader: impl FnOnce(&[TensorView<'_>]) -> Result<T>,
    ) -> Result<T> {
        if let Some(staging) = &self.staging {
            return self.read_staged(staging, frame, first, specs, reader);
        }
        let mut operands = frame.operands().skip(first);
        let mut views = SmallVec::<[_; 4]>::new();
        for spec in specs {
            let (address, size) = place_of(operands.next(), spec.byte_size())?;
            // SAFETY: an operand is host memory that nothing writes during the call.
            views.push(TensorView::new(spec, unsafe { slice(address, size) }));
        }
        reader(&views)
    }

    fn read_staged<T>(
        &self,
        staging: &Mutex<Staging>,
        frame: &CallFrame<'_>,
        first: usize,
        specs: &[Typespec],
        reader: impl FnOnce(&[TensorView<'_>]) -> Result<T>,
    ) -> Result<T> {
        let sources = operands(frame, first, specs.iter().map(Typespec::byte_size))?;
        let show = |tensors: &mut dyn Iterator<Item = &[u8]>| {
            let views = specs.iter().zip(tensors).map(|(spec, bytes)| TensorView::new(spec, bytes));
            reader(&views.collect::<SmallVec<[_; 4]>>())
        };
        if sources.iter().map(|(_, size)| size).sum::<usize>() > MOST_PINNED {
            let copies = self.copy_from(frame, first, specs)?;
            return show(&mut copies.iter().map(Tensor::bytes));
        }
        let mut staging = staging.lock();
        staging.serve(frame)?;
        // SAFETY: the operands are device memory of these sizes, in use on that stream.
        show(&mut unsafe { staging.show(&sources) }?.into_iter())
    }

    /// Copies of the operands from this position on.
    pub fn copy_from(
        &self,
        frame: &CallFrame<'_>,
        first: usize,
        specs: &[Typespec],
    ) -> Result<Vec<Tensor>> {
        let zeroed = |spec: &Typespec| Storage::zeroed(spec.byte_size());
        let mut storages = specs.iter().map(zeroed).collect::<Result<Vec<_>>>()?;
        self.read_into(frame, first, &mut storages)?;
        let pairs = specs.iter().cloned().zip(storages);
        pairs.map(|(spec, storage)| storage.into_tensor(spec)).collect()
    }

    /// Copies the operands from this position on into memory that has no other holder.
    pub fn read_into(
        &self,
        frame: &CallFrame<'_>,
        first: usize,
        storages: &mut [Storage],
    ) -> Result<()> {
        let unshared =
            storages.iter_mut().map(|it| it.bytes_mut().expect("it has no other holder"));
        let mut destinations: SmallVec<[_; 4]> = unshared.collect();
        let sources = operands(frame, first, destinations.iter().map(|bytes| bytes.len()))?;
        if let Some(staging) = &self.staging {
            let mut staging = staging.lock();
            staging.serve(frame)?;
            // SAFETY: the operands are device memory of these sizes, in use on that stream.
            return unsafe { staging.download(&sources, &mut destinations) };
        }
        for (destination, (address, size)) in destinations.into_iter().zip(sources) {
            // SAFETY: an operand is host memory that nothing writes during the call.
            destination.copy_from_slice(unsafe { slice(address, size) });
        }
        Ok(())
    }

    /// Lets `compute` make the results. The first `in_place` start as the first operands, and it gets
    /// the other operands. On CPU nothing is copied.
    pub fn transform(
        &self,
        frame: &CallFrame<'_>,
        specs: &[Typespec],
        in_place: usize,
        compute: impl FnOnce(&[TensorView<'_>], &mut [&mut [u8]]) -> Result<()>,
    ) -> Result<()> {
        if self.staging.is_some() || !lies_as_declared(frame, in_place) {
            let results = self.results_of(frame, specs, in_place, compute)?;
            return self.write(frame, results.iter().map(Storage::of));
        }
        let mut results: SmallVec<[&mut [u8]; 4]> = SmallVec::new();
        for result in frame.results() {
            results.push(match result.byte_size() {
                0 => &mut [],
                // SAFETY: a result is host memory of this size, which is the call's to write. No
                // other result overlaps it, and no operand that is read below.
                size => unsafe { std::slice::from_raw_parts_mut(result.address(), size) },
            });
        }
        let others = specs.get(in_place..).ok_or_else(misfit)?;
        self.read_from(frame, in_place, others, |operands| compute(operands, &mut results))
    }

    /// Like [`transform`](Self::transform), and gives the results in place of writing them.
    pub fn results_of(
        &self,
        frame: &CallFrame<'_>,
        specs: &[Typespec],
        in_place: usize,
        compute: impl FnOnce(&[TensorView<'_>], &mut [&mut [u8]]) -> Result<()>,
    ) -> Result<Vec<Tensor>> {
        let mut storages = Vec::new();
        self.read(frame, specs, |operands| {
            let (updated, others) = operands.split_at_checked(in_place).ok_or_else(misfit)?;
            for operand in updated {
                storages.push(Storage::copy_of(operand.bytes())?);
            }
            for result in frame.results().skip(in_place) {
                storages.push(Storage::zeroed(result.byte_size())?);
            }
            compute(others, &mut Vec::from_iter(storages.iter_mut().filter_map(Storage::bytes_mut)))
        })?;
        let pairs = frame.results().zip(storages);
        pairs.map(|(result, storage)| storage.into_tensor(result.spec())).collect()
    }

    /// Fills the results, one from each source.
    #[inline]
    pub fn write<'a>(
        &self,
        frame: &CallFrame<'_>,
        sources: impl IntoIterator<Item = &'a Storage>,
    ) -> Result<()> {
        let mut sources = sources.into_iter();
        for result in frame.results() {
            self.write_one(frame, result, sources.next().ok_or_else(misfit)?)?;
        }
        if sources.next().is_some() { Err(misfit()) } else { Ok(()) }
    }

    /// Fills the first result, for a program that will not read the others.
    pub fn write_first(&self, frame: &CallFrame<'_>, source: &Storage) -> Result<()> {
        self.write_one(frame, frame.results().next().ok_or_else(misfit)?, source)
    }

    #[inline]
    fn write_one(
        &self,
        frame: &CallFrame<'_>,
        result: DeviceSlice<'_>,
        source: &Storage,
    ) -> Result<()> {
        let bytes = source.bytes();
        match &self.staging {
            _ if bytes.len() != result.byte_size() => Err(misfit()),
            _ if bytes.is_empty() => Ok(()),
            None => {
                // SAFETY: a result is host memory of this size, which is the call's to write.
                unsafe { result.address().copy_from(bytes.as_ptr(), bytes.len()) };
                Ok(())
            }
            Some(staging) => {
                let mut staging = staging.lock();
                staging.serve(frame)?;
                // SAFETY: a result is device memory of this size, in use on that stream.
                unsafe { staging.upload(source, result.address()) }
            }
        }
    }
}

/// Where the operands from this position on lie, if they have these sizes.
#[inline]
fn operands(
    frame: &CallFrame<'_>,
    first: usize,
    sizes: impl Iterator<Item = usize>,
) -> Result<SmallVec<[DeviceBytes; 4]>> {
    let mut operands = frame.operands().skip(first);
    let mut places = SmallVec::new();
    for size in sizes {
        places.push(place_of(operands.next(), size)?);
    }
    Ok(places)
}

#[inline]
fn place_of(operand: Option<DeviceSlice<'_>>, size: usize) -> Result<DeviceBytes> {
    match operand {
        Some(operand) if operand.byte_size() == size => Ok((operand.address(), size)),
        _ => Err(misfit()),
    }
}

/// Whether the first `in_place` results lie where their operands do, and nothing else overlaps.
fn lies_as_declared(frame: &CallFrame<'_>, in_place: usize) -> bool {
    let place = |memory: DeviceSlice<'_>| (memory.address().addr(), memory.byte_size());
    let are_in_place =
        frame.operands().take(in_place).map(place).eq(frame.results().take(in_place).map(place));
    let tensors = frame.operands().skip(in_place).chain(frame.results());
    let mut places: SmallVec<[_; 4]> = tensors.map(place).filter(|(_, size)| *size > 0).collect();
    places.sort_unstable();
    are_in_place && places.is_sorted_by(|(start, size), (next, _)| start + size <= *next)
}

/// Any program can hold the custom call, so its shapes need not be those of the flag table.
#[cold]
fn misfit() -> Error {
    Error::Program("a transfer in the program does not match its flag table".into())
}
