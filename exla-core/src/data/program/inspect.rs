//! Looks at the few operations of a text that matter before it is compiled: calls to the host,
//! operations between devices, and those that cannot run.

use super::edits::Edits;
use super::facts::{Facts, UNSTEADY_OPERATIONS};
use super::lexer::{Lexer, Token, unescape};
use super::operation::Operation;
use super::refusals;
use crate::data::Result;
use crate::data::writer::{HOOK_TARGET, TRANSFER_TARGET, row_major_layouts};

const COLLECTIVES: [&str; 6] = [
    "all_gather",
    "all_reduce",
    "all_to_all",
    "collective_broadcast",
    "collective_permute",
    "reduce_scatter",
];

/// `lexer` stands after `name`, which may be any word.
pub(super) fn note_operation(
    name: &str,
    lexer: &Lexer<'_>,
    facts: &mut Facts,
    layout_edits: &mut Edits,
) -> Result<()> {
    facts.uses_shardy |= name.starts_with("sdy.");
    if name == "sdy.mesh" && facts.mesh.is_none() {
        facts.mesh = mesh(lexer.clone());
    }
    let Some(name) = name.strip_prefix("stablehlo.").or(name.strip_prefix("mhlo.")) else {
        return Ok(());
    };
    if let Some(reason) = refusals::of_operation(name) {
        return Err(lexer.error(reason));
    }
    facts.has_unsteady_time |= UNSTEADY_OPERATIONS.contains(&name);
    let matters = matches!(name, "custom_call" | "remainder") || COLLECTIVES.contains(&name);
    if !matters {
        return Ok(());
    }
    let Some(operation) = Operation::read(lexer.clone()) else { return Ok(()) };
    match name {
        "custom_call" => custom_call(&operation, lexer, facts, layout_edits)?,
        "remainder" if operation.results.concat().contains("complex") => {
            return Err(lexer.error("XLA has no remainder of complex numbers"));
        }
        "remainder" => {}
        _ => collective(&operation, facts),
    }
    Ok(())
}

/// Reads `@mesh = <["data"=2, "model"=4]>`.
fn mesh(mut lexer: Lexer<'_>) -> Option<(String, Vec<String>)> {
    let Token::Word(symbol) = lexer.next().ok()? else { return None };
    lexer.eat_all(&b"=<[".map(Token::Mark)).ok()?.then_some(())?;
    let mut axes = Vec::new();
    loop {
        match lexer.next().ok()? {
            Token::Text(name) => axes.push(unescape(name)),
            // A plain name before a `=` is read as a word.
            Token::Word(name) if lexer.peek().ok()? == Token::Mark(b'=') => axes.push(name.into()),
            Token::Mark(b']') | Token::End => break,
            _ => {}
        }
    }
    (!axes.is_empty()).then(|| (symbol.into(), axes))
}

/// The value of `name` in a custom call's dictionary of attributes.
pub(crate) fn hook_name_in(attributes: &str) -> Option<String> {
    hook_name(Lexer::new(attributes))
}

fn hook_name(attributes: Lexer<'_>) -> Option<String> {
    match attributes.after_key("name")?.next() {
        Ok(Token::Text(name)) => Some(unescape(name)),
        _ => None,
    }
}

fn custom_call(
    call: &Operation<'_>,
    lexer: &Lexer<'_>,
    facts: &mut Facts,
    layout_edits: &mut Edits,
) -> Result<()> {
    let Some(target) = call.target() else { return Ok(()) };
    if let Some(reason) = refusals::of_custom_call(target) {
        return Err(lexer.error(reason));
    }
    facts.calls_host |= target == HOOK_TARGET || target == TRANSFER_TARGET;
    if target != HOOK_TARGET {
        return Ok(());
    }
    if let Some(name) = hook_name(call.inside.clone()) {
        let waits_for_answer = call.results.iter().any(|result| result.starts_with("tensor"));
        if waits_for_answer {
            facts.exported_host_calls.push(name.clone());
        }
        facts.exported_hooks.push(name);
    }
    make_row_major(call.list("operand_layouts"), &call.types, layout_edits);
    make_row_major(call.list("result_layouts"), &call.results, layout_edits);
    add_missing_layouts(call, layout_edits);
    Ok(())
}

/// Without layouts, a GPU passes a matrix in whichever order suits the operation before it.
fn add_missing_layouts(call: &Operation<'_>, edits: &mut Edits) {
    let mut all = call.types.iter().chain(&call.results);
    let has_matrix = all.clone().any(|written| Operation::sizes(written).len() > 1);
    // The layouts of a tuple are written in another way. The compiled program is checked anyway.
    let has_tuple = all.any(|written| written.starts_with("tuple"));
    if has_matrix && !has_tuple && !call.has("operand_layouts") && !call.has("result_layouts") {
        let operands = layouts_for(&call.types);
        let results = layouts_for(&call.results);
        call.add_attributes(
            &format!("operand_layouts = [{operands}], result_layouts = [{results}]"),
            edits,
        );
    }
}

fn layouts_for(types: &[&str]) -> String {
    row_major_layouts(types.iter().map(|written| Operation::sizes(written).len()))
}

/// A layout lists the axes from the innermost on, so a row-major one counts down.
fn make_row_major(layouts: Option<Lexer<'_>>, types: &[&str], edits: &mut Edits) {
    let Some(layouts) = layouts else { return };
    let counts_down = |layout: &Vec<i64>| layout.iter().rev().is_sorted();
    if !layouts.numbers().iter().all(counts_down) {
        edits.replace(layouts.rest(), layouts_for(types));
    }
}

/// Notes the highest replica or device that the operation names.
fn collective(operation: &Operation<'_>, facts: &mut Facts) {
    let groups = operation.dense("replica_groups").unwrap_or_default();
    let pairs = operation.dense("source_target_pairs").unwrap_or_default();
    let Some(highest) = groups.into_iter().chain(pairs).max() else { return };
    let needed = usize::try_from(highest.saturating_add(1)).unwrap_or_default();

    // With a channel, the numbers may be those of partitions.
    let has_channel = operation.has("channel_handle");
    if has_channel {
        facts.devices_needed = facts.devices_needed.max(needed);
    } else {
        facts.replicas_needed = facts.replicas_needed.max(needed);
    }
}
