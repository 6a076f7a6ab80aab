//! Requests that share an engine.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use exla::prelude::*;
use exla_models::engine::{Finish, Weights};
use exla_models::families::Llama;
use exla_models::{Cache, Checkpoint, Decoder, Engine, Error, LoadOptions, Sampling, Sizes};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::{Outcome, all, assert_close, ids, logprobs, small_config, with_client};

/// Every hidden state after this token is NaN.
const SPOILING: u32 = 48;
/// A step that has this token fails.
const FAILING: u32 = 49;

/// An architecture of a user's own. It never draws the two tokens above.
#[derive(Container)]
struct Fragile<T>(Llama<T>);

impl Decoder for Fragile<Expr> {
    fn load(checkpoint: &mut Checkpoint) -> exla_models::Result<(Fragile<Tensor>, Sizes)> {
        let (mut llama, sizes) = Llama::<Expr>::load(checkpoint)?;
        let mut embedding = llama.embedding.weight.to_vec::<f32>()?;
        embedding[SPOILING as usize * 32] = f32::NAN;
        llama.embedding.weight = Tensor::new([50, 32], &embedding)?;
        Ok((Fragile(llama), sizes))
    }

    fn hidden(&self, tokens: Expr, positions: Expr, cache: &mut Cache) -> Expr {
        check(tokens.not_equal(FAILING), "this token is not welcome");
        self.0.hidden(tokens, positions, cache)
    }

    fn logits(&self, hidden: Expr) -> Expr {
        arange(50).less(SPOILING).select(self.0.logits(hidden), -1000)
    }
}

fn engine(client: &Client, options: LoadOptions) -> Outcome<Engine> {
    let weights =
        Weights::load::<Fragile<Expr>>(&mut Checkpoint::random(small_config("llama"), &options))?;
    Ok(Engine::new(client, weights, &options.step_tokens(16))?)
}

fn wait_until_idle(engine: &Engine) {
    while engine.stats().running + engine.stats().waiting > 0 {
        std::thread::sleep(Duration::from_millis(1));
    }
    assert_eq!(engine.stats().pages_in_use, 0);
}

#[test]
fn requests_that_join_leave_share_fail_and_run_out_of_pages_get_what_they_get_alone() {
    with_client(|client| {
        let mut random = SmallRng::seed_from_u64(
            std::env::var("EXLA_TEST_SEED").map_or(Ok(1), |it| it.parse())?,
        );
        let mut requests: Vec<(Vec<u32>, Sampling)> =
            vec![(vec![7; 40], Sampling::new().max_tokens(30))];
        for seed in 0..35 {
            let mut prompt = requests[random.random_range(0..requests.len())].0.clone();
            prompt.truncate(random.random_range(0..60));
            prompt
                .extend((0..random.random_range(1..25)).map(|_| random.random_range(0..SPOILING)));
            let sampling = Sampling::new().max_tokens(random.random_range(1..40)).seed(seed);
            requests.push((
                prompt,
                if seed % 2 == 0 { sampling } else { sampling.top_k(9).top_p(0.9) },
            ));
        }
        let mut alone = Vec::new();
        let roomy = engine(client, LoadOptions::new())?;
        for (prompt, sampling) in requests.clone() {
            alone.push(ids(roomy.submit(prompt, sampling)?)?);
        }

        let shared = engine(client, LoadOptions::new().cache_tokens(160).slots(4))?;
        let mut answers = Vec::new();
        let mut doomed = Vec::new();
        for (number, (prompt, sampling)) in requests.into_iter().enumerate() {
            if number % 6 == 0 {
                let bad = [SPOILING, FAILING][number / 6 % 2];
                doomed.push((
                    bad,
                    shared.submit([&prompt[..], &[bad, 1]].concat(), Sampling::new())?,
                ));
            }
            let mut leaving = (number % 5 == 0)
                .then(|| shared.submit(prompt.clone(), Sampling::new()))
                .transpose()?;
            answers.push(shared.submit(prompt, sampling)?);
            leaving.iter_mut().for_each(|answer| drop(answer.next()));
        }
        let mut cached_tokens = 0;
        for (mut answer, expected) in answers.into_iter().zip(alone) {
            assert_eq!(Vec::from_iter(answer.by_ref().map(|token| token.unwrap().id)), expected);
            assert_eq!(answer.finish(), Some(Finish::Length));
            cached_tokens += answer.usage().cached_tokens;
        }
        assert!(cached_tokens > 0);
        for (bad, mut answer) in doomed {
            let error = answer.next().unwrap().unwrap_err().to_string();
            assert!(error.contains(if bad == SPOILING { "NaN" } else { "not welcome" }), "{error}");
            assert!(answer.next().is_none());
        }
        wait_until_idle(&shared);
        Ok(())
    });
}

#[test]
fn a_second_turn_reads_only_what_is_new_and_a_reused_prefix_is_still_scored() {
    with_client(|client| {
        let engine = engine(client, LoadOptions::new())?;
        let mut history = Vec::from_iter(0..32);
        let answer =
            all(engine.submit(history.clone(), Sampling::new().max_tokens(32).logprobs(3))?)?;
        for token in &answer {
            let logprobs = token.logprobs.as_ref().unwrap();
            assert_eq!(
                (logprobs.likeliest.len(), logprobs.likeliest[0]),
                (3, (token.id, logprobs.own))
            );
            history.push(token.id);
        }
        let mut second =
            engine.submit(history.clone(), Sampling::new().max_tokens(1).logprobs(0))?;
        assert_eq!(second.by_ref().count(), 1);
        assert_eq!([second.usage().cached_tokens, engine.stats().prompt_tokens], [48, 32 + 16]);

        let scored =
            all(engine.submit(history.clone(), Sampling::new().max_tokens(0).score_prompt(true))?)?;
        assert!(
            scored
                .iter()
                .map(|token| (token.id, token.is_in_prompt))
                .eq(history[1..].iter().map(|&id| (id, true)))
        );
        assert_close(&logprobs(&scored[31..]), &logprobs(&answer), 1e-4, "the answer");
        Ok(())
    });
}

#[test]
fn penalties_and_biases_change_the_choice_as_their_formulas_say() {
    with_client(|client| {
        let engine = engine(client, LoadOptions::new())?;
        let answer =
            |sampling: Sampling| all(engine.submit(vec![5], sampling.max_tokens(12).logprobs(20))?);
        let plain = answer(Sampling::new())?;
        let sampling = Sampling::new()
            .presence_penalty(0.2)
            .frequency_penalty(0.3)
            .logit_bias(plain[0].id, -0.4);
        let mut before = Vec::new();
        for token in answer(sampling)? {
            let adjusted = |&&(id, logprob): &&(u32, f32)| {
                let count = before.iter().filter(|&&other| other == id).count() as f32;
                logprob
                    - 0.2 * count.min(1.0)
                    - 0.3 * count
                    - if id == plain[0].id { 0.4 } else { 0.0 }
            };
            let likeliest = &token.logprobs.as_ref().unwrap().likeliest;
            assert_eq!(
                likeliest.iter().max_by(|a, b| adjusted(a).total_cmp(&adjusted(b))).unwrap().0,
                token.id
            );
            before.push(token.id);
        }
        assert!(plain.iter().map(|token| token.id).ne(before));

        let mut seen = std::collections::BTreeSet::from([5]);
        assert!(
            answer(Sampling::new().repetition_penalty(1e3))?
                .iter()
                .all(|token| seen.insert(token.id))
        );
        let forced = answer(Sampling::new().logit_bias(9, 100.0).stop_token(9))?;
        assert_eq!(Vec::from_iter(forced.iter().map(|token| token.id)), [9]);
        Ok(())
    });
}

#[test]
fn an_answer_can_be_cancelled_awaited_and_kept_past_its_engine() {
    with_client(|client| {
        let engine = engine(client, LoadOptions::new().slots(1))?;
        let refused = engine.submit(vec![1; 100], Sampling::new().max_tokens(29));
        assert!(matches!(refused, Err(Error::Overrun { prompt: 100, answer: 29, limit: 128, .. })));

        let [mut first, mut second] =
            [1, 2].map(|token| engine.submit(vec![token], Sampling::new()).unwrap());
        second.canceller().cancel();
        assert!(second.next().is_none() && second.finish() == Some(Finish::Cancelled));
        drop((engine, second));
        assert!(exla::block_on(first.next_async()).is_some());
        assert_eq!(first.count(), 126);
        Ok(())
    });
}

#[test]
fn conversations_spread_over_devices_and_return_to_their_own() {
    with_client(|client| {
        let too_many = engine(client, LoadOptions::new().devices(client.devices().len() + 1));
        assert!(too_many.unwrap_err().to_string().contains("devices, but that must be from 1 to"));
        if client.devices().len() < 2 {
            eprintln!("skipped two engines: there is one device");
            return Ok(());
        }
        let single = engine(client, LoadOptions::new())?;
        let spread = engine(client, LoadOptions::new().devices(2))?;
        let sampling = Sampling::new().max_tokens(4);
        let mut histories = [1, 2, 3, 4].map(|token| vec![token; 32]);
        let first_turns = spread.submit_all(histories.clone().map(|it| (it, sampling.clone())))?;
        for (history, answer) in histories.iter_mut().zip(first_turns) {
            history.extend(ids(answer)?);
        }
        // In this order, taking turns would send each to the wrong device.
        for number in [1, 0, 3, 2] {
            let mut answer = spread.submit(histories[number].clone(), sampling.clone())?;
            let found = Vec::from_iter(answer.by_ref().map(|token| token.unwrap().id));
            assert_eq!(found, ids(single.submit(histories[number].clone(), sampling.clone())?)?);
            assert_eq!(answer.usage().cached_tokens, 32);
        }
        let read = Vec::from_iter(spread.device_stats().iter().map(|stats| stats.prompt_tokens));
        assert_eq!(read, [2 * 36; 2]);
        Ok(())
    });
}

#[derive(Container)]
struct PanicsOnce<T>(Llama<T>);

impl Decoder for PanicsOnce<Expr> {
    fn load(checkpoint: &mut Checkpoint) -> exla_models::Result<(PanicsOnce<Tensor>, Sizes)> {
        Llama::<Expr>::load(checkpoint).map(|(llama, sizes)| (PanicsOnce(llama), sizes))
    }

    fn hidden(&self, tokens: Expr, positions: Expr, cache: &mut Cache) -> Expr {
        static HAS_PANICKED: AtomicBool = AtomicBool::new(false);
        assert!(HAS_PANICKED.swap(true, Ordering::Relaxed), "this panic is expected");
        self.0.hidden(tokens, positions, cache)
    }

    fn logits(&self, hidden: Expr) -> Expr {
        self.0.logits(hidden)
    }
}

#[test]
fn a_device_that_has_stopped_gets_no_more_requests() {
    with_client(|client| {
        if client.devices().len() < 2 {
            eprintln!("skipped two engines: there is one device");
            return Ok(());
        }
        let options = LoadOptions::new().devices(2);
        let mut checkpoint = Checkpoint::random(small_config("llama"), &options);
        let weights = Weights::load::<PanicsOnce<Expr>>(&mut checkpoint)?;
        let engine = Engine::new(client, weights, &options)?;
        let request = (vec![1; 32], Sampling::new().max_tokens(2));
        let first = engine.submit_all([request.clone()])?.remove(0).next();
        assert!(matches!(first, Some(Err(Error::Stopped))));
        while !engine.has_stopped() {
            std::thread::yield_now();
        }
        for answer in engine.submit_all(vec![request; 4])? {
            assert_eq!(ids(answer)?.len(), 2);
        }
        Ok(())
    });
}
