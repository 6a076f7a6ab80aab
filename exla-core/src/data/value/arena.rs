//! Puts tensors of middling size side by side, on huge pages.

use std::fmt;

use bytes::BytesMut;

use super::storage::{ALIGNMENT, HUGE_PAGE, zeroed_block};
use crate::data::{Container, ElementType, Result, Storage, Tensor, Typespec};

const BLOCK_BYTES: usize = 32 * HUGE_PAGE;
/// A larger tensor lies mostly on huge pages of its own.
const LARGEST: usize = 4 * HUGE_PAGE;

/// Memory for weights, which a program on the CPU reads faster from here.
///
/// A tensor of less than 4 MiB cannot have a huge page to itself, so an arena lets such tensors
/// share them. Its memory is freed in blocks of 64 MiB, each when all of its tensors are gone.
#[derive(Default)]
pub struct Arena {
    free: BytesMut,
}

impl Arena {
    /// An arena that holds no memory yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The same tensors, moved here. Do this layer by layer, so that few exist twice at a time.
    pub fn pack<C: Container<Tensor>>(&mut self, tensors: C) -> Result<C::With<Tensor>> {
        tensors.try_map_leaves(|tensor| self.pack_one(tensor))
    }

    fn pack_one(&mut self, tensor: Tensor) -> Result<Tensor> {
        if !Self::takes(tensor.spec()) {
            return Ok(tensor);
        }
        self.filled(tensor.spec().clone(), |bytes| {
            bytes.copy_from_slice(tensor.bytes());
            Ok(())
        })
    }

    /// As [`Tensor::filled`].
    pub(crate) fn filled(
        &mut self,
        spec: Typespec,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<Tensor> {
        if !Self::takes(&spec) {
            return Tensor::filled(spec, fill);
        }
        let length = spec.byte_size();
        if self.free.len() < length {
            self.free = zeroed_block(BLOCK_BYTES)?;
        }
        let mut block = self.free.split_to(length.next_multiple_of(ALIGNMENT));
        block.truncate(length);
        fill(&mut block)?;
        Storage::from_block(block).into_tensor(spec)
    }

    /// The smallest tensors are held inline, and a `pred` needs its bytes checked.
    fn takes(spec: &Typespec) -> bool {
        (ALIGNMENT + 1..=LARGEST).contains(&spec.byte_size()) && spec.element() != ElementType::Pred
    }
}

impl fmt::Debug for Arena {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Arena").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packed_tensors_keep_their_values_and_lie_side_by_side() -> Result<()> {
        let counting = |count: i32| Tensor::from((0..count).collect::<Vec<_>>());
        let tensors = [100, 0, 3, 17, 3 << 20].map(counting);
        let packed = Arena::new().pack(tensors.clone())?;
        assert_eq!(packed, tensors);

        let address = |tensor: &Tensor| tensor.bytes().as_ptr().addr();
        assert_eq!(address(&packed[0]) % HUGE_PAGE, 0);
        assert_eq!(address(&packed[3]) - address(&packed[0]), 400usize.next_multiple_of(ALIGNMENT));
        assert_eq!(address(&packed[4]), address(&tensors[4]));
        Ok(())
    }

    #[test]
    fn an_arena_grows_by_blocks() -> Result<()> {
        let tensor = Tensor::from(vec![7u8; LARGEST - 1]);
        let packed = Arena::new().pack(vec![tensor.clone(); 10])?;
        assert!(packed.iter().all(|copy| copy.bytes() == tensor.bytes()));
        Ok(())
    }
}
