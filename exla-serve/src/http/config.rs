//! A model's configuration, as Triton describes it. Its load generator starts by asking for that.

use serde_json::{Value, json};

use super::interface::TensorMetadata;
use super::model::{Kind, Model, PLATFORM};

pub(super) fn of(model: &Model) -> Value {
    let (most_rows, scheduler) = match &model.kind {
        Kind::Batched(batcher) => (batcher.shapes.most_rows(), "dynamic_batching"),
        Kind::Sequences(_) => (0, "sequence_batching"),
    };
    // Where there is a batch, its axis is left out.
    let first_axis = usize::from(most_rows > 0);
    let describe = |tensor: &TensorMetadata| {
        let data_type = format!("TYPE_{}", tensor.datatype);
        json!({ "name": tensor.name, "data_type": data_type, "dims": tensor.shape[first_axis..] })
    };
    json!({
        "name": model.name,
        "platform": PLATFORM,
        "max_batch_size": most_rows,
        "input": Vec::from_iter(model.interface.inputs.iter().map(describe)),
        "output": Vec::from_iter(model.interface.outputs.iter().map(describe)),
        scheduler: {},
    })
}
