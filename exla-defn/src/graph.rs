//! The expression graph: flat lists in program order, so that no pass recurses over its length.
//!
//! A region (a loop's body, a branch, a reducer) is a closed graph of its own. What it uses from
//! outside are its *captures*, which the node that holds it takes as further inputs.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use exla_core::container::Structure;
use exla_core::internal::Origin;
use exla_core::{Dims, Tensor, Typespec};
use smallvec::SmallVec;

use crate::Precision;
use crate::group::{Collective, Group};
use crate::kernel::Kernel;
use crate::ops::{
    Binary, Combine, ConvGeometry, DotDims, Fft, GatherDims, Reducer, Triangular, Unary, Window,
};

/// A value's position in its graph.
pub(crate) type Id = usize;

#[derive(Default)]
pub(crate) struct Graph {
    pub nodes: Vec<Node>,
    pub specs: Vec<Typespec>,
    pub parameters: Vec<Id>,
    pub captures: Vec<Id>,
    pub results: Vec<Id>,
    /// The hooks that can fire, here or in a region.
    pub hooks: BTreeSet<String>,
    /// The host calls, here or in a region.
    pub host_calls: BTreeSet<String>,
    /// Whether it talks to other processes, here or in a region.
    pub has_messages: bool,
    /// Whether it has a check, here or in a region.
    pub has_checks: bool,
    /// In a whole function's graph: the operations between processes as the user asked for them.
    /// Several kinds make the same messages.
    pub asked_of_processes: Vec<String>,
}

#[derive(Clone)]
pub(crate) struct Node {
    pub op: Op,
    /// The operands, then the captures of each region in turn.
    pub inputs: SmallVec<[Id; 2]>,
    pub outputs: Range<Id>,
    pub regions: Vec<Arc<Graph>>,
    /// The node repeats forward work for a gradient, so the hooks in its regions stay silent.
    pub muted: bool,
    pub origin: Origin,
}

/// The result's typespec says the rest: the new shape, the new type, the sizes of a slice.
#[derive(Clone)]
pub(crate) enum Op {
    Constant(Box<Tensor>),
    Iota(usize),
    /// Gives a value another identity or other axis names.
    Identity,
    StopGradient,
    Barrier,
    Unary(Unary),
    Binary(Binary),
    Compare(&'static str),
    Select,
    Clamp,
    Convert,
    Bitcast,
    ReducePrecision {
        exponent: u32,
        mantissa: u32,
    },
    Reshape,
    Transpose(Dims),
    /// For each of the operand's axes, the result's axis.
    Broadcast(Dims),
    Slice(Arc<[(Range<usize>, usize)]>),
    DynamicSlice,
    DynamicUpdate,
    Concatenate(usize),
    /// For each axis: before, after and between.
    Pad(Arc<[(i64, i64, usize)]>),
    Reverse(Dims),
    Gather(Arc<GatherDims>),
    Scatter(Arc<GatherDims>, Combine),
    /// Takes the operands and then their initial values.
    Reduce(Dims, Reducer),
    ReduceWindow(Arc<Window>, Reducer),
    Dot(Arc<DotDims>, Precision),
    Conv(Arc<ConvGeometry>, Precision),
    /// Its region is the definition, which captures nothing.
    Kernel(Arc<KernelUse>),
    /// The same in a pool. The last operand is not for the kernel: it says whose failure one is.
    KernelForRow(Arc<KernelUse>),
    /// The last operand counts along the axis, so the last result is the permutation.
    Sort(usize),
    TopK,
    Fft(Fft, usize),
    Cholesky,
    TriangularSolve(Triangular),
    RandomBits,
    /// Runs its region, which takes all that it uses as captures. The name is for readers.
    Call(Arc<str>),
    /// Like a call. Its gradient computes the region again, and XLA cannot merge the two.
    Checkpoint,
    While,
    Case,
    /// Gives the last carries, the stacked outputs, and then the stacked carries from before each
    /// step. Those are for the gradient, and are emitted only if it is taken.
    Scan {
        carries: usize,
        length: usize,
        reverse: bool,
    },
    /// Fails the run with this message, unless its input is true.
    Check(Arc<str>),
    Hook(Arc<Callee>),
    HostCall(Arc<Callee>),
    /// Passes on the results of a function with a gradient of its own, which is the region. Takes
    /// those results, then this many arguments, then what the function captured.
    Custom {
        arguments: usize,
        /// An imported function's rule may be missing, and then no derivative may get here.
        has_rule: bool,
    },
    Collective(Collective, Group),
    Shard(MeshAxes),
    /// Runs its region on each device of the mesh, on the blocks of the operands and whole captures.
    ShardMap(Arc<Division>),
}

/// For each axis of a tensor, the mesh axis that it is split over, or an empty name.
pub(crate) type MeshAxes = Arc<[String]>;

pub(crate) struct Division {
    pub operands: Vec<MeshAxes>,
    pub results: Vec<MeshAxes>,
}

/// A kernel, with the attributes of one call.
pub(crate) struct KernelUse {
    pub kernel: &'static Kernel,
    pub attributes: Box<[i64]>,
}

/// The callback that a hook or a host call is for.
pub(crate) struct Callee {
    pub name: String,
    /// How the node's inputs are nested in what the callback gets.
    pub payload: Structure,
    /// The last input is not for the callback: it tells a pool which row of its batch calls.
    pub has_row: bool,
}

impl Graph {
    pub fn add_value(&mut self, spec: Typespec) -> Id {
        self.specs.push(spec);
        self.specs.len() - 1
    }

    /// The node that makes a value, unless that is a parameter or a capture.
    pub fn maker(&self, value: Id) -> Option<&Node> {
        let position = self.nodes.partition_point(|node| node.outputs.end <= value);
        self.nodes.get(position).filter(|node| node.outputs.contains(&value))
    }

    /// Whether it has a hook or a host call, here or in a region.
    pub fn calls_host(&self) -> bool {
        !self.hooks.is_empty() || !self.host_calls.is_empty()
    }

    /// Whether it calls a kernel that may fail over its values, here or in a region.
    pub fn has_fallible_kernels(&self) -> bool {
        self.nodes.iter().any(|node| match &node.op {
            Op::Kernel(used) => used.kernel.bodies.may_refuse_values,
            _ => node.regions.iter().any(|region| region.has_fallible_kernels()),
        })
    }

    pub fn result_specs(&self) -> impl Iterator<Item = &Typespec> {
        self.results.iter().map(|&id| &self.specs[id])
    }
}

impl Node {
    /// The inputs that are not captures.
    pub fn operands(&self) -> &[Id] {
        &self.inputs[..self.captures(0).start]
    }

    /// Where among the inputs the captures of one region are.
    pub fn captures(&self, region: usize) -> Range<usize> {
        let later: usize = self.regions[region..].iter().map(|graph| graph.captures.len()).sum();
        let start = self.inputs.len() - later;
        start..start + self.regions.get(region).map_or(0, |graph| graph.captures.len())
    }

    /// Each capture of one region: its value in the node's graph, and its value in the region.
    pub fn captured_by(&self, region: usize) -> impl Iterator<Item = (Id, Id)> {
        let outer = self.inputs[self.captures(region)].iter().copied();
        outer.zip(self.regions[region].captures.iter().copied())
    }

    /// Whether it is a check, or runs one. Work that is repeated has been checked already.
    pub fn has_checks(&self) -> bool {
        let is_check = matches!(self.op, Op::Check(_));
        !self.muted && (is_check || self.running_regions().iter().any(|region| region.has_checks))
    }

    /// The regions that run when the node does. A custom gradient runs only once it is replayed.
    pub fn running_regions(&self) -> &[Arc<Graph>] {
        if matches!(self.op, Op::Custom { .. }) { &[] } else { &self.regions }
    }
}

impl Op {
    /// Whether it talks to other processes.
    pub fn is_message(&self) -> bool {
        matches!(self, Self::Collective(_, Group::Processes))
    }

    /// Whether each element of the result depends on the same element of the operands alone.
    pub fn is_elementwise(&self) -> bool {
        use Op::*;
        matches!(
            self,
            Identity
                | StopGradient
                | Unary(_)
                | Binary(_)
                | Compare(_)
                | Select
                | Clamp
                | Convert
                | Bitcast
                | ReducePrecision { .. }
        )
    }
}
