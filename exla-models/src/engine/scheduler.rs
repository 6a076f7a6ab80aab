//! Decides which tokens each step takes. It needs no plugin.
//!
//! Requests are admitted in order. A step takes one token of each sequence that is decoding, and
//! fills the rest with prompts. When pages run out, the newest sequence gives its own back, waits,
//! and is read again later. So the oldest always gets on.

use std::collections::VecDeque;
use std::ops::Range;

use exla::nn::PAGE_TOKENS;

use super::block_pool::{BlockPool, Page, Prefix};

/// More padding than this takes longer than another step does.
const MOST_PADDING: usize = 32;
/// The most tokens of prompts that a step scores. Each has a row of logits.
const MOST_SCORED: usize = 64;

/// A request's tokens, and its place in the cache.
pub(super) struct Sequence<R> {
    pub request: R,
    /// The prompt, and the answer so far.
    pub tokens: Vec<u32>,
    pub pages: Vec<Page>,
    /// How many of the tokens were found in the cache when it was first admitted.
    pub reused: Option<usize>,
    /// The first token whose logits are still wanted: the last one, unless the prompt is scored.
    wanted: usize,
    /// How many of the tokens are in the pages.
    computed: usize,
    /// What its full pages hold.
    prefix: Prefix,
    /// A step that it shared has failed, so it runs alone until it is clear that it was not the cause.
    is_suspect: bool,
}

/// One sequence's part in a step.
#[derive(Clone, Debug)]
pub(super) struct Slice {
    /// Its place among those that run.
    pub sequence: usize,
    pub tokens: Range<usize>,
    /// Those whose logits are wanted.
    pub rows: Range<usize>,
}

pub(super) struct Scheduler<R> {
    pub pool: BlockPool,
    /// The oldest first.
    pub running: Vec<Sequence<R>>,
    pub waiting: VecDeque<Sequence<R>>,
    slots: usize,
    step_tokens: usize,
}

impl<R> Sequence<R> {
    /// The prompt is not empty.
    pub fn new(request: R, prompt: Vec<u32>, scores_prompt: bool) -> Self {
        Self {
            request,
            wanted: if scores_prompt { 0 } else { prompt.len() - 1 },
            tokens: prompt,
            pages: Vec::new(),
            reused: None,
            computed: 0,
            prefix: Prefix::default(),
            is_suspect: false,
        }
    }

    fn uncomputed(&self) -> usize {
        self.tokens.len() - self.computed
    }

    fn pages_needed(&self) -> usize {
        self.tokens.len().div_ceil(PAGE_TOKENS)
    }
}

impl<R> Scheduler<R> {
    pub fn new(pool: BlockPool, slots: usize, step_tokens: usize) -> Self {
        Self { pool, running: Vec::new(), waiting: VecDeque::new(), slots, step_tokens }
    }

    /// The next step, which is empty only if there are no sequences. `is_gone` tells the requests
    /// that nobody waits for any more.
    pub fn plan(&mut self, is_gone: impl Fn(&R) -> bool) -> Vec<Slice> {
        self.remove(|sequence| is_gone(&sequence.request));
        self.grow();
        if let Some(suspect) = self.suspect(&is_gone) {
            return vec![self.slice(suspect, self.step_tokens, MOST_SCORED)];
        }

        let is_decoding = |number: &usize| self.running[*number].uncomputed() == 1;
        let mut slices = Vec::from_iter(
            (0..self.running.len()).filter(is_decoding).map(|number| self.slice(number, 1, 1)),
        );
        let decoding = slices.len();
        // A prompt gets on even if the answers alone fill the step.
        let mut room = self.step_tokens.saturating_sub(decoding).max(self.step_tokens.div_ceil(2));
        let mut rows = MOST_SCORED;
        let were_running = self.running.len();
        for number in 0.. {
            if room == 0
                || rows == 0
                || (number == self.running.len() && !self.admit(false, &is_gone))
            {
                break;
            }
            if number >= were_running || self.running[number].uncomputed() > 1 {
                let slice = self.slice(number, room, rows);
                room -= slice.tokens.len();
                rows -= slice.rows.len();
                slices.push(slice);
            }
        }
        trim(&mut slices, decoding);
        slices
    }

    /// Notes that a slice is in the cache. Its sequence's next token is added after this.
    pub fn advance(&mut self, slice: &Slice) {
        let sequence = &mut self.running[slice.sequence];
        let full_pages = sequence.tokens[..slice.tokens.end].as_chunks::<PAGE_TOKENS>().0;
        let published = slice.tokens.start / PAGE_TOKENS;
        for (&page, tokens) in sequence.pages[published..].iter().zip(&full_pages[published..]) {
            sequence.prefix = self.pool.publish(page, sequence.prefix, tokens);
        }
        sequence.computed = slice.tokens.end;
        sequence.wanted = sequence.wanted.max(sequence.computed);
        sequence.is_suspect &= sequence.uncomputed() > 0;
    }

    /// Takes out the running sequences that have ended, and frees their pages.
    pub fn remove(&mut self, has_ended: impl Fn(&Sequence<R>) -> bool) -> Vec<Sequence<R>> {
        let mut ended = Vec::from_iter(self.running.extract_if(.., |sequence| has_ended(sequence)));
        for sequence in &mut ended {
            self.pool.release(std::mem::take(&mut sequence.pages));
        }
        ended
    }

    /// After a failed step, which takes the cache with it. If one sequence had the step to itself,
    /// this takes it out and gives it. Otherwise each is tried alone.
    pub fn recover(&mut self, failed: &[Slice]) -> Option<Sequence<R>> {
        let mut cause = None;
        match failed {
            [only] => cause = Some(self.running.remove(only.sequence)),
            several => {
                several.iter().for_each(|slice| self.running[slice.sequence].is_suspect = true)
            }
        }
        while !self.running.is_empty() {
            self.preempt_newest();
        }
        self.pool.forget();
        cause
    }

    /// Gives each sequence a page for its newest token, the oldest first.
    fn grow(&mut self) {
        let mut number = 0;
        while let Some(sequence) = self.running.get_mut(number) {
            if sequence.pages.len() == sequence.pages_needed() {
                number += 1;
            } else if let Some(page) = self.pool.allocate() {
                sequence.pages.push(page);
            } else {
                self.preempt_newest();
            }
        }
    }

    fn preempt_newest(&mut self) {
        let mut newest = self.running.pop().expect("a sequence runs");
        self.pool.release(std::mem::take(&mut newest.pages));
        self.waiting.push_front(newest);
    }

    /// The suspect that runs, or else the one that is admitted now.
    fn suspect(&mut self, is_gone: impl Fn(&R) -> bool) -> Option<usize> {
        let running = self.running.iter().position(|sequence| sequence.is_suspect);
        running.or_else(|| self.admit(true, is_gone).then(|| self.running.len() - 1))
    }

    /// Starts the first that waits, if it is a suspect or not as asked, and if all its tokens have room.
    fn admit(&mut self, as_suspect: bool, is_gone: impl Fn(&R) -> bool) -> bool {
        while self.waiting.pop_front_if(|first| is_gone(&first.request)).is_some() {}
        let has_slot = self.running.len() < self.slots;
        let Some(first) =
            self.waiting.front_mut().filter(|first| has_slot && first.is_suspect == as_suspect)
        else {
            return false;
        };
        let mut found = Vec::new();
        let mut prefix = Prefix::default();
        for tokens in first.tokens[..first.wanted].as_chunks().0 {
            let Some((page, longer)) = self.pool.find(prefix, tokens) else { break };
            found.push(page);
            prefix = longer;
        }
        let shared = found.iter().filter(|&&page| self.pool.is_held(page)).count();
        if first.pages_needed() - shared > self.pool.available() {
            return false;
        }

        found.iter().for_each(|&page| self.pool.hold(page));
        first.computed = found.len() * PAGE_TOKENS;
        first.reused.get_or_insert(first.computed);
        first.prefix = prefix;
        found
            .resize_with(first.pages_needed(), || self.pool.allocate().expect("they were counted"));
        first.pages = found;
        self.running.extend(self.waiting.pop_front());
        true
    }

    /// The next tokens of a sequence: at most `room`, of which at most `rows` have logits.
    fn slice(&self, number: usize, room: usize, rows: usize) -> Slice {
        let Sequence { computed, wanted, ref tokens, .. } = self.running[number];
        let end = tokens.len().min(computed + room).min(wanted + rows);
        Slice { sequence: number, tokens: computed..end, rows: wanted.min(end)..end }
    }
}

/// How many tokens the program for a step of this many takes. The rest is padding.
pub(super) fn bucket(tokens: usize) -> usize {
    tokens.next_power_of_two()
}

/// Leaves the last tokens of prompts to the next step, where that saves much padding and prompts still get on.
fn trim(slices: &mut Vec<Slice>, decoding: usize) {
    let total: usize = slices.iter().map(|slice| slice.tokens.len()).sum();
    let smaller = bucket(total) / 2;
    if bucket(total) - total <= MOST_PADDING || smaller < decoding + MOST_PADDING {
        return;
    }
    let mut excess = total - smaller;
    while let Some(whole) = slices.pop_if(|last| last.tokens.len() <= excess) {
        excess -= whole.tokens.len();
    }
    let last = slices.last_mut().expect("a smaller bucket is not empty");
    last.tokens.end -= excess;
    last.rows = last.rows.start.min(last.tokens.end)..last.tokens.end;
}
