//! Finds the values that lie between what is differentiated and what it is differentiated by.
//!
//! It looks inside loops and branches. Otherwise a value that merely shares one with the gradient
//! would get a gradient of zeros, which an operation without a rule refuses and an infinite slope
//! turns into NaNs.

use std::collections::{HashMap, HashSet};

use exla_core::Typespec;

use super::tape::is_inexact;
use crate::graph::{Graph, Id, Node, Op};

/// Which value feeds which. The values of regions are numbered after those of the graph.
pub(super) struct Flow {
    edges: Vec<(usize, usize)>,
    count: usize,
}

impl Flow {
    /// The flow through the nodes of a graph from this one on.
    pub fn of(graph: &Graph, first_node: usize) -> Self {
        let mut flow = Self { edges: Vec::new(), count: graph.specs.len() };
        graph.nodes[first_node..].iter().for_each(|node| flow.add(graph, 0, node));
        flow
    }

    /// The values on any way from a source to a sink. A loop's result stands for that carry in
    /// every round.
    pub fn between(&self, sources: Vec<Id>, sinks: Vec<Id>) -> HashSet<Id> {
        let fed = reachable(sources, self.edges.iter().copied());
        let back = self.edges.iter().filter(|edge| fed.contains(&edge.0));
        let feeding = reachable(sinks, back.map(|&(from, to)| (to, from)));
        feeding.intersection(&fed).copied().collect()
    }

    /// `base` is the number of the graph's first value.
    fn add(&mut self, graph: &Graph, base: usize, node: &Node) {
        let inputs: Vec<_> = node.inputs.iter().map(|id| base + id).collect();
        let outputs: Vec<_> = node.outputs.clone().map(|id| base + id).collect();
        match node.op {
            Op::StopGradient => {}
            Op::Call(_) | Op::Checkpoint | Op::Case => {
                for region in 0..node.regions.len() {
                    self.add_region(node, region, &inputs, &[], &outputs);
                }
            }
            Op::Barrier => self.link(&inputs, &outputs),
            Op::Kernel(_) | Op::ShardMap(_) => self.add_region(node, 0, &inputs, &inputs, &outputs),
            Op::While => {
                self.link(&inputs, &outputs);
                self.add_region(node, 1, &inputs, &outputs, &outputs);
            }
            Op::Scan { carries, .. } => {
                let carried = &outputs[..carries];
                self.link(&inputs, carried);
                self.link(carried, &outputs[outputs.len() - carries..]);
                let parameters = [carried, &inputs[carries..]].concat();
                self.add_region(node, 0, &inputs, &parameters, &outputs);
            }
            // A float's bits are followed through integers, so that casting them back is refused
            // and does not pass for a constant.
            Op::Bitcast => self.link(&inputs, &outputs),
            // Its first inputs are the function's own results, which the rule stands in for.
            Op::Custom { .. } => self.link_all(graph, base, &inputs[outputs.len()..], &outputs),
            _ => self.link_all(graph, base, &inputs, &outputs),
        }
    }

    /// Joins every float among `from` to every float among `to`, and the integers likewise.
    fn link_all(&mut self, graph: &Graph, base: usize, from: &[usize], to: &[usize]) {
        for is_kind in [is_inexact, |spec: &Typespec| spec.element().is_integer()] {
            let junction = self.reserve(1);
            let fits = |value: &&usize| is_kind(&graph.specs[**value - base]);
            self.edges.extend(from.iter().filter(fits).map(|&from| (from, junction)));
            self.edges.extend(to.iter().filter(fits).map(|&to| (junction, to)));
        }
    }

    fn add_region(
        &mut self,
        node: &Node,
        number: usize,
        inputs: &[usize],
        arguments: &[usize],
        results: &[usize],
    ) {
        let graph = &node.regions[number];
        let base = self.reserve(graph.specs.len());
        let inner = |ids: &[Id]| ids.iter().map(|id| base + id).collect::<Vec<_>>();
        self.link(arguments, &inner(&graph.parameters));
        self.link(&inputs[node.captures(number)], &inner(&graph.captures));
        self.link(&inner(&graph.results), results);
        graph.nodes.iter().for_each(|node| self.add(graph, base, node));
    }

    /// Joins pairs, as far as both lists go.
    fn link(&mut self, from: &[usize], to: &[usize]) {
        self.edges.extend(from.iter().copied().zip(to.iter().copied()));
    }

    fn reserve(&mut self, count: usize) -> usize {
        self.count += count;
        self.count - count
    }
}

fn reachable(mut open: Vec<usize>, edges: impl Iterator<Item = (usize, usize)>) -> HashSet<usize> {
    let mut next: HashMap<usize, Vec<usize>> = HashMap::new();
    edges.for_each(|(from, to)| next.entry(from).or_default().push(to));
    let mut reached = HashSet::new();
    while let Some(value) = open.pop() {
        reached.insert(value);
        open.extend(next.remove(&value).unwrap_or_default());
    }
    reached
}
