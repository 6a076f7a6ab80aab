//! Calls of tools. A grammar holds the model to its template's form of a call, so that each parses.

use serde_json::{Map, Value, json};

use super::Refusal;
use super::calls::CallReader;
use super::fields::Fields;
use super::language_model::LanguageModel;
use crate::grammar::{self, Grammar, json_rule};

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
    callable: Vec<Tool>,
    allows_several: bool,
    form: CallForm,
}

struct Tool {
    name: String,
    /// Of its arguments.
    schema: Value,
    is_strict: bool,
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
        let callable = fields.objects("tools", MOST_TOOLS)?.into_iter().map(Tool::take);
        let mut callable = callable.collect::<Result<Vec<_>, _>>()?;
        let mut allows_several = fields.optional("parallel_tool_calls")?.unwrap_or(true);
        let choice = fields.optional("tool_choice")?.unwrap_or(json!("auto"));
        let is_required = match (choice.as_str(), choice["function"]["name"].as_str()) {
            (Some("none"), _) => return Ok(None),
            (Some("auto"), _) if callable.is_empty() => return Ok(None),
            (Some("auto"), _) => false,
            (Some("required"), _) => true,
            (_, Some(wanted)) => {
                callable.retain(|tool| tool.name == wanted);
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

    /// `content_rule` is for an answer that has no call.
    pub fn grammar(
        &self,
        content_rule: Option<String>,
        model: &LanguageModel,
    ) -> Result<Grammar, Refusal> {
        grammar::check_bytes(self.callable.iter().map(|it| it.schema.to_string().len()).sum())?;
        let compiler = model.grammars()?;
        let compile = |rule_of: &dyn Fn(&Tool) -> crate::Result<String>| {
            let arguments = self.callable.iter().map(rule_of).collect::<Result<Vec<_>, _>>()?;
            Ok(compiler.lark(&self.lark(&arguments, content_rule.as_deref(), model)?)?)
        };
        // Only after a failure is it worth the time to find the tool at fault.
        compile(&Tool::rule).or_else(|_: Refusal| {
            compile(&|tool| match tool.rule() {
                Ok(rule) if compiler.rule(&rule).is_ok() => Ok(rule),
                strict if tool.is_strict => strict,
                _ => json_rule(&json!({ "type": "object" }), true),
            })
        })
    }

    /// `arguments` has a rule for each callable tool. Lark's strings are JSON's.
    fn lark(
        &self,
        arguments: &[String],
        content_rule: Option<&str>,
        model: &LanguageModel,
    ) -> Result<String, Refusal> {
        let quoted = |text: &str| Value::from(text).to_string();
        let key = self.form.key_of_arguments();
        let alternatives = self.callable.iter().zip(arguments).map(|(tool, arguments)| {
            let start = format!(r#"{BEFORE_NAME}{}, "{key}": "#, quoted(&tool.name));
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

impl Tool {
    fn take(mut fields: Fields) -> Result<Self, Refusal> {
        fields.only("type", "function")?;
        let mut function = fields.required_object("function")?;
        let name = function.required("name")?;
        let no_arguments = || Map::from_iter([("additionalProperties".into(), false.into())]);
        let mut schema = function.optional("parameters")?.unwrap_or_else(no_arguments);
        if schema.entry("type").or_insert("object".into()) != "object" {
            return Err(function.invalid("parameters", "its type must be object"));
        }
        // The template shows the model whatever else a tool says of itself.
        Ok(Self { name, schema: schema.into(), is_strict: function.flag("strict")? })
    }

    fn rule(&self) -> crate::Result<String> {
        json_rule(&self.schema, self.is_strict)
    }
}

/// Of all earlier calls. They are JSON within strings, which no limit on the body has counted.
pub(super) fn bytes_of_arguments(messages: &Value) -> usize {
    let messages = messages.as_array().into_iter().flatten();
    let calls = messages.filter_map(|message| message["tool_calls"].as_array()).flatten();
    calls.filter_map(|call| call["function"]["arguments"].as_str()).map(str::len).sum()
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
