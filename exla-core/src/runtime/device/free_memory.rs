//! How large a buffer a GPU still has room for.

use cudarc::driver::CudaContext;

use super::Device;
use crate::data::Platform;
use crate::pjrt::MemoryPool;

impl Device {
    /// About the size of the largest buffer that a GPU still has room for, beside this client's own and
    /// other processes'. Other devices do not tell.
    pub fn free_memory(&self) -> Option<usize> {
        if self.plugin_platform() != Platform::Cuda {
            return None;
        }
        let pool = self.client().memory_pool(self.id)?;
        let ordinal = self.raw().ordinal;
        // On a thread of its own, since XLA remembers which context is current on the others.
        let ask = move || CudaContext::new(ordinal).and_then(|context| context.mem_get_info());
        let answer = std::thread::Builder::new().spawn(ask).ok()?.join().ok()?;
        Some(largest_buffer(pool, answer.ok()?.0))
    }
}

/// A buffer lies in what the plugin has taken from the driver, or in one new piece, and never in both.
fn largest_buffer(pool: MemoryPool, free_in_driver: usize) -> usize {
    let unused = pool.taken.saturating_sub(pool.in_use);
    let new_piece = pool.limit.saturating_sub(pool.taken).min(free_in_driver);
    unused.max(new_piece)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_room_is_within_the_limit_and_beside_other_processes() {
        let growing = MemoryPool { in_use: 16, taken: 32, limit: 72 };
        assert_eq!(largest_buffer(growing, 48), 40);
        assert_eq!(largest_buffer(growing, 20), 20);
        assert_eq!(largest_buffer(growing, 0), 16);
        assert_eq!(largest_buffer(MemoryPool { taken: 72, ..growing }, 8), 56);
    }
}
