//! What MPNet changes in a BERT: some names, and a bias of the scores by the distance between tokens.

use exla::Tensor;

use crate::{Checkpoint, Result};

pub(super) const ATTENTION_NAMES: [&str; 5] = ["attn.q", "attn.k", "attn.v", "attn.o", "LayerNorm"];
/// Half of them are for the keys before a query, and half for those after it.
pub(super) const BUCKETS: usize = 32;
/// All distances from this one on share a bucket.
const REACH: usize = 128;

/// `[heads, 2 * REACH + 1]`
pub(super) fn relative_bias(file: &mut Checkpoint, model: &str, heads: usize) -> Result<Tensor> {
    let table =
        file.floats(&format!("{model}encoder.relative_attention_bias.weight"), &[BUCKETS, heads])?;
    let table = table.as_slice::<f32>()?;
    let mut bias = Vec::new();
    for head in 0..heads {
        for key in 0..=2 * REACH {
            let side = if key > REACH { BUCKETS / 2 } else { 0 };
            bias.push(table[(side + bucket(key.abs_diff(REACH))) * heads + head]);
        }
    }
    Ok(Tensor::new([heads, 2 * REACH + 1], &bias)?)
}

/// The first eight distances have a bucket each. After those, each doubling has two.
fn bucket(distance: usize) -> usize {
    match distance {
        ..8 => distance,
        _ => (2 + distance.pow(2).ilog2() as usize).min(BUCKETS / 2 - 1),
    }
}
