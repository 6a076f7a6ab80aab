//! Serves the kernel calls of one run, on whichever thread XLA calls from.
//!
//! This is where the program's memory becomes Rust slices. That no result overlaps an operand is
//! checked here, so that memory safety does not rest on the program's text.

use std::ops::Range;
use std::sync::OnceLock;

use smallvec::SmallVec;

use super::{KernelBodies, KernelCall, Threads};
use crate::data::callback::run_callback;
use crate::data::writer::TAKES_ROW;
use crate::data::{
    ElementType, Error, Result, Storage, TensorView, TensorViewMut, Typespec, invalid,
};
use crate::pjrt::ffi::{Abort, CallFrame, DeviceSlice, Handler};
use crate::pjrt::slice;
use crate::runtime::profile::{Clock, MARK};

/// The kernels of one run, with their first failure.
pub(crate) struct KernelRun<'a> {
    pub kernels: &'a [&'static KernelBodies],
    pub threads: Threads,
    /// Other devices would wait for ever for this one in a collective operation.
    /// So after a failure the results are zeros, and the run goes on to its end.
    pub has_other_devices: bool,
    /// Who hears of a failure, and may let the run go on as well.
    pub host: Option<&'a dyn Handler>,
    /// That of a run which is profiled.
    pub clock: Option<Clock<'a>>,
    pub failure: OnceLock<Error>,
}

/// An operand or a result, in host memory.
struct KernelTensor {
    spec: Typespec,
    start: *mut u8,
    /// A copy, for an operand that shares its memory with a result.
    copy: Option<Storage>,
}

type KernelTensors = SmallVec<[KernelTensor; 6]>;

impl Handler for KernelRun<'_> {
    fn call(&self, frame: &CallFrame<'_>) -> Result<(), Abort> {
        if let Some(clock) = self.clock.as_ref().filter(|_| frame.flag() == Some(MARK)) {
            clock.mark(frame.attributes().first().and_then(|&number| number.try_into().ok()));
            return Ok(());
        }
        let Err(error) = self.invoke(frame) else { return Ok(()) };
        let is_survived =
            self.host.is_some_and(|host| host.on_failed_kernel(&error, row_of(frame)));
        if !is_survived {
            self.failure.get_or_init(|| error);
        }
        if !is_survived && !self.has_other_devices {
            return Err(Abort);
        }
        // What is updated in place may be the accumulators of a whole pool.
        let updated = self.kernel_for(frame).map_or(0, |kernel| kernel.in_place);
        for result in frame.results().skip(updated).filter(|result| result.byte_size() > 0) {
            // SAFETY: a result is host memory of this size, which the call may write.
            unsafe { result.address().write_bytes(0, result.byte_size()) };
        }
        Ok(())
    }
}

impl KernelRun<'_> {
    fn kernel_for(&self, frame: &CallFrame<'_>) -> Result<&KernelBodies> {
        let name = frame.name().unwrap_or_default();
        let Some(kernel) = self.kernels.iter().find(|kernel| kernel.name.as_bytes() == name) else {
            invalid!(
                "the program has no definition of the kernel {:?}",
                String::from_utf8_lossy(name)
            );
        };
        Ok(kernel)
    }

    fn invoke(&self, frame: &CallFrame<'_>) -> Result<()> {
        let kernel = self.kernel_for(frame)?;
        let what = || format!("the kernel {:?}", kernel.name);
        let mut operands: KernelTensors = frame.operands().map(KernelTensor::from).collect();
        if frame.flag() == Some(TAKES_ROW) {
            operands.pop();
        }
        let results: KernelTensors = frame.results().map(KernelTensor::from).collect();
        let updated = kernel.in_place;
        let updates_fit = updated <= operands.len().min(results.len())
            && (0..updated).all(|index| operands[index].spec == results[index].spec);
        let results_overlap =
            |(index, result): (usize, &KernelTensor)| result.overlaps(&results[..index]);
        if !updates_fit
            || frame.has_unknown_types()
            || results.iter().enumerate().any(results_overlap)
        {
            invalid!("the program calls {} with tensors that it cannot take", what());
        }

        for (index, operand) in operands.iter_mut().enumerate() {
            let is_in_place = index < updated && operand.start == results[index].start;
            if !is_in_place && operand.overlaps(&results) {
                // SAFETY: no result is borrowed yet.
                operand.copy = Some(Storage::copy_of(unsafe { operand.bytes() })?);
            }
        }
        let mut written = SmallVec::<[TensorViewMut<'_>; 4]>::new();
        for (index, result) in results.iter().enumerate() {
            // SAFETY: the results do not overlap each other, and each is borrowed once. An operand
            // that overlaps one is read from its copy, or is in place and not read at all.
            let bytes = unsafe { result.bytes_mut() };
            if index < updated && operands[index].start != result.start {
                // SAFETY: as above.
                bytes.copy_from_slice(unsafe { operands[index].bytes() });
            } else if index >= updated && result.spec.element() == ElementType::Pred {
                // Any other byte is no `bool`.
                bytes.fill(0);
            }
            written.push(TensorViewMut::new(&result.spec, bytes));
        }
        // SAFETY: as above.
        let view = |operand| unsafe { KernelTensor::view(operand) };
        let read: SmallVec<[TensorView<'_>; 6]> = operands[updated..].iter().map(view).collect();
        let call = KernelCall {
            operands: &read,
            results: &mut written,
            attributes: frame.attributes(),
            threads: self.threads,
        };
        let body = kernel.cpu.expect("only kernels with a body for the CPU are chosen");
        run_callback(what, || body(call))
    }
}

/// The row of a pool's batch that a call is for.
fn row_of(frame: &CallFrame<'_>) -> Option<usize> {
    let last = frame.operands().last().filter(|_| frame.flag() == Some(TAKES_ROW))?;
    let last = KernelTensor::from(last);
    // SAFETY: the call is under way, and its kernel has returned.
    unsafe { last.view() }.scalar::<i32>().ok()?.try_into().ok()
}

impl From<DeviceSlice<'_>> for KernelTensor {
    fn from(memory: DeviceSlice<'_>) -> Self {
        Self { spec: memory.spec(), start: memory.address(), copy: None }
    }
}

impl KernelTensor {
    fn addresses(&self) -> Range<usize> {
        self.start.addr()..self.start.addr() + self.spec.byte_size()
    }

    fn overlaps(&self, others: &[Self]) -> bool {
        let ours = self.addresses();
        let mut others = others.iter().map(Self::addresses);
        others.any(|theirs| ours.start.max(theirs.start) < ours.end.min(theirs.end))
    }

    /// # Safety
    /// The call is under way, and unless there is a copy, nothing writes this memory meanwhile.
    unsafe fn bytes(&self) -> &[u8] {
        match &self.copy {
            Some(copy) => copy.bytes(),
            // SAFETY: XLA gave this much host memory, and the caller vouches for the rest.
            None => unsafe { slice(self.start, self.spec.byte_size()) },
        }
    }

    /// # Safety
    /// As for [`bytes`](Self::bytes).
    unsafe fn view(&self) -> TensorView<'_> {
        // SAFETY: the caller's duty is the same.
        TensorView::new(&self.spec, unsafe { self.bytes() })
    }

    /// # Safety
    /// This is a result of the call under way, and nothing else uses its memory meanwhile.
    #[allow(clippy::mut_from_ref, reason = "the memory is the program's, and not part of `self`")]
    unsafe fn bytes_mut(&self) -> &mut [u8] {
        match self.spec.byte_size() {
            0 => &mut [],
            // SAFETY: XLA gave this much host memory, and the caller vouches for the rest.
            size => unsafe { std::slice::from_raw_parts_mut(self.start, size) },
        }
    }
}
