//! Working memory that a thread keeps between calls, since fresh pages cost more than a small convolution.

use std::cell::RefCell;

use crate::vectors::CACHE_LINE;

/// More than this is given back to the system.
const MOST_KEPT_VALUES: usize = 4 << 20;

thread_local! {
    static SPARE: RefCell<Vec<Vec<f32>>> = const { RefCell::new(Vec::new()) };
}

pub(super) struct Scratch {
    memory: Vec<f32>,
    length: usize,
}

impl Scratch {
    pub fn new(length: usize) -> Self {
        let mut memory = SPARE.with_borrow_mut(Vec::pop).unwrap_or_default();
        if memory.len() < length + CACHE_LINE {
            memory = vec![0.0; length + CACHE_LINE];
        }
        Self { memory, length }
    }

    /// They begin at a cache line, and hold whatever the last user left.
    pub fn values(&mut self) -> &mut [f32] {
        let skipped = self.memory.as_ptr().align_offset(CACHE_LINE);
        &mut self.memory[skipped..][..self.length]
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if self.memory.len() <= MOST_KEPT_VALUES {
            SPARE.with_borrow_mut(|spare| spare.push(std::mem::take(&mut self.memory)));
        }
    }
}
