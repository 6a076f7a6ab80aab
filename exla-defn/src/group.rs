//! Who takes part in a collective operation.

use std::sync::Arc;

use exla_core::Result;

use crate::ops::Reducer;
use crate::topology::Topology;
use crate::trace;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Group {
    /// Every replica of every process. No node has it: it is made of the next two.
    Everyone,
    /// The replicas of this process.
    Replicas,
    /// The processes. All replicas of one come with the same tensor.
    Processes,
    /// The devices of a mesh that differ only along these of its axes.
    Mesh(Arc<[usize]>),
}

#[derive(Clone)]
pub(crate) enum Collective {
    /// The number of the replica, the process or the partition, as a `u32`.
    Number,
    Reduce(Reducer),
    Gather(usize),
    SumAndScatter(usize),
    AllToAll {
        split: usize,
        join: usize,
    },
    /// From which member to which.
    Permute(Arc<[(usize, usize)]>),
}

impl Group {
    /// That of the operations which are traced now.
    pub fn current() -> Result<Self> {
        trace::with(|trace| Ok(trace.group.clone()))
    }

    /// Makes it the current one while `body` is traced.
    pub fn during<T>(self, body: impl FnOnce() -> T) -> T {
        let set = |group| trace::with(|trace| Ok(std::mem::replace(&mut trace.group, group)));
        let outer = set(self);
        let value = body();
        // After a mistake these fail, and there is nothing to restore.
        drop(outer.and_then(set));
        value
    }

    /// How many members it has in the open trace.
    pub fn size(&self) -> Result<usize> {
        trace::with(|trace| Ok(self.size_in(&trace.topology)))
    }

    pub fn size_in(&self, topology: &Topology) -> usize {
        match self {
            Self::Everyone => topology.replicas * topology.processes,
            Self::Replicas => topology.replicas,
            Self::Processes => topology.processes,
            Self::Mesh(axes) => axes.iter().map(|&axis| topology.mesh[axis].1).product(),
        }
    }

    /// The replicas or partitions of each group of this kind, in the order of its members.
    pub fn members(&self, topology: &Topology) -> Vec<Vec<usize>> {
        let Self::Mesh(axes) = self else { return vec![(0..topology.replicas).collect()] };
        let others: Vec<_> = (0..topology.mesh.len()).filter(|axis| !axes.contains(axis)).collect();
        let within = offsets(topology, axes);
        let group_at = |first: usize| within.iter().map(|offset| first + offset).collect();
        offsets(topology, &others).into_iter().map(group_at).collect()
    }
}

/// The partitions that are at 0 on all other axes of the mesh.
fn offsets(topology: &Topology, axes: &[usize]) -> Vec<usize> {
    let mut offsets = vec![0];
    for &axis in axes {
        let steps = (0..topology.mesh[axis].1).map(|at| at * topology.stride(axis));
        offsets =
            offsets.iter().flat_map(|start| steps.clone().map(move |step| start + step)).collect();
    }
    offsets
}
