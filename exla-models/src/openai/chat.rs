//! `/v1/chat/completions`.

use exla::http::Admission;
use serde_json::{Map, Value, json};

use super::answer::{Answer, Format, logprob};
use super::choice::Delta;
use super::fields::Fields;
use super::language_model::LanguageModel;
use super::routes::Accepted;
use super::settings::{HARMLESS, Settings};
use super::tools::{self, Tools};
use super::{Refusal, Served};
use crate::Message;
use crate::engine::Token;
use crate::grammar::json_rule;

/// Also of the parts of one.
const MOST_MESSAGES: usize = 8192;

struct Chat {
    is_streamed: bool,
    has_logprobs: bool,
    /// For each choice.
    has_begun: Vec<bool>,
}

pub(super) fn accept(
    model: Served,
    mut fields: Fields,
    admission: &mut Admission,
) -> Result<Accepted, Refusal> {
    let Served::Text(model) = model else { return Err(model.misused()) };
    model.model.check_bytes(tools::bytes_of_arguments(fields.peek("messages")))?;
    let messages = fields.objects("messages", MOST_MESSAGES)?.into_iter();
    let messages = messages.map(|it| message(it, &model)).collect::<Result<Vec<_>, _>>()?;
    if messages.is_empty() {
        return Err(fields.invalid("messages", "there must be at least one"));
    }
    let mut settings = Settings::take(&mut fields, &model)?;
    model.check_count(settings.n)?;
    settings.sampling.logprobs = logprobs(&mut fields)?;
    let content_rule = response_format(&mut fields)?;
    let tools = Tools::take(&mut fields, &model)?;
    let mut variables = template_switches(&mut fields)?;
    fields.only("modalities", ["text"])?;
    fields.finish(&HARMLESS)?;

    let must_be_whole = content_rule.is_some() || tools.as_ref().is_some_and(|it| it.is_required);
    if must_be_whole && !settings.sampling.stop.is_empty() {
        return Err(Refusal::invalid("stop", "it could cut off JSON or a required call"));
    }
    if tools.is_some() || content_rule.is_some() {
        if settings.sampling.ignores_end {
            return Err(Refusal::invalid("ignore_eos", "JSON and calls of tools have an end"));
        }
        // A full queue is told before the wait for a grammar.
        drop(model.reserve(settings.n)?);
    }
    if let Some(tools) = &tools {
        settings.sampling = settings.sampling.constraint(tools.grammar(content_rule, &model)?);
    } else if let Some(rule) = content_rule {
        settings.sampling = settings.sampling.constraint(model.grammars()?.rule(&rule)?);
    }
    let calls = tools.as_ref().map(Tools::reader);
    variables.extend(tools.map(|tools| ("tools".into(), tools.definitions.into())));
    let prompt = model.model.chat_prompt_with(&messages, &variables)?;

    let format = Chat {
        is_streamed: settings.stream.is_some(),
        has_logprobs: settings.sampling.logprobs.is_some(),
        has_begun: vec![false; settings.n],
    };
    Answer::start(model, &[prompt], settings, calls, format, admission).map(Accepted::Text)
}

fn message(mut fields: Fields, model: &LanguageModel) -> Result<Message, Refusal> {
    let role: String = fields.required("role")?;
    let role = match role.as_str() {
        "developer" => "system",
        known @ ("system" | "user" | "assistant" | "tool") => known,
        _ => {
            return Err(
                fields.invalid("role", "it must be system, developer, user, assistant or tool")
            );
        }
    };
    let mut message = Message::new(role, content(&mut fields, role)?);
    for name in ["name", "tool_call_id", "reasoning_content"] {
        let given = fields.optional::<String>(name)?;
        message.extra.extend(given.map(|text| (name.into(), text.into())));
    }
    let calls = tools::earlier_calls(&mut fields)?;
    if (role == "tool" || !calls.is_empty()) && model.call_form.is_none() {
        return Err(fields.invalid("role", tools::UNSUPPORTED));
    }
    if !calls.is_empty() {
        message.extra.insert("tool_calls".into(), calls.into());
    }
    // Clients send an answer back with these.
    fields.finish(&["annotations", "parsed", "refusal", "type"])?;
    Ok(message)
}

/// A text, or the texts of its parts, each on a line of its own.
fn content(fields: &mut Fields, role: &str) -> Result<String, Refusal> {
    match fields.peek("content") {
        Value::Null if role == "assistant" => Ok(String::new()),
        Value::Array(_) => {
            let mut texts = Vec::<String>::new();
            for mut part in fields.objects("content", MOST_MESSAGES)? {
                part.only("type", "text")?;
                texts.push(part.required("text")?);
                part.finish(&["cache_control"])?;
            }
            Ok(texts.join("\n"))
        }
        _ => fields.required("content"),
    }
}

/// How many alternatives are wanted, if log-probabilities are.
fn logprobs(fields: &mut Fields) -> Result<Option<usize>, Refusal> {
    let alternatives = fields.optional("top_logprobs")?.unwrap_or(0);
    match fields.flag("logprobs")? {
        true => Ok(Some(alternatives)),
        false if alternatives == 0 => Ok(None),
        false => Err(fields.invalid("top_logprobs", "it needs logprobs to be true")),
    }
}

/// The grammar's rule for the content, unless any text will do.
fn response_format(fields: &mut Fields) -> Result<Option<String>, Refusal> {
    let Some(mut format) = fields.object("response_format")? else { return Ok(None) };
    let schema = match format.required::<String>("type")?.as_str() {
        "text" => None,
        "json_object" => Some(json!({ "type": "object" })),
        "json_schema" => {
            let mut described = format.required_object("json_schema")?;
            let schema = described.required("schema")?;
            // A schema is followed whether it is called strict or not.
            described.finish(&["name", "description", "strict"])?;
            Some(schema)
        }
        _ => return Err(format.invalid("type", "it must be text, json_object or json_schema")),
    };
    format.finish(&[])?;
    Ok(schema.map(|schema| json_rule(&schema, true)).transpose()?)
}

/// Such as Qwen's `enable_thinking`.
fn template_switches(fields: &mut Fields) -> Result<Map<String, Value>, Refusal> {
    let switches: Map<_, _> = fields.optional("chat_template_kwargs")?.unwrap_or_default();
    if !switches.values().all(Value::is_boolean) {
        return Err(fields.invalid("chat_template_kwargs", "only true and false are supported"));
    }
    Ok(switches)
}

impl Format for Chat {
    fn names(&self) -> [&'static str; 2] {
        ["chatcmpl", if self.is_streamed { "chat.completion.chunk" } else { "chat.completion" }]
    }

    fn choice(&mut self, model: &LanguageModel, index: usize, delta: Delta) -> Value {
        let mut message = json!({});
        if !std::mem::replace(&mut self.has_begun[index], true) {
            message["role"] = "assistant".into();
        }
        let has_only_calls = delta.text.is_empty() && !delta.calls.is_empty();
        message["content"] = (!has_only_calls).then_some(delta.text).into();
        if !delta.calls.is_empty() {
            let calls = delta.calls.iter().enumerate();
            let calls = calls.map(|(index, call)| call.to_json(self.is_streamed.then_some(index)));
            message["tool_calls"] = calls.collect();
        }
        let logprobs = self.has_logprobs.then(|| {
            let entries = delta.tokens.iter().filter_map(|token| entry(model, token));
            json!({ "content": Vec::from_iter(entries) })
        });
        let name = if self.is_streamed { "delta" } else { "message" };
        json!({ "index": index, name: message, "logprobs": logprobs, "finish_reason": delta.finish })
    }
}

/// A control token is no part of the content, and has none.
fn entry(model: &LanguageModel, token: &Token) -> Option<Value> {
    let bytes = |token| model.model.tokenizer().bytes(token);
    let describe = |&(token, value): &(u32, f32)| json!({ "token": model.spell(token), "logprob": logprob(value), "bytes": bytes(token) });
    let logprobs = token.logprobs.as_ref().filter(|_| !bytes(token.id).is_empty())?;
    let mut entry = describe(&(token.id, logprobs.own));
    entry["top_logprobs"] = logprobs.likeliest.iter().map(describe).collect();
    Some(entry)
}
