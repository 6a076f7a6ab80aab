//! `exla generate` and llama.cpp's command line as whole processes: the time to their first token,
//! and their peak memory. The weights are in the page cache.

use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::harness::{Bench, take_turns};
use crate::llama_cpp::{self, LlamaCpp};

const ROUNDS: usize = 9;
const PROMPT: &str = "The capital of France is";
const TOKENS: usize = 16;
const ANSWER: &str = " Paris";

#[derive(Serialize, Deserialize)]
struct Watched {
    first_output_ms: f64,
    peak_mb: f64,
    text: String,
}

/// With our programs in the disk cache.
pub fn start(bench: &mut Bench) -> Result<()> {
    let options = &bench.options;
    let (Some(exla), Some(folder), Some(built)) =
        (options.exla.clone(), options.llama.clone(), options.llama_cpp.clone())
    else {
        println!("skipped llama_start: it needs --exla, --llama and --llama-cpp");
        return Ok(());
    };
    let disk_cache = tempfile::tempdir()?;
    for format in ["BF16", "Q4_0"] {
        let peer = LlamaCpp::new(&built, "smol", format);
        let mut ours = generate(&exla, if format == "BF16" { &folder } else { &peer.file }, TOKENS);
        ours.args(["--prompt", PROMPT]);
        let commands = [("exla", ours), (llama_cpp::NAME, peer.completion(PROMPT, TOKENS))];
        let mut peaks = Vec::new();
        let mut first_word = None;
        let times = take_turns(ROUNDS, commands.len(), |turn| {
            let (name, command) = &commands[turn];
            let watched = watched(command, disk_cache.path())?;
            // That both begin alike shows that they have the same model. In Q4_0 it forgets Paris.
            let word = watched.text.split_whitespace().next().context("it printed no word")?;
            let expected = first_word.get_or_insert_with(|| word.to_owned());
            ensure!(word == expected, "{name} printed {:?}", watched.text);
            peaks.push((*name, watched.peak_mb));
            Ok(vec![(*name, watched.first_output_ms)])
        })?;
        bench
            .record_samples(&format!("first_token_ms_{format}"), times)
            .at_most(2.0, llama_cpp::NAME);
        // The first round filled the disk cache.
        bench.record(&format!("peak_mb_{format}"), peaks.split_off(commands.len()));
    }
    Ok(())
}

/// Sixteen prompts, with an empty disk cache.
pub fn many_prompts(bench: &mut Bench) -> Result<()> {
    let Some((exla, folder)) = bench.options.exla.clone().zip(bench.options.llama.clone()) else {
        println!("skipped llama_many_prompts: it needs --exla and --llama");
        return Ok(());
    };
    let run = |last_prompt: &str, tokens| {
        let scratch = tempfile::tempdir()?;
        let path = scratch.path().join("prompts.jsonl");
        std::fs::write(&path, format!("{PROMPT:?}\n").repeat(15) + &format!("{last_prompt:?}"))?;
        let watched =
            watched(generate(&exla, &folder, tokens).arg("--prompts").arg(path), scratch.path())?;
        let answers = Vec::from_iter(watched.text.lines());
        ensure!(answers.len() == 16 && answers[..15].iter().all(|it| it[1..].starts_with(ANSWER)));
        anyhow::Ok(watched)
    };
    let times = take_turns(3, 1, |_| {
        Ok(vec![("exla", run(PROMPT, 1)?.first_output_ms), ("allowance", 5e3)])
    })?;
    bench.record_samples("cold_first_token_ms", times).at_most(1.0, "allowance");
    // That is 1,081 tokens.
    let long_prompt = format!("{}one. {PROMPT}", "one two ".repeat(537));
    let peak = [("exla", run(&long_prompt, 20)?.peak_mb), ("allowance", 700.0)];
    bench.record("peak_mb_long_prompt", peak).at_most(1.0, "allowance");
    Ok(())
}

fn generate(exla: &Path, model: &Path, tokens: usize) -> Command {
    let mut command = Command::new(exla);
    command.args(["generate", &format!("--tokens={tokens}"), "--model"]).arg(model);
    command
}

fn watched(command: &Command, disk_cache: &Path) -> Result<Watched> {
    let mut watcher = Command::new(std::env::current_exe()?);
    watcher.arg("--watch").arg(command.get_program()).args(command.get_args());
    let output = watcher.env("EXLA_CACHE_DIR", disk_cache).output()?;
    serde_json::from_slice(&output.stdout).with_context(|| format!("{command:?} failed"))
}

/// Runs a command, and prints what it saw as JSON. A child's peak counts that of the process that
/// started it, so this is a small process of its own.
pub fn watch(words: &[String]) -> Result<()> {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let start = Instant::now();
    let mut child = command.spawn()?;
    let mut output = child.stdout.take().context("the output is piped")?;
    let mut text = vec![0];
    output.read_exact(&mut text)?;
    let first_output_ms = start.elapsed().as_secs_f64() * 1e3;
    output.read_to_end(&mut text)?;
    ensure!(child.wait()?.success());
    // SAFETY: zeros are a valid `rusage`, which the call only writes.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &raw mut usage);
        usage
    };
    let peak_mb = usage.ru_maxrss as f64 * 1024e-6;
    let watched = Watched { first_output_ms, peak_mb, text: String::from_utf8(text)? };
    println!("{}", serde_json::to_string(&watched)?);
    Ok(())
}
