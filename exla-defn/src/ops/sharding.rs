//! Tensors that are divided over a mesh, and code for one device of it.

use std::sync::Arc;

use exla_core::container::Flat;
use exla_core::internal::invalid;
use exla_core::{Container, Dims, Result, Sharding, Typespec};

use super::{placeholders, rebuilt};
use crate::Expr;
use crate::differing::{Axes, differing_axes};
use crate::graph::{Division, Graph, MeshAxes, Op};
use crate::group::Group;
use crate::topology::Topology;
use crate::trace::{self, Exprs, Region, op, push, push_node, region, try_op, user};

impl Expr {
    /// Splits each axis over the mesh axis that is named for it, or over none for an empty name.
    ///
    /// On an argument or a result, this decides what each partition takes or gives. Those without
    /// it are whole on every partition. On a result of a [`shard_map`]'s closure, it says of which
    /// whole this is a block.
    ///
    /// ```
    /// # use exla_defn::internal::examples::*;
    /// # let client = Client::cpu()?;
    /// // Each of two devices gets half of the vector.
    /// let sum = client.jit(|x: Expr| x.shard(["halves"]).sum(..)).mesh([("halves", 2)]);
    /// assert_eq!(sum.call(Tensor::from([1, 2, 3, 4]))?.to_host()?.scalar::<i32>()?, 10);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn shard(self, mesh_axes: impl IntoIterator<Item: Into<String>>) -> Self {
        op("shard", || {
            let spec = self.checked()?;
            let names: MeshAxes = mesh_axes.into_iter().map(Into::into).collect();
            let topology = topology()?;
            let whole =
                if is_in_shard()? { whole_of(&spec, &names, &topology) } else { spec.clone() };
            sharding(&whole, &names, &topology)?;
            if topology.partitions() == 1 {
                Ok(self)
            } else {
                push(Op::Shard(names), &[self], spec)
            }
        })
    }

    /// Like [`hook`](Self::hook), but the callback is called for each device of the mesh, with that
    /// device's block. [`HookCall::partition`](exla_hooks::HookCall::partition) says which.
    ///
    /// ```
    /// # use exla_defn::internal::examples::*;
    /// # let client = Client::cpu()?;
    /// let show = client.jit(|x: Expr| x.hook_shards("x", ["halves"])).mesh([("halves", 2)]);
    /// let mut seen = std::collections::BTreeSet::new();
    /// let note = |x: TensorView| drop(seen.insert(x.to_string()));
    /// show.with_hook("x", note).call(Tensor::from([1, 2, 3, 4]))?;
    /// assert_eq!(Vec::from_iter(seen), ["[1, 2]", "[3, 4]"]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn hook_shards(self, name: &str, mesh_axes: impl IntoIterator<Item: Into<String>>) -> Self {
        op("hook_shards", || {
            let divided = self.shard(mesh_axes);
            let origin = trace::with(|trace| Ok(trace.origin()))?;
            shard_map(divided, |block| {
                let _ = trace::as_operation(origin, || block.hook(name));
            });
            Ok(divided)
        })
    }
}

/// Traces `body` as the code of one device of the mesh. It gets that device's block of each
/// argument, and sees whole whatever it uses from outside. Kernels run in it, and collective
/// operations reach the other devices.
///
/// Each argument must come straight from [`shard`](Expr::shard). A result that differs between the
/// devices must end with `shard` too, and the blocks then make one tensor.
///
/// ```
/// # use exla_defn::internal::examples::*;
/// # let client = Client::cpu()?;
/// let shares = |x: Expr| {
///     shard_map(x.shard(["halves"]), |half| (half / half.sum(..).all_reduce_sum()).shard(["halves"]))
/// };
/// let shares = client.jit(shares).mesh([("halves", 2)]);
/// assert_eq!(shares.call(Tensor::from([1f32, 3.0]))?.to_host()?.to_string(), "[0.25, 0.75]");
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn shard_map<A: Container<Expr>, R: Container<Expr>>(
    arguments: A,
    body: impl FnOnce(A) -> R,
) -> R {
    let mut body = Some(body);
    let mut call = |blocks| body.take().expect("the body is traced once")(blocks);
    let mut returned = None;
    let results = try_op("shard_map", || {
        let topology = topology()?;
        if topology.mesh.is_empty() || is_in_shard()? {
            invalid!("it needs a mesh, from `Jit::mesh`, and cannot stand inside another");
        }
        let given = Flat::of(&arguments);
        if topology.partitions() == 1 {
            let blocks = rebuilt(&given, &given.leaves)?;
            return in_shard(|| Ok(user(|| call(blocks))));
        }
        let operands =
            given.leaves.iter().enumerate().map(axes_of_argument).collect::<Result<Vec<_>>>()?;
        let mut made = Flat::of(&());
        let code = shard_region(&given.leaves, &operands, |blocks| {
            let blocks = rebuilt(&given, &blocks)?;
            made = Flat::of(returned.insert(user(|| call(blocks))));
            Ok(made.leaves.to_vec())
        })?;
        let results = axes_of_results(&code.graph, &operands, &topology)?;
        rebuilt(&made, &push_shard_map(&given.leaves, code, Division { operands, results })?)
    });
    results.or(returned).unwrap_or_else(|| call(placeholders(&arguments)))
}

/// Inside a [`shard_map`], makes the collective operations of `body` reach only the devices that
/// differ from this one along these axes of the mesh.
///
/// ```
/// # use exla_defn::internal::examples::*;
/// # let client = Client::cpu()?;
/// let row_sums = |x: Expr| {
///     let sum_of_row = |one: Expr| among(["columns"], || one.all_reduce_sum()).shard(["rows", ""]);
///     shard_map(x.shard(["rows", "columns"]), sum_of_row)
/// };
/// let row_sums = client.jit(row_sums).mesh([("rows", 2), ("columns", 2)]);
/// assert_eq!(row_sums.call(Tensor::new([2, 2], &[1, 2, 3, 4])?)?.to_host()?.to_string(), "[[3], [7]]");
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn among<T>(mesh_axes: impl IntoIterator<Item: Into<String>>, body: impl FnOnce() -> T) -> T {
    let group = try_op("among", || {
        if !is_in_shard()? {
            invalid!("it can only stand inside a `shard_map`");
        }
        let topology = topology()?;
        let mut axes = Vec::new();
        for name in mesh_axes.into_iter().map(Into::into) {
            match topology.axis_named(&name) {
                Some(axis) if !axes.contains(&axis) => axes.push(axis),
                _ => invalid!(
                    "the mesh {:?} has no axis {name:?}, or it is named twice",
                    topology.mesh
                ),
            }
        }
        Ok(Group::Mesh(axes.into()))
    });
    group.unwrap_or(Group::Everyone).during(body)
}

/// Traces code for one device, whose parameters are the blocks of these values.
pub(crate) fn shard_region(
    wholes: &[Expr],
    axes: &[MeshAxes],
    body: impl FnOnce(Vec<Expr>) -> Result<Vec<Expr>>,
) -> Result<Region> {
    let topology = topology()?;
    let mut blocks = Vec::new();
    for (whole, axes) in wholes.iter().zip(axes) {
        let spec = whole.checked()?;
        let block = sharding(&spec, axes, &topology)?;
        blocks.push(resized(&spec, block.shard().dims()));
    }
    in_shard(|| region(&blocks, body))
}

pub(crate) fn push_shard_map(wholes: &[Expr], code: Region, division: Division) -> Result<Exprs> {
    let topology = topology()?;
    let blocks = code.graph.result_specs().zip(&division.results);
    let specs: Vec<_> = blocks.map(|(block, axes)| whole_of(block, axes, &topology)).collect();
    push_node(Op::ShardMap(Arc::new(division)), wholes, [code], specs)
}

/// For a tensor that is whole on every device.
pub(crate) fn undivided(spec: &Typespec) -> MeshAxes {
    vec![String::new(); spec.rank()].into()
}

pub(crate) fn sharding(whole: &Typespec, axes: &[String], topology: &Topology) -> Result<Sharding> {
    Sharding::new(whole, topology.mesh.iter().cloned(), axes)
}

fn in_shard<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    let whole_mesh = Group::Mesh((0..topology()?.mesh.len()).collect());
    whole_mesh.during(body)
}

pub(crate) fn is_in_shard() -> Result<bool> {
    Ok(matches!(Group::current()?, Group::Mesh(_)))
}

fn topology() -> Result<Topology> {
    trace::with(|trace| Ok(trace.topology.clone()))
}

fn whole_of(block: &Typespec, axes: &[String], topology: &Topology) -> Typespec {
    let mut dims = Dims::from(block.dims());
    for (size, name) in dims.iter_mut().zip(axes) {
        let count = topology.axis_named(name).map_or(1, |axis| topology.mesh[axis].1);
        *size = size.saturating_mul(count);
    }
    resized(block, &dims)
}

fn resized(spec: &Typespec, dims: &[usize]) -> Typespec {
    let resize = |spec: Typespec, (axis, &size)| crate::axes::resized_along(&spec, axis, size);
    dims.iter().enumerate().fold(spec.clone(), resize)
}

fn axes_of_argument((index, argument): (usize, &Expr)) -> Result<MeshAxes> {
    match trace::with(|trace| trace.made_from(*argument))? {
        Some((Op::Shard(axes), _)) => Ok(axes),
        _ => invalid!(
            "argument {index} must come straight from `shard`, which says what block each device gets; what all get whole, the closure can use from outside"
        ),
    }
}

/// Refuses a result that is not divided along a mesh axis on which its devices may disagree.
fn axes_of_results(
    graph: &Graph,
    operands: &[MeshAxes],
    topology: &Topology,
) -> Result<Vec<MeshAxes>> {
    let along = |axes: &MeshAxes| -> Axes {
        axes.iter().filter_map(|name| topology.axis_named(name)).collect()
    };
    let differing = differing_axes(graph, operands.iter().map(along).collect(), topology);
    let mut results = Vec::new();
    for (index, &result) in graph.results.iter().enumerate() {
        let axes = match graph.maker(result).map(|node| &node.op) {
            Some(Op::Shard(axes)) => axes.clone(),
            _ => undivided(&graph.specs[result]),
        };
        let divided = along(&axes);
        let mut open = differing[result].difference(&divided);
        if let Some(&axis) = open.find(|&&axis| topology.mesh[axis].1 > 1) {
            invalid!(
                "result {index} may differ between the devices of {:?}; end it with `shard` to join their blocks, or with a sum or a gather over them",
                topology.mesh[axis].0
            );
        }
        results.push(axes);
    }
    Ok(results)
}
