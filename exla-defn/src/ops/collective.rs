//! Operations in which devices talk: the replicas of all processes, or inside a `shard_map` the
//! devices of a mesh. Every one of them must get to each such operation.

use std::collections::HashSet;

use exla_core::internal::invalid;
use exla_core::{ElementType, Result, Tensor, Typespec};

use super::elementwise::Takes;
use super::reduce::Reducer;
use super::{concatenate, constant};
use crate::axes::resized_along;
use crate::graph::Op;
use crate::group::{Collective, Group};
use crate::trace::{self, op, push_node};
use crate::{Axis, Expr};

/// The `s32` number of the replica that runs this, from 0, among those of all processes. Inside a
/// [`shard_map`](super::shard_map), it is the device's number among those that it talks to.
#[doc = example!(replicas 2: "replica_id() * 10" => "0; 10")]
#[track_caller]
pub fn replica_id() -> Expr {
    op("replica_id", || number_in(Group::current()?))
}

/// How many replicas there are in all processes, or how many devices talk inside a
/// [`shard_map`](super::shard_map). Outside a trace, it is 1.
#[doc = example!(replicas 2: "constant(replica_count() as i32)" => "2; 2")]
pub fn replica_count() -> usize {
    Group::current().and_then(|group| group.size()).unwrap_or(1)
}

impl Expr {
    /// The sum of this over all replicas. Every replica must get here.
    #[doc = example!(replicas 2: "(replica_id() + 1).all_reduce_sum()" => "3; 3")]
    #[track_caller]
    pub fn all_reduce_sum(self) -> Self {
        op("all_reduce_sum", || self.reduce_in(Group::current()?, Reducer::Sum))
    }

    /// The mean of this over all replicas.
    #[doc = example!(replicas 2: "replica_id().convert::<f32>().all_reduce_mean()" => "0.5; 0.5")]
    #[track_caller]
    pub fn all_reduce_mean(self) -> Self {
        op("all_reduce_mean", || {
            Takes::Inexact.check(&self.checked()?)?;
            self.widened(|x| Ok(x.all_reduce_sum() / replica_count()))
        })
    }

    /// The largest of this over all replicas.
    #[doc = example!(replicas 2: "(replica_id() + 1).all_reduce_max()" => "2; 2")]
    #[track_caller]
    pub fn all_reduce_max(self) -> Self {
        op("all_reduce_max", || self.reduce_in(Group::current()?, Reducer::Max))
    }

    /// The smallest of this over all replicas.
    #[doc = example!(replicas 2: "(replica_id() + 1).all_reduce_min()" => "1; 1")]
    #[track_caller]
    pub fn all_reduce_min(self) -> Self {
        op("all_reduce_min", || self.reduce_in(Group::current()?, Reducer::Min))
    }

    /// This from all replicas in order, joined along an axis.
    #[doc = example!(
        replicas 2:
        "(constant([5]) + replica_id()).all_gather(0)"
        => "[5, 6]; [5, 6]"
    )]
    #[track_caller]
    pub fn all_gather(self, axis: impl Into<Axis>) -> Self {
        op("all_gather", || self.gather_in(Group::current()?, self.along(axis)?.1))
    }

    /// The sum over all replicas, cut along an axis into one block for each.
    #[doc = example!(replicas 2: "(constant([1, 20]) + replica_id()).reduce_scatter_sum(0)" => "[3]; [41]")]
    #[track_caller]
    pub fn reduce_scatter_sum(self, axis: impl Into<Axis>) -> Self {
        op("reduce_scatter_sum", || {
            let (spec, axis) = self.along(axis)?;
            let length = block_length(&spec, axis)?;
            let Some(group) = group_within_process(&spec)? else {
                trace::note_for_processes(axis)?;
                return Ok(self.all_reduce_sum().own_block(axis, length));
            };
            let (_, region) = Reducer::Sum.parts(&spec)?;
            let op = Op::Collective(Collective::SumAndScatter(axis), group);
            Ok(push_node(op, &[self], [region], [resized_along(&spec, axis, length)])?[0])
        })
    }

    /// Cuts this along `split` into one block for each replica, and joins the blocks that this
    /// replica gets along `join`, in the order of their senders.
    #[doc = example!(
        replicas 2:
        "(constant([1, 2]) + 10 * replica_id()).all_to_all(0, 0)"
        => "[1, 11]; [2, 12]"
    )]
    #[track_caller]
    pub fn all_to_all(self, split: impl Into<Axis>, join: impl Into<Axis>) -> Self {
        op("all_to_all", || {
            let (spec, split) = self.along(split)?;
            let (_, join) = self.along(join)?;
            let length = block_length(&spec, split)?;
            let block = resized_along(&spec, split, length);
            let result =
                resized_along(&block, join, block.dims()[join].saturating_mul(replica_count()));
            let Some(group) = group_within_process(&spec)? else {
                trace::note_for_processes((split, join))?;
                let ours = self.of_everyone().own_block(split + 1, length);
                let blocks: Vec<_> = (0..replica_count()).map(|from| ours.take(0, from)).collect();
                return concatenate(blocks, join).reshape_like(result);
            };
            collective(Collective::AllToAll { split, join }, group, &[self], result)
        })
    }

    /// Sends this from the first replica of each pair to the second. One that is sent nothing gets zeros.
    #[doc = example!(replicas 3: "(replica_id() + 5).collective_permute([(0, 1), (1, 2)])" => "0; 5; 6")]
    #[track_caller]
    pub fn collective_permute(self, pairs: impl IntoIterator<Item = (usize, usize)>) -> Self {
        op("collective_permute", || {
            let spec = self.checked()?;
            let pairs: Vec<_> = pairs.into_iter().collect();
            check_pairs(&pairs)?;
            if pairs.is_empty() {
                return Ok(self.zeros_like());
            }
            if let Some(group) = group_within_process(&spec)? {
                return collective(Collective::Permute(pairs.into()), group, &[self], spec);
            }
            trace::note_for_processes(&pairs)?;
            // The row after the last replica's is zeros.
            let mut senders = vec![replica_count() as i32; replica_count()];
            pairs.iter().for_each(|&(from, to)| senders[to] = from as i32);
            let sender = constant(Tensor::from(&senders[..])).take(0, replica_id());
            let rows = concatenate([self.of_everyone(), self.zeros_like().expand_dims(0)], 0);
            rows.take(0, sender).reshape_like(spec)
        })
    }

    fn reduce_in(self, group: Group, reducer: Reducer) -> Result<Self> {
        let spec = self.checked()?;
        let (_, region) = reducer.parts(&spec)?;
        match group {
            _ if group.size()? == 1 || spec.element_count() == 0 => Ok(self),
            Group::Everyone => {
                self.reduce_in(Group::Replicas, reducer)?.reduce_in(Group::Processes, reducer)
            }
            Group::Processes => self.reduce_over_processes(reducer),
            _ => {
                let op = Op::Collective(Collective::Reduce(reducer), group.clone());
                Ok(push_node(op, &[self], [region], [spec])?[0])
            }
        }
    }

    /// MPI has no narrow floats, and its largest and smallest do not say what becomes of NaN.
    fn reduce_over_processes(self, reducer: Reducer) -> Result<Self> {
        if reducer == Reducer::Sum && self.element() != ElementType::Pred {
            return self.widened(|x| {
                collective(Collective::Reduce(reducer), Group::Processes, &[x], x.checked()?)
            });
        }
        let all = self.expand_dims(0).gather_in(Group::Processes, 0)?;
        let reduced = match reducer {
            Reducer::Min => all.min(0),
            _ => all.max(0),
        };
        reduced.reshape_like(self.checked()?)
    }

    fn gather_in(self, group: Group, axis: usize) -> Result<Self> {
        let spec = self.checked()?;
        let members = group.size()?;
        let result = resized_along(&spec, axis, spec.dims()[axis].saturating_mul(members));
        match group {
            _ if members == 1 || spec.element_count() == 0 => self.reshape_like(result),
            Group::Everyone => {
                self.gather_in(Group::Replicas, axis)?.gather_in(Group::Processes, axis)
            }
            _ => collective(Collective::Gather(axis), group, &[self], result),
        }
    }

    /// With a first axis for the replica that it comes from.
    fn of_everyone(self) -> Self {
        self.expand_dims(0).all_gather(0)
    }

    fn own_block(self, axis: usize, length: usize) -> Self {
        self.dynamic_slice_along(axis, replica_id() * length, length)
    }
}

fn collective(kind: Collective, group: Group, operands: &[Expr], result: Typespec) -> Result<Expr> {
    if group == Group::Processes {
        trace::note_for_processes(())?;
    }
    Ok(push_node(Op::Collective(kind, group), operands, [], [result])?[0])
}

fn number_in(group: Group) -> Result<Expr> {
    let ask = |group| {
        let number = collective(Collective::Number, group, &[], Typespec::scalar::<u32>());
        number.map(Expr::convert::<i32>)
    };
    match &group {
        _ if group.size()? == 1 => Ok(constant(0)),
        Group::Everyone if Group::Processes.size()? == 1 => ask(Group::Replicas),
        Group::Everyone => {
            let before = number_in(Group::Processes)? * Group::Replicas.size()?;
            Ok(before + number_in(Group::Replicas)?)
        }
        Group::Replicas => ask(group),
        // A message in a branch would have to be sent by all, and any one may ask for its number.
        Group::Processes => trace::outermost(|| ask(group)),
        Group::Mesh(axes) => {
            let topology = trace::with(|trace| Ok(trace.topology.clone()))?;
            let partition = ask(group.clone())?;
            let mut number = constant(0);
            for &axis in axes.iter() {
                let (_, size) = topology.mesh[axis];
                number = number * size + partition / topology.stride(axis) % size;
            }
            Ok(number)
        }
    }
}

/// The current group, if XLA has to do the operation and can. Otherwise it is made of a sum or a gather.
fn group_within_process(spec: &Typespec) -> Result<Option<Group>> {
    let group = match Group::current()? {
        Group::Everyone if Group::Processes.size()? == 1 => Group::Replicas,
        Group::Everyone | Group::Processes => return Ok(None),
        other => other,
    };
    Ok((group.size()? > 1 && spec.element_count() > 0).then_some(group))
}

fn block_length(spec: &Typespec, axis: usize) -> Result<usize> {
    let (size, members) = (spec.dims()[axis], replica_count());
    if size % members != 0 {
        invalid!("axis {axis} of {spec} does not divide among {members} devices");
    }
    Ok(size / members)
}

fn check_pairs(pairs: &[(usize, usize)]) -> Result<()> {
    let members = replica_count();
    let (mut senders, mut receivers) = (HashSet::new(), HashSet::new());
    for &(from, to) in pairs {
        if from.max(to) >= members {
            invalid!("the pair ({from}, {to}) is not among the {members} devices");
        }
        if !senders.insert(from) || !receivers.insert(to) {
            invalid!("no device may send twice or receive twice, as in the pair ({from}, {to})");
        }
    }
    Ok(())
}
