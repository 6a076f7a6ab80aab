//! Gradient rules of operations on several devices. Each device gets the gradient of the total of
//! all their functions.

use exla_core::Result;

use super::control::refuse_repeated_host_calls;
use super::marks::{only_marked, spread_over_marks};
use super::reductions;
use super::tape::{Backward, Gradients, gradients_of, or_zeros};
use crate::graph::{Division, MeshAxes};
use crate::group::{Collective, Group};
use crate::ops::{Reducer, push_shard_map, shard_region, undivided};
use crate::replay::{Replay, replay};
use crate::{Expr, trace};

pub(super) fn collective(kind: &Collective, group: &Group, at: &Backward) -> Result<Gradients> {
    let mut g = at.gradient();
    if *group == Group::Processes {
        // A process sends one tensor for all its replicas, each of which has a gradient of its own.
        g = Group::Replicas.during(|| g.all_reduce_mean());
    }
    group.clone().during(|| {
        let gradient = match *kind {
            Collective::Reduce(Reducer::Sum) => g.all_reduce_sum(),
            Collective::Reduce(_) => return reductions::all_extreme(at),
            Collective::Gather(axis) => g.reduce_scatter_sum(axis),
            Collective::SumAndScatter(axis) => g.all_gather(axis),
            Collective::AllToAll { split, join } => g.all_to_all(join, split),
            Collective::Permute(ref pairs) => {
                g.collective_permute(pairs.iter().map(|&(from, to)| (to, from)))
            }
            Collective::Number => unreachable!("no gradient arrives at an integer"),
        };
        Ok(vec![Some(gradient)])
    })
}

/// Another `shard_map`, which computes the first again and then goes backward through it.
pub(super) fn shard_map(division: &Division, at: &Backward) -> Result<Gradients> {
    let captured = &at.inputs[division.operands.len()..];
    let mut of_inputs = division.operands.clone();
    of_inputs.extend(captured.iter().map(|value| undivided(&value.spec())));
    let arrives: Vec<bool> = at.incoming.iter().map(Option::is_some).collect();
    let of_seeds = only_marked(&division.results, &arrives);
    let of_gradients = only_marked(&of_inputs, &at.wanted);

    let seeds = at.incoming.iter().flatten();
    let wholes: Vec<Expr> = at.inputs.iter().chain(seeds).copied().collect();
    let operands = [&of_inputs[..], &of_seeds].concat();
    let code = shard_region(&wholes, &operands, |blocks| {
        let (inputs, seeds) = blocks.split_at(at.inputs.len());
        // A block that several devices give would otherwise count once for each.
        let mut shares = Vec::new();
        for (&seed, axes) in seeds.iter().zip(&of_seeds) {
            shares.push(seed / holders(axes)?.size()?);
        }
        let gradients = gradients_of(inputs, &at.wanted, |inputs| {
            let results = replay(&at.node.regions[0], inputs, Replay::Muted)?;
            Ok(results.into_iter().zip(spread_over_marks(&shares, &arrives)).collect())
        })?;
        let own = only_marked(&or_zeros(&gradients, inputs)?, &at.wanted);
        let total = |(own, axes): (Expr, _)| Ok(holders(axes)?.during(|| own.all_reduce_sum()));
        own.into_iter().zip(&of_gradients).map(total).collect()
    })?;
    let gradients = push_shard_map(&wholes, code, Division { operands, results: of_gradients })?;
    refuse_repeated_host_calls()?;
    Ok(spread_over_marks(&gradients, &at.wanted))
}

/// The devices that hold the same block of a tensor that is divided like this.
fn holders(axes: &MeshAxes) -> Result<Group> {
    let mesh = trace::with(|trace| Ok(trace.topology.mesh.clone()))?;
    Ok(Group::Mesh((0..mesh.len()).filter(|&axis| !axes.contains(&mesh[axis].0)).collect()))
}
