//! Which nodes and inputs a program needs, given the hooks that have callbacks, and how deep each
//! lies. One backward pass per graph.

use crate::graph::{Graph, Id, Node, Op};

pub(crate) struct Plan {
    /// For each value that is needed, the longest way from it to a result or a hook.
    depths: Vec<Option<usize>>,
    /// The nodes to emit, in program order.
    pub steps: Vec<Step>,
    pub has_effects: bool,
    /// A muted host call whose answer is needed, here or in a region. Such a plan must not run.
    pub repeated_host_call: Option<String>,
}

pub(crate) struct Step {
    pub node: usize,
    pub depth: usize,
    pub regions: Vec<Plan>,
    pub has_effects: bool,
}

impl Plan {
    /// `active` holds the names of the hooks that have callbacks, sorted.
    pub fn new(graph: &Graph, active: &[String]) -> Self {
        Self::of_region(graph, active, false)
    }

    fn of_region(graph: &Graph, active: &[String], muted: bool) -> Self {
        let mut plan = Self {
            depths: vec![None; graph.specs.len()],
            steps: Vec::new(),
            has_effects: false,
            repeated_host_call: None,
        };
        graph.results.iter().for_each(|&id| plan.need(id, 0));
        // Effects keep their order, so each lies deeper than the next.
        let mut effect_depth = 0;
        for (index, node) in graph.nodes.iter().enumerate().rev() {
            let muted = muted || node.muted;
            let has_effects = !muted && has_effects(node, active);
            let depth = plan.depths[node.outputs.clone()]
                .iter()
                .copied()
                .chain([has_effects.then_some(effect_depth)])
                .max();
            let Some(depth) = depth.flatten() else { continue };
            if has_effects {
                (plan.has_effects, effect_depth) = (true, depth + 1);
            }
            if let (Op::HostCall(call), true) = (&node.op, muted) {
                plan.repeated_host_call = Some(call.0.clone());
            }
            let operands = if matches!(node.op, Op::Custom { .. }) {
                &node.inputs[..node.outputs.len()]
            } else {
                node.operands()
            };
            operands.iter().for_each(|&id| plan.need(id, depth + 1));
            let regions: Vec<_> = node
                .running_regions()
                .iter()
                .map(|region| Self::of_region(region, active, muted))
                .collect();
            for (number, inner) in regions.iter().enumerate() {
                plan.repeated_host_call =
                    plan.repeated_host_call.or(inner.repeated_host_call.clone());
                let captures =
                    node.inputs[node.captures(number)].iter().zip(&node.regions[number].captures);
                captures
                    .filter(|(_, id)| inner.needs(**id))
                    .for_each(|(&outer, _)| plan.need(outer, depth + 1));
            }
            plan.steps.push(Step { node: index, depth, regions, has_effects });
        }
        plan.steps.reverse();
        plan
    }

    pub fn needs(&self, value: Id) -> bool {
        self.depths[value].is_some()
    }

    pub fn depth(&self, value: Id) -> Option<usize> {
        self.depths[value]
    }

    /// Puts each node as late as it can be, so that lazy arguments are asked for deepest first.
    pub fn postpone(&mut self) {
        self.steps.sort_by_key(|step| std::cmp::Reverse(step.depth));
    }

    fn need(&mut self, value: Id, depth: usize) {
        self.depths[value] = self.depths[value].max(Some(depth));
    }
}

fn has_effects(node: &Node, active: &[String]) -> bool {
    let is_active = |name: &String| active.binary_search(name).is_ok();
    match &node.op {
        Op::Hook(hook) => is_active(&hook.0),
        Op::HostCall(_) => true,
        _ => node
            .running_regions()
            .iter()
            .any(|region| !region.host_calls.is_empty() || region.hooks.iter().any(is_active)),
    }
}
