//! `exla embed`: a JSON vector for each line of text. Lines that are waiting go in together.

use std::io::{self, BufRead, BufWriter, Read, Write};

use anyhow::{Context, Result, anyhow, ensure};
use crossbeam::channel;
use exla_models::{Embedder, Error};

use super::load;
use crate::args::{Backend, Embed};
use crate::load::client_with_devices;
use crate::report;

const LINES_AT_ONCE: usize = 1024;
const LONGEST_LINE: usize = 1 << 20;

pub fn embed(backend: &Backend, options: &Embed) -> Result<()> {
    let (sender, lines) = channel::bounded(LINES_AT_ONCE);
    std::thread::spawn(move || {
        let mut input = io::stdin().lock();
        while let Some(line) = read_line(&mut input).transpose() {
            let is_last = line.is_err();
            if sender.send(line).is_err() || is_last {
                return;
            }
        }
    });
    let client = client_with_devices(backend, 1)?;
    let model = Embedder::load(
        &client,
        &options.model,
        &load::options(options.weights).truncate(options.truncate),
    )?;

    let mut done = 0;
    while let Ok(first) = lines.recv() {
        let mut texts = Vec::new();
        let mut failure = None;
        for line in [first].into_iter().chain(lines.try_iter()).take(LINES_AT_ONCE) {
            match line {
                Ok(text) => texts.push(text),
                Err(error) => failure = Some(error),
            }
        }
        // The lines before a bad one still get their vectors.
        let vectors = match model.embed(&texts) {
            Err(error @ Error::TooLong { index, .. }) => {
                failure = Some(anyhow!("{error}; --truncate cuts it"));
                model.embed(&texts[..index])?
            }
            other => other?,
        };
        print(&vectors).map_err(report::output_failed)?;
        done += vectors.len();
        if let Some(failure) = failure {
            return Err(failure.context(format!("line {}", done + 1)));
        }
    }
    Ok(())
}

/// Without its end, and without the byte order mark that some editors begin a file with.
fn read_line(input: &mut impl BufRead) -> Result<Option<String>> {
    let mut line = Vec::new();
    input
        .take(LONGEST_LINE as u64 + 1)
        .read_until(b'\n', &mut line)
        .context("cannot read standard input")?;
    ensure!(line.len() <= LONGEST_LINE, "it has more than {LONGEST_LINE} bytes");
    let text = str::from_utf8(&line).context("it is not UTF-8")?;
    let text = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
    ensure!(
        !text.contains('\r'),
        "it has a carriage return inside, so it could be one text or several; end lines with line feeds"
    );
    Ok((!line.is_empty()).then(|| text.into()))
}

fn print(vectors: &[Vec<f32>]) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    for vector in vectors {
        serde_json::to_writer(&mut out, vector)?;
        out.write_all(b"\n")?;
    }
    out.flush()
}
