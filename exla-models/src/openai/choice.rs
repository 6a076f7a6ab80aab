//! One of a request's answers, as a series of deltas.

use super::calls::{Call, CallReader};
use crate::engine::{Finish, Token, Usage};
use crate::{Generation, Result};

/// What an answer has gained. All of them, merged, are the whole answer.
#[derive(Default)]
pub(super) struct Delta {
    pub text: String,
    /// Only those that have log-probabilities.
    pub tokens: Vec<Token>,
    pub calls: Vec<Call>,
    /// OpenAI's `finish_reason`, in the last one.
    pub finish: Option<&'static str>,
    /// Of the whole answer so far.
    pub usage: Usage,
}

pub(super) struct Choice {
    generation: Generation,
    calls: Option<CallReader>,
    has_ended: bool,
}

impl Choice {
    pub fn new(generation: Generation, calls: Option<CallReader>) -> Self {
        Self { generation, calls, has_ended: false }
    }

    /// The first delta has all the tokens of a scored prompt. An error is the last item.
    pub async fn next(&mut self) -> Option<Result<Delta>> {
        if self.has_ended {
            return None;
        }
        let delta = self.read().await;
        self.has_ended = !delta.as_ref().is_ok_and(|delta| delta.finish.is_none());
        Some(delta)
    }

    async fn read(&mut self) -> Result<Delta> {
        let mut delta = Delta::default();
        loop {
            let Some(piece) = self.generation.next_async().await.transpose()? else {
                self.finish(&mut delta);
                break;
            };
            let is_in_prompt = piece.token.as_ref().is_some_and(|token| token.is_in_prompt);
            delta.tokens.extend(piece.token.filter(|token| token.logprobs.is_some()));
            if !is_in_prompt {
                delta.text = match &mut self.calls {
                    Some(reader) => reader.push(&piece.text),
                    None => piece.text,
                };
                break;
            }
        }
        delta.usage = self.generation.usage();
        Ok(delta)
    }

    fn finish(&mut self, delta: &mut Delta) {
        if let Some(reader) = self.calls.take() {
            (delta.text, delta.calls) = reader.finish();
        }
        delta.finish = Some(match self.generation.finish() {
            Some(Finish::Length) => "length",
            _ if !delta.calls.is_empty() => "tool_calls",
            _ => "stop",
        });
    }
}

impl Delta {
    pub fn is_empty(&self) -> bool {
        self.text.is_empty() && self.tokens.is_empty() && self.finish.is_none()
    }

    pub fn merge(&mut self, later: Self) {
        self.text += &later.text;
        self.tokens.extend(later.tokens);
        self.calls.extend(later.calls);
        self.finish = later.finish;
        self.usage = later.usage;
    }
}
