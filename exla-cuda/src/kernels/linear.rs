//! The launches of `linear.cu` and `dequantize.cu`.

use std::fmt::Write;

use exla_kernels::BlockFormat;

use super::{COMMON, Float, WARP, constants, grid};
use crate::{CudaCall, CudaLaunch};

/// The most rows that [`Linear`] takes. With more, a product is worth a widened copy of its weights.
pub const MOST_ROWS: usize = 16;

const BLOCKS: &str = include_str!("blocks.cuh");
/// These two are as in the source.
const TILE: usize = 16;
const ROUND: usize = 256;
const MOST_WARPS: usize = 8;

/// How a layer's `[outputs, inputs]` are stored. Each is rounded to `bf16` as it is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weights {
    /// In `bf16`.
    Bf16,
    /// In `f16`.
    F16,
    /// In `s8`, with a second tensor that has a `bf16` scale for each 32.
    Int8,
    /// In GGUF's blocks.
    Blocks(BlockFormat),
}

/// Layers that take the same rows of `bf16`, and add in `f32`.
///
/// Its tensors are the rows; each layer's weights, scales, bias and residual; and each layer's result.
#[derive(Clone, Debug)]
pub struct Linear {
    /// At most [`MOST_ROWS`].
    pub rows: usize,
    /// A multiple of 8, and of the size of any block.
    pub inputs: usize,
    /// At least one.
    pub layers: Vec<Layer>,
}

/// One layer of a [`Linear`].
#[derive(Clone, Copy, Debug)]
pub struct Layer {
    /// How many numbers it makes of a row.
    pub outputs: usize,
    /// The form of its weights.
    pub weights: Weights,
    /// The type of its `[outputs]`, if it has a bias.
    pub bias: Option<Float>,
    /// The type of the `[rows, outputs]` that are added, if there are any.
    pub residual: Option<Float>,
    /// The type that the sums are rounded to.
    pub result: Float,
}

impl Linear {
    /// One launch for all layers.
    pub fn call(&self) -> Option<CudaCall> {
        let &Self { rows, inputs, ref layers } = self;
        let is_small = |size: usize| (1..1 << 30).contains(&size);
        let fits = |layer: &Layer| {
            is_small(layer.outputs) && inputs.is_multiple_of(layer.weights.granule())
        };
        if rows > MOST_ROWS || !is_small(inputs) || layers.is_empty() || !layers.iter().all(fits) {
            return None;
        }
        let warps = inputs.div_ceil(ROUND).min(MOST_WARPS);
        let sizes = constants(&[("ROWS", rows), ("INPUTS", inputs), ("WARPS", warps)])?;
        let tiles = layers.iter().map(|layer| layer.outputs.div_ceil(TILE)).sum();
        let source = [COMMON, BLOCKS, &sizes, include_str!("linear.cu"), &self.dispatch()].concat();
        let block = [(warps * WARP) as u32, 1, 1];
        Some(
            CudaLaunch { source, function: "layers".into(), grid: grid([tiles, 1, 1])?, block }
                .into(),
        )
    }

    /// The function that gives each block to its layer.
    fn dispatch(&self) -> String {
        let mut operands = vec!["const bf16* x".to_owned()];
        let mut results = Vec::new();
        let mut body = String::new();
        let mut first_tile = 0;
        for (number, layer) in self.layers.iter().enumerate() {
            let mut operand = |kind: &dyn std::fmt::Display, name: &str| {
                operands.push(format!("const {kind}* {name}{number}"));
                format!("{name}{number}")
            };
            let weights = match layer.weights {
                Weights::Bf16 => format!("InBf16{{{{}}, {}}}", operand(&"bf16", "weights")),
                Weights::F16 => format!("InF16{{{{}}, {}}}", operand(&"f16", "weights")),
                Weights::Int8 => {
                    let values = operand(&"u8", "weights");
                    format!("InInt8{{{{}}, {values}, {}}}", operand(&"bf16", "scales"))
                }
                Weights::Blocks(format) => {
                    format!("InBlocks<{format:?}>{{{}}}", operand(&"u8", "weights"))
                }
            };
            let [bias, residual] = [(layer.bias, "bias"), (layer.residual, "residual")]
                .map(|(kind, name)| kind.map_or("Absent{}".into(), |kind| operand(&kind, name)));
            results.push(format!("{}* y{number}", layer.result));

            let outputs = layer.outputs;
            let end = first_tile + outputs.div_ceil(TILE);
            let arguments =
                format!("blockIdx.x - {first_tile}, x, {weights}, {bias}, {residual}, y{number}");
            let _ =
                writeln!(body, "  if (blockIdx.x < {end}) return linear<{outputs}>({arguments});");
            first_tile = end;
        }
        format!("DEVICE void layers({}) {{\n{body}}}\n", [operands, results].concat().join(", "))
    }
}

impl Weights {
    /// What the inputs must be a multiple of, so that each row's loads are aligned.
    fn granule(self) -> usize {
        match self {
            Self::Blocks(format) => format.weights(),
            _ => 8,
        }
    }
}

/// Writes the numbers that some of GGUF's blocks stand for.
#[derive(Clone, Copy, Debug)]
pub struct Dequantize {
    /// Theirs.
    pub format: BlockFormat,
    /// How many there are.
    pub blocks: usize,
    /// The type that the numbers are rounded to.
    pub result: Float,
}

impl Dequantize {
    /// One launch, of a thread for each four numbers.
    pub fn call(&self) -> Option<CudaCall> {
        const THREADS: usize = 256;
        let Self { format, blocks, result } = *self;
        let threads = blocks.checked_mul(format.weights() / 4).filter(|&count| count > 0)?;
        let result = format!("typedef {result} Result;\n");
        let launch = CudaLaunch {
            source: [COMMON, BLOCKS, &result, include_str!("dequantize.cu")].concat(),
            function: format!("dequantize<{format:?}, {blocks}>"),
            grid: grid([threads.div_ceil(THREADS), 1, 1])?,
            block: [THREADS as u32, 1, 1],
        };
        Some(launch.into())
    }
}
