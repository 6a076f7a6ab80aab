//! Lists the operations of a program that tracing lacks, before any is traced.

use std::collections::{BTreeMap, HashMap, HashSet};

use exla_core::internal::hlo::{Computation, Id, Instruction, Module, Sources};
use exla_core::internal::{HOOK_TARGET, TRANSFER_TARGET, invalid};
use exla_core::{ElementType, Result};

use super::blocks::combine_of;
use super::calls::results_with_rule;
use super::computation::ANNOTATIONS;
use super::elementwise::same_as;
use super::reductions::{merge_of, selects_the_largest};

/// Those that are taken whatever their attributes, beside the element-wise ones.
const ALWAYS_TAKEN: [&str; 30] = [
    "batch-norm-inference",
    "bitcast-convert",
    "broadcast",
    "call",
    "cholesky",
    "compare",
    "concatenate",
    "conditional",
    "constant",
    "convert",
    "copy",
    "dynamic-slice",
    "dynamic-update-slice",
    "fft",
    "gather",
    "get-dimension-size",
    "get-tuple-element",
    "iota",
    "opt-barrier",
    "pad",
    "parameter",
    "reduce",
    "reduce-precision",
    "reshape",
    "reverse",
    "slice",
    "sort",
    "transpose",
    "triangular-solve",
    "tuple",
];
const THREE_FRY: i32 = 1;

pub(super) fn check(module: &Module) -> Result<()> {
    let lacked = lacking_under(module.entry_id, &module.by_id());
    if lacked.is_empty() {
        return Ok(());
    }
    let sources = Sources::of(module);
    let listed = lacked.iter().map(|(what, instruction)| match sources.line_of(instruction) {
        Some(line) => format!("{what} ({line})"),
        None => what.clone(),
    });
    invalid!(
        "tracing lacks these operations of the program, which can still be compiled and run by itself: {}",
        Vec::from_iter(listed).join("; ")
    )
}

/// In a computation and all that it calls, each with one instruction. The rules of gradients are left
/// out, since only a gradient needs them.
pub(super) fn lacking_under<'a>(
    first: Id,
    computations: &HashMap<Id, &'a Computation>,
) -> BTreeMap<String, &'a Instruction> {
    let mut lacked = BTreeMap::new();
    let mut seen = HashSet::from([first]);
    let mut open = vec![first];
    while let Some(computation) = open.pop() {
        for instruction in &computations[&computation].instructions {
            if let Some(what) = lacking(instruction, computations) {
                lacked.entry(what).or_insert(instruction);
            }
            let is_no_rule = |id: &Id| results_with_rule(computations[id]).is_none();
            let called = instruction.called.iter().copied().filter(is_no_rule);
            open.extend(called.filter(|&id| seen.insert(id)));
        }
    }
    lacked
}

fn lacking(instruction: &Instruction, computations: &HashMap<Id, &Computation>) -> Option<String> {
    let opcode = &*instruction.opcode;
    let called = |number: usize| computations[&instruction.called[number]];
    let element = instruction.shape.element();
    let unless = |is_taken: bool, kind: &str| (!is_taken).then(|| format!("{opcode} {kind}"));
    let by_attributes = match opcode {
        "custom-call" if instruction.custom_call_target == TRANSFER_TARGET => {
            Some("a hook, a host call or a lazy argument of a program that exla has traced".into())
        }
        "custom-call" => {
            let target = &*instruction.custom_call_target;
            let is_known = ANNOTATIONS.contains(&target) || [HOOK_TARGET, "TopK"].contains(&target);
            unless(is_known, &format!("{target:?}"))
        }
        "dot" | "convolution"
            if instruction.precisions.as_ref().is_some_and(|it| it.algorithm != 0) =>
        {
            unless(false, "with an algorithm of its own")
        }
        "dot" => unless(element != Some(ElementType::Pred), "of preds"),
        "convolution" => {
            let has_space =
                instruction.window.as_ref().is_some_and(|window| !window.axes.is_empty());
            let is_real = element.is_some_and(|it| it.is_float() || it.is_integer());
            unless(has_space && is_real, "of preds or complex numbers, or without a spatial axis")
        }
        "reduce-window" => unless(instruction.operands.len() == 2, "of several tensors"),
        "scatter" => unless(
            instruction.operands.len() == 3 && combine_of(called(0)).is_some(),
            "that does not replace, add or take an extreme of one tensor",
        ),
        "select-and-scatter" => unless(
            selects_the_largest(called(0))
                && merge_of(called(1)) == Some("add")
                && element.is_some_and(ElementType::is_float),
            "that is not the gradient of a max pool of floats",
        ),
        "rng-bit-generator" => unless(
            instruction.rng_algorithm == THREE_FRY && instruction.shape.members()[0].dims == [2],
            "with another algorithm than Threefry",
        ),
        "topk" => unless(instruction.takes_largest, "of the smallest"),
        "while" => None,
        _ if ALWAYS_TAKEN.contains(&opcode) || same_as(opcode).is_some() => None,
        _ => Some(opcode.into()),
    };
    let leaves = instruction.shape.leaves();
    let has_known_types =
        leaves.iter().all(|it| it.element().is_some() && !it.is_dynamic.contains(&true));
    by_attributes
        .or((!has_known_types)
            .then(|| "tokens, dynamic sizes or element types that exla lacks".into()))
}
