//! The simplest transformation: it copies a graph into the open one, on other inputs.

use exla_core::{Result, Typespec};

use crate::Expr;
use crate::graph::{Graph, Node, Op};
use crate::interpret::{Direction, Rules, all_known, interpret};
use crate::trace::{self, Exprs};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Replay<'a> {
    /// The copy does all that the graph does.
    Faithful,
    /// Its hooks are silent, because it repeats work whose hooks have fired already.
    Muted,
    /// Muted, and applies a graph of scalars to each element of tensors of this shape.
    Elementwise(&'a [usize]),
}

/// Gives the copy's results. `inputs` are the graph's parameters, and then its captures.
pub(crate) fn replay(graph: &Graph, inputs: &[Expr], mode: Replay<'_>) -> Result<Vec<Expr>> {
    interpret(Copying { graph, mode }, graph, inputs)
}

/// Adds the same operation on other inputs. A muted copy of a hook or a check is nothing at all.
pub(crate) fn copy_node(
    node: &Node,
    inputs: &[Expr],
    specs: &[Typespec],
    muted: bool,
) -> Result<Exprs> {
    if muted && matches!(node.op, Op::Hook(_) | Op::Check(_)) {
        return Ok(Exprs::new());
    }
    let muted = muted || node.muted;
    trace::with(|trace| trace.add(node.op.clone(), inputs, node.regions.clone(), muted, specs))
}

struct Copying<'a> {
    graph: &'a Graph,
    mode: Replay<'a>,
}

impl Rules for Copying<'_> {
    type Meaning = Expr;
    const DIRECTION: Direction = Direction::Forward;

    fn apply(&self, node: &Node, inputs: Vec<Option<Expr>>) -> Result<Vec<Option<Expr>>> {
        let is_faithful = self.mode == Replay::Faithful;
        let inputs = all_known(inputs);
        let copy = |specs: &[Typespec]| copy_node(node, &inputs, specs, !is_faithful);

        let specs = &self.graph.specs[node.outputs.clone()];
        let outputs = match (self.mode, &node.op) {
            (Replay::Elementwise(dims), Op::Constant(_)) => {
                copy(specs)?.iter().map(|scalar| scalar.broadcast_to(dims)).collect()
            }
            (Replay::Elementwise(dims), _) => copy(&[Typespec::new(specs[0].element(), dims)])?,
            _ => copy(specs)?,
        };
        Ok(outputs.into_iter().map(Some).collect())
    }
}
