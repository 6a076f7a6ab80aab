//! The one seam between a handler and a device's memory.

mod cuda;
mod staging;

use std::sync::Arc;

use exla_core::ffi::CallFrame;
use exla_core::{Device, Error, Result, TensorView, Typespec};
use parking_lot::Mutex;
use smallvec::SmallVec;

use self::cuda::Cuda;
use self::staging::Staging;

/// Copies between the host and the operands and results of a custom call.
pub struct Link(Way);

enum Way {
    /// The device's memory is the host's.
    Direct,
    Cuda(&'static Cuda, Arc<Mutex<Option<Staging<&'static Cuda>>>>),
}

impl Link {
    pub(crate) fn to(device: &Device) -> Result<Self> {
        Ok(Self(if device.is_cpu() {
            Way::Direct
        } else {
            Way::Cuda(Cuda::load()?, device.local())
        }))
    }

    /// Shows the operands to `reader`. On CPU nothing is copied.
    #[inline]
    pub fn read<T>(
        &self,
        frame: &CallFrame<'_>,
        specs: &[Typespec],
        reader: impl FnOnce(&[TensorView<'_>]) -> Result<T>,
    ) -> Result<T> {
        let (mut operands, mut views) = (frame.operands(), SmallVec::<[TensorView<'_>; 4]>::new());
        let mut operand_for = |spec: &Typespec| {
            let size = spec.byte_size();
            operands
                .next()
                .filter(|operand| operand.byte_size() == size)
                .map(|operand| (operand.address(), size))
                .ok_or_else(misfit)
        };
        match &self.0 {
            Way::Direct => {
                for spec in specs {
                    let bytes = match operand_for(spec)? {
                        (_, 0) => &[],
                        // SAFETY: an operand is host memory that nothing writes during the call.
                        (address, size) => unsafe { std::slice::from_raw_parts(address, size) },
                    };
                    views.push(TensorView::new(spec, bytes));
                }
                reader(&views)
            }
            Way::Cuda(cuda, staging) => {
                let sources =
                    specs.iter().map(operand_for).collect::<Result<SmallVec<[_; 4]>>>()?;
                let mut staging = staging.lock();
                // SAFETY: the operands are device memory of these sizes, in use on this stream.
                let copies = unsafe {
                    staging
                        .get_or_insert_with(|| Staging::new(cuda))
                        .download(stream(frame)?, &sources)
                }?;
                let views: SmallVec<[_; 4]> = specs
                    .iter()
                    .zip(copies)
                    .map(|(spec, bytes)| TensorView::new(spec, bytes))
                    .collect();
                reader(&views)
            }
        }
    }

    /// Fills the results, one from each source.
    #[inline]
    pub fn write<'a>(
        &self,
        frame: &CallFrame<'_>,
        sources: impl IntoIterator<Item = &'a [u8]>,
    ) -> Result<()> {
        let mut sources = sources.into_iter();
        for result in frame.results() {
            let source = sources
                .next()
                .filter(|source| source.len() == result.byte_size())
                .ok_or_else(misfit)?;
            match &self.0 {
                _ if source.is_empty() => {}
                // SAFETY: a result is host memory of this size, which is the call's to write.
                Way::Direct => unsafe { result.address().copy_from(source.as_ptr(), source.len()) },
                // SAFETY: a result is device memory of this size, in use on this stream.
                Way::Cuda(cuda, staging) => unsafe {
                    let mut staging = staging.lock();
                    staging.get_or_insert_with(|| Staging::new(cuda)).upload(
                        stream(frame)?,
                        source,
                        result.address(),
                    )?;
                },
            }
        }
        sources.next().map_or(Ok(()), |_| Err(misfit()))
    }
}

/// Any program can hold the custom call, so its shapes need not be those of the flag table.
#[cold]
fn misfit() -> Error {
    Error::Program("a transfer in the program does not match its flag table".into())
}

fn stream(frame: &CallFrame<'_>) -> Result<staging::Stream> {
    let stream = frame
        .stream()
        .ok_or_else(|| Error::Invalid("the plugin gave a handler no CUDA stream".into()))?;
    Ok(staging::Stream(stream.expose_provenance()))
}
