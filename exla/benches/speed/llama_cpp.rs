//! llama.cpp's side: its own benchmark and its own command line, on the same weights and threads.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use exla::kernel::Threads;
use exla::nn::WeightFormat;
use serde::Deserialize;

use crate::report::Samples;

pub const NAME: &str = "llama.cpp";
/// With flash attention and without. Which is faster depends on the row.
const WAYS: [&str; 2] = ["llama.cpp without flash", "llama.cpp with flash"];

/// The folder with `build/bin` and the converted weights.
pub struct LlamaCpp(pub PathBuf);

/// What llama-bench times: a prompt, or new tokens after some that are in use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub struct Work {
    pub n_prompt: usize,
    pub n_gen: usize,
    pub n_depth: usize,
}

#[derive(Deserialize)]
struct Timed {
    #[serde(flatten)]
    work: Work,
    n_threads: usize,
    avg_ns: f64,
}

/// A line of llama-batched-bench, with its names.
#[derive(Deserialize)]
struct TimedBatch {
    pl: usize,
    tg: usize,
    n_threads_batch: usize,
    speed_tg: f64,
}

impl LlamaCpp {
    /// The microseconds for each token, in each of its ways. It warms up by itself first.
    pub fn time(&self, format: WeightFormat, work: Work) -> Result<Vec<(&'static str, f64)>> {
        let Work { n_prompt, n_gen, n_depth } = work;
        let options = format!("-p {n_prompt} -n {n_gen} -d {n_depth} -fa off,on -r 1 -o json");
        let mut command = self.command("llama-bench", format);
        let output = command.args(options.split(' ')).stderr(Stdio::null()).output()?;
        ensure!(output.status.success(), "{command:?} ended with {}", output.status);
        let ways: [Timed; 2] = serde_json::from_slice(&output.stdout)?;
        let as_asked = |way: &Timed| way.work == work && way.n_threads == Threads::all().count();
        ensure!(ways.iter().all(as_asked), "llama-bench timed something else than {work:?}");
        let each = ways.map(|way| way.avg_ns / 1e3 / (n_prompt + n_gen) as f64);
        Ok(WAYS.into_iter().zip(each).collect())
    }

    /// The same for each new token of several conversations, each with a prompt of its own.
    pub fn time_batched(
        &self,
        format: WeightFormat,
        conversations: usize,
        prompt: usize,
        tokens: usize,
    ) -> Result<Vec<(&'static str, f64)>> {
        let mut times = Vec::new();
        for (way, flash) in WAYS.into_iter().zip(["off", "on"]) {
            let context = 256 * conversations;
            let options = format!(
                "-c {context} -npp {prompt} -ntg {tokens} -npl {conversations} -fa {flash} --output-format jsonl"
            );
            let mut command = self.command("llama-batched-bench", format);
            let output = command.args(options.split(' ')).stderr(Stdio::null()).output()?;
            ensure!(output.status.success(), "{command:?} ended with {}", output.status);
            let timed: TimedBatch = serde_json::from_slice(&output.stdout)?;
            let asked = (conversations, tokens, Threads::all().count());
            ensure!(
                (timed.pl, timed.tg, timed.n_threads_batch) == asked,
                "{command:?} timed something else"
            );
            times.push((way, 1e6 / timed.speed_tg));
        }
        Ok(times)
    }

    /// A command that prints the likeliest tokens after a prompt.
    pub fn completion(&self, format: WeightFormat, prompt: &str, tokens: usize) -> Command {
        let options =
            format!("-n {tokens} -c 256 --temp 0 -no-cnv --no-warmup --no-display-prompt");
        let mut command = self.command("llama-completion", format);
        command.args(["-p", prompt]).args(options.split(' '));
        command
    }

    fn command(&self, program: &str, format: WeightFormat) -> Command {
        let mut command = Command::new(self.0.join("build/bin").join(program));
        command.arg("-m").arg(self.0.join(Path::new(&format.to_string()).with_extension("gguf")));
        command.arg("-t").arg(Threads::all().count().to_string());
        command
    }
}

/// Keeps llama.cpp's faster way only.
pub fn at_its_best(samples: Samples) -> Samples {
    crate::harness::at_its_best(samples, NAME, WAYS)
}
