//! Finds the calls of tools in an answer's text.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::tools::{BEFORE_NAME, CLOSE, CallForm, OPEN};
use crate::text::StopStrings;

pub(super) struct Call {
    name: String,
    arguments: String,
}

/// Lets an answer's text through up to its first call, and reads the calls at the end.
#[derive(Clone)]
pub(super) struct CallReader {
    form: CallForm,
    /// Holds back what may be the start of the first tag.
    before_tag: StopStrings,
    /// What has not been let through.
    held: String,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Undecided,
    InCalls,
    OnlyText,
}

impl Call {
    /// Only a delta has an index.
    pub fn to_json(&self, index: Option<usize>) -> Value {
        let mut call = json!({
            "id": format!("call_{:024x}", rand::random::<u128>() >> 32),
            "type": "function",
            "function": { "name": self.name, "arguments": self.arguments },
        });
        if let Some(index) = index {
            call["index"] = index.into();
        }
        call
    }
}

impl CallReader {
    pub fn new(form: CallForm) -> Self {
        let before_tag = StopStrings::new(vec![OPEN.into()]);
        Self { form, before_tag, held: String::new(), state: State::Undecided }
    }

    /// Gives the text that is sure to be no part of a call.
    pub fn push(&mut self, text: &str) -> String {
        self.held += text;
        let mut sure = 0;
        match (self.state, self.form) {
            (State::InCalls, _) => {}
            (State::OnlyText, _) => sure = self.held.len(),
            (State::Undecided, CallForm::Qwen) => {
                let (before, has_tag) = self.before_tag.push(text);
                sure = before.len();
                if has_tag {
                    self.state = State::InCalls;
                }
            }
            (State::Undecided, CallForm::Llama) if self.held.starts_with(BEFORE_NAME) => {
                self.state = State::InCalls;
            }
            (State::Undecided, CallForm::Llama) if BEFORE_NAME.starts_with(&self.held) => {}
            (State::Undecided, CallForm::Llama) => {
                self.state = State::OnlyText;
                sure = self.held.len();
            }
        }
        self.held.drain(..sure).collect()
    }

    /// The whole calls, and what follows them as text: a call that was cut off is not lost.
    pub fn finish(self) -> (String, Vec<Call>) {
        let mut calls = Vec::new();
        let mut rest = self.held.as_str();
        while let Some((call, after)) = self.read_call(rest) {
            calls.push(call);
            rest = after;
        }
        (rest.into(), calls)
    }

    fn read_call<'a>(&self, text: &'a str) -> Option<(Call, &'a str)> {
        let [open, close] = if self.form == CallForm::Qwen { [OPEN, CLOSE] } else { [""; 2] };
        let text = text.trim_start().strip_prefix(open)?;
        let mut values =
            serde_json::Deserializer::from_str(text).into_iter::<BTreeMap<String, &RawValue>>();
        let object = values.next()?.ok()?;
        let call = Call {
            name: serde_json::from_str(object.get("name")?.get()).ok()?,
            arguments: object.get(self.form.key_of_arguments())?.get().into(),
        };
        Some((call, text[values.byte_offset()..].trim_start().strip_prefix(close)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_are_read_from_any_pieces_and_no_text_is_lost() {
        let arguments = r#"{"s": "é</tool_call>}"}"#;
        let tagged = format!("{OPEN}\n{{\"name\": \"f\", \"arguments\": {arguments}}}\n{CLOSE}");
        let bare = format!(r#"{{"name": "f", "parameters": {arguments}}}"#);
        let cut = &tagged[..30];
        for (form, answer, text, calls) in [
            (CallForm::Qwen, format!("a <b {tagged}\n{tagged}"), "a <b ".to_owned(), 2),
            (CallForm::Qwen, format!("{tagged}\n{cut}"), format!("\n{cut}"), 1),
            (CallForm::Qwen, "only <tool_".into(), "only <tool_".into(), 0),
            (CallForm::Llama, bare.clone(), String::new(), 1),
            (CallForm::Llama, format!("{{}} {bare}"), format!("{{}} {bare}"), 0),
            (CallForm::Llama, bare[..20].into(), bare[..20].into(), 0),
        ] {
            let letters = Vec::from_iter(answer.chars());
            for length in 1..=letters.len() {
                let mut reader = CallReader::new(form);
                let pieces = letters.chunks(length).map(String::from_iter);
                let early = String::from_iter(pieces.map(|piece| reader.push(&piece)));
                let (late, found) = reader.finish();
                assert_eq!((early + &late, found.len()), (text.clone(), calls));
                assert!(found.iter().all(|it| it.name == "f" && it.arguments == arguments));
            }
        }
    }
}
