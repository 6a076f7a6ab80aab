//! Calls of tools. A grammar holds the model to its template's form of a call, so that each parses.

use serde_json::{Map, Value, json};

use super::Refusal;
use super::calls::CallReader;
use super::fields::Fields;
use super::language_model::LanguageModel;
use crate::grammar::json_rule;

pub(super) const UNSUPPORTED: &str =
    "the model's template has no calls of tools, or not in the form of Qwen's or Llama 3's";
/// Also of the calls in one message.
const MOST_TOOLS: usize = 128;
pub(super) const OPEN: &str = "<tool_call>";
pub(super) const CLOSE: &str = "</tool_call>";
pub(super) const BEFORE_NAME: &str = r#"{"name": "#;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum CallForm {
    /// After any text, each call is `{"name": ..., "arguments": ...}` on a line between two tags.
    Qwen,
    /// The whole answer is one `{"name": ..., "parameters": ...}`.
    Llama,
}

/// The tools that a request offers.
pub(super) struct Tools {
    /// As they came, for the template.
    pub definitions: Vec<Value>,
    pub is_required: bool,
    /// Those that may be called: each name, with the grammar's rule for its arguments.
    callable: Vec<(String, String)>,
    allows_several: bool,
    form: CallForm,
}

impl CallForm {
    pub fn of(template: &str) -> Option<Self> {
        let has = |parts: [&str; 2]| parts.iter().all(|part| template.contains(part));
        if has([OPEN, "arguments"])
            && !template.contains("<function=")
            && !template.contains("<arg_key>")
        {
            return Some(Self::Qwen);
        }
        has(["ipython", r#""parameters": "#]).then_some(Self::Llama)
    }

    pub fn key_of_arguments(self) -> &'static str {
        if self == Self::Qwen { "arguments" } else { "parameters" }
    }
}

impl Tools {
    /// Nothing, if none may be called. The model is then not told of them.
    pub fn take(fields: &mut Fields, model: &LanguageModel) -> Result<Option<Self>, Refusal> {
        let definitions = fields.peek("tools").as_array().cloned().unwrap_or_default();
        let callable = fields.objects("tools", MOST_TOOLS)?.into_iter().map(tool);
        let mut callable = callable.collect::<Result<Vec<_>, _>>()?;
        let mut allows_several = fields.optional("parallel_tool_calls")?.unwrap_or(true);
        let choice = fields.optional("tool_choice")?.unwrap_or(json!("auto"));
        let is_required = match (choice.as_str(), choice["function"]["name"].as_str()) {
            (Some("none"), _) => return Ok(None),
            (Some("auto"), _) if callable.is_empty() => return Ok(None),
            (Some("auto"), _) => false,
            (Some("required"), _) => true,
            (_, Some(wanted)) => {
                callable.retain(|(name, _)| name == wanted);
                allows_several = false;
                true
            }
            _ => {
                let cause = "it must be none, auto or required, or name a function";
                return Err(fields.invalid("tool_choice", cause));
            }
        };
        if callable.is_empty() {
            return Err(
                fields.invalid("tool_choice", "it asks for a tool that is not among the tools")
            );
        }
        let form = model.call_form.ok_or_else(|| fields.invalid("tools", UNSUPPORTED))?;
        Ok(Some(Self { definitions, is_required, callable, allows_several, form }))
    }

    /// In Lark, whose strings are JSON's. `content_rule` is for an answer that has no call.
    pub fn grammar(
        &self,
        content_rule: Option<String>,
        model: &LanguageModel,
    ) -> Result<String, Refusal> {
        let quoted = |text: &str| Value::from(text).to_string();
        let key = self.form.key_of_arguments();
        let alternatives = self.callable.iter().map(|(name, arguments)| {
            let start = format!(r#"{BEFORE_NAME}{}, "{key}": "#, quoted(name));
            format!(r#"{} {arguments} "}}""#, quoted(&start))
        });
        let mut rules = vec![format!("call: {}", Vec::from_iter(alternatives).join(" | "))];
        rules.push(r"TEXT: /(?s:.*)/".into());
        let start = match self.form {
            CallForm::Qwen => {
                let more = format!(r#"("\n{OPEN}" tagged)*"#);
                rules.push(format!(r#"tagged: "\n" call "\n{CLOSE}""#));
                rules.push(format!(
                    "calls: tagged {}",
                    if self.allows_several { &more } else { "" }
                ));
                rules.push(format!(r#"until_tag[lazy]: TEXT "{OPEN}""#));
                match content_rule {
                    _ if self.is_required => format!(r#""{OPEN}" calls"#),
                    Some(content) => format!(r#""{OPEN}" calls | {content}"#),
                    None => "until_tag calls | TEXT".into(),
                }
            }
            CallForm::Llama if self.is_required => "call".into(),
            CallForm::Llama if content_rule.is_some() => {
                let cause = "this model's calls cannot be told from JSON; leave out the tools";
                return Err(Refusal::invalid("response_format", cause));
            }
            CallForm::Llama => {
                let tag = model.model.tokenizer().inner.token_to_id("<|python_tag|>");
                let tag = tag.map(|token| format!("<[{token}]>?")).unwrap_or_default();
                rules.push(r#"NO_CALL: TEXT & ~/\s*\{\s*"name"(?s:.*)/"#.into());
                format!("{tag} call | NO_CALL")
            }
        };
        Ok(format!("start: {start}\n{}", rules.join("\n")))
    }

    pub fn reader(&self) -> CallReader {
        CallReader::new(self.form)
    }
}

/// Its name, and the grammar's rule for its arguments.
fn tool(mut fields: Fields) -> Result<(String, String), Refusal> {
    fields.only("type", "function")?;
    let mut function = fields.required_object("function")?;
    let name = function.required("name")?;
    let no_arguments = || Map::from_iter([("additionalProperties".into(), false.into())]);
    let mut schema = function.optional("parameters")?.unwrap_or_else(no_arguments);
    if schema.entry("type").or_insert("object".into()) != "object" {
        return Err(function.invalid("parameters", "its type must be object"));
    }
    let rule = json_rule(&schema.into(), function.flag("strict")?)?;
    // The template shows the model whatever else a tool says of itself.
    Ok((name, rule))
}

/// The calls in an assistant's message, as templates take them: with the arguments as an object.
pub(super) fn earlier_calls(message: &mut Fields) -> Result<Vec<Value>, Refusal> {
    let mut calls = Vec::new();
    for mut call in message.objects("tool_calls", MOST_TOOLS)? {
        call.only("type", "function")?;
        let id: Option<String> = call.optional("id")?;
        let mut function = call.required_object("function")?;
        let name: String = function.required("name")?;
        let text: String = function.required("arguments")?;
        let arguments: Value = match text.trim() {
            "" => json!({}),
            text => {
                serde_json::from_str(text).map_err(|error| function.invalid("arguments", error))?
            }
        };
        calls.push(json!({ "id": id, "type": "function", "function": { "name": name, "arguments": arguments } }));
    }
    Ok(calls)
}
