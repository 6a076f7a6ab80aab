//! How many pages a KV cache gets.

use exla::nn::PAGE_TOKENS;

use crate::error::require;
use crate::{LoadOptions, Result, Sizes};

/// The default limit, where pages take no memory until they are used.
const MOST_BYTES: usize = 4 << 30;
/// How much of that is used only to keep old prefixes.
const KEPT_BYTES: usize = 1 << 30;
/// What a GPU keeps free for any model: for the rows of a step, and for its libraries' workspaces.
const SPARE_BYTES: usize = 1 << 30;
/// With a smaller cache, a model would start, and then refuse most requests.
const FEWEST_TOKENS: usize = 1024;

/// What limits a cache whose size was not given.
#[derive(Clone, Copy, Debug)]
pub(super) enum Room {
    /// The CPU's memory, of which a page takes none until it is used.
    OnDemand,
    /// A GPU's, with the weights in it.
    Free { total: usize, in_one_piece: usize, largest_tensor: usize, neighbours: Neighbours },
    /// Attention runs its definition, which needs more memory than the cache does, or the device tells nothing.
    Unknown,
}

/// The language models that are still to be put on the same devices.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Neighbours {
    pub count: usize,
    pub weight_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct CacheSize {
    pub pages: usize,
    /// Past this many, a page is taken only if no old prefix can go instead.
    pub kept_pages: usize,
}

impl CacheSize {
    pub fn new(sizes: Sizes, page_bytes: usize, room: Room, options: &LoadOptions) -> Result<Self> {
        let (most_bytes, kept_bytes) = match room {
            Room::OnDemand => (MOST_BYTES, KEPT_BYTES),
            Room::Unknown => (KEPT_BYTES, KEPT_BYTES),
            Room::Free { total, in_one_piece, largest_tensor, neighbours } => {
                // A step widens one layer, and the autotuner copies it. Sampling keeps a few sets of logits.
                let logits = 4 * sizes.vocabulary * (2 * options.slots + 64);
                let for_steps = SPARE_BYTES + 4 * largest_tensor + 8 * logits;
                let left = total.saturating_sub(neighbours.weight_bytes);
                let share = (left - for_steps.min(left / 2)) / (1 + neighbours.count);
                let bytes = share.min(in_one_piece - SPARE_BYTES.min(in_one_piece / 2));
                (bytes, bytes)
            }
        };
        let fitting = |bytes: usize| (bytes / page_bytes).clamp(1, (1 << 27) - 1);
        let could_be_needed = sizes.context.div_ceil(PAGE_TOKENS).saturating_mul(options.slots);
        let given = options.cache_tokens.map(|tokens| tokens.div_ceil(PAGE_TOKENS));
        let pages = given.unwrap_or(could_be_needed.min(fitting(most_bytes)));
        require!(
            (1..1 << 27).contains(&pages),
            Request,
            "the KV cache must hold from 1 to 2^31 tokens"
        );
        let tokens = pages * PAGE_TOKENS;
        let is_starved = given.is_none() && tokens < FEWEST_TOKENS.min(sizes.context);
        require!(
            !(is_starved && matches!(room, Room::Free { .. })),
            Model,
            "beside the weights, the GPU has room for a KV cache of only {tokens} tokens; take smaller weights, or give the cache's size"
        );
        Ok(Self { pages, kept_pages: given.unwrap_or(fitting(kept_bytes)) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIB: usize = 1 << 30;
    const PAGE_BYTES: usize = 2 << 20;
    const LLAMA_8B: Sizes =
        Sizes { layers: 32, key_heads: 8, head_width: 128, context: 1 << 17, vocabulary: 128_256 };

    fn room(total: usize, in_one_piece: usize, neighbours: Neighbours) -> Room {
        let [total, in_one_piece] = [total * GIB, in_one_piece * GIB];
        Room::Free { total, in_one_piece, largest_tensor: GIB, neighbours }
    }

    fn gibibytes(free: usize, neighbours: Neighbours, options: LoadOptions) -> usize {
        let room = room(free, free, neighbours);
        CacheSize::new(LLAMA_8B, PAGE_BYTES, room, &options).unwrap().pages * PAGE_BYTES / GIB
    }

    #[test]
    fn a_gpu_gives_what_its_steps_and_its_other_models_leave() {
        let alone = Neighbours::default();
        assert_eq!(gibibytes(56, alone, LoadOptions::new()), 50);
        assert_eq!(gibibytes(6, alone, LoadOptions::new()), 3);
        assert_eq!(gibibytes(56, alone, LoadOptions::new().slots(1)), 16);
        assert_eq!(gibibytes(56, alone, LoadOptions::new().cache_tokens(1 << 14)), 2);
        let another = Neighbours { count: 1, weight_bytes: 30 * GIB };
        assert_eq!(gibibytes(56, another, LoadOptions::new()), 10);
    }

    #[test]
    fn the_cache_needs_one_piece_and_other_models_do_not() {
        let size = |room| CacheSize::new(LLAMA_8B, PAGE_BYTES, room, &LoadOptions::new());
        let gibibytes = |room| size(room).unwrap().pages * PAGE_BYTES / GIB;
        let another = Neighbours { count: 1, weight_bytes: 40 * GIB };
        assert_eq!(gibibytes(room(54, 39, Neighbours::default())), 38);
        assert_eq!(gibibytes(room(54, 39, another)), 4);
        assert!(size(room(39, 39, another)).unwrap_err().to_string().contains("only 16 tokens"));
    }
}
