//! Continues a prompt with GPT-2. The attention cache is the accumulator of one stream.
//!
//! ```sh
//! cargo run --release --example generate -- --prompt "The meaning of life is" --tokens 20
//! ```

mod gpt2;
mod hub;

use std::io::{IsTerminal, Write};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use exla::prelude::*;
use tokenizers::Tokenizer;

use crate::gpt2::{Cache, Config, Gpt2};

#[derive(Parser)]
struct Options {
    /// A model of the GPT-2 family on huggingface.co, or a folder with its config.json,
    /// model.safetensors and tokenizer.json
    #[arg(long, default_value = "distilbert/distilgpt2")]
    model: String,
    #[arg(long, allow_hyphen_values = true)]
    prompt: String,
    /// The most tokens to add
    #[arg(long, default_value_t = 20)]
    tokens: usize,
    /// 0 takes the likeliest token; higher values sample more freely
    #[arg(long, default_value_t = 0.0, allow_negative_numbers = true)]
    temperature: f64,
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

fn main() -> ExitCode {
    generate(&Options::parse()).map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn generate(options: &Options) -> Result<()> {
    ensure!(
        options.temperature >= 0.0 && options.temperature.is_finite(),
        "the temperature must be 0 or more"
    );
    ensure!(
        !options.prompt.is_empty(),
        "the prompt is empty; the model needs a token to go on from"
    );
    let file = |name| {
        hub::file(&options.model, name)
            .with_context(|| format!("cannot get {name} of {}", options.model))
    };
    let config: Config = serde_json::from_slice(&std::fs::read(file("config.json")?)?)
        .context("config.json is not that of a GPT-2")?;
    let tokenizer = Tokenizer::from_file(file("tokenizer.json")?).map_err(anyhow::Error::msg)?;
    let model = Gpt2::load(&file("model.safetensors")?)?;
    let prompt = tokenizer.encode(options.prompt.as_str(), false).map_err(anyhow::Error::msg)?;
    let (length, context) = (prompt.len().saturating_add(options.tokens), model.context());
    ensure!(
        length <= context,
        "the prompt's {} tokens and {} more overrun the model's context of {context}",
        prompt.len(),
        options.tokens
    );

    let step = |token: Expr, (cache, key): (Cache<Expr>, Expr), model: Gpt2<Expr>| {
        let (logits, cache) = model.decode(&config, token, cache);
        let [key, draw] = random::split(key);
        let next = match options.temperature {
            0.0 => logits.argmax(0),
            temperature => random::categorical(draw, (logits - logits.max(0)) / temperature),
        };
        (next, (cache, key))
    };
    let state = (model.empty_cache(&config, length)?, random::key(options.seed));
    let mut stream = Client::from_env()?
        .step(step, Typespec::scalar::<i32>(), &state, &model)?
        .open(state, model)?;
    let mut next_after = |token: u32| -> Result<u32> {
        stream.send(token as i32)?;
        Ok(stream.recv()?.scalar::<i32>()? as u32)
    };

    let (&last, earlier) = prompt.get_ids().split_last().context("the prompt has no tokens")?;
    earlier.iter().try_for_each(|&token| next_after(token).map(drop))?;
    let (start, end_of_text) = (Instant::now(), tokenizer.token_to_id("<|endoftext|>"));
    let (mut text, mut out, mut token, mut made) =
        (tokenizer.decode_stream(true), std::io::stdout(), last, 0);
    while made < options.tokens && (made == 0 || Some(token) != end_of_text) {
        token = next_after(token)?;
        made += 1;
        // A character may take several tokens, and is printed when it is whole.
        out.write_all(
            text.step(token).map_err(anyhow::Error::msg)?.unwrap_or_default().as_bytes(),
        )?;
        out.flush()?;
    }
    let line_break = if out.is_terminal() || std::io::stderr().is_terminal() { "\n" } else { "" };
    eprintln!(
        "{line_break}{made} tokens, {:.1} tokens per second",
        made as f64 / start.elapsed().as_secs_f64()
    );
    Ok(())
}
