//! The engine's thread: it takes requests in, plans a step, runs it, and hands its tokens out.

use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::Stats;
use super::batch::Batch;
use super::request::{Event, Finish, Request, Token};
use super::runner::Runner;
use super::scheduler::{Scheduler, Sequence, Slice};
use crate::Result;

pub(super) struct Worker {
    pub scheduler: Scheduler<Request>,
    pub runner: Runner,
    pub arrivals: Receiver<Vec<Sequence<Request>>>,
    pub stats: Arc<Mutex<Stats>>,
}

impl Worker {
    /// Returns when the engine and all of its answers have been dropped, or when the device is lost.
    pub fn run(mut self) {
        loop {
            let mut arrived = self.arrivals.try_iter().flatten().peekable();
            if arrived.peek().is_some() {
                // Otherwise, callers that come and go could fill the queue while no slot is free.
                self.scheduler.waiting.retain(|sequence| !sequence.request.is_gone());
                self.scheduler.waiting.extend(arrived);
            }
            let slices = self.scheduler.plan(Request::is_gone);
            self.note_queue();
            if !slices.is_empty() {
                if let Err(error) = self.step(&slices) {
                    return tracing::error!(%error, "an engine stops, since its device has failed");
                }
            } else if let Ok(arrived) = self.arrivals.recv() {
                self.scheduler.waiting.extend(arrived);
            } else {
                return;
            }
        }
    }

    /// It fails only if no later step could run.
    fn step(&mut self, slices: &[Slice]) -> Result<()> {
        let start = Instant::now();
        let programs = self.runner.programs();
        let batch = Batch::new(&self.scheduler.running, slices);
        let mut tokens = match self.runner.run(&batch).and_then(|output| batch.tokens(&output)) {
            Ok(tokens) => tokens.into_iter(),
            Err(error) => {
                if let Some(cause) = self.scheduler.recover(slices) {
                    cause.request.end(Err(error));
                }
                return match self.runner.renew_cache() {
                    // Memory may come back, and the next step asks again.
                    Err(error) if matches!(error.root(), exla::Error::OutOfMemory(_)) => Ok(()),
                    renewed => Ok(renewed?),
                };
            }
        };
        self.note_step(slices, (programs == self.runner.programs()).then_some(start));
        for slice in slices {
            self.scheduler.advance(slice);
            for token in tokens.by_ref().take(slice.rows.len()) {
                deliver(&mut self.scheduler.running[slice.sequence], token);
            }
        }
        Ok(())
    }

    fn note_queue(&self) {
        let mut stats = self.stats.lock().expect("no holder of the lock panics");
        stats.running = self.scheduler.running.len();
        stats.waiting = self.scheduler.waiting.len();
        stats.pages_in_use = self.scheduler.pool.held();
    }

    /// A step that had to get its program first has no start.
    fn note_step(&self, slices: &[Slice], start: Option<Instant>) {
        let in_prompt = |slice: &Slice| {
            let prompt_tokens = self.scheduler.running[slice.sequence].request.prompt_tokens;
            slice.tokens.end.min(prompt_tokens).saturating_sub(slice.tokens.start)
        };
        let prompt_tokens: usize = slices.iter().map(in_prompt).sum();
        let mut stats = self.stats.lock().expect("no holder of the lock panics");
        stats.steps += 1;
        stats.prompt_tokens += prompt_tokens;
        if let Some(start) = start.filter(|_| prompt_tokens == 0) {
            stats.decoded_tokens += slices.iter().map(|slice| slice.rows.len()).sum::<usize>();
            stats.decoding_time += start.elapsed();
        }
    }
}

/// Ending a request closes its queue, which takes it out of the next plan.
fn deliver(sequence: &mut Sequence<Request>, token: Result<Token>) {
    let request = &mut sequence.request;
    let token = match token {
        Ok(token) if token.is_in_prompt || request.max_tokens > 0 => token,
        Ok(_) => return request.end(Ok(Finish::Length)),
        Err(error) => return request.end(Err(error)),
    };
    let Token { id, is_in_prompt, .. } = token;
    let _ = request
        .events
        .try_send(Event::Token { token, cached_tokens: sequence.reused.unwrap_or(0) });
    if is_in_prompt {
        return;
    }
    sequence.tokens.push(id);
    if request.sampling.stop_tokens.contains(&id) {
        request.end(Ok(Finish::Stop));
    } else if sequence.tokens.len() - request.prompt_tokens == request.max_tokens {
        request.end(Ok(Finish::Length));
    } else if let Some(Err(error)) = request.constraint.as_mut().map(|it| it.advance(id)) {
        request.end(Err(error));
    }
}
