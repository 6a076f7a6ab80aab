//! Writes a conversation as the model's own chat template has it, in Jinja as transformers sets it up.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, ErrorKind, Value};
use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// A template comes with the model, and must not be able to loop for ever.
const MOST_INSTRUCTIONS: u64 = 10_000_000;
const NAME: &str = "chat";

/// One turn of a conversation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Message {
    /// `system`, `user` or `assistant`, or another that the template knows.
    pub role: String,
    /// What is said.
    pub content: String,
    /// What else the template may read, such as `tool_calls`, as transformers would be given it.
    #[serde(flatten)]
    pub extra: serde_json::Map<String, serde_json::Value>,
}

impl Message {
    /// A message of any role.
    pub fn new(role: impl Into<String>, content: impl Into<String>) -> Self {
        Self { role: role.into(), content: content.into(), extra: serde_json::Map::new() }
    }

    /// The instructions before a conversation.
    pub fn system(content: impl Into<String>) -> Self {
        Self::new("system", content)
    }

    /// What the user says.
    pub fn user(content: impl Into<String>) -> Self {
        Self::new("user", content)
    }

    /// What the model has said.
    pub fn assistant(content: impl Into<String>) -> Self {
        Self::new("assistant", content)
    }
}

pub(crate) struct Template {
    pub source: String,
    /// Such as `bos_token`.
    named_tokens: BTreeMap<String, String>,
    /// A template that cannot be read spoils chats alone.
    compiled: OnceLock<Result<Environment<'static>>>,
}

impl Template {
    pub fn new(source: String, named_tokens: BTreeMap<String, String>) -> Self {
        Self { source, named_tokens, compiled: OnceLock::new() }
    }

    pub fn render(&self, variables: &serde_json::Value) -> Result<String> {
        let compiled = self.compiled.get_or_init(|| {
            self.compile().map_err(|error| Error::unusable("the model's chat template", error))
        });
        let template = compiled.as_ref().map_err(Clone::clone)?.get_template(NAME);
        let rendered = template.and_then(|template| template.render(Value::from(Serde(variables))));
        rendered
            .map_err(|error| Error::Request(format!("the model's chat template fails: {error}")))
    }

    fn compile(&self) -> Result<Environment<'static>, minijinja::Error> {
        let mut environment = Environment::new();
        environment
            .set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        environment
            .set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.set_fuel(Some(MOST_INSTRUCTIONS));
        environment.add_filter("tojson", super::tojson::tojson);
        // Python cannot iterate over `None`, and Qwen3-Coder's template asks that of `tools`.
        environment
            .add_test("iterable", |value: &Value| !value.is_none() && value.try_iter().is_ok());
        environment
            .add_function("raise_exception", |reason: String| Err::<String, _>(failure(reason)));
        environment.add_function("strftime_now", |format: String| {
            jiff::fmt::strtime::format(format, &jiff::Zoned::now()).map_err(failure)
        });
        environment.add_global("add_generation_prompt", true);
        environment.add_global("tools", ());
        environment.add_global("documents", ());
        for (name, text) in &self.named_tokens {
            environment.add_global(name.clone(), text.clone());
        }
        // These tags mark the assistant's text for training, and change no text. Python reads any
        // end of a line as a line feed.
        let tags =
            Regex::new(r"(\{%[-+]?\s*(?:end)?)generation(\s*[-+]?%\})").expect("a valid pattern");
        let source = tags.replace_all(&self.source, "${1}with${2}").replace("\r\n", "\n");
        environment.add_template_owned(NAME, source)?;
        Ok(environment)
    }
}

pub(super) fn failure(cause: impl ToString) -> minijinja::Error {
    minijinja::Error::new(ErrorKind::InvalidOperation, cause.to_string())
}
