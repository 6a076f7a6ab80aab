//! Runs many requests on one model: a KV cache in pages, prompts mixed with decoding, and reuse of prefixes.
//!
//! The engine knows tokens and no text. On each device, one thread plans each step, runs [`step`], and queues the
//! tokens for their callers, who turn them into text while the next step runs.

mod batch;
mod block_pool;
mod cache_size;
#[cfg(test)]
mod model_test;
mod packet;
mod replica;
mod request;
mod router;
mod runner;
mod scheduler;
mod step;
mod worker;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use exla::Client;
use exla::nn::PAGE_TOKENS;

pub(crate) use self::cache_size::Neighbours;
pub use self::packet::Packet;
use self::replica::Replica;
use self::request::Request;
pub use self::request::{Canceller, Finish, Logprobs, Token, Tokens, Usage};
use self::router::Router;
use self::runner::Runner;
pub use self::runner::Weights;
use self::scheduler::Sequence;
pub use self::step::{StepInput, StepOutput, step};
use crate::error::{fail, require};
use crate::{Error, LoadOptions, Result, Sampling, Sizes};

const MOST_SLOTS: usize = 1 << 16;

/// A model on one device or on several, which any number of threads and tasks may send requests to. Clones share it.
///
/// A request's tokens do not depend on what runs beside it, or on what was reused, beyond rounding.
/// One that fails disturbs no other.
#[derive(Clone, Debug)]
pub struct Engine {
    replicas: Arc<[Replica]>,
    router: Arc<Mutex<Router>>,
    sizes: Sizes,
    step_tokens: usize,
    /// Those of the smallest cache.
    pages: usize,
}

/// What an engine is doing, and what it has done.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Stats {
    /// The requests that have pages.
    pub running: usize,
    /// Those that wait for a slot or for pages.
    pub waiting: usize,
    /// The pages of the KV cache.
    pub pages: usize,
    /// Those that a running request holds.
    pub pages_in_use: usize,
    /// How many steps have run.
    pub steps: usize,
    /// The tokens of prompts that were read, which leaves out those that were reused.
    pub prompt_tokens: usize,
    /// The tokens of the steps that read no prompt and had their program ready.
    pub decoded_tokens: usize,
    /// The time of those steps.
    pub decoding_time: Duration,
}

impl Engine {
    /// Puts the weights on the client's device, and on as many after it as [`LoadOptions::devices`]
    /// says. Each size of step is compiled when it is first needed.
    pub fn new(client: &Client, weights: Weights, options: &LoadOptions) -> Result<Self> {
        Self::beside(Neighbours::default(), client, weights, options)
    }

    pub(crate) fn beside(
        neighbours: Neighbours,
        client: &Client,
        weights: Weights,
        options: &LoadOptions,
    ) -> Result<Self> {
        let LoadOptions { slots, step_tokens, devices, .. } = *options;
        for (name, count) in [("slots", slots), ("tokens in a step", step_tokens)] {
            require!(
                (1..=MOST_SLOTS).contains(&count),
                Request,
                "there must be 1 to {MOST_SLOTS} {name}, not {count}"
            );
        }
        let first = client.device().id();
        let available = client.devices().len() - first;
        require!(
            (1..=available).contains(&devices),
            Request,
            "the model is to run on {devices} devices, but that must be from 1 to the {available} that there are"
        );
        let mut replicas = Vec::new();
        let mut cache_sizes = Vec::new();
        for device in first..first + devices {
            let runner = Runner::new(&client.on_device(device)?, &weights, neighbours, options)?;
            cache_sizes.push(runner.cache_size);
            replicas.push(Replica::start(runner, options)?);
        }
        let kept_pages = cache_sizes.iter().map(|size| size.kept_pages.min(size.pages));
        Ok(Self {
            replicas: replicas.into(),
            router: Arc::new(Mutex::new(Router::new(kept_pages, slots))),
            sizes: weights.sizes,
            step_tokens,
            pages: cache_sizes.iter().map(|size| size.pages).min().expect("there is a device"),
        })
    }

    /// Starts an answer. Only [`Sampling::stop_token`] and the length end it, since the engine knows no text.
    ///
    /// # Errors
    /// A request that could never run is refused here, as by [`check`](Self::check).
    pub fn submit(&self, prompt: Vec<u32>, sampling: Sampling) -> Result<Tokens> {
        Ok(self.submit_all([(prompt, sampling)])?.remove(0))
    }

    /// Starts several, which then share their first step. If one is refused, none starts.
    pub fn submit_all(
        &self,
        requests: impl IntoIterator<Item = (Vec<u32>, Sampling)>,
    ) -> Result<Vec<Tokens>> {
        let requests = Vec::from_iter(requests);
        requests.iter().try_for_each(|(prompt, sampling)| self.check(prompt, sampling))?;
        self.start(requests, |prompt| {
            let loads = Vec::from_iter(self.replicas.iter().map(Replica::load));
            self.router.lock().expect("no holder of the lock panics").choose(prompt, &loads)
        })
    }

    /// The requests have been checked. `choose` gives the number of the replica for a prompt.
    fn start(
        &self,
        requests: Vec<(Vec<u32>, Sampling)>,
        choose: impl Fn(&[u32]) -> usize,
    ) -> Result<Vec<Tokens>> {
        let mut sequences = Vec::from_iter(self.replicas.iter().map(|_| Vec::new()));
        let mut answers = Vec::new();
        for (prompt, sampling) in requests {
            let replica = choose(&prompt);
            let (events, receiver) = async_channel::unbounded();
            let scores_prompt = sampling.scores_prompt;
            let request = Request {
                constraint: sampling.constraint.as_ref().map(|shared| shared.0.fork()),
                seed: sampling.seed.unwrap_or_else(rand::random),
                prompt_tokens: prompt.len(),
                max_tokens: sampling.max_tokens.unwrap_or(self.longest().0 - prompt.len()),
                sampling,
                events,
                _ticket: self.replicas[replica].ticket.clone(),
            };
            answers.push(Tokens::new(&request, receiver, self.replicas.clone()));
            if request.max_tokens == 0 && !scores_prompt {
                request.end(Ok(Finish::Length));
            } else {
                sequences[replica].push(Sequence::new(request, prompt, scores_prompt));
            }
        }
        for (replica, own) in self.replicas.iter().zip(sequences).filter(|(_, own)| !own.is_empty())
        {
            replica.send(own)?;
        }
        Ok(answers)
    }

    /// Refuses a request whose settings or tokens are out of range, or which cannot fit into the
    /// context or the cache.
    pub fn check(&self, prompt: &[u32], sampling: &Sampling) -> Result<()> {
        sampling.check()?;
        require!(!prompt.is_empty(), Request, "the prompt has no tokens");
        let vocabulary = self.sizes.vocabulary;
        for (what, highest) in
            [("prompt", prompt.iter().max()), ("logit bias", sampling.logit_bias.keys().max())]
        {
            if let Some(token) = highest.filter(|&&token| token as usize >= vocabulary) {
                fail!(
                    Request,
                    "the {what} has the token {token}, but the model has only {vocabulary}"
                );
            }
        }
        let (limit, what) = self.longest();
        let answer = sampling.max_tokens.unwrap_or(1);
        if prompt.len().saturating_add(answer) > limit {
            return Err(Error::Overrun { prompt: prompt.len(), answer, limit, what });
        }
        Ok(())
    }

    /// Compiles each size of step now, so that no request like this one waits for that. Penalties,
    /// biases and constraints need steps of their own, and so do log-probabilities.
    pub fn warm_up(&self, sampling: &Sampling) -> Result<()> {
        let longest = self.step_tokens.min(self.longest().0 - 1);
        for power in 0..longest.checked_ilog2().map_or(0, |last| last + 1) {
            // Each prompt has a token of its own, so that none is found in the cache.
            let prompt = vec![power % self.sizes.vocabulary as u32; 1 << power];
            let sampling = sampling.clone().max_tokens(1);
            self.check(&prompt, &sampling)?;
            let mut answers = Vec::new();
            for replica in 0..self.replicas.len() {
                answers.extend(self.start(vec![(prompt.clone(), sampling.clone())], |_| replica)?);
            }
            answers.into_iter().flatten().try_for_each(|token| token.map(drop))?;
        }
        Ok(())
    }

    /// The model's sizes.
    pub fn sizes(&self) -> Sizes {
        self.sizes
    }

    /// Whether a panic or a lost GPU has ended the thread of a device. New requests go to the others.
    pub fn has_stopped(&self) -> bool {
        self.replicas.iter().any(Replica::has_stopped)
    }

    /// The counts as of the last step, for all devices together.
    pub fn stats(&self) -> Stats {
        self.replicas.iter().map(Replica::stats).fold(Stats::default(), |sum, own| Stats {
            running: sum.running + own.running,
            waiting: sum.waiting + own.waiting,
            pages: sum.pages + own.pages,
            pages_in_use: sum.pages_in_use + own.pages_in_use,
            steps: sum.steps + own.steps,
            prompt_tokens: sum.prompt_tokens + own.prompt_tokens,
            decoded_tokens: sum.decoded_tokens + own.decoded_tokens,
            decoding_time: sum.decoding_time + own.decoding_time,
        })
    }

    /// The same for each device.
    pub fn device_stats(&self) -> Vec<Stats> {
        self.replicas.iter().map(Replica::stats).collect()
    }

    /// The most tokens in a sequence, and what sets that limit.
    pub(crate) fn longest(&self) -> (usize, &'static str) {
        match self.pages * PAGE_TOKENS {
            cache if cache < self.sizes.context => (cache, "the KV cache's size"),
            _ => (self.sizes.context, "the model's context"),
        }
    }
}
