//! Batching rules of operations on several devices. The rows are never divided among those.

use exla_core::Result;

use super::{Batch, Mapped, Operation, with_first};
use crate::graph::{Division, MeshAxes};
use crate::group::Collective;
use crate::ops::{push_shard_map, shard_region};

impl Batch<'_> {
    pub(super) fn shard_map(self, division: &Division, at: &Operation<'_>) -> Result<Vec<Mapped>> {
        let with_rows = |axes: &MeshAxes| -> MeshAxes { with_first(String::new(), axes) };
        let mut wholes = Vec::new();
        let mut operands = Vec::new();
        for (&input, axes) in at.inputs.iter().zip(&division.operands) {
            wholes.push(if input.is_shared() { input.holder() } else { self.as_rows(input)? });
            operands.push(if input.is_shared() { axes.clone() } else { with_rows(axes) });
        }
        let code = shard_region(&wholes, &operands, |blocks| {
            let like = |(block, input): (_, &Mapped)| match input {
                Mapped::Shared(_) => Mapped::Shared(block),
                _ => Mapped::Rows(block),
            };
            let mut inputs: Vec<_> = blocks.into_iter().zip(at.inputs).map(like).collect();
            inputs.extend(at.captures(0));
            self.all_as_rows(&self.run(&at.node.regions[0], &inputs)?)
        })?;
        let results = division.results.iter().map(with_rows).collect();
        let outputs = push_shard_map(&wholes, code, Division { operands, results })?;
        Ok(outputs.into_iter().map(Mapped::Rows).collect())
    }
}

/// The same operation, with every axis one further on.
pub(super) fn shifted(kind: &Collective) -> Collective {
    match *kind {
        Collective::Gather(axis) => Collective::Gather(axis + 1),
        Collective::SumAndScatter(axis) => Collective::SumAndScatter(axis + 1),
        Collective::AllToAll { split, join } => {
            Collective::AllToAll { split: split + 1, join: join + 1 }
        }
        Collective::Number | Collective::Reduce(_) | Collective::Permute(_) => kind.clone(),
    }
}
