//! `exla chat`: a conversation in the terminal. Nothing of it is written to disk.

use std::io::IsTerminal;

use anyhow::{Context, Result};
use exla_models::engine::Finish;
use exla_models::{Error, Message, Sampling, TextModel};
use rustyline::error::ReadlineError;
use rustyline::history::DefaultHistory;
use rustyline::{Config, DefaultEditor};

use super::{load, print};
use crate::args::{Backend, Chat};
use crate::{interrupt, report};

const HELP: &str =
    "Ctrl-C stops an answer, /clear forgets the conversation, and Ctrl-D or /exit ends it.";

pub fn chat(backend: &Backend, options: &Chat) -> Result<()> {
    let sampling = options.decoder.sampling(options.tokens, options.seed)?;
    let model =
        load::text_model(backend, &options.model, &options.decoder, 1, &Default::default())?;
    let start = Vec::from_iter(options.system.iter().map(Message::system));
    // A model that cannot chat says so before anything has been typed.
    model.chat_prompt(&[&start[..], &[Message::user("Hello")]].concat())?;

    let is_terminal = std::io::stdin().is_terminal();
    if is_terminal {
        report::line(format_args!("{HELP}"));
    }
    let mut history = DefaultHistory::new();
    let mut messages = start.clone();
    loop {
        let line = match read_line(if is_terminal { "> " } else { "" }, &mut history) {
            Ok(line) => line,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(ReadlineError::Interrupted) => "/help".into(),
            Err(error) => return Err(error).context("cannot read standard input"),
        };
        match line.trim_start_matches('\u{feff}').trim() {
            "" => {}
            "/exit" => return Ok(()),
            "/help" => report::line(format_args!("{HELP}")),
            "/clear" => messages.clone_from(&start),
            text => {
                messages.push(Message::user(text));
                match answer(&model, &messages, &sampling, options.tokens.is_some()) {
                    Ok(answer) => messages.push(Message::assistant(answer)),
                    // At a terminal, a refused message costs nothing but itself.
                    Err(error) if is_terminal && is_refusal(&error) => {
                        messages.pop();
                        report::line(format_args!(
                            "error: {error:#}; /clear forgets the conversation"
                        ));
                    }
                    Err(error) => return Err(error),
                }
            }
        }
    }
}

/// Each line has an editor of its own, since an editor takes over Ctrl-C for as long as it lives.
fn read_line(prompt: &str, history: &mut DefaultHistory) -> rustyline::Result<String> {
    let config = Config::builder().auto_add_history(true).build();
    let mut editor = DefaultEditor::with_history(config, std::mem::take(history))?;
    let line = editor.readline(prompt);
    std::mem::swap(history, editor.history_mut());
    line
}

fn answer(
    model: &TextModel,
    messages: &[Message],
    sampling: &Sampling,
    has_limit: bool,
) -> Result<String> {
    let mut answer = model.chat(messages, sampling.clone())?;
    let canceller = answer.canceller();
    let _diversion = interrupt::divert(move || canceller.cancel());
    let text = print::stream(&mut answer)?;
    print::now("\n")?;
    if answer.finish() == Some(Finish::Length) && !has_limit {
        report::line(format_args!("warning: the answer was cut off, since the context is full"));
    }
    Ok(text)
}

fn is_refusal(error: &anyhow::Error) -> bool {
    matches!(
        error.downcast_ref(),
        Some(Error::Request(_) | Error::Overrun { .. } | Error::Oversize { .. })
    )
}
