//! A tensor that is still in its file, to be read straight into an arena, or mapped.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, OnceLock};

use exla_kernels::Threads;

use crate::data::{Arena, Result, Storage, Tensor, Typespec, invalid};

/// Where a tensor's elements lie in a file, in row-major order.
#[derive(Clone, Debug)]
pub struct StoredTensor {
    file: Arc<File>,
    offset: u64,
    spec: Typespec,
}

impl StoredTensor {
    /// # Errors
    /// If the file ends before the tensor does.
    pub fn new(file: Arc<File>, offset: u64, spec: Typespec) -> Result<Self> {
        spec.validate()?;
        let size = file.metadata()?.len();
        if offset.saturating_add(spec.byte_size() as u64) > size {
            invalid!(
                "{spec} at byte {offset} does not fit into the file's {size} bytes; is it cut off?"
            );
        }
        Ok(Self { file, offset, spec })
    }

    /// The type and shape.
    pub fn spec(&self) -> &Typespec {
        &self.spec
    }

    /// Reads it, a large one with all cores. An arena gets it without another copy.
    pub fn read(&self, arena: Option<&mut Arena>) -> Result<Tensor> {
        const PIECE: usize = 2 << 20;
        let fill = |bytes: &mut [u8]| {
            let failure = OnceLock::new();
            Threads::all().for_each_chunk(bytes, PIECE, |number, piece| {
                if let Err(error) =
                    self.file.read_exact_at(piece, self.offset + (number * PIECE) as u64)
                {
                    failure.get_or_init(|| error);
                }
            });
            failure.into_inner().map_or(Ok(()), |error| Err(error.into()))
        };
        match arena {
            Some(arena) => arena.filled(self.spec.clone(), fill),
            None => Tensor::filled(self.spec.clone(), fill),
        }
    }

    /// The tensor in the system's own cache of the file, which takes no time to copy and no memory
    /// of its own. Nothing, if it is not aligned as XLA needs, which would then copy it after all.
    ///
    /// # Safety
    /// Nobody changes or shortens the file while the tensor or a buffer of it lives.
    pub unsafe fn map(&self) -> Result<Option<Tensor>> {
        if !Storage::can_be_mapped(self.offset, &self.spec) {
            return Ok(None);
        }
        let mut options = memmap2::MmapOptions::new();
        options.offset(self.offset).len(self.spec.byte_size()).populate();
        // SAFETY: `new` found these bytes in the file, and the caller vouches that they stay as they are.
        let mapping = unsafe { options.map(&*self.file) }?;
        Storage::from_mapping(mapping).into_tensor(self.spec.clone()).map(Some)
    }
}
