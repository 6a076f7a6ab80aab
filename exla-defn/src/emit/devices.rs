//! Writes collective operations, messages to other processes, and code for one device of a mesh.

use exla_core::internal::{
    Message, MessagePart, Partitioner, Site, Transfer, Type, Value, Values, list,
    manual_attributes, sharding_text,
};
use exla_core::{Result, Typespec};

use super::control::token_for;
use super::emitter::Emitter;
use super::frame::Frame;
use crate::graph::{Division, Node, Op};
use crate::group::{Collective, Group};
use crate::ops::undivided;
use crate::plan::PlannedNode;

pub(super) const MESH: &str = "@mesh";

impl Emitter<'_> {
    /// The name and the attributes of one that XLA carries out.
    pub(super) fn collective(
        &mut self,
        kind: &Collective,
        group: &Group,
    ) -> (&'static str, String) {
        let groups = group.members(self.topology);
        let is_in_mesh = matches!(group, Group::Mesh(_));
        let mut attributes = Vec::new();
        let name = match kind {
            Collective::Number if is_in_mesh => return ("stablehlo.partition_id", String::new()),
            Collective::Number => return ("stablehlo.replica_id", String::new()),
            Collective::Reduce(_) => "stablehlo.all_reduce",
            Collective::Gather(axis) => {
                attributes.push(format!("all_gather_dim = {axis} : i64"));
                "stablehlo.all_gather"
            }
            Collective::SumAndScatter(axis) => {
                attributes.push(format!("scatter_dimension = {axis} : i64"));
                "stablehlo.reduce_scatter"
            }
            Collective::AllToAll { split, join } => {
                attributes.push(format!("split_dimension = {split} : i64"));
                attributes.push(format!("concat_dimension = {join} : i64"));
                attributes.push(format!("split_count = {} : i64", groups[0].len()));
                "stablehlo.all_to_all"
            }
            Collective::Permute(_) => "stablehlo.collective_permute",
        };
        attributes.push(match kind {
            Collective::Permute(pairs) => {
                let within = |members: &Vec<usize>| -> Vec<_> {
                    pairs.iter().map(|&(from, to)| vec![members[from], members[to]]).collect()
                };
                let pairs: Vec<_> = groups.iter().flat_map(within).collect();
                format!("source_target_pairs = {}", table(&pairs))
            }
            _ => format!("replica_groups = {}", table(&groups)),
        });
        if is_in_mesh {
            // A channel is what makes the numbers those of partitions.
            self.channels += 1;
            let handle = self.channels;
            attributes.push(format!(
                "channel_handle = #stablehlo.channel_handle<handle = {handle}, type = 1>"
            ));
            if !matches!(kind, Collective::AllToAll { .. } | Collective::Permute(_)) {
                attributes.push("use_global_device_ids".into());
            }
        }
        (name, list(attributes).to_string())
    }

    /// Writes these operations between processes as one call to the host.
    pub(super) fn message(&mut self, frame: &mut Frame<'_>, nodes: &[&Node]) -> Result<()> {
        let specs = &frame.graph.specs;
        let part = |node: &&Node| match &node.op {
            Op::Collective(Collective::Reduce(_), _) => {
                MessagePart::Sum(specs[node.inputs[0]].clone())
            }
            Op::Collective(Collective::Gather(axis), _) => {
                MessagePart::Gather(specs[node.inputs[0]].clone(), *axis)
            }
            _ => MessagePart::Rank,
        };
        let mut nodes = nodes.to_vec();
        nodes.sort_by_key(|node| !matches!(part(node), MessagePart::Sum(_)));
        let parts = nodes.iter().map(part).collect();
        let message = Message::new(self.topology.processes, self.fingerprint, self.messages, parts);
        self.messages += 1;
        let sums = message.sums();
        let flag = self.flags.add(Site::Processes(message))?;

        let operands: Values = nodes.iter().flat_map(|node| frame.values(&node.inputs)).collect();
        let outputs = nodes.iter().map(|node| node.outputs.start);
        let results: Vec<Typespec> = outputs.clone().map(|id| specs[id].clone()).collect();
        let transfer = Transfer {
            flag,
            label: "processes",
            operands: &operands,
            results: &results,
            in_place: sums,
        };
        let mut token = frame.token.take().expect("a graph that calls the host has a token");
        let results = self.transfer(transfer, &mut token);
        frame.token = Some(token);
        frame.bind(outputs, results);
        Ok(())
    }

    /// Whether a call to the host that is written now stands for all the devices of a mesh.
    pub(super) fn is_over_mesh(&self) -> bool {
        self.topology.partitions() > 1 && !self.is_in_shard
    }

    pub(super) fn transfer(&mut self, transfer: Transfer<'_>, token: &mut Value) -> Values {
        if !self.is_over_mesh() {
            return self.writer.transfer(transfer, token);
        }
        let partitioner = Partitioner::Shardy { mesh: MESH.into(), axes: self.mesh_axes() };
        self.writer.transfer_whole(transfer, token, &partitioner)
    }

    /// What the code uses from outside must be passed in, as its operands are.
    pub(super) fn shard_map(
        &mut self,
        division: &Division,
        frame: &Frame<'_>,
        node: &Node,
        planned: &PlannedNode,
    ) -> Result<Values> {
        let (graph, plan) = (&*node.regions[0], &planned.regions[0]);
        let mut outer = node.operands().to_vec();
        let mut inner = graph.parameters.clone();
        let mut operand_axes = division.operands.clone();
        for (value, capture) in node.captured_by(0).filter(|(_, capture)| plan.needs(*capture)) {
            outer.push(value);
            inner.push(capture);
            operand_axes.push(undivided(&graph.specs[capture]));
        }
        let mut operands = frame.values(&outer);
        let mut blocks: Vec<_> = inner.iter().map(|&id| Type::from(&graph.specs[id])).collect();
        let mut results: Vec<_> = frame.types(node.outputs.clone()).collect();
        let mut result_axes = division.results.clone();
        if let Some(token) = token_for(frame, planned) {
            operands.push(token);
            blocks.push(Type::Token);
            results.push(Type::Token);
            operand_axes.push([].into());
            result_axes.push([].into());
        }

        let (operation, mut arguments) = self.writer.begin_manual(&operands, blocks, results);
        let mut code = Frame::new(graph);
        code.token = if planned.has_effects { arguments.pop() } else { None };
        code.bind(inner, arguments);
        self.is_in_shard = true;
        let code = self.body(code, plan)?;
        self.is_in_shard = false;

        let [operand_axes, result_axes] = [operand_axes, result_axes]
            .map(|all| Vec::from_iter(all.iter().map(|axes| sharding_text(MESH, axes))));
        let attributes = manual_attributes(&operand_axes, &result_axes, &self.mesh_axes());
        Ok(self.writer.end_manual(operation, &code.results_and_token(), &attributes))
    }

    fn mesh_axes(&self) -> Vec<String> {
        self.topology.mesh.iter().map(|(name, _)| name.clone()).collect()
    }
}

fn table(rows: &[Vec<usize>]) -> String {
    let elements = list(rows.iter().map(|row| format!("[{}]", list(row))));
    format!("dense<[{elements}]> : tensor<{}x{}xi64>", rows.len(), rows[0].len())
}
