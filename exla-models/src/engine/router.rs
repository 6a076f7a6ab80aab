//! Chooses the device for a request: the one that has read its beginning, unless that is much busier.
//!
//! It remembers hashes of what it sent where. They only steer, so a wrong one costs time and nothing else.

use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroUsize;

use exla::nn::PAGE_TOKENS;
use lru::LruCache;

#[derive(Debug)]
pub(super) struct Router {
    /// For each device, the prefixes of whole pages that it probably has, and whether the last prompt
    /// that had each ended with it.
    prefixes: Vec<LruCache<u64, bool>>,
    /// How many more requests than the least busy device one may have, and still be preferred.
    slack: usize,
    /// The first to be asked among equals.
    next: usize,
    hasher: RandomState,
}

impl Router {
    /// For devices that keep this many pages each.
    pub fn new(kept_pages: impl IntoIterator<Item = usize>, slots: usize) -> Self {
        let remembering =
            |pages| LruCache::sparse(NonZeroUsize::new(pages).unwrap_or(NonZeroUsize::MIN));
        Self {
            prefixes: kept_pages.into_iter().map(remembering).collect(),
            slack: slots.div_ceil(2),
            next: 0,
            hasher: RandomState::new(),
        }
    }

    /// `loads` has each device's number of requests.
    pub fn choose(&mut self, prompt: &[u32], loads: &[usize]) -> usize {
        if loads.len() == 1 {
            return 0;
        }
        let mut hashes = Vec::new();
        for page in prompt.chunks_exact(PAGE_TOKENS) {
            hashes.push(self.hasher.hash_one((hashes.last().copied(), page)));
        }
        let least = loads.iter().copied().min().unwrap_or(0);
        let in_turn = (0..loads.len()).map(|later| (self.next + later) % loads.len());
        let merit = |&device: &usize| {
            let has_room = loads[device] <= least.saturating_add(self.slack);
            let pages = if has_room { self.pages_worth_following(device, &hashes) } else { 0 };
            (std::cmp::Reverse(pages), loads[device])
        };
        let chosen = in_turn.min_by_key(merit).expect("there is a device");

        self.next = (chosen + 1) % loads.len();
        // As in the cache itself, a prefix outlives what follows it.
        for (number, &hash) in hashes.iter().enumerate().rev() {
            self.prefixes[chosen].put(hash, number + 1 == hashes.len());
        }
        chosen
    }

    /// Those of an earlier turn, or of a common start that is at least half of the prompt. A short
    /// system prompt would otherwise draw every conversation to one device.
    fn pages_worth_following(&self, device: usize, hashes: &[u64]) -> usize {
        let known =
            Vec::from_iter(hashes.iter().map_while(|hash| self.prefixes[device].peek(hash)));
        let is_later_turn = known.contains(&&true);
        if is_later_turn || 2 * known.len() >= hashes.len() { known.len() } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each number stands for a page of that token.
    fn prompt(pages: &[u32]) -> Vec<u32> {
        pages.iter().flat_map(|&token| [token; PAGE_TOKENS]).collect()
    }

    #[test]
    fn a_turn_follows_the_one_before_it_and_new_conversations_spread() {
        let mut router = Router::new([100; 3], 8);
        let mut choose = |pages: &[u32], loads: [usize; 3]| router.choose(&prompt(pages), &loads);
        assert_eq!([1, 2, 3].map(|own| choose(&[0, own, own], [0; 3])), [0, 1, 2]);
        assert_eq!(choose(&[0, 2, 2, 5, 5, 5, 5, 5, 5], [0, 4, 0]), 1);
        assert_eq!(choose(&[0, 4, 4], [2, 2, 1]), 2);
        // Two questions about one long document.
        assert_eq!([1, 2].map(|question| choose(&[7, 7, 7, question], [0, 1, 1])), [0, 0]);
        assert_eq!(choose(&[7, 7, 7, 3], [3, 0, 0]), 0);
        assert_eq!(choose(&[7, 7, 7, 4], [6, 2, 1]), 2);
    }

    #[test]
    fn a_prompt_that_is_only_the_system_prompt_does_not_draw_all_others() {
        let mut router = Router::new([100; 2], 8);
        let mut choose = |pages: &[u32], loads: [usize; 2]| router.choose(&prompt(pages), &loads);
        assert_eq!(choose(&[0], [0, 1]), 0);
        assert_eq!([1, 2].map(|own| choose(&[0, own, own], [1, 0])), [0, 1]);
    }

    #[test]
    fn what_a_device_has_evicted_is_forgotten() {
        let mut router = Router::new([2; 2], 8);
        assert_eq!(router.choose(&prompt(&[1, 1]), &[0, 1]), 0);
        assert_eq!(router.choose(&prompt(&[2, 2]), &[0, 1]), 0);
        assert_eq!(router.choose(&prompt(&[1, 1, 3]), &[1, 0]), 1);
    }
}
