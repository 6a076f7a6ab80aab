//! Sends a language model's answers: whole, or as server-sent events. Dropping either cancels them.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Instant;

use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use exla::http::Admission;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream, SelectAll};
use serde_json::{Value, json};
use tokio::sync::OwnedSemaphorePermit;

use super::calls::CallReader;
use super::choice::{Choice, Delta};
use super::language_model::LanguageModel;
use super::refusal::{Refusal, json_response};
use super::settings::Settings;
use crate::engine::Usage;
use crate::{Prompt, Result};

/// What a log-probability takes on its way into JSON.
const LOGPROB_BYTES: usize = 1024;
/// The usual size of a grammar's state.
const GRAMMAR_BYTES: usize = 1 << 20;

/// How one route writes its choices.
pub(super) trait Format: Send {
    /// The start of the response's `id`, and its `object`.
    fn names(&self) -> [&'static str; 2];

    /// Is given all of a choice at once, or each of its deltas in turn.
    fn choice(&mut self, model: &LanguageModel, index: usize, delta: Delta) -> Value;
}

pub(super) struct Answer {
    model: Arc<LanguageModel>,
    settings: Settings,
    format: Box<dyn Format>,
    /// Each with its choice's index.
    deltas: SelectAll<BoxStream<'static, (usize, Result<Delta>)>>,
    /// For each choice that has begun.
    usages: Vec<Option<Usage>>,
    /// The fields that a response and all its chunks begin with.
    head: Value,
    start: Instant,
    _places: OwnedSemaphorePermit,
}

impl Answer {
    /// Queues `n` answers to each prompt.
    pub fn start(
        model: Arc<LanguageModel>,
        prompts: &[Prompt],
        settings: Settings,
        calls: Option<CallReader>,
        format: impl Format + 'static,
        admission: &mut Admission,
    ) -> Result<Self, Refusal> {
        let start = Instant::now();
        // A request that could never run is told so, even if the queue is full.
        for prompt in prompts {
            model.model.engine().check(&prompt.tokens, &settings.sampling)?;
        }
        let count = prompts.len().saturating_mul(settings.n);
        let places = model.reserve(count)?;
        let tokens: usize = prompts.iter().map(|prompt| prompt.tokens.len()).sum();
        let scores = if settings.sampling.scores_prompt { logprob_bytes(&settings) } else { 0 };
        let grammars = usize::from(settings.sampling.constraint.is_some()) * count;
        admission.charge(tokens * settings.n * (8 + scores) + grammars * GRAMMAR_BYTES)?;

        let request = |index: usize| {
            (prompts[index / settings.n].clone(), settings.sampling_of(index % settings.n))
        };
        let generations = model.model.generate_all((0..count).map(request))?;
        let deltas = generations.into_iter().enumerate().map(|(index, generation)| {
            let next = move |mut choice: Choice| async move {
                Some(((index, choice.next().await?), choice))
            };
            stream::unfold(Choice::new(generation, calls.clone()), next).boxed()
        });
        let [prefix, object] = format.names();
        Ok(Self {
            head: json!({
                "id": format!("{prefix}-{:032x}", rand::random::<u128>()),
                "object": object,
                "created": jiff::Timestamp::now().as_second(),
                "model": model.id,
            }),
            deltas: deltas.collect(),
            usages: vec![None; count],
            format: Box::new(format),
            model,
            settings,
            start,
            _places: places,
        })
    }

    pub fn is_streamed(&self) -> bool {
        self.settings.stream.is_some()
    }

    pub async fn whole(mut self, admission: &mut Admission) -> Result<Response, Refusal> {
        let mut wholes = Vec::from_iter(self.usages.iter().map(|_| Delta::default()));
        while let Some((index, delta)) = self.next().await? {
            let drawn = delta.tokens.iter().filter(|token| !token.is_in_prompt).count();
            admission.charge(4 * delta.text.len() + drawn * logprob_bytes(&self.settings))?;
            wholes[index].merge(delta);
        }
        let mut body = self.head.clone();
        body["usage"] = self.usage();
        let Self { model, mut format, .. } = self;
        // Many log-probabilities take long to write, and streams share this thread.
        let write = move || {
            let choice = |(index, whole)| format.choice(&model, index, whole);
            body["choices"] = wholes.into_iter().enumerate().map(choice).collect();
            json_response(&body)
        };
        tokio::task::spawn_blocking(write).await.map_err(Refusal::internal)
    }

    pub fn stream(self, admission: Admission) -> Response {
        let next = |state: Option<(Self, Admission)>| async move {
            let (mut answer, mut admission) = state?;
            let (text, end) = answer.next_events().await;
            end.into_iter().for_each(|status| admission.set_status(status));
            Some((Ok::<_, Infallible>(text), end.is_none().then_some((answer, admission))))
        };
        let headers =
            [(header::CONTENT_TYPE, "text/event-stream"), (header::CACHE_CONTROL, "no-cache")];
        (headers, Body::from_stream(stream::unfold(Some((self, admission)), next))).into_response()
    }

    /// The last ones come with how the request has ended.
    async fn next_events(&mut self) -> (String, Option<StatusCode>) {
        const DONE: &str = "data: [DONE]\n\n";
        let event = |data: Value| format!("data: {data}\n\n");
        let options = self.settings.stream.unwrap_or_default();
        match self.next().await {
            Ok(Some((index, delta))) => {
                let choice = self.format.choice(&self.model, index, delta);
                (event(self.chunk(vec![choice], options.has_usage_throughout)), None)
            }
            Ok(None) if options.ends_with_usage => {
                (event(self.chunk(Vec::new(), true)) + DONE, Some(StatusCode::OK))
            }
            Ok(None) => (DONE.into(), Some(StatusCode::OK)),
            Err(refusal) => (event(refusal.body()) + DONE, Some(refusal.failure.status)),
        }
    }

    fn chunk(&self, choices: Vec<Value>, has_usage: bool) -> Value {
        let mut chunk = self.head.clone();
        chunk["choices"] = choices.into();
        if has_usage {
            chunk["usage"] = self.usage();
        }
        chunk
    }

    /// The next delta that holds anything.
    async fn next(&mut self) -> Result<Option<(usize, Delta)>, Refusal> {
        while let Some((index, delta)) = self.deltas.next().await {
            let delta = delta?;
            self.count(index, delta.usage);
            if !delta.is_empty() {
                return Ok(Some((index, delta)));
            }
        }
        Ok(None)
    }

    fn count(&mut self, index: usize, now: Usage) {
        let counters = &self.model.counters;
        let before = self.usages[index].replace(now);
        if before.is_none() && index.is_multiple_of(self.settings.n) {
            counters.first_token.observe(self.start.elapsed().as_secs_f64());
            counters.prompt_tokens.inc_by(now.prompt_tokens as u64);
            counters.cached_tokens.inc_by(now.cached_tokens as u64);
        }
        counters.new_tokens.inc_by((now.new_tokens - before.unwrap_or_default().new_tokens) as u64);
    }

    /// A prompt counts once, however many answers it has.
    fn usage(&self) -> Value {
        let of_prompts = || self.usages.iter().step_by(self.settings.n).flatten();
        let prompt: usize = of_prompts().map(|usage| usage.prompt_tokens).sum();
        let cached: usize = of_prompts().map(|usage| usage.cached_tokens).sum();
        let new: usize = self.usages.iter().flatten().map(|usage| usage.new_tokens).sum();
        json!({
            "prompt_tokens": prompt,
            "completion_tokens": new,
            "total_tokens": prompt + new,
            "prompt_tokens_details": { "cached_tokens": cached },
        })
    }
}

/// For one token, with its alternatives.
fn logprob_bytes(settings: &Settings) -> usize {
    (1 + settings.sampling.logprobs.unwrap_or(0)) * LOGPROB_BYTES
}

/// JSON has no infinity, and OpenAI writes this for it.
pub(super) fn logprob(value: f32) -> Value {
    value.max(-9999.0).into()
}
