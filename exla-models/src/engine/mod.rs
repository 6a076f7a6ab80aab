//! Runs many requests on one model: a KV cache in pages, prompts mixed with decoding, and reuse of prefixes.
//!
//! The engine knows tokens and no text. One thread plans each step, runs [`step`], and queues the
//! tokens for their callers, who turn them into text while the next step runs.

mod batch;
mod block_pool;
#[cfg(test)]
mod model_test;
mod request;
mod runner;
mod scheduler;
mod step;
mod worker;

use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use exla::Client;
use exla::nn::PAGE_TOKENS;

use self::block_pool::BlockPool;
use self::request::Request;
pub use self::request::{Canceller, Finish, Logprobs, Token, Tokens, Usage};
use self::runner::Runner;
pub use self::runner::Weights;
use self::scheduler::{Scheduler, Sequence};
pub use self::step::{StepInput, StepOutput, step};
use self::worker::Worker;
use crate::error::{fail, require};
use crate::{Error, LoadOptions, Result, Sampling, Sizes};

const MOST_SLOTS: usize = 1 << 16;

/// A model on a device, which any number of threads and tasks may send requests to. Clones share it.
///
/// A request's tokens do not depend on what runs beside it, or on what was reused, beyond rounding.
/// One that fails disturbs no other.
#[derive(Clone, Debug)]
pub struct Engine {
    thread: Arc<Thread>,
    sizes: Sizes,
    step_tokens: usize,
    stats: Arc<Mutex<Stats>>,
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

/// Ends the engine's thread when the last user is gone, and waits for it.
#[derive(Debug)]
struct Thread {
    arrivals: Option<mpsc::Sender<Vec<Sequence<Request>>>>,
    handle: Option<JoinHandle<()>>,
}

impl Drop for Thread {
    fn drop(&mut self) {
        self.arrivals = None;
        // Its panic has been printed, and has ended every request.
        let _ = self.handle.take().map(JoinHandle::join);
    }
}

impl Engine {
    /// Puts the weights on the client's device. Each size of step is compiled when it is first needed.
    pub fn new(client: &Client, weights: Weights, options: &LoadOptions) -> Result<Self> {
        let LoadOptions { slots, step_tokens, .. } = *options;
        for (name, count) in [("slots", slots), ("tokens in a step", step_tokens)] {
            require!(
                (1..=MOST_SLOTS).contains(&count),
                Request,
                "there must be 1 to {MOST_SLOTS} {name}, not {count}"
            );
        }
        let runner = Runner::new(client, weights, options)?;
        let sizes = runner.sizes;
        let stats = Arc::new(Mutex::new(Stats { pages: runner.page_count, ..Stats::default() }));
        let scheduler = Scheduler::new(
            BlockPool::new(runner.page_count, runner.kept_pages),
            slots,
            step_tokens,
        );
        let (sender, arrivals) = mpsc::channel();
        let worker = Worker { scheduler, runner, arrivals, stats: stats.clone() };
        // A user's model is traced on this stack, so it is as large as a main thread's.
        let builder = std::thread::Builder::new().name("exla-engine".into()).stack_size(8 << 20);
        let handle = builder.spawn(|| worker.run()).map_err(exla::Error::from)?;
        Ok(Self {
            thread: Arc::new(Thread { arrivals: Some(sender), handle: Some(handle) }),
            sizes,
            step_tokens,
            stats,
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
        let mut sequences = Vec::new();
        let mut answers = Vec::new();
        for (prompt, sampling) in requests {
            self.check(&prompt, &sampling)?;
            let (events, receiver) = async_channel::unbounded();
            let scores_prompt = sampling.scores_prompt;
            let request = Request {
                constraint: sampling.constraint.as_ref().map(|shared| shared.0.fork()),
                seed: sampling.seed.unwrap_or_else(rand::random),
                prompt_tokens: prompt.len(),
                max_tokens: sampling.max_tokens.unwrap_or(self.longest().0 - prompt.len()),
                sampling,
                events,
            };
            answers.push(Tokens::new(&request, receiver, self.thread.clone()));
            if request.max_tokens == 0 && !scores_prompt {
                request.end(Ok(Finish::Length));
            } else {
                sequences.push(Sequence::new(request, prompt, scores_prompt));
            }
        }
        let arrivals = self.thread.arrivals.as_ref().expect("only the destructor takes it");
        arrivals.send(sequences).map_err(|_| Error::Stopped)?;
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
            self.submit(prompt, sampling.clone().max_tokens(1))?.try_for_each(|it| it.map(drop))?;
        }
        Ok(())
    }

    /// The model's sizes.
    pub fn sizes(&self) -> Sizes {
        self.sizes
    }

    /// Whether a panic has ended its thread, so that every request fails.
    pub fn has_stopped(&self) -> bool {
        self.thread.handle.as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// The counts as of the last step.
    pub fn stats(&self) -> Stats {
        *self.stats.lock().expect("no holder of the lock panics")
    }

    /// The most tokens in a sequence, and what sets that limit.
    pub(crate) fn longest(&self) -> (usize, &'static str) {
        match self.stats().pages * PAGE_TOKENS {
            cache if cache < self.sizes.context => (cache, "the KV cache's size"),
            _ => (self.sizes.context, "the model's context"),
        }
    }
}
