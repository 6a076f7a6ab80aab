//! `exla generate`: continues one prompt, or a file of them.

use std::io::IsTerminal;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use exla_models::{Message, Prompt, Sampling, TextModel};

use super::{load, print};
use crate::args::{Backend, Generate};
use crate::profile::Profiling;
use crate::report;

/// A prompt as the user gave it.
struct Given {
    text: String,
    /// Where in which file it stands, for errors.
    place: Option<String>,
}

pub fn generate(backend: &Backend, options: &Generate) -> Result<()> {
    let sampling = options.decoder.sampling(Some(options.tokens), Some(options.seed))?;
    let given = match (&options.prompt, &options.prompts) {
        (_, Some(path)) => read_prompts(path)?,
        (text, None) => vec![Given { text: text.clone().unwrap_or_default(), place: None }],
    };
    if let Some(empty) = given.iter().find(|prompt| prompt.text.is_empty()) {
        return empty
            .explain(Err(anyhow!("the prompt is empty; the model needs a token to go on from")));
    }
    let profiling =
        Profiling::new(options.profile.as_deref(), &[("--prompts", options.prompts.as_slice())])?;
    let model = load::text_model(
        backend,
        &options.model,
        &options.decoder,
        options.slots.get(),
        &profiling,
    )?;
    let mut requests = Vec::new();
    for prompt in given {
        requests.push((
            prompt.explain(encode(&model, &prompt.text, options.chat, &sampling))?,
            sampling.clone(),
        ));
    }

    let start = Instant::now();
    let mut made = 0;
    for mut answer in model.generate_all(requests)? {
        if options.prompts.is_some() {
            print::now(&format!("{}\n", serde_json::Value::from(answer.text()?)))?;
        } else {
            print::stream(&mut answer)?;
        }
        made += answer.usage().new_tokens;
    }
    if options.prompt.is_some()
        && (std::io::stdout().is_terminal() || std::io::stderr().is_terminal())
    {
        report::line(format_args!(""));
    }
    // The prompts and the first tokens count only if there is nothing else to go by.
    let stats = model.engine().stats();
    let (tokens, time) = match stats.decoded_tokens {
        0 => (made, start.elapsed()),
        decoded => (decoded, stats.decoding_time),
    };
    let speed = if made == 0 { 0.0 } else { tokens as f64 / time.as_secs_f64() };
    report::line(format_args!("{made} tokens, {speed:.1} tokens per second"));
    profiling.finish()
}

fn encode(model: &TextModel, text: &str, is_chat: bool, sampling: &Sampling) -> Result<Prompt> {
    let prompt =
        if is_chat { model.chat_prompt(&[Message::user(text)])? } else { model.prompt(text)? };
    model.engine().check(&prompt.tokens, sampling)?;
    Ok(prompt)
}

/// Those of a file that has one JSON string on each line.
fn read_prompts(path: &Path) -> Result<Vec<Given>> {
    let file =
        std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    let mut prompts = Vec::new();
    // Some editors begin a file with a byte order mark.
    for (number, line) in (1..).zip(file.trim_start_matches('\u{feff}').lines()) {
        if line.trim().is_empty() {
            continue;
        }
        let place = format!("line {number} of {}", path.display());
        let text = serde_json::from_str(line)
            .with_context(|| format!("{place} must be one JSON string, in double quotes"))?;
        prompts.push(Given { text, place: Some(place) });
    }
    Ok(prompts)
}

impl Given {
    /// Says which prompt an error is about.
    fn explain<T>(&self, outcome: Result<T>) -> Result<T> {
        match &self.place {
            Some(place) => outcome.with_context(|| place.clone()),
            None => outcome,
        }
    }
}
