//! Which nodes and inputs a program needs, given the hooks that have callbacks, and how deep each
//! lies. One backward pass per graph.

use std::collections::HashMap;

use crate::graph::{Graph, Id, Node, Op};

pub(crate) struct Plan {
    /// For each value that is needed, the longest way from it to a result or a hook.
    depths: Vec<Option<usize>>,
    /// The nodes to emit, in program order.
    pub nodes: Vec<PlannedNode>,
    /// Whether it calls the host, which must then happen in program order.
    pub has_effects: bool,
    /// A muted host call whose answer is needed, here or in a region. Such a plan must not run.
    pub repeated_host_call: Option<String>,
}

pub(crate) struct PlannedNode {
    /// Its position in the graph.
    pub index: usize,
    pub depth: usize,
    pub regions: Vec<Plan>,
    pub has_effects: bool,
    /// Whether it sends a message to other processes, itself or in a region.
    pub sends: bool,
    /// How many messages to other processes must have been answered before it.
    pub round: usize,
}

impl Plan {
    /// `active` holds the names of the hooks that have callbacks, sorted.
    pub fn new(graph: &Graph, active: &[String]) -> Self {
        Self::of_region(graph, active, false, None)
    }

    /// A plan that sends all the messages of `model`, which is one for the same graph with more hooks.
    pub fn like(graph: &Graph, active: &[String], model: &Self) -> Self {
        Self::of_region(graph, active, false, Some(model))
    }

    fn of_region(graph: &Graph, active: &[String], muted: bool, model: Option<&Self>) -> Self {
        let senders = model.iter().flat_map(|model| &model.nodes).filter(|node| node.sends);
        let senders: HashMap<_, _> = senders.map(|node| (node.index, node)).collect();
        let mut plan = Self {
            depths: vec![None; graph.specs.len()],
            nodes: Vec::new(),
            has_effects: false,
            repeated_host_call: None,
        };
        graph.results.iter().for_each(|&id| plan.need(id, 0));
        // Effects keep their order, so each lies deeper than the next.
        let mut effect_depth = 0;
        for (index, node) in graph.nodes.iter().enumerate().rev() {
            let muted = muted || node.muted;
            let mut has_effects =
                senders.contains_key(&index) || (!muted && has_effects(node, active));
            let mut depth = plan.depths[node.outputs.clone()].iter().copied().max().flatten();
            if has_effects {
                depth = depth.max(Some(effect_depth));
            }
            if !muted && node.has_checks() {
                depth = depth.max(Some(0));
            }
            // Without a depth, nothing needs the node.
            let Some(mut depth) = depth else { continue };
            if muted && let Op::HostCall(call) = &node.op {
                plan.repeated_host_call = Some(call.name.clone());
            }
            let mut regions = Vec::new();
            for (number, region) in node.running_regions().iter().enumerate() {
                let model = senders.get(&index).map(|sender| &sender.regions[number]);
                regions.push(Self::of_region(region, active, muted, model));
            }
            let mut inside = regions.iter().flat_map(|region| &region.nodes);
            let sends = node.op.is_message() || inside.any(|node| node.sends);
            // Work that is repeated for a gradient must repeat its messages.
            has_effects |= sends;
            if has_effects {
                plan.has_effects = true;
                depth = depth.max(effect_depth);
                effect_depth = depth + 1;
            }
            plan.need_inputs(node, &regions, depth + 1);
            plan.nodes.push(PlannedNode { index, depth, regions, has_effects, sends, round: 0 });
        }
        plan.nodes.reverse();
        plan.pack_messages(graph);
        plan
    }

    pub fn needs(&self, value: Id) -> bool {
        self.depths[value].is_some()
    }

    pub fn needed_inputs(&self, node: &Node) -> impl Iterator<Item = Id> {
        node.inputs.iter().copied().filter(|&input| self.needs(input))
    }

    pub fn depth(&self, value: Id) -> Option<usize> {
        self.depths[value]
    }

    /// Puts each node as late as it can be, so that lazy arguments are asked for deepest first.
    pub fn postpone(&mut self) {
        self.nodes.sort_by_key(|node| std::cmp::Reverse(node.depth));
    }

    /// Puts the operations between processes that do not depend on each other side by side, so that
    /// they make one message. It goes by the graph alone, since each process may have other hooks.
    fn pack_messages(&mut self, graph: &Graph) {
        if !graph.nodes.iter().any(|node| node.op.is_message()) {
            return;
        }
        let mut ready_in = vec![0; graph.specs.len()];
        let mut rounds = Vec::new();
        let mut of_last_call = 0;
        for node in &graph.nodes {
            let mut round = node.inputs.iter().map(|&input| ready_in[input]).max().unwrap_or(0);
            let calls_host = matches!(node.op, Op::Hook(_) | Op::HostCall(_))
                || node.running_regions().iter().any(|region| region.calls_host());
            if calls_host {
                round = round.max(of_last_call);
                of_last_call = round;
            }
            ready_in[node.outputs.clone()].fill(round + usize::from(node.op.is_message()));
            rounds.push(round);
        }
        self.nodes.iter_mut().for_each(|planned| planned.round = rounds[planned.index]);
        let among_messages = |index: usize| graph.nodes[index].op.is_message().then_some(index);
        self.nodes.sort_by_key(|planned| (planned.round, among_messages(planned.index)));
    }

    fn need_inputs(&mut self, node: &Node, regions: &[Self], depth: usize) {
        let operands = match node.op {
            // Only its gradient uses the other inputs.
            Op::Custom { .. } => &node.inputs[..node.outputs.len()],
            _ => node.operands(),
        };
        for &operand in operands {
            self.need(operand, depth);
        }
        for (number, region) in regions.iter().enumerate() {
            if self.repeated_host_call.is_none() {
                self.repeated_host_call = region.repeated_host_call.clone();
            }
            for (outer, inner) in node.captured_by(number) {
                if region.needs(inner) {
                    self.need(outer, depth);
                }
            }
        }
    }

    fn need(&mut self, value: Id, depth: usize) {
        self.depths[value] = self.depths[value].max(Some(depth));
    }
}

fn has_effects(node: &Node, active: &[String]) -> bool {
    let is_active = |name: &String| active.binary_search(name).is_ok();
    match &node.op {
        Op::Hook(hook) => is_active(&hook.name),
        // A message is sent also if only another process has a use for it.
        op if matches!(op, Op::HostCall(_)) || op.is_message() => true,
        _ => node.running_regions().iter().any(|region| {
            region.has_messages
                || !region.host_calls.is_empty()
                || region.hooks.iter().any(is_active)
        }),
    }
}
