//! llama.cpp's side: its own benchmarks and its own command line, on the same file and threads.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use exla::kernel::Threads;
use serde_json::Value;

pub const NAME: &str = "llama.cpp";

/// llama.cpp with one file.
pub struct LlamaCpp {
    pub file: PathBuf,
    programs: PathBuf,
    /// Whether flash attention is `on` or `off`. Which is faster depends on the work.
    faster_way: Option<&'static str>,
}

/// What is timed: a prompt, or new tokens after some that are in use.
#[derive(Clone, Copy)]
pub struct Work {
    pub prompt: usize,
    pub new_tokens: usize,
    pub depth: usize,
    pub conversations: usize,
}

impl Work {
    pub fn prompt(prompt: usize) -> Self {
        Self { prompt, ..Self::new_tokens(0) }
    }

    pub fn new_tokens(new_tokens: usize) -> Self {
        Self { prompt: 0, new_tokens, depth: 0, conversations: 1 }
    }
}

impl LlamaCpp {
    /// `folder` is where `cargo xtask bench` built it, and made the files.
    pub fn new(folder: &Path, model: &str, format: &str) -> Self {
        Self {
            file: folder.join(format!("{model}-{format}.gguf")),
            programs: folder.join("build/bin"),
            faster_way: None,
        }
    }

    /// The microseconds for each token. The first call tries both ways, and the others take the faster.
    pub fn time(&mut self, work: Work) -> Result<f64> {
        if let Some(way) = self.faster_way {
            return self.time_with(work, way);
        }
        let [with, without] = [self.time_with(work, "on")?, self.time_with(work, "off")?];
        self.faster_way = Some(if with < without { "on" } else { "off" });
        Ok(with.min(without))
    }

    fn time_with(&self, work: Work, flash: &str) -> Result<f64> {
        let Work { prompt, new_tokens, depth, conversations } = work;
        if conversations > 1 {
            let context = 256 * conversations;
            let options = format!(
                "-c {context} -npp {depth} -ntg {new_tokens} -npl {conversations} -fa {flash} --output-format jsonl"
            );
            let timed: Value =
                serde_json::from_str(&self.run("llama-batched-bench", &options)?[0])?;
            ensure!(timed["pl"] == conversations && timed["tg"] == new_tokens, "it timed {timed}");
            return Ok(1e6 / timed["speed_tg"].as_f64().context("it gives no speed")?);
        }
        // It warms up with a whole prompt, and with one new token. A short prompt does as well, and
        // saves half the time.
        let warm_up = if prompt > 0 { "--no-warmup -p 16," } else { "-p " };
        let options =
            format!("{warm_up}{prompt} -n {new_tokens} -d {depth} -fa {flash} -r 1 -o json");
        let all: Vec<Value> = serde_json::from_str(&self.run("llama-bench", &options)?[0])?;
        let timed = all.last().context("it timed nothing")?;
        ensure!(timed["n_prompt"] == prompt && timed["n_gen"] == new_tokens, "it timed {timed}");
        Ok(timed["avg_ns"].as_f64().context("it gives no time")?
            / 1e3
            / (prompt + new_tokens) as f64)
    }

    pub fn perplexity(&self, text: &str) -> Result<f64> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, text)?;
        let printed =
            self.run("llama-perplexity", &format!("-c 512 -f {}", file.path().display()))?.concat();
        let (_, estimate) = printed.rsplit_once("PPL = ").context("it gives no perplexity")?;
        Ok(estimate.split(' ').next().unwrap_or_default().parse()?)
    }

    /// A command that prints the likeliest tokens after a prompt.
    pub fn completion(&self, prompt: &str, tokens: usize) -> Command {
        let options =
            format!("-n {tokens} -c 256 --temp 0 -no-cnv --no-warmup --no-display-prompt");
        let mut command = self.command("llama-completion", &options);
        command.args(["-p", prompt]);
        command
    }

    /// What it prints on standard output, and on standard error.
    fn run(&self, program: &str, options: &str) -> Result<[String; 2]> {
        let mut command = self.command(program, options);
        let output = command.output()?;
        ensure!(output.status.success(), "{command:?} ended with {}", output.status);
        Ok([output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into()))
    }

    pub fn command(&self, program: &str, options: &str) -> Command {
        let mut command = Command::new(self.programs.join(program));
        command.arg("-m").arg(&self.file).arg("-t").arg(Threads::all().count().to_string());
        command.args(options.split(' '));
        command
    }
}
