//! Writes the nodes of a graph as operations. Each call to the host takes a token from the one
//! before it, which is what keeps XLA from reordering them.

use exla_core::container::Flat;
use exla_core::internal::{
    FlagTable, HookSite, Site, Transfer, Type, Values, Writer, fingerprint_of,
};
use exla_core::{Platform, Result};
use smallvec::SmallVec;

use super::frame::Frame;
use super::functions::Functions;
use super::lazy::LazyArguments;
use super::{attributes, stretches};
use crate::graph::{Callee, Graph, Id, Node, Op};
use crate::plan::{Plan, PlannedNode};
use crate::topology::Topology;

pub(super) struct Emitter<'a> {
    pub writer: Writer,
    pub flags: FlagTable,
    pub functions: Functions,
    pub topology: &'a Topology,
    /// The code for one device of a mesh is being written.
    pub is_in_shard: bool,
    /// How many of these have been written.
    pub channels: usize,
    pub messages: usize,
    /// What the processes must agree on, beside each message.
    pub fingerprint: u64,
}

pub(super) enum Action<'p> {
    /// Fetches a lazy argument.
    Fetch(Id),
    Compute(&'p PlannedNode),
}

impl<'a> Emitter<'a> {
    pub fn new(topology: &'a Topology, graph: &Graph) -> Self {
        Self {
            writer: Writer::new(),
            flags: FlagTable::default(),
            functions: Functions::default(),
            topology,
            is_in_shard: false,
            channels: 0,
            messages: 0,
            fingerprint: fingerprint_of(&(
                topology.replicas,
                &topology.mesh,
                &graph.asked_of_processes,
            )),
        }
    }

    /// Writes all the planned nodes of a region, and gives its frame back.
    pub fn body<'g>(&mut self, mut frame: Frame<'g>, plan: &Plan) -> Result<Frame<'g>> {
        let actions: Vec<_> = plan.nodes.iter().map(Action::Compute).collect();
        self.block(&mut frame, plan, &actions)?;
        Ok(frame)
    }

    /// Writes all that one graph does.
    pub fn block(
        &mut self,
        frame: &mut Frame<'_>,
        plan: &Plan,
        actions: &[Action<'_>],
    ) -> Result<()> {
        let lazy = &mut LazyArguments::new(frame.graph);
        if self.topology.platform == Platform::Cpu
            && let Some(all) = stretches::cut(frame.graph, plan, actions)
        {
            return all
                .into_iter()
                .try_for_each(|stretch| self.stretch(frame, plan, lazy, stretch));
        }
        self.in_a_row(frame, plan, lazy, actions)
    }

    pub fn in_a_row(
        &mut self,
        frame: &mut Frame<'_>,
        plan: &Plan,
        lazy: &mut LazyArguments,
        actions: &[Action<'_>],
    ) -> Result<()> {
        let graph = frame.graph;
        let as_message = |action: &Action<'_>| match action {
            Action::Compute(planned) if graph.nodes[planned.index].op.is_message() => {
                Some((planned.round, &graph.nodes[planned.index]))
            }
            _ => None,
        };
        let travel_together = |first: &Action<'_>, next: &Action<'_>| {
            as_message(first).zip(as_message(next)).is_some_and(|(first, next)| first.0 == next.0)
        };
        for together in actions.chunk_by(travel_together) {
            match together[0] {
                Action::Fetch(argument) => lazy.fetch(self, frame, argument)?,
                Action::Compute(_) if as_message(&together[0]).is_some() => {
                    let nodes = together.iter().filter_map(as_message).map(|(_, node)| node);
                    self.message(frame, &Vec::from_iter(nodes))?;
                }
                Action::Compute(planned) => {
                    self.node(frame, plan, planned)?;
                    lazy.note(&frame.graph.nodes[planned.index]);
                }
            }
        }
        Ok(())
    }

    fn node(&mut self, frame: &mut Frame<'_>, plan: &Plan, planned: &PlannedNode) -> Result<()> {
        let node = &frame.graph.nodes[planned.index];
        let outer_origin = self.writer.origin.replace(node.origin);
        let mut outputs: SmallVec<[_; 2]> = node.outputs.clone().collect();
        let mut results = match &node.op {
            Op::Identity | Op::StopGradient | Op::Custom { .. } => {
                frame.values(&node.inputs[..outputs.len()])
            }
            // There, it only says how the results are joined.
            Op::Shard(_) if self.is_in_shard => frame.values(&node.inputs),
            Op::ShardMap(division) => self.shard_map(division, frame, node, planned)?,
            Op::Hook(callee) | Op::HostCall(callee) => self.hook(frame, node, callee)?,
            // One is left in a kernel's definition, and has been made outside it.
            Op::Check(_) => Values::new(),
            Op::Kernel(kernel) | Op::KernelForRow(kernel) => {
                self.kernel(kernel, frame, node, planned)?
            }
            Op::Call(name) => self.subroutine(name, frame, node, planned)?,
            Op::Checkpoint => self.in_place(frame, node, planned)?,
            Op::While => self.while_loop(frame, node, planned)?,
            Op::Case => self.case(frame, node, planned)?,
            &Op::Scan { carries, .. } => {
                // A stack is made only if something reads it.
                outputs.retain(|&mut id| id < node.outputs.start + carries || plan.needs(id));
                self.scan(frame, node, planned, &outputs[carries..])?
            }
            _ => self.plain(frame, node, planned)?,
        };
        // Whatever calls the host gives the next token as its last result.
        if planned.has_effects {
            frame.token = results.pop();
        }
        frame.bind(outputs, results);
        self.writer.origin = outer_origin;
        Ok(())
    }

    /// An operation of StableHLO's own. It may have one region, which merges or compares scalars.
    fn plain<'g>(
        &mut self,
        frame: &Frame<'g>,
        node: &'g Node,
        planned: &PlannedNode,
    ) -> Result<Values> {
        let (name, attributes) = match &node.op {
            Op::Collective(kind, group) => self.collective(kind, group),
            _ => attributes::of(node, &frame.graph.specs),
        };
        let operands = frame.values(node.operands());
        let types = frame.types(node.outputs.clone());
        let Some(region) = node.regions.first() else {
            return Ok(self.writer.operation(name, &operands, &attributes, types));
        };
        let operation = self.writer.begin(name, &operands, types);
        let scalars = region.parameters.iter().map(|&id| Type::from(&region.specs[id]));
        let parameters = self.writer.region_arguments(scalars);
        let inner = self.body(frame.inner(node, 0, &parameters, None), &planned.regions[0])?;
        self.writer.region_results(&inner.values(&region.results));
        Ok(self.writer.end(operation, &attributes))
    }

    fn hook(&mut self, frame: &Frame<'_>, node: &Node, callee: &Callee) -> Result<Values> {
        let specs = &frame.graph.specs;
        let answer = &specs[node.outputs.clone()];
        let shown = &node.inputs[..node.inputs.len() - usize::from(callee.has_row)];
        let payload = shown.iter().map(|&id| specs[id].clone());
        let site = HookSite {
            name: callee.name.clone(),
            payload: Flat::new(payload, callee.payload.clone()),
            results: matches!(node.op, Op::HostCall(_)).then(|| answer.to_vec()),
            whole: self.is_over_mesh(),
        };
        let flag = match self.functions.is_writing() {
            true => self.functions.shared_flag(site, &mut self.flags)?,
            false => self.flags.add(Site::Hook(site))?,
        };

        let operands = &frame.values(&node.inputs);
        let transfer =
            Transfer { flag, label: &callee.name, operands, results: answer, in_place: 0 };
        let mut token = frame.token.clone().expect("a graph that calls the host has a token");
        let mut results = self.transfer(transfer, &mut token);
        results.push(token);
        Ok(results)
    }
}
