//! Trains LoRA on a model of Llama's family, and saves the adapter in PEFT's format.
//!
//! `lora MODEL TEXTS.jsonl FOLDER [EPOCHS]`, where each line of the file is `{"text": "..."}`.

use exla::Batches;
use exla::optim::{AdamState, AdamW, Schedule, clip_by_global_norm};
use exla::prelude::*;
use exla_models::families::Llama;
use exla_models::{Adapter, Cache, Checkpoint, Decoder, LoadOptions, Lora, Tokenizer};
use serde_json::Value;

const BATCH: usize = 4;
/// The most tokens in a text.
const LONGEST: usize = 512;

type State = (Adapter<Expr>, AdamState<Adapter<Expr>, Expr>);

fn main() -> Result<(), BoxError> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [name, data, folder, rest @ ..] = &arguments[..] else {
        return Err("usage: lora MODEL TEXTS.jsonl FOLDER [EPOCHS]".into());
    };
    let options = LoadOptions::new();
    let checkpoint = Checkpoint::open(name, &options)?;
    let ends = &checkpoint.config::<Value>()?["eos_token_id"];
    let end =
        ends.as_u64().or(ends[0].as_u64()).ok_or("the model has no token that ends a text")?;
    let texts = read_texts(data, &Tokenizer::load(name, &options)?, end as u32)?;
    let batches =
        Batches::new(texts.len(), BATCH)?.epochs(rest.first().map_or(Ok(3), |it| it.parse())?);
    let (model, adapter) = Lora::new(8).load::<Llama<Expr>>(checkpoint)?;

    let schedule = Schedule::new(1e-3).warmup(batches.steps() / 10).cosine(batches.steps(), 0.0);
    let learn = |batch: [Expr; 2], (adapter, optimizer): State, model: Llama<Expr>| {
        let (loss, gradients) = value_and_grad(&adapter, |it| loss(&it.applied_to(&model), batch));
        let (gradients, _) = clip_by_global_norm(&gradients, 1.0);
        let rate = schedule.at(optimizer.steps);
        (loss, AdamW::new().update(rate, &adapter, &gradients, &optimizer))
    };
    let length = texts.iter().map(Vec::len).max().unwrap_or_default();
    let state = (adapter.clone(), AdamW::init(&adapter)?);
    let input = [(); 2].map(|()| Typespec::of::<i32>([BATCH * length]));
    let mut training = Client::cpu()?.step(learn, input, &state, &model)?.open(state, model)?;
    for batch in batches {
        training.send(in_rows(batch.examples.iter().map(|&it| &texts[it]), length))?;
        println!("step {}: loss {:.4}", batch.step, training.recv()?.scalar::<f32>()?);
    }
    Ok(training.done()?.0.to_host()?.save(folder)?)
}

/// The mean surprise at each token that follows another in its text.
fn loss(model: &Llama<Expr>, [tokens, positions]: [Expr; 2]) -> Expr {
    let hidden = model.hidden(tokens, positions, &mut Cache::in_rows(positions, BATCH));
    let logprobs = model.logits(hidden.slice(0, ..tokens.dim(0) - 1)).log_softmax(1);
    let chosen = logprobs.take_along(1, tokens.slice(0, 1..).expand_dims(1)).squeeze(1);
    let counts = positions.slice(0, 1..).greater(0).convert::<f32>();
    -(chosen * counts).sum(..) / counts.sum(..).maximum(1)
}

/// The tokens and their positions. The padding is texts of one token, which count for nothing.
fn in_rows<'a>(texts: impl Iterator<Item = &'a Vec<u32>>, length: usize) -> [Tensor; 2] {
    let mut both = [vec![0; BATCH * length], vec![0; BATCH * length]];
    for (row, text) in texts.enumerate() {
        for (position, &token) in text.iter().enumerate() {
            both[0][row * length + position] = token as i32;
            both[1][row * length + position] = position as i32;
        }
    }
    both.map(Tensor::from)
}

/// Each gets the end token, so that the model learns to stop.
fn read_texts(path: &str, tokenizer: &Tokenizer, end: u32) -> Result<Vec<Vec<u32>>, BoxError> {
    let file = std::fs::read_to_string(path).map_err(|error| format!("{path}: {error}"))?;
    let lines = (1..).zip(file.trim_start_matches('\u{feff}').lines());
    let mut texts = Vec::new();
    for (number, line) in lines.filter(|(_, line)| !line.trim().is_empty()) {
        let bad = |why: &str| format!("{path}, line {number}: {why}");
        let record: Value = serde_json::from_str(line).map_err(|_| bad("it is not JSON"))?;
        let tokens = tokenizer.encode(record["text"].as_str().ok_or(bad("it has no \"text\""))?)?;
        if tokens.len() > LONGEST {
            return Err(bad(&format!("it has more than {LONGEST} tokens")).into());
        }
        texts.push([tokens, vec![end]].concat());
    }
    Ok(texts)
}
