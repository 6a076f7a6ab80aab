//! The engine beside llama.cpp, on the same GGUF files, in microseconds for each token.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use exla_models::engine::Tokens;
use exla_models::{Engine, LoadOptions, Sampling, TextModel};

use crate::harness::{Bench, take_turns};
use crate::llama_cpp::{self, LlamaCpp, Work};

pub const SHORT_PROMPT: usize = 8;
/// Later on, rounding may tip a near tie and send two answers apart.
const CHECKED_TOKENS: usize = 4;
const FORMATS: [&str; 4] = ["BF16", "Q8_0", "Q4_0", "Q4_K_M"];

#[derive(Clone, Copy)]
struct Model {
    name: &'static str,
    /// Fewer than other rows have, because each takes seconds.
    rounds: usize,
    new_tokens: usize,
}

const SMOL: Model = Model { name: "smol", rounds: 7, new_tokens: 64 };
const BILLION: Model = Model { name: "1b", rounds: 3, new_tokens: 24 };

pub fn decode(bench: &mut Bench) -> Result<()> {
    for (model, format) in every_file() {
        race_decode(
            bench,
            "decode",
            model,
            format,
            Work { depth: SHORT_PROMPT, ..Work::new_tokens(model.new_tokens) },
        )?;
    }
    Ok(())
}

pub fn context(bench: &mut Bench) -> Result<()> {
    race_decode(
        bench,
        "deep",
        SMOL,
        "BF16",
        Work { depth: 2048, ..Work::new_tokens(SMOL.new_tokens) },
    )
}

pub fn batched(bench: &mut Bench) -> Result<()> {
    let work = Work { depth: SHORT_PROMPT, conversations: 16, ..Work::new_tokens(32) };
    ["BF16", "Q4_0"]
        .into_iter()
        .try_for_each(|format| race_decode(bench, "batched", SMOL, format, work))
}

pub fn prompt(bench: &mut Bench) -> Result<()> {
    const LENGTH: usize = 512;
    for (model, format) in every_file() {
        let mut round = 0;
        race(bench, "prompt", model, format, Work::prompt(LENGTH), 0.9, |engine| {
            round += 1;
            let prompt = some_prompt(LENGTH, round);
            let (token, time) = first_token(engine, &prompt, 0)?;
            // Now only its last page is read, by another program.
            ensure!(
                first_token(engine, &prompt, LENGTH - 16)?.0 == token,
                "the prompt gives two tokens"
            );
            Ok(time / LENGTH as f64)
        })?;
    }
    Ok(())
}

/// To the first token of each of two turns. The second has the first's answer, and 20 tokens more.
pub fn second_turn(bench: &mut Bench) -> Result<()> {
    let Some((model, _)) = load(bench, SMOL, "BF16")? else { return Ok(()) };
    let engine = model.engine();
    let mut round = 0;
    let samples = take_turns(SMOL.rounds, 1, |_| {
        round += 1;
        let mut history = some_prompt(1000, round);
        let (_, first) = first_token(engine, &history, 0)?;
        history.extend(ids(&mut engine.submit(history.clone(), Sampling::new().max_tokens(16))?)?);
        history.extend(some_prompt(20, 0));
        Ok(vec![("first_turn", first), ("exla", first_token(engine, &history, 1008)?.1)])
    })?;
    bench.record_samples("second_turn", samples).at_most(0.1, "first_turn");
    Ok(())
}

/// As llama.cpp has it: over the second half of each 512 tokens.
pub fn perplexity(bench: &mut Bench) -> Result<()> {
    const TEXT: &str = concat!(
        include_str!("../../tests/fixtures/prose.txt"),
        include_str!("../../LICENSE-APACHE")
    );
    for format in FORMATS.into_iter().chain(["Q5_K_M"]) {
        let Some((model, peer)) = load(bench, SMOL, format)? else { continue };
        let mut logprobs = Vec::new();
        for piece in model.tokenizer().encode(TEXT)?.chunks_exact(512) {
            let scored = model
                .engine()
                .submit(piece.into(), Sampling::new().max_tokens(0).score_prompt(true))?;
            for token in scored.skip(256) {
                logprobs.push(f64::from(token?.logprobs.context("a token has no score")?.own));
            }
        }
        let ours = (-logprobs.iter().sum::<f64>() / logprobs.len() as f64).exp();
        let figures = [("exla", ours), (llama_cpp::NAME, peer.perplexity(TEXT)?)];
        bench.record(&format!("perplexity_{format}"), figures).at_most(1.01, llama_cpp::NAME);
    }
    Ok(())
}

fn every_file() -> impl Iterator<Item = (Model, &'static str)> {
    [SMOL, BILLION].into_iter().flat_map(|model| FORMATS.map(|format| (model, format)))
}

/// Nothing, if the benchmark was not given llama.cpp, which makes the files.
fn load(bench: &Bench, model: Model, format: &str) -> Result<Option<(TextModel, LlamaCpp)>> {
    let Some(folder) = &bench.options.llama_cpp else {
        println!("skipped {} in {format}: there is no --llama-cpp", model.name);
        return Ok(None);
    };
    let peer = LlamaCpp::new(folder, model.name, format);
    let path = peer.file.to_str().context("the path is not UTF-8")?;
    Ok(Some((TextModel::load(&bench.client, path, &LoadOptions::new())?, peer)))
}

fn race_decode(bench: &mut Bench, row: &str, model: Model, format: &str, work: Work) -> Result<()> {
    let prompts =
        Vec::from_iter((0..work.conversations).map(|number| some_prompt(work.depth, number)));
    let mut expected = None;
    race(bench, row, model, format, work, 1.0, |engine| {
        if expected.is_none() {
            expected = Some(by_prompts(engine, &prompts[0])?);
        }
        time_decoding(engine, &prompts, work.new_tokens, expected.as_deref().unwrap_or_default())
    })
}

fn race(
    bench: &mut Bench,
    row: &str,
    model: Model,
    format: &str,
    work: Work,
    goal: f64,
    mut exla: impl FnMut(&Engine) -> Result<f64>,
) -> Result<()> {
    let Some((loaded, mut peer)) = load(bench, model, format)? else { return Ok(()) };
    let samples = take_turns(bench.rounds(model.rounds), 2, |turn| match turn {
        0 => Ok(vec![("exla", exla(loaded.engine())?)]),
        _ => Ok(vec![(llama_cpp::NAME, peer.time(work)?)]),
    })?;
    bench
        .record_samples(&format!("{row}_{}_{format}", model.name), samples)
        .faster(goal, llama_cpp::NAME);
    Ok(())
}

/// From the first token of the answers to their last. The first answer must begin as `expected`.
pub fn time_decoding(
    engine: &Engine,
    prompts: &[Vec<u32>],
    new_tokens: usize,
    expected: &[u32],
) -> Result<f64> {
    let sampling = Sampling::new().max_tokens(1 + new_tokens);
    let mut answers =
        engine.submit_all(prompts.iter().map(|prompt| (prompt.clone(), sampling.clone())))?;
    for answer in &mut answers {
        answer.next().context("an answer is empty")??;
    }
    let start = Instant::now();
    let made = answers.iter_mut().map(ids).collect::<Result<Vec<_>>>()?;
    let time = start.elapsed().as_secs_f64() * 1e6;
    ensure!(made[0].starts_with(&expected[1..]), "the model made {:?} after {expected:?}", made[0]);
    ensure!(made.iter().all(|answer| answer.len() == new_tokens));
    Ok(time / (prompts.len() * new_tokens) as f64)
}

/// The tokens that decoding must make, found without it: each comes from a prompt of its own.
pub fn by_prompts(engine: &Engine, prompt: &[u32]) -> Result<Vec<u32>> {
    let mut all = prompt.to_vec();
    for _ in 0..CHECKED_TOKENS {
        all.extend(ids(&mut engine.submit(all.clone(), Sampling::new().max_tokens(1))?)?);
    }
    Ok(all.split_off(prompt.len()))
}

/// With the microseconds until it came. So many of the prompt's tokens must have been reused.
pub fn first_token(engine: &Engine, prompt: &[u32], cached: usize) -> Result<(u32, f64)> {
    let start = Instant::now();
    let mut answer = engine.submit(prompt.into(), Sampling::new().max_tokens(1))?;
    let token = answer.next().context("an answer is empty")??.id;
    let time = start.elapsed().as_secs_f64() * 1e6;
    ensure!(answer.usage().cached_tokens == cached, "{:?}", answer.usage());
    Ok((token, time))
}

pub fn ids(answer: &mut Tokens) -> Result<Vec<u32>> {
    answer.map(|token| Ok(token?.id)).collect()
}

/// Those with different numbers differ from their first token on.
pub fn some_prompt(length: usize, number: usize) -> Vec<u32> {
    (number..number + length).map(|place| 200 + place as u32 * 7919 % 5000).collect()
}
