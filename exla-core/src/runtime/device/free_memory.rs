//! How much room a GPU still has.

use cudarc::driver::CudaContext;

use super::Device;
use crate::data::Platform;
use crate::pjrt::MemoryPool;

/// About how many bytes a GPU still has room for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FreeMemory {
    /// In many buffers.
    pub total: usize,
    /// In one.
    pub in_one_piece: usize,
}

impl Device {
    /// A GPU's room, beside this client's own buffers and other processes'. Other devices do not tell.
    pub fn free_memory(&self) -> Option<FreeMemory> {
        if self.plugin_platform() != Platform::Cuda {
            return None;
        }
        let pool = self.client().memory_pool(self.id)?;
        let ordinal = self.raw().ordinal;
        // On a thread of its own, since XLA remembers which context is current on the others.
        let ask = move || CudaContext::new(ordinal).and_then(|context| context.mem_get_info());
        let answer = std::thread::Builder::new().spawn(ask).ok()?.join().ok()?;
        Some(room(pool, answer.ok()?.0))
    }
}

/// A buffer lies in what the plugin has taken from the driver, or in one new piece, and never in both.
fn room(pool: MemoryPool, free_in_driver: usize) -> FreeMemory {
    let unused = pool.taken.saturating_sub(pool.in_use);
    let new_piece = pool.limit.saturating_sub(pool.taken).min(free_in_driver);
    FreeMemory { total: unused + new_piece, in_one_piece: unused.max(new_piece) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_room_is_within_the_limit_and_beside_other_processes() {
        let growing = MemoryPool { in_use: 16, taken: 32, limit: 72 };
        let free = |total, in_one_piece| FreeMemory { total, in_one_piece };
        assert_eq!(room(growing, 48), free(56, 40));
        assert_eq!(room(growing, 20), free(36, 20));
        assert_eq!(room(growing, 0), free(16, 16));
        assert_eq!(room(MemoryPool { taken: 72, ..growing }, 8), free(56, 56));
    }
}
