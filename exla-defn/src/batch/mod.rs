//! Batching as a transformation: it turns a graph for one row into operations on many. `vmap` and
//! pools are made of it.
//!
//! Each value of the old graph becomes a [`Mapped`]. Where rows take different ways through a loop
//! or a branch, all are computed, and a mask says which of them really *run*. Only those call the
//! host, keep a loop going or write to a pool's slots.

mod branches;
mod calls;
mod devices;
mod indexing;
mod kernels;
mod loops;
mod plain;
mod products;
mod slots;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use exla_core::{Result, Typespec};

pub(crate) use self::kernels::define_in_slots;
pub(crate) use self::products::{merge_rows_into, split_rows_from};
pub(crate) use self::slots::{Slots, Store};
use crate::Expr;
use crate::axes::stacked;
use crate::graph::{Graph, Node, Op};
use crate::interpret::{Direction, Rules, all_known, interpret};
use crate::replay::copy_node;

/// What a value of one row has become.
#[derive(Clone, Copy)]
pub(crate) enum Mapped {
    /// It is the same in every row.
    Shared(Expr),
    /// The rows are the first axis.
    Rows(Expr),
    /// Each row's value lies in that row's slot of a pool, and has not been copied out.
    InSlots(Store),
}

#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Rows,
    /// The rows are the directions of a Jacobian, so the function itself runs, and calls the host, once.
    Directions,
    /// The rows are streams of a pool. No gradient will be taken of the result.
    Pool(Slots),
}

/// The rows that the operations at hand are for.
#[derive(Clone, Copy)]
pub(crate) struct Batch<'a> {
    rows: usize,
    /// A `pred` for each row that says whether it runs. Without it, all do.
    running: Option<Expr>,
    /// The operations repeat work for a gradient, so their hooks stay silent.
    muted: bool,
    purpose: Purpose,
    notes: &'a Notes,
}

/// What one transformation learns on its way.
#[derive(Default)]
pub(crate) struct Notes {
    /// For each loop's body, the carries that have turned out to need rows of their own. A loop is
    /// traced again when it finds one, and the loops inside it then need not find theirs again.
    widened_carries: RefCell<HashMap<*const Graph, Vec<bool>>>,
    /// What has been copied out of each store.
    reads: RefCell<HashMap<Expr, Vec<slots::Read>>>,
    lineages: Cell<usize>,
    /// The typespecs that slots are seen as.
    views: RefCell<Vec<Typespec>>,
}

/// What a rule gets to see.
struct Operation<'a> {
    node: &'a Node,
    inputs: &'a [Mapped],
    /// The typespecs of the node's graph, which are those of one row.
    specs: &'a [Typespec],
}

impl Mapped {
    /// The expression that holds it, in whatever form.
    pub fn holder(self) -> Expr {
        match self {
            Self::Shared(value) | Self::Rows(value) => value,
            Self::InSlots(store) => store.all_slots,
        }
    }

    /// The same form, in another expression.
    fn held_by(self, holder: Expr) -> Self {
        match self {
            Self::Shared(_) => Self::Shared(holder),
            Self::Rows(_) => Self::Rows(holder),
            Self::InSlots(store) => Self::InSlots(Store { all_slots: holder, ..store }),
        }
    }

    fn is_shared(&self) -> bool {
        matches!(self, Self::Shared(_))
    }

    fn is_in_slots(&self) -> bool {
        matches!(self, Self::InSlots(_))
    }
}

impl Operation<'_> {
    fn input_spec(&self, position: usize) -> &Typespec {
        &self.specs[self.node.inputs[position]]
    }

    fn output_specs(&self) -> &[Typespec] {
        &self.specs[self.node.outputs.clone()]
    }

    fn captures(&self, region: usize) -> &[Mapped] {
        &self.inputs[self.node.captures(region)]
    }
}

impl<'a> Batch<'a> {
    /// At least one row, all of which run.
    pub fn new(rows: usize, purpose: Purpose, notes: &'a Notes) -> Self {
        Self { rows, running: None, muted: false, purpose, notes }
    }

    /// The same rows, of which these run.
    pub fn where_running(self, running: Expr) -> Self {
        Self { running: Some(running), ..self }
    }

    /// Traces a graph for all the rows. `inputs` are its parameters, and then its captures.
    pub fn run(self, graph: &Graph, inputs: &[Mapped]) -> Result<Vec<Mapped>> {
        interpret(Batching { batch: self, graph }, graph, inputs)
    }

    /// A value with the rows as its first axis.
    pub fn as_rows(self, value: Mapped) -> Result<Expr> {
        match value {
            Mapped::Shared(value) => value.broadcast_like(&stacked(&value.checked()?, self.rows)),
            Mapped::Rows(rows) => Ok(rows),
            Mapped::InSlots(store) => self.read_whole(store),
        }
    }

    pub fn all_as_rows(self, values: &[Mapped]) -> Result<Vec<Expr>> {
        values.iter().map(|&value| self.as_rows(value)).collect()
    }

    fn apply(self, at: &Operation<'_>) -> Result<Vec<Mapped>> {
        match &at.node.op {
            Op::Hook(callee) | Op::HostCall(callee) => self.call_host(callee, at),
            Op::Check(_) => self.check(at),
            Op::Custom { arguments, .. } => self.custom_gradient(*arguments, at),
            Op::Call(_) | Op::Checkpoint => self.call(at),
            Op::Case => self.case(at),
            Op::ShardMap(division) => self.shard_map(division, at),
            Op::While => self.while_loop(at),
            Op::Scan { carries, reverse, .. } => self.scan(*carries, *reverse, at),
            _ if at.inputs.iter().all(Mapped::is_shared) => self.once(at),
            _ if at.output_specs().iter().all(|spec| spec.element_count() == 0) => {
                Ok(at.output_specs().iter().map(Expr::zeros_of).map(Mapped::Shared).collect())
            }
            Op::Kernel(kernel) => self.kernel(kernel, at),
            _ => self.plain(at),
        }
    }

    /// It must hold in each row that runs. A pool has turned its checks into a status beforehand.
    fn check(self, at: &Operation<'_>) -> Result<Vec<Mapped>> {
        let holds = self.as_rows(at.inputs[0])?;
        let holds = self.running.map_or(holds, |running| holds | !running).all(0);
        let is_made_elsewhere = self.muted || matches!(self.purpose, Purpose::Pool(_));
        copy_node(at.node, &[holds], &[], is_made_elsewhere).map(|_| Vec::new())
    }

    /// The operation as it is, on inputs that are all shared.
    fn once(self, at: &Operation<'_>) -> Result<Vec<Mapped>> {
        let outputs = copy_node(at.node, &holders(at.inputs), at.output_specs(), self.muted)?;
        Ok(outputs.into_iter().map(Mapped::Shared).collect())
    }

    /// Gives a value the shape and the axis names that the old graph has for one row of it.
    fn shaped_like(self, value: Mapped, spec: &Typespec) -> Result<Mapped> {
        match value {
            // A scan's history that is too large to keep has no elements, and stays as it is.
            Mapped::Shared(shared) if shared.checked()?.dims() != spec.dims() => Ok(value),
            Mapped::Shared(shared) => shared.reshape_like(spec.clone()).map(Mapped::Shared),
            Mapped::Rows(rows) => rows.reshape_like(stacked(spec, self.rows)).map(Mapped::Rows),
            Mapped::InSlots(store) => Ok(Mapped::InSlots(self.notes.viewed_as(store, spec))),
        }
    }
}

struct Batching<'a> {
    batch: Batch<'a>,
    graph: &'a Graph,
}

impl Rules for Batching<'_> {
    type Meaning = Mapped;
    const DIRECTION: Direction = Direction::Forward;

    fn apply(&self, node: &Node, inputs: Vec<Option<Mapped>>) -> Result<Vec<Option<Mapped>>> {
        let at = Operation { node, inputs: &all_known(inputs), specs: &self.graph.specs };
        let batch = Batch { muted: self.batch.muted || node.muted, ..self.batch };
        let outputs = batch.apply(&at)?.into_iter().zip(at.output_specs());
        outputs.map(|(output, spec)| batch.shaped_like(output, spec).map(Some)).collect()
    }
}

/// Takes an axis out, and puts it back at another position.
pub(crate) fn move_axis(value: Expr, from: usize, to: usize) -> Expr {
    let mut order: Vec<usize> = (0..value.rank()).filter(|&axis| axis != from).collect();
    order.insert(to.min(order.len()), from);
    value.transpose(order)
}

/// Takes the rows of `chosen` where `mask` holds, and the others from `otherwise`.
fn select_rows(mask: Expr, chosen: Expr, otherwise: Expr) -> Expr {
    mask.broadcast_in_dim(chosen.shape(), 0).select(chosen, otherwise)
}

fn holders(values: &[Mapped]) -> Vec<Expr> {
    values.iter().map(|value| value.holder()).collect()
}

/// Each of `forms`, in the expression at the same position.
fn held_by(forms: &[Mapped], holders: &[Expr]) -> Vec<Mapped> {
    forms.iter().zip(holders).map(|(form, &holder)| form.held_by(holder)).collect()
}

fn specs_of(values: &[Expr]) -> Vec<Typespec> {
    values.iter().map(|value| value.spec()).collect()
}

/// A list with one more entry at its front.
fn with_first<T: Clone, List: FromIterator<T>>(first: T, rest: &[T]) -> List {
    [first].into_iter().chain(rest.iter().cloned()).collect()
}

/// Where the axes of one row are in a batch.
fn shifted<List: FromIterator<usize>>(axes: &[usize]) -> List {
    axes.iter().map(|axis| axis + 1).collect()
}
