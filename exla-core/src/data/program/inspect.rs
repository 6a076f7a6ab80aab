//! Looks at the few operations of a text that matter before it is compiled: calls to the host,
//! meshes, and those that cannot run.

use super::facts::{Facts, UNSTEADY_OPERATIONS};
use super::lexer::{Lexer, Token, unescape};
use super::operation::Operation;
use super::refusals;
use crate::data::Result;
use crate::data::check::Check;
use crate::data::writer::{HOOK_TARGET, TRANSFER_TARGET};

/// `lexer` stands after `name`, which may be any word.
pub(super) fn note_operation(name: &str, lexer: &Lexer<'_>, facts: &mut Facts) -> Result<()> {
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
    if name == "custom_call"
        && let Some(call) = Operation::read(lexer.clone())
    {
        custom_call(&call, lexer, facts)?;
    }
    Ok(())
}

/// Reads `= "message"`, and the rest of the operation that has this attribute.
pub(super) fn note_check(mut lexer: Lexer<'_>, facts: &mut Facts) -> Result<()> {
    lexer.expect(b'=', "after an attribute's name")?;
    let Token::Text(message) = lexer.next()? else {
        return Err(lexer.error("a check's message must be a string"));
    };
    facts.checks.push(Check { message: unescape(message), place: place_of_check(lexer) });
    Ok(())
}

/// Reads the `loc("operation"("file":3:14))` at the end of a traced check.
fn place_of_check(mut lexer: Lexer<'_>) -> Option<String> {
    use Token::{End, Mark, Text, Word};
    /// Its types stand between.
    const MOST_TOKENS: usize = 24;
    let tokens: Vec<_> = (0..MOST_TOKENS).map(|_| lexer.next().unwrap_or(End)).collect();
    let is_end = |token: &Token<'_>| matches!(token, Word("loc") | Mark(b'='));
    match tokens[tokens.iter().position(is_end)?..] {
        [Word(_), _, Text(operation), _, Text(file), _, Word(line), _, Word(column), ..] => {
            Some(format!("{} at {}:{line}:{column}", unescape(operation), unescape(file)))
        }
        _ => None,
    }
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
pub fn hook_name_in(attributes: &str) -> Option<String> {
    hook_name(Lexer::new(attributes))
}

fn hook_name(attributes: Lexer<'_>) -> Option<String> {
    match attributes.after_key("name")?.next() {
        Ok(Token::Text(name)) => Some(unescape(name)),
        _ => None,
    }
}

fn custom_call(call: &Operation<'_>, lexer: &Lexer<'_>, facts: &mut Facts) -> Result<()> {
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
    Ok(())
}
