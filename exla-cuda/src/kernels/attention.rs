//! The launches of attention over pages: one writes the new tokens, one attends, and one joins.

use exla_kernels::PAGE_TOKENS;

use super::{COMMON, Float, WARP, constants, grid};
use crate::{CudaCall, CudaLaunch};

/// About four times what an H100 holds at once, since the tokens of a step differ in their work.
const WANTED_WARPS: usize = 8192;
const MOST_SPLITS: usize = 64;
/// The rows and the depth of a tensor core's left operand.
const TILE: usize = 16;
/// The registers of a warp hold the queries of a head this wide, and the sums for half of it.
const WIDEST_IN_TILES: usize = 256;
const WIDEST: usize = 1024;

/// One layer's causal attention, whose cost follows the tokens in use.
///
/// Its tensors are those of `Call` in `pages.cuh`.
#[derive(Clone, Copy, Debug)]
pub struct PagedAttention {
    /// The type of the queries, the new keys and values, and the result.
    pub rows: Float,
    /// The type of the pages.
    pub cache: Float,
    /// How many are new.
    pub tokens: usize,
    /// Those of the queries.
    pub heads: usize,
    /// Neighbouring query heads share one.
    pub key_heads: usize,
    /// The numbers in one head.
    pub width: usize,
    /// Those of the cache.
    pub pages: usize,
    /// How many a page holds.
    pub layers: usize,
    /// How many tables there are.
    pub sequences: usize,
    /// The most pages that a sequence has.
    pub table_width: usize,
    /// How many tokens a query sees at most, its own included.
    pub window: usize,
    /// What a query's product with a key is multiplied by, to give a score.
    pub scale: f32,
}

impl PagedAttention {
    /// Two launches, or three where the pages are split among warps.
    pub fn call(&self) -> Option<CudaCall> {
        let Self { rows, cache, tokens, heads, key_heads, width, table_width, scale, .. } = *self;
        let sizes = constants(&[
            ("TOKENS", tokens),
            ("HEADS", heads),
            ("KEY_HEADS", key_heads),
            ("WIDTH", width),
            ("PAGES", self.pages),
            ("LAYERS", self.layers),
            ("SEQUENCES", self.sequences),
            ("TABLE_WIDTH", table_width),
            ("WINDOW", self.window),
        ])?;
        let positions_fit = table_width < (1 << 30) / PAGE_TOKENS;
        if width > WIDEST
            || !heads.is_multiple_of(key_heads)
            || !positions_fit
            || !scale.is_finite()
        {
            return None;
        }

        let (attend, warps_for_token) = self.attending_kernel()?;
        let most_pages = (self.window.div_ceil(PAGE_TOKENS) + 1).min(table_width);
        let splits =
            (WANTED_WARPS / (tokens * warps_for_token)).clamp(1, most_pages.min(MOST_SPLITS));
        let preamble = format!(
            "{COMMON}{sizes}constexpr int SPLITS = {splits};\nconstexpr float SCALE = {scale:e}f;\n\
             typedef {rows} Row;\ntypedef {cache} Cached;\n{}",
            include_str!("pages.cuh")
        );
        let launch = |kernel: &str, blocks, warps: usize| {
            Some(CudaLaunch {
                source: format!("{preamble}{kernel}"),
                function: "attend".into(),
                grid: grid(blocks)?,
                block: [(warps * WARP) as u32, 1, 1],
            })
        };

        let warps_for = |numbers: usize| numbers.div_ceil(WARP).min(8);
        let mut launches = vec![
            launch(include_str!("write_pages.cu"), [tokens, 1, 1], warps_for(key_heads * width))?,
            launch(&attend, [tokens, warps_for_token, splits], 1)?,
        ];
        let mut scratch_words = tokens;
        if splits > 1 {
            launches.push(launch(
                include_str!("join_splits.cu"),
                [tokens, heads, 1],
                warps_for(width),
            )?);
            scratch_words += tokens * heads * splits * (width + 2);
        }
        Some(CudaCall { launches, scratch_bytes: 4 * scratch_words })
    }

    /// Its source, and how many warps it has for a token in each split.
    fn attending_kernel(&self) -> Option<(String, usize)> {
        let Self { rows, cache, heads, key_heads, width, .. } = *self;
        let is_bf16 = rows == Float::Bf16 && cache == Float::Bf16;
        if !is_bf16 || !width.is_multiple_of(TILE) || width > WIDEST_IN_TILES {
            return Some((include_str!("attend_exactly.cu").into(), heads));
        }
        let group = heads / key_heads;
        let parts = width.div_ceil(WIDEST_IN_TILES / 2);
        let sizes = constants(&[("TILE_HEADS", group.min(TILE)), ("PARTS", parts)])?;
        Some((sizes + include_str!("attend_tiles.cu"), key_heads * group.div_ceil(TILE) * parts))
    }
}
