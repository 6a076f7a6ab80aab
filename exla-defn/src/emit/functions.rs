//! Writes subroutines and kernels as calls of functions. Functions with equal text are one.

use std::collections::HashMap;

use exla_core::Result;
use exla_core::internal::{
    FlagTable, HookSite, KERNEL_ATTRIBUTE, KERNEL_NUMBERS_ATTRIBUTE, KERNEL_SYMBOL_PREFIX,
    ROW_KERNEL_SYMBOL_PREFIX, SHARD_KERNEL_SYMBOL_PREFIX, Site, Type, Value, Values, Writer,
    integers, quoted, without_origins,
};

use super::control::token_for;
use super::emitter::Emitter;
use super::frame::Frame;
use crate::graph::{Graph, Id, KernelUse, Node, Op};
use crate::plan::{Plan, PlannedNode};

/// Stands for a function's symbol until it is known whether the function is new.
const UNNAMED: &str = "@unnamed";

/// The functions beside `@main`.
#[derive(Default)]
pub(super) struct Functions {
    texts: Vec<String>,
    /// By the start of the symbol, and the text without its origins.
    symbols: HashMap<(String, String), String>,
    /// How many are being written, one inside another.
    unfinished: usize,
    /// The flags of the hooks in them, by name.
    hooks: HashMap<String, Vec<(HookSite, u16)>>,
}

/// A region that is to become a function.
struct Draft<'a> {
    /// How its symbol begins. A number follows.
    prefix: &'a str,
    attributes: &'a str,
    graph: &'a Graph,
    plan: &'a Plan,
    /// The values of the graph that are its arguments. If it calls the host, a token follows.
    arguments: &'a [Id],
}

impl Emitter<'_> {
    /// The function holds the kernel's definition. The runtime replaces it where the kernel can run.
    pub(super) fn kernel(
        &mut self,
        used: &KernelUse,
        frame: &Frame<'_>,
        node: &Node,
        planned: &PlannedNode,
    ) -> Result<Values> {
        let graph = &*node.regions[0];
        let mut attributes = format!("{KERNEL_ATTRIBUTE} = {}", quoted(used.kernel.name()));
        if !used.attributes.is_empty() {
            attributes += &format!(", {KERNEL_NUMBERS_ATTRIBUTE} = {}", integers(&used.attributes));
        }
        let symbol = self.function(Draft {
            prefix: match node.op {
                Op::KernelForRow(_) => ROW_KERNEL_SYMBOL_PREFIX,
                _ if self.is_in_shard => SHARD_KERNEL_SYMBOL_PREFIX,
                _ => KERNEL_SYMBOL_PREFIX,
            },
            attributes: &attributes,
            graph,
            plan: &planned.regions[0],
            arguments: &graph.parameters,
        })?;
        let operands = frame.values(node.operands());
        Ok(self.writer.call(&symbol, &operands, frame.types(node.outputs.clone())))
    }

    pub(super) fn subroutine(
        &mut self,
        name: &str,
        frame: &Frame<'_>,
        node: &Node,
        planned: &PlannedNode,
    ) -> Result<Values> {
        let plan = &planned.regions[0];
        let needed = node.captured_by(0).filter(|(_, inner)| plan.needs(*inner));
        let (passed, arguments): (Vec<_>, Vec<_>) = needed.unzip();
        let plain_name = name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        let symbol = self.function(Draft {
            prefix: &format!("@subroutine_{plain_name}_"),
            attributes: "",
            graph: &node.regions[0],
            plan,
            arguments: &arguments,
        })?;

        let token = token_for(frame, planned);
        let types = frame.types(node.outputs.clone()).chain(token.as_ref().map(Value::kind));
        let mut operands = frame.values(&passed);
        operands.extend(token);
        Ok(self.writer.call(&symbol, &operands, types))
    }

    /// Gives the symbol of a function that does what the region does.
    fn function(&mut self, draft: Draft<'_>) -> Result<String> {
        let Draft { prefix, attributes, graph, plan, arguments } = draft;
        // A new writer numbers the values afresh, so that equal regions get equal text.
        let outer_writer = std::mem::take(&mut self.writer);
        self.functions.unfinished += 1;

        let mut frame = Frame::new(graph);
        let mut values: Values =
            arguments.iter().map(|&id| self.writer.new_value(&graph.specs[id])).collect();
        frame.bind(arguments.iter().copied(), values.clone());
        let mut types: Vec<_> = graph.result_specs().map(Type::from).collect();
        if plan.has_effects {
            frame.token = Some(self.writer.new_value(Type::Token));
            values.extend(frame.token.clone());
            types.push(Type::Token);
        }
        let declarations = values.iter().map(Value::declaration);
        self.writer.begin_function(&format!("private {UNNAMED}"), declarations, types, attributes);
        let frame = self.body(frame, plan)?;
        self.writer.end_function(&frame.results_and_token());

        self.functions.unfinished -= 1;
        let text = std::mem::replace(&mut self.writer, outer_writer).into_text();
        Ok(self.functions.symbol_for(prefix, &text))
    }
}

impl Functions {
    pub fn is_writing(&self) -> bool {
        self.unfinished > 0
    }

    /// One flag for all equal hooks in functions, whose texts would otherwise differ by it.
    pub fn shared_flag(&mut self, site: HookSite, flags: &mut FlagTable) -> Result<u16> {
        let namesakes = self.hooks.entry(site.name.clone()).or_default();
        if let Some((_, flag)) = namesakes.iter().find(|(known, _)| *known == site) {
            return Ok(*flag);
        }
        let flag = flags.add(Site::Hook(site.clone()))?;
        namesakes.push((site, flag));
        Ok(flag)
    }

    pub fn write_all(self, writer: &mut Writer) {
        for text in self.texts {
            text.lines().for_each(|line| writer.line(line));
        }
    }

    fn symbol_for(&mut self, prefix: &str, text: &str) -> String {
        let key = (prefix.to_owned(), without_origins(text).collect());
        let add = || {
            let symbol = format!("{prefix}{}", self.texts.len());
            self.texts.push(text.replacen(UNNAMED, &symbol, 1));
            symbol
        };
        self.symbols.entry(key).or_insert_with(add).clone()
    }
}
