//! `/v1/completions`: continues texts, or lists of tokens.

use exla::http::Admission;
use serde_json::{Map, Value, json};

use super::answer::{Answer, Format, logprob};
use super::choice::Delta;
use super::fields::Fields;
use super::language_model::LanguageModel;
use super::routes::Accepted;
use super::settings::{HARMLESS, Settings};
use super::{Refusal, Served};
use crate::Prompt;
use crate::engine::Logprobs;
use crate::text::Utf8Stream;

/// As OpenAI has it.
const DEFAULT_TOKENS: usize = 16;

enum Given {
    Text(String),
    Tokens(Vec<u32>),
}

struct Completions {
    has_logprobs: bool,
    choices: Vec<Progress>,
}

/// How far one choice has been written.
#[derive(Default)]
struct Progress {
    /// The prompt and its first token, until they have been echoed.
    echo: Option<(String, u32)>,
    /// The characters so far, counted from the prompt's first.
    offset: usize,
    characters: Utf8Stream,
}

pub(super) fn accept(
    model: Served,
    mut fields: Fields,
    admission: &mut Admission,
) -> Result<Accepted, Refusal> {
    let Served::Text(model) = model else { return Err(model.misused()) };
    let given = prompts(&mut fields)?;
    let mut settings = Settings::take(&mut fields, &model)?;
    let echoes = fields.flag("echo")?;
    let sampling = &mut settings.sampling;
    sampling.max_tokens.get_or_insert(DEFAULT_TOKENS);
    sampling.logprobs = fields.optional("logprobs")?;
    sampling.scores_prompt = echoes && sampling.logprobs.is_some();
    fields.only("best_of", settings.n)?;
    fields.only("suffix", "")?;
    fields.finish(&HARMLESS)?;
    model.check_count(given.len().saturating_mul(settings.n))?;

    let mut prompts = Vec::new();
    let mut choices = Vec::new();
    for one in given {
        let (prompt, text) = match one {
            Given::Text(text) => (model.model.prompt(&text)?, Some(text)),
            Given::Tokens(tokens) => (Prompt { tokens, is_chat: false }, None),
        };
        model.model.engine().check(&prompt.tokens, &settings.sampling)?;
        let text = text.unwrap_or_else(|| decode(&model, &prompt.tokens));
        admission.charge(8 * prompt.tokens.len() + 3 * text.len() * settings.n)?;
        choices.extend((0..settings.n).map(|_| match echoes {
            true => {
                Progress { echo: Some((text.clone(), prompt.tokens[0])), ..Progress::default() }
            }
            false => Progress { offset: text.chars().count(), ..Progress::default() },
        }));
        prompts.push(prompt);
    }
    let format = Completions { has_logprobs: settings.sampling.logprobs.is_some(), choices };
    Answer::start(model, &prompts, settings, None, format, admission).map(Accepted::Text)
}

/// A text, a list of tokens, or a list of either.
fn prompts(fields: &mut Fields) -> Result<Vec<Given>, Refusal> {
    let several = match fields.required("prompt")? {
        Value::Array(several) if several.first().is_some_and(|it| !it.is_number()) => several,
        one => vec![one],
    };
    let given = |prompt| match prompt {
        Value::String(text) => Ok(Given::Text(text)),
        other => serde_json::from_value(other).map(Given::Tokens).map_err(|error| {
            fields.invalid("prompt", format_args!("each must be a text or token ids: {error}"))
        }),
    };
    several.into_iter().map(given).collect()
}

fn decode(model: &LanguageModel, tokens: &[u32]) -> String {
    let bytes = tokens.iter().flat_map(|&token| model.model.tokenizer().bytes(token));
    String::from_utf8_lossy(&Vec::from_iter(bytes)).into()
}

impl Format for Completions {
    fn names(&self) -> [&'static str; 2] {
        ["cmpl", "text_completion"]
    }

    fn choice(&mut self, model: &LanguageModel, index: usize, delta: Delta) -> Value {
        let progress = &mut self.choices[index];
        let (echo, first_token) = progress.echo.take().unzip();
        let echo = echo.unwrap_or_default();
        let mut logprobs = Value::Null;
        if self.has_logprobs {
            // Nothing stands before a prompt's first token, so it has no probability.
            let first = first_token.map(|token| (token, None, true));
            let rest = delta.tokens.iter().map(|it| (it.id, it.logprobs.as_ref(), it.is_in_prompt));
            logprobs = progress.logprobs(model, first.into_iter().chain(rest), &echo);
        }
        json!({
            "index": index,
            "text": echo + &delta.text,
            "logprobs": logprobs,
            "finish_reason": delta.finish,
        })
    }
}

impl Progress {
    /// Each token comes with whether it is in the prompt, whose text is `echo`.
    fn logprobs<'a>(
        &mut self,
        model: &LanguageModel,
        tokens: impl Iterator<Item = (u32, Option<&'a Logprobs>, bool)>,
        mut echo: &str,
    ) -> Value {
        let [mut spellings, mut own, mut likeliest, mut offsets] =
            [const { Vec::<Value>::new() }; 4];
        for (token, logprobs, is_in_prompt) in tokens {
            let spelling = model.spell(token);
            offsets.push(self.offset.into());
            let text = self.characters.push(&model.model.tokenizer().bytes(token));
            self.offset += match is_in_prompt {
                true => skip_any(&mut echo, [&spelling, &text, text.trim_start()]),
                false => text.chars().count(),
            };
            own.push(logprobs.map(|it| logprob(it.own)).into());
            likeliest.push(logprobs.map(|it| alternatives(model, token, it)).into());
            spellings.push(spelling.into());
        }
        json!({ "tokens": spellings, "token_logprobs": own, "top_logprobs": likeliest, "text_offset": offsets })
    }
}

/// Skips the first of these that the text begins with, and gives its characters. A tokenizer may add
/// a token or a space that the text lacks, and a control token may be spelt out in it.
fn skip_any(text: &mut &str, starts: [&str; 3]) -> usize {
    let start = starts.into_iter().find(|start| text.starts_with(start)).unwrap_or_default();
    *text = &text[start.len()..];
    start.chars().count()
}

/// The likeliest, and the token itself. Of two that are spelt alike, the likelier counts.
fn alternatives(model: &LanguageModel, token: u32, logprobs: &Logprobs) -> Map<String, Value> {
    let mut all = Map::new();
    for &(token, value) in logprobs.likeliest.iter().chain(&[(token, logprobs.own)]) {
        all.entry(model.spell(token)).or_insert(logprob(value));
    }
    all
}
