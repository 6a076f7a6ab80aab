//! One request: the engine's side of it, and the caller's.

use std::sync::Arc;

use async_channel::{Receiver, RecvError, Sender, WeakSender};

use super::replica::Replica;
use crate::{Constraint, Error, Result, Sampling};

/// One token of an answer, or of a prompt that is scored.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Token {
    /// Its number in the vocabulary.
    pub id: u32,
    /// Whether it was given, and not drawn.
    pub is_in_prompt: bool,
    /// If the request asked for them.
    pub logprobs: Option<Logprobs>,
}

/// The natural logarithms of the model's probabilities at one place.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Logprobs {
    /// That of the token which stands there.
    pub own: f32,
    /// The likeliest tokens with theirs, the best first.
    pub likeliest: Vec<(u32, f32)>,
}

/// Why an answer ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Finish {
    /// The model ended it, or a stop string or a stop token did.
    Stop,
    /// It has as many tokens as it may.
    Length,
    /// A [`Canceller`] ended it.
    Cancelled,
}

/// What a request has taken so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The tokens of the prompt.
    pub prompt_tokens: usize,
    /// Those of them that the cache had already.
    pub cached_tokens: usize,
    /// The tokens of the answer that have been received.
    pub new_tokens: usize,
}

pub(super) enum Event {
    Token { token: Token, cached_tokens: usize },
    End(Result<Finish>),
}

/// The engine's side.
pub(super) struct Request {
    pub sampling: Sampling,
    pub constraint: Option<Box<dyn Constraint>>,
    pub seed: u64,
    pub prompt_tokens: usize,
    pub max_tokens: usize,
    /// The answer's length bounds this queue, so a slow reader holds up nobody.
    pub events: Sender<Event>,
    /// Counts it into its device's load.
    pub _ticket: Arc<()>,
}

impl Request {
    pub fn is_gone(&self) -> bool {
        self.events.is_closed()
    }

    pub fn end(&self, outcome: Result<Finish>) {
        end(&self.events, outcome);
    }

    /// The random number for the token after this position: that output of SplitMix64, in 24 bits.
    pub fn uniform(&self, position: usize) -> f32 {
        let mix = |mut bits: u64| {
            bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
            bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
            bits ^ (bits >> 31)
        };
        let state =
            mix(self.seed).wrapping_add((position as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        (mix(state) >> 40) as f32 / (1 << 24) as f32
    }

    /// Writes the penalties, the biases and the constraint into one row of a step's adjustments.
    pub fn adjust(&self, tokens: &[u32], factors: &mut [f32], biases: &mut [f32]) {
        let Sampling { repetition_penalty, presence_penalty, frequency_penalty, .. } =
            self.sampling;
        if let Some(factor) = repetition_penalty {
            tokens.iter().for_each(|&token| factors[token as usize] = factor);
        }
        let answer = &tokens[self.prompt_tokens..];
        answer.iter().for_each(|&token| biases[token as usize] = -presence_penalty);
        answer.iter().for_each(|&token| biases[token as usize] -= frequency_penalty);
        for (&token, bias) in &self.sampling.logit_bias {
            biases[token as usize] += bias;
        }
        if let Some(constraint) = &self.constraint {
            constraint.forbid(biases);
        }
    }
}

fn end(events: &Sender<Event>, outcome: Result<Finish>) {
    // This fails only if the request has ended already.
    let _ = events.try_send(Event::End(outcome));
    events.close();
}

/// The tokens of one answer, as they come. Dropping it cancels the request, and frees its pages
/// after the step under way.
///
/// An error is the last item.
#[derive(Debug)]
pub struct Tokens {
    // This goes first, so that the engine's thread has nothing left to do when it is waited for.
    events: Receiver<Event>,
    canceller: Canceller,
    usage: Usage,
    finish: Option<Finish>,
    has_ended: bool,
    _engine: Arc<[Replica]>,
}

/// Ends an answer from another thread, after the tokens that it already has.
#[derive(Clone, Debug)]
pub struct Canceller(WeakSender<Event>);

impl Canceller {
    /// Does nothing to an answer that has ended.
    pub fn cancel(&self) {
        if let Some(events) = self.0.upgrade() {
            end(&events, Ok(Finish::Cancelled));
        }
    }
}

impl Tokens {
    pub(super) fn new(request: &Request, events: Receiver<Event>, engine: Arc<[Replica]>) -> Self {
        Self {
            events,
            canceller: Canceller(request.events.downgrade()),
            usage: Usage { prompt_tokens: request.prompt_tokens, ..Usage::default() },
            finish: None,
            has_ended: false,
            _engine: engine,
        }
    }

    /// Like [`next`](Iterator::next), without blocking the thread. Dropping the future loses nothing.
    pub async fn next_async(&mut self) -> Option<Result<Token>> {
        let event = self.events.recv().await;
        self.take(event)
    }

    /// Why the answer ended, once it has without an error.
    pub fn finish(&self) -> Option<Finish> {
        self.finish
    }

    /// The counts so far.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// A handle that ends this answer.
    pub fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }

    /// Ends the answer here, whatever else has been made of it.
    pub(crate) fn stop(&mut self) {
        self.events.close();
        self.finish = Some(Finish::Stop);
        self.has_ended = true;
    }

    fn take(&mut self, event: Result<Event, RecvError>) -> Option<Result<Token>> {
        match event.unwrap_or(Event::End(Err(Error::Stopped))) {
            _ if self.has_ended => None,
            Event::Token { token, cached_tokens } => {
                self.usage.cached_tokens = cached_tokens;
                self.usage.new_tokens += usize::from(!token.is_in_prompt);
                Some(Ok(token))
            }
            Event::End(outcome) => {
                self.has_ended = true;
                self.finish = outcome.as_ref().ok().copied();
                outcome.err().map(Err)
            }
        }
    }
}

impl Iterator for Tokens {
    type Item = Result<Token>;

    fn next(&mut self) -> Option<Self::Item> {
        let event = self.events.recv_blocking();
        self.take(event)
    }
}
