//! Between text and tokens.

mod bytes;
mod from_folder;
mod stop;
mod template;
mod tojson;

use std::fmt;
use std::sync::OnceLock;

use regex::Regex;
use serde_json::{Map, Value};
use tokenizers::{AddedToken, Model, OffsetType, PreTokenizer};

pub(crate) use self::bytes::Utf8Stream;
pub(crate) use self::from_folder::TokenizerFiles;
pub(crate) use self::stop::StopStrings;
pub use self::template::Message;
pub(crate) use self::template::Template;
use crate::error::fail;
use crate::files::ModelFiles;
use crate::{Error, LoadOptions, Result};

/// Put into a control token that a message holds, so that it is not found. Unicode keeps this
/// character for such use inside programs.
const BREAK: char = '\u{fdd0}';

/// A model's tokenizer, with its chat template.
pub struct Tokenizer {
    pub(crate) inner: tokenizers::Tokenizer,
    pub(crate) template: Option<Template>,
    /// The tokens with which a turn of a chat may end.
    pub(crate) ends_of_turns: Vec<u32>,
    control_tokens: OnceLock<Result<Option<Regex>, regex::Error>>,
}

impl Tokenizer {
    /// Finds a model as [`TextModel::load`](crate::TextModel::load) does, and reads its tokenizer alone.
    pub fn load(model: &str, options: &LoadOptions) -> Result<Self> {
        match ModelFiles::find(model, options)? {
            ModelFiles::Folder(folder) => TokenizerFiles::fetch(&folder)?.parse(),
            ModelFiles::Gguf(file) => file.tokenizer(),
        }
    }

    pub(crate) fn new(
        inner: tokenizers::Tokenizer,
        template: Option<Template>,
        ends_of_turns: Vec<u32>,
    ) -> Self {
        Self { inner, template, ends_of_turns, control_tokens: OnceLock::new() }
    }

    /// The tokens of a text, with those that the model expects around it. Control tokens in the
    /// text count as such.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self.inner.encode_fast(text, true).map_err(cannot_tokenize)?.get_ids().into())
    }

    /// The tokens of a conversation in the model's template, up to where the assistant goes on.
    ///
    /// What a message or a variable holds stays text: a control token in it is spelt out in ordinary ones.
    pub fn encode_chat(
        &self,
        messages: &[Message],
        variables: &Map<String, Value>,
    ) -> Result<Vec<u32>> {
        self.encode_rendered(&self.render_chat(messages, variables)?)
    }

    /// The text has breaks in it, so only [`encode_rendered`](Self::encode_rendered) can read it.
    pub(crate) fn render_chat(
        &self,
        messages: &[Message],
        variables: &Map<String, Value>,
    ) -> Result<String> {
        let Some(template) = &self.template else {
            fail!(Request, "the model has no chat template, so it can only continue a text");
        };
        let mut all = Value::Object(variables.clone());
        all["messages"] = serde_json::to_value(messages).expect("they are plain data");
        template.render(&self.break_all_control_tokens(all)?)
    }

    pub(crate) fn encode_rendered(&self, text: &str) -> Result<Vec<u32>> {
        self.encode_without_breaks(text).map_err(cannot_tokenize)
    }

    /// Many tokenizers do not flag the markers of turns and tools as special, such as DeepSeek's and Qwen's.
    fn is_control_token(&self, id: u32, token: &AddedToken) -> bool {
        let text = token.content.as_str();
        let is_in_template = self.template.as_ref().is_some_and(|it| it.source.contains(text));
        let is_marker = text.starts_with("<|")
            || text.starts_with("<｜")
            || (text.starts_with(['<', '[']) && is_in_template);
        // Templates look for these in earlier answers, to leave their thoughts out.
        let marks_thoughts = matches!(text, "<think>" | "</think>");
        token.special || self.ends_of_turns.contains(&id) || (is_marker && !marks_thoughts)
    }

    fn break_all_control_tokens(&self, value: Value) -> Result<Value> {
        match value {
            Value::String(text) => self.break_control_tokens(&text).map(Value::String),
            Value::Array(items) => {
                items.into_iter().map(|item| self.break_all_control_tokens(item)).collect()
            }
            Value::Object(entries) => {
                let broken = |(key, value): (String, _)| {
                    Ok((self.break_control_tokens(&key)?, self.break_all_control_tokens(value)?))
                };
                entries.into_iter().map(broken).collect()
            }
            other => Ok(other),
        }
    }

    fn break_control_tokens(&self, text: &str) -> Result<String> {
        let found = self.control_tokens.get_or_init(|| {
            let added = self.inner.get_added_vocabulary().get_added_tokens_decoder();
            let control = added.iter().filter(|&(&id, token)| self.is_control_token(id, token));
            let control = Vec::from_iter(control.map(|(_, token)| regex::escape(&token.content)));
            (!control.is_empty()).then(|| Regex::new(&control.join("|"))).transpose()
        });
        let found = found.as_ref().map_err(|error| Error::unusable("the control tokens", error))?;
        let Some(control_tokens) = found else { return Ok(text.into()) };
        let broken = control_tokens.replace_all(text, |token: &regex::Captures<'_>| {
            String::from_iter(token[0].chars().flat_map(|letter| [BREAK, letter]).skip(1))
        });
        Ok(broken.into())
    }

    /// The tokenizer's own stages, with the breaks taken out once the control tokens have been found.
    fn encode_without_breaks(&self, text: &str) -> tokenizers::Result<Vec<u32>> {
        let tokenizer = &self.inner;
        let mut pieces = tokenizer
            .get_added_vocabulary()
            .extract_and_normalize(tokenizer.get_normalizer(), text);
        if text.contains(BREAK) {
            pieces.normalize(|piece| {
                piece.filter(|letter| letter != BREAK);
                Ok(())
            })?;
        }
        if let Some(pre_tokenizer) = tokenizer.get_pre_tokenizer() {
            pre_tokenizer.pre_tokenize(&mut pieces)?;
        }
        pieces.tokenize(|piece| tokenizer.get_model().tokenize(piece.get()))?;
        Ok(pieces.into_encoding(None, 0, OffsetType::None)?.get_ids().into())
    }
}

/// The most bytes in a text for a model that takes this many tokens. Tokenizing needs hundreds of
/// bytes for each, so a text that could never fit is refused first.
pub(crate) fn most_bytes(tokens: usize) -> usize {
    tokens.saturating_mul(32).saturating_add(1 << 16)
}

pub(crate) fn cannot_tokenize(cause: tokenizers::Error) -> Error {
    Error::Request(format!("cannot tokenize the text: {cause}"))
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tokenizer")
            .field("has_template", &self.template.is_some())
            .finish_non_exhaustive()
    }
}
