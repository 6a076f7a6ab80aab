//! The bytes of a host tensor: inline when small, shared and aligned when not.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use bytes::{Buf, Bytes, BytesMut};
use memmap2::Mmap;

use crate::data::{ElementType, Error, Result, Typespec};

/// XLA's CPU backend can use host memory without a copy only at this alignment.
pub(super) const ALIGNMENT: usize = 64;
pub(super) const HUGE_PAGE: usize = 2 << 20;
const INLINE_BYTES: usize = 64;

/// Bytes that are cheap to clone, and aligned for every element type.
#[derive(Clone)]
pub struct Storage(Held);

#[derive(Clone)]
enum Held {
    Inline { len: u8, words: Words },
    Shared(Arc<BytesMut>),
    Mapped(Arc<Mmap>),
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Words([u64; INLINE_BYTES / 8]);

impl Storage {
    /// `len` zero bytes.
    ///
    /// # Errors
    /// If the memory cannot be had.
    #[inline]
    pub fn zeroed(len: usize) -> Result<Self> {
        if len <= INLINE_BYTES {
            return Ok(Self(Held::Inline { len: len as u8, words: Words::zeroed() }));
        }
        zeroed_block(len).map(Self::from_block)
    }

    /// The block must be aligned.
    pub(super) fn from_block(block: BytesMut) -> Self {
        Self(Held::Shared(Arc::new(block)))
    }

    /// Whether a tensor at this place in a file could be used where it lies. A `pred` could hold any byte.
    pub(crate) fn can_be_mapped(offset: u64, spec: &Typespec) -> bool {
        let is_large = spec.byte_size() > INLINE_BYTES;
        offset.is_multiple_of(ALIGNMENT as u64) && is_large && spec.element() != ElementType::Pred
    }

    /// The mapping must be aligned.
    pub(crate) fn from_mapping(mapping: Mmap) -> Self {
        Self(Held::Mapped(Arc::new(mapping)))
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
        match self.bytes_mut() {
            Some(ours) if ours.len() == bytes.len() => {
                ours.copy_from_slice(bytes);
                true
            }
            _ => false,
        }
    }

    /// The bytes.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        match &self.0 {
            Held::Inline { len, words } => &bytemuck::bytes_of(words)[..usize::from(*len)],
            Held::Shared(block) => block,
            Held::Mapped(mapping) => mapping,
        }
    }

    /// The bytes, unless a clone shares them.
    #[inline]
    pub fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        match &mut self.0 {
            Held::Inline { len, words } => {
                Some(&mut bytemuck::bytes_of_mut(words)[..usize::from(*len)])
            }
            Held::Shared(block) => Arc::get_mut(block).map(|block| &mut block[..]),
            Held::Mapped(_) => None,
        }
    }

    /// Whether clones point at the same memory, which then never moves.
    #[inline]
    pub fn is_shared(&self) -> bool {
        !matches!(self.0, Held::Inline { .. })
    }
}

/// Fails if this much memory cannot be had now, for work that would abort or lose data without it.
pub fn probe_memory(bytes: usize) -> Result<()> {
    let mut probe = Vec::<u8>::new();
    let reserved = probe.try_reserve_exact(bytes);
    // Or the compiler would leave the allocation out.
    std::hint::black_box(probe);
    reserved.map_err(|_| Error::host_is_full(bytes))
}

/// Large blocks are on huge pages, where they fill and are read with fewer faults and TLB misses.
pub(super) fn zeroed_block(len: usize) -> Result<BytesMut> {
    let is_large = len >= 2 * HUGE_PAGE;
    let alignment = if is_large { HUGE_PAGE } else { ALIGNMENT };
    // Aligned by hand: only an unaligned request gets fresh zero pages without writing them.
    let Ok(memory) = bytemuck::try_zeroed_slice_box::<u8>(len.saturating_add(alignment)) else {
        return Err(Error::host_is_full(len));
    };
    // Neither conversion copies, because nothing else holds the memory.
    let mut block = BytesMut::from(Bytes::from(memory));
    block.advance(block.as_ptr().align_offset(alignment));
    block.truncate(len);
    #[cfg(target_os = "linux")]
    if is_large {
        let whole_pages = len / HUGE_PAGE * HUGE_PAGE;
        // SAFETY: the range is ours, and this advice never changes what it holds.
        unsafe { libc::madvise(block.as_mut_ptr().cast(), whole_pages, libc::MADV_HUGEPAGE) };
    }
    Ok(block)
}
