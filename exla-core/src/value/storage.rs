//! The bytes of a host tensor: inline when small, shared and aligned when not.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use crate::{Error, Result};

/// XLA's CPU backend can use host memory without a copy only at this alignment.
const ALIGNMENT: usize = 64;
const INLINE_BYTES: usize = 64;

/// Bytes that are cheap to clone, and aligned for every element type.
#[derive(Clone)]
pub struct Storage(Place);

#[derive(Clone)]
enum Place {
    Inline { len: u8, words: Words },
    Shared(Arc<Block>),
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Words([u64; INLINE_BYTES / 8]);

struct Block {
    memory: Box<[u8]>,
    start: usize,
    len: usize,
}

impl Storage {
    /// `len` zero bytes.
    ///
    /// # Errors
    /// If the memory cannot be had.
    #[inline]
    pub fn zeroed(len: usize) -> Result<Self> {
        if len <= INLINE_BYTES {
            return Ok(Self(Place::Inline { len: len as u8, words: Words::zeroed() }));
        }
        Block::zeroed(len).map(|block| Self(Place::Shared(Arc::new(block))))
    }

    /// A copy of `bytes`.
    ///
    /// # Errors
    /// If the memory cannot be had.
    #[inline]
    pub fn copy_of(bytes: &[u8]) -> Result<Self> {
        let mut storage = Self::zeroed(bytes.len())?;
        storage.overwrite(bytes);
        Ok(storage)
    }

    /// Copies `bytes` in, unless the size differs or a clone shares the memory.
    #[inline]
    pub fn overwrite(&mut self, bytes: &[u8]) -> bool {
        let ours = self.bytes_mut().filter(|ours| ours.len() == bytes.len());
        ours.map(|ours| ours.copy_from_slice(bytes)).is_some()
    }

    /// The bytes.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        match &self.0 {
            Place::Inline { len, words } => &bytemuck::bytes_of(words)[..usize::from(*len)],
            Place::Shared(block) => &block.memory[block.start..][..block.len],
        }
    }

    /// The bytes, unless a clone shares them.
    #[inline]
    pub fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        match &mut self.0 {
            Place::Inline { len, words } => {
                Some(&mut bytemuck::bytes_of_mut(words)[..usize::from(*len)])
            }
            Place::Shared(block) => {
                Arc::get_mut(block).map(|block| &mut block.memory[block.start..][..block.len])
            }
        }
    }

    /// Whether clones point at the same memory, which then never moves.
    #[inline]
    pub fn is_shared(&self) -> bool {
        matches!(self.0, Place::Shared(_))
    }
}

impl Block {
    fn zeroed(len: usize) -> Result<Self> {
        // Aligned by hand: only an unaligned request gets fresh zero pages without writing them.
        let mut memory: Box<[u8]> = bytemuck::try_zeroed_slice_box(len.saturating_add(ALIGNMENT))
            .map_err(|()| {
            Error::OutOfMemory(format!("cannot allocate {len} bytes on the host"))
        })?;
        prefer_huge_pages(&mut memory);
        Ok(Self { start: memory.as_ptr().align_offset(ALIGNMENT), memory, len })
    }
}

/// Large tensors fill and are read faster with fewer page faults and TLB misses.
fn prefer_huge_pages(memory: &mut [u8]) {
    const HUGE_PAGE: usize = 2 << 20;
    if cfg!(target_os = "linux") && memory.len() >= 2 * HUGE_PAGE {
        let start = memory.as_ptr().align_offset(HUGE_PAGE);
        let pages = &mut memory[start..];
        #[cfg(target_os = "linux")]
        // SAFETY: the range is ours, and this advice never changes what it holds.
        unsafe {
            libc::madvise(
                pages.as_mut_ptr().cast(),
                pages.len() / HUGE_PAGE * HUGE_PAGE,
                libc::MADV_HUGEPAGE,
            );
        }
    }
}
