//! Turns a graph's checks into one more result, its *status*: 0, or the number of the first check
//! that has failed. The status is carried through every loop and branch that has a check in it.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;

use exla_core::internal::Origin;
use exla_core::{Result, Typespec};

use crate::Expr;
use crate::axes::unstacked;
use crate::graph::{Division, Graph, Node, Op};
use crate::interpret::{Direction, Rules, all_known, interpret};
use crate::ops::{
    constant, is_in_shard, push_shard_map, scan_with_history, shard_region, undivided,
};
use crate::replay::copy_node;
use crate::trace::{self, ignoring_names, push_node, region};

/// A check as its error will name it.
#[derive(Clone)]
pub(crate) struct Check {
    pub message: Arc<str>,
    pub origin: Origin,
}

/// Traces a graph again, without its checks. Gives its results and then the status, and the checks
/// in the order of their numbers.
pub(crate) fn with_status(graph: &Graph, inputs: &[Expr]) -> Result<(Vec<Expr>, Vec<Check>)> {
    let checks = Checks::default();
    let results = ignoring_names(|| checks.run(graph, inputs, constant(0)))?;
    Ok((results, checks.in_order.into_inner()))
}

#[derive(Default)]
struct Checks {
    in_order: RefCell<Vec<Check>>,
    /// By the message and the line, so that all layers of a model share one number.
    numbers: RefCell<HashMap<(Arc<str>, String), usize>>,
}

struct StatusRules<'a> {
    checks: &'a Checks,
    graph: &'a Graph,
    status: &'a Cell<Expr>,
}

impl Checks {
    /// Gives the graph's results, and then what has become of `status`.
    fn run(&self, graph: &Graph, inputs: &[Expr], status: Expr) -> Result<Vec<Expr>> {
        let status = &Cell::new(status);
        let mut results = interpret(StatusRules { checks: self, graph, status }, graph, inputs)?;
        results.push(status.get());
        Ok(results)
    }

    fn number_of(&self, check: Check) -> usize {
        let key = (check.message.clone(), check.origin.to_string());
        *self.numbers.borrow_mut().entry(key).or_insert_with(|| {
            let mut in_order = self.in_order.borrow_mut();
            in_order.push(check);
            in_order.len()
        })
    }
}

impl Rules for StatusRules<'_> {
    type Meaning = Expr;
    const DIRECTION: Direction = Direction::Forward;

    fn apply(&self, node: &Node, inputs: Vec<Option<Expr>>) -> Result<Vec<Option<Expr>>> {
        let inputs = &all_known(inputs);
        let specs = &self.graph.specs[node.outputs.clone()];
        let copy = || Ok(copy_node(node, inputs, specs, false)?.into_vec());
        let outputs = match &node.op {
            _ if !node.has_checks() => copy(),
            Op::Check(message) => Ok(self.check(inputs[0], message, node.origin)),
            Op::While => self.while_loop(node, inputs),
            &Op::Scan { carries, reverse, .. } => self.scan(carries, reverse, node, inputs),
            Op::ShardMap(division) => self.shard_map(division, node, inputs),
            // Its definition is computed as far as its checks need, also where the kernel runs.
            Op::Kernel(_) => self.run_region(node, 0, inputs, inputs).and_then(|_| copy()),
            _ => self.through_regions(node, inputs),
        }?;
        Ok(outputs.into_iter().map(Some).collect())
    }
}

impl StatusRules<'_> {
    fn check(&self, holds: Expr, message: &Arc<str>, origin: Origin) -> Vec<Expr> {
        let number = self.checks.number_of(Check { message: message.clone(), origin });
        let status = self.status.get();
        self.status.set((holds | status.not_equal(0)).select(status, number));
        Vec::new()
    }

    /// Traces one of a node's regions where the node stands.
    fn run_region(
        &self,
        node: &Node,
        region: usize,
        parameters: &[Expr],
        inputs: &[Expr],
    ) -> Result<Vec<Expr>> {
        let results = self.region_from(self.status.get(), node, region, parameters, inputs)?;
        Ok(self.take_status(results))
    }

    /// The results of one of a node's regions, and then its status.
    fn region_from(
        &self,
        status: Expr,
        node: &Node,
        region: usize,
        parameters: &[Expr],
        inputs: &[Expr],
    ) -> Result<Vec<Expr>> {
        let given = [parameters, &inputs[node.captures(region)]].concat();
        self.checks.run(&node.regions[region], &given, status)
    }

    /// The last of the values is the status from here on. Gives the others.
    fn take_status(&self, mut values: Vec<Expr>) -> Vec<Expr> {
        self.status.set(values.pop().expect("the status is the last value"));
        values
    }

    /// For a node whose regions have no parameters.
    fn through_regions(&self, node: &Node, inputs: &[Expr]) -> Result<Vec<Expr>> {
        let mut regions = Vec::new();
        for number in 0..node.regions.len() {
            regions.push(region(&[], |_| {
                self.region_from(self.status.get(), node, number, &[], inputs)
            })?);
        }
        let specs: Vec<_> = regions[0].graph.result_specs().cloned().collect();
        let operands = &inputs[..node.operands().len()];
        Ok(self.take_status(push_node(node.op.clone(), operands, regions, specs)?.into_vec()))
    }

    /// A condition can give no status. So it is asked before the loop and at the end of each round,
    /// and the loop carries its answer.
    fn while_loop(&self, node: &Node, inputs: &[Expr]) -> Result<Vec<Expr>> {
        let count = node.outputs.len();
        let ask = |mut state: Vec<Expr>| {
            let status = state.pop().expect("the status is the last value");
            let answer_and_status = self.region_from(status, node, 0, &state, inputs)?;
            Result::<_>::Ok([state, answer_and_status].concat())
        };
        let first = ask([&inputs[..count], &[self.status.get()]].concat())?;
        let specs = specs_of(&first);

        // After a failure, the loop might never end. But a device that left it alone would keep the
        // others waiting in a collective operation.
        let members = trace::with(|trace| Ok(trace.topology.replicas * trace.topology.processes))?;
        let may_stop = members == 1 && !is_in_shard()?;
        let condition = region(&specs, |carried| {
            let [answer, status] = [carried[count], carried[count + 1]];
            Ok(vec![if may_stop { answer & status.equal(0) } else { answer }])
        })?;
        let body = region(&specs, |carried| {
            ask(self.region_from(carried[count + 1], node, 1, &carried[..count], inputs)?)
        })?;
        let last = push_node(Op::While, &first, [condition, body], specs)?;
        Ok(self.take_status(last.into_vec())[..count].into())
    }

    fn scan(
        &self,
        carries: usize,
        reverse: bool,
        node: &Node,
        inputs: &[Expr],
    ) -> Result<Vec<Expr>> {
        let (first, stacks) = inputs[..node.operands().len()].split_at(carries);
        let first = [first, &[self.status.get()]].concat();
        let mut specs = specs_of(&first);
        specs.extend(specs_of(stacks).iter().map(unstacked));
        let body = region(&specs, |mut parameters| {
            let status = parameters.remove(carries);
            let mut results = self.region_from(status, node, 0, &parameters, inputs)?;
            results[carries..].rotate_right(1);
            Ok(results)
        })?;

        let mut results = scan_with_history(&first, stacks, reverse, body)?.into_vec();
        self.status.set(results.remove(carries));
        let _history_of_status = results.pop();
        Ok(results)
    }

    fn shard_map(&self, division: &Division, node: &Node, inputs: &[Expr]) -> Result<Vec<Expr>> {
        let wholes = &inputs[..node.operands().len()];
        let code = shard_region(wholes, &division.operands, |blocks| {
            let mut results = self.region_from(self.status.get(), node, 0, &blocks, inputs)?;
            let status = results.last_mut().expect("the status is the last value");
            *status = status.all_reduce_max();
            Ok(results)
        })?;
        let results = [&division.results[..], &[undivided(&Typespec::scalar::<i32>())]].concat();
        let division = Division { operands: division.operands.clone(), results };
        Ok(self.take_status(push_shard_map(wholes, code, division)?.into_vec()))
    }
}

fn specs_of(values: &[Expr]) -> Vec<Typespec> {
    values.iter().map(|value| value.spec()).collect()
}
