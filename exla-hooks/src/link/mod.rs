//! The one seam between a handler and a device's memory.

mod cuda;
mod staging;

use std::sync::Arc;

use exla_core::ffi::{CallFrame, DeviceSlice};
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
        check_sizes(frame.operands(), specs.iter().map(Typespec::byte_size))?;
        let mut views = SmallVec::<[TensorView<'_>; 4]>::new();
        match &self.0 {
            Way::Direct => {
                for (operand, spec) in frame.operands().zip(specs) {
                    let bytes = match operand.byte_size() {
                        0 => &[],
                        // SAFETY: an operand is host memory that nothing writes during the call.
                        len => unsafe { std::slice::from_raw_parts(operand.address(), len) },
                    };
                    views.push(TensorView::new(spec, bytes));
                }
                reader(&views)
            }
            Way::Cuda(cuda, staging) => {
                let sources: SmallVec<[_; 4]> = frame
                    .operands()
                    .map(|operand| (operand.address(), operand.byte_size()))
                    .collect();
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
        sources: impl IntoIterator<Item = &'a [u8], IntoIter: Clone>,
    ) -> Result<()> {
        let sources = sources.into_iter();
        check_sizes(frame.results(), sources.clone().map(<[u8]>::len))?;
        let mut pairs = frame
            .results()
            .zip(sources)
            .filter(|(result, source)| result.byte_size() == source.len() && !source.is_empty());
        pairs.try_for_each(|(result, source)| match &self.0 {
            Way::Direct => {
                // SAFETY: a result is host memory of this size, which is the call's to write.
                unsafe { result.address().copy_from(source.as_ptr(), source.len()) };
                Ok(())
            }
            // SAFETY: a result is device memory of this size, in use on this stream.
            Way::Cuda(cuda, staging) => unsafe {
                staging.lock().get_or_insert_with(|| Staging::new(cuda)).upload(
                    stream(frame)?,
                    source,
                    result.address(),
                )
            },
        })
    }
}

/// Any program can hold the custom call, so its shapes need not be those of the flag table.
#[inline]
fn check_sizes<'a>(
    slices: impl Iterator<Item = DeviceSlice<'a>>,
    sizes: impl Iterator<Item = usize>,
) -> Result<()> {
    if slices.map(|slice| slice.byte_size()).eq(sizes) {
        return Ok(());
    }
    Err(Error::Program("a transfer in the program does not match its flag table".into()))
}

fn stream(frame: &CallFrame<'_>) -> Result<staging::Stream> {
    let stream = frame
        .stream()
        .ok_or_else(|| Error::Invalid("the plugin gave a handler no CUDA stream".into()))?;
    Ok(staging::Stream(stream.expose_provenance()))
}
