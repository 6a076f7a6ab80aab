//! The scheduler against a model of the cache, in which a slot holds a hash of all the tokens up to
//! its own. A sequence that read another's slot, or a stale one, would find the wrong hash.

use std::cell::Cell;
use std::hash::{DefaultHasher, Hash, Hasher};

use exla::nn::PAGE_TOKENS;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::block_pool::BlockPool;
use super::scheduler::{Scheduler, Sequence, Slice};

/// A step that has this token fails.
const POISON: u32 = 99;

struct Request {
    prompt_length: usize,
    /// With the answer.
    length: usize,
    /// The position whose logits must come next.
    next_row: usize,
    is_gone: Cell<bool>,
}

#[derive(Debug, Default)]
struct Seen {
    finished: usize,
    cancelled: usize,
    failed: usize,
    reused: usize,
    preempted: usize,
    mixed: usize,
}

fn hashes(tokens: &[u32]) -> impl Iterator<Item = u64> {
    tokens.iter().scan(DefaultHasher::new(), |hasher, token| {
        token.hash(hasher);
        Some(hasher.finish())
    })
}

/// What a sequence would get alone. There are few tokens, so answers become others' prompts.
fn next_token(tokens: &[u32]) -> u32 {
    (hashes(tokens).last().unwrap() % 3) as u32
}

fn some_sequence(
    random: &mut SmallRng,
    earlier: &[Vec<u32>],
    capacity: usize,
) -> Sequence<Request> {
    let mut prompt = earlier[random.random_range(0..earlier.len())].clone();
    prompt.truncate(random.random_range(0..=prompt.len()));
    prompt.extend((0..random.random_range(1..90)).map(|_| random.random_range(0..3)));
    prompt.truncate(capacity - 1);
    if random.random_ratio(1, 30) {
        *prompt.last_mut().unwrap() = POISON;
    }
    let is_scored = random.random_ratio(1, 8);
    let request = Request {
        prompt_length: prompt.len(),
        length: random.random_range(prompt.len() + 1..=capacity.min(prompt.len() + 70)),
        next_row: if is_scored { 0 } else { prompt.len() - 1 },
        is_gone: false.into(),
    };
    Sequence::new(request, prompt, is_scored)
}

/// Writes all slices, and then reads all, as the kernel does.
fn run(scheduler: &mut Scheduler<Request>, slices: &[Slice], cache: &mut [u64]) {
    let slot = |sequence: &Sequence<_>, at: usize| {
        sequence.pages[at / PAGE_TOKENS] * PAGE_TOKENS + at % PAGE_TOKENS
    };
    for slice in slices {
        let sequence = &scheduler.running[slice.sequence];
        for (at, hash) in
            hashes(&sequence.tokens[..slice.tokens.end]).enumerate().skip(slice.tokens.start)
        {
            cache[slot(sequence, at)] = hash;
            let mut holders = scheduler
                .running
                .iter()
                .filter(|it| it.pages.contains(&sequence.pages[at / PAGE_TOKENS]));
            assert!(holders.nth(1).is_none(), "a shared page is written");
        }
    }
    for slice in slices {
        scheduler.advance(slice);
        let sequence = &mut scheduler.running[slice.sequence];
        for (at, hash) in hashes(&sequence.tokens[..slice.tokens.end]).enumerate() {
            assert_eq!(cache[slot(sequence, at)], hash);
        }
        for row in slice.rows.clone() {
            assert_eq!(row, sequence.request.next_row);
            sequence.request.next_row += 1;
            if row + 1 == sequence.tokens.len() {
                sequence.tokens.push(next_token(&sequence.tokens));
            }
        }
    }
}

fn simulate(seed: u64, seen: &mut Seen) {
    const REQUESTS: usize = 40;
    let mut random = SmallRng::seed_from_u64(seed);
    let pages = random.random_range(2..40);
    let [slots, step_tokens] = [1..9, 1..300].map(|range| random.random_range(range));
    let mut scheduler =
        Scheduler::new(BlockPool::new(pages, random.random_range(0..40)), slots, step_tokens);
    let mut cache = vec![0; pages * PAGE_TOKENS];
    let mut earlier = vec![Vec::new()];
    let mut sent = 0;
    for _ in 0..100_000 {
        while sent < REQUESTS && random.random_ratio(1, 4) {
            scheduler.waiting.push_back(some_sequence(&mut random, &earlier, cache.len()));
            sent += 1;
        }
        for sequence in scheduler.running.iter().chain(&scheduler.waiting) {
            if random.random_ratio(1, 2000) {
                seen.cancelled += usize::from(!sequence.request.is_gone.replace(true));
            }
        }
        let slices = scheduler.plan(|request| request.is_gone.get());
        seen.preempted +=
            usize::from(scheduler.waiting.front().is_some_and(|first| first.reused.is_some()));
        if slices.is_empty() {
            assert!(scheduler.running.is_empty() && scheduler.waiting.is_empty());
            assert_eq!(scheduler.pool.available(), pages);
            if sent == REQUESTS {
                return;
            }
            continue;
        }
        let lengths = Vec::from_iter(slices.iter().map(|slice| slice.tokens.len()));
        assert!(!lengths.contains(&0) && lengths.iter().sum::<usize>() <= step_tokens + slots);
        assert!(scheduler.running.len() <= slots);
        seen.mixed += usize::from(lengths.contains(&1) && lengths.iter().any(|&length| length > 1));

        let has_poison = |slice: &Slice| {
            scheduler.running[slice.sequence].tokens[slice.tokens.clone()].contains(&POISON)
        };
        if slices.iter().any(has_poison) {
            cache.fill(0);
            if let Some(cause) = scheduler.recover(&slices) {
                assert!(cause.tokens.contains(&POISON));
                seen.failed += 1;
            }
            continue;
        }
        run(&mut scheduler, &slices, &mut cache);
        for ended in scheduler.remove(|sequence| sequence.tokens.len() == sequence.request.length) {
            let answer = ended.request.prompt_length..ended.tokens.len();
            assert!(
                answer.into_iter().all(|at| ended.tokens[at] == next_token(&ended.tokens[..at]))
            );
            seen.finished += 1;
            seen.reused += usize::from(ended.reused > Some(0));
            earlier.push(ended.tokens);
        }
    }
    panic!("the requests of seed {seed} do not end");
}

#[test]
fn requests_that_join_leave_share_and_run_out_of_pages_read_their_own_tokens_alone() {
    let first = std::env::var("EXLA_TEST_SEED").map_or(0, |seed| seed.parse().unwrap());
    let mut seen = Seen::default();
    (first..first + 25).for_each(|seed| simulate(seed, &mut seen));
    let Seen { finished, cancelled, failed, reused, preempted, mixed } = seen;
    assert!(
        [finished, cancelled, failed, reused, preempted, mixed].iter().all(|&count| count > 5),
        "{seen:?}"
    );
}

#[test]
fn a_small_request_takes_free_pages_and_leaves_a_conversations_prefix() {
    let mut scheduler = Scheduler::new(BlockPool::new(8, 8), 4, 256);
    let mut read = |prompt: Vec<u32>| {
        scheduler.waiting.push_back(Sequence::new((), prompt, false));
        scheduler.plan(|()| false).iter().for_each(|slice| scheduler.advance(slice));
        scheduler.remove(|_| true)[0].reused.unwrap()
    };
    assert_eq!(read(vec![1; 64]), 0);
    assert_eq!(read(vec![2; 60]), 0);
    // The last token is always read again, for its logits.
    assert_eq!(read(vec![1; 64]), 48);
    assert_eq!(read(vec![3; 64]), 0);
    assert_eq!(read(vec![1; 60]), 48);
    assert_eq!(read(vec![2; 60]), 0);
}

#[test]
fn a_prompt_gets_on_beside_answers_that_nearly_fill_a_bucket() {
    let mut scheduler = Scheduler::new(BlockPool::new(256, 256), 128, 256);
    scheduler.waiting.extend((0..127).map(|token| Sequence::new((), vec![token], false)));
    while !scheduler.waiting.is_empty() {
        scheduler.plan(|()| false);
    }
    scheduler.waiting.push_back(Sequence::new((), vec![0; 40], false));
    let slices = scheduler.plan(|()| false);
    assert_eq!((slices.len(), slices[127].tokens.clone()), (128, 0..40));
}
