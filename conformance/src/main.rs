//! Runs cases from outside the project through the command line, and inside a trace.
//!
//! A case is a folder with `program.mlir` or `program.mlirbc`, `inputs.npz` and `expected.npz`, or
//! with `step.mlir`, `in.jsonl` and `out.jsonl`, and perhaps `state.npz`, `const.npz`,
//! `final_state.npz` and `hooks.jsonl`. A program may also have `cotangents.npz`, one for each result,
//! and `gradients.npz`, one for each argument of floats. `second_gradients.npz` has those of their sum.

mod compare;
mod traced;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Parser;

use self::compare::{compare_files, compare_lines};

#[derive(Parser)]
struct Options {
    /// The command to run them with
    #[arg(long)]
    exla: PathBuf,
    /// A plugin to run each on
    #[arg(long = "plugin", required = true)]
    plugins: Vec<PathBuf>,
    /// The model.safetensors for the case of that name
    #[arg(long)]
    distilgpt2: Option<PathBuf>,
    folder: PathBuf,
}

fn main() -> Result<()> {
    let options = &Options::parse();
    let folder = &options.folder;
    let mut cases = Vec::new();
    find(folder, &mut cases).with_context(|| folder.display().to_string())?;
    cases.sort();
    ensure!(!cases.is_empty(), "there are no cases in {}", folder.display());

    let cases = &cases;
    let failed: usize = std::thread::scope(|scope| {
        let start = |plugin| scope.spawn(move || failures(options, plugin, cases));
        let mut threads: Vec<_> = options.plugins.iter().map(PathBuf::as_path).map(start).collect();
        threads.push(scope.spawn(|| traced::failures(cases, options.distilgpt2.as_deref())));
        threads.into_iter().map(|thread| thread.join().expect("no check panics")).sum()
    });
    let ways = options.plugins.len() + 1;
    println!("conformance: {} cases in {ways} ways, {failed} failed", cases.len());
    ensure!(failed == 0, "some cases failed");
    Ok(())
}

/// Prints each case that fails on this plugin, and counts them.
fn failures(options: &Options, plugin: &Path, cases: &[PathBuf]) -> usize {
    let mut count = 0;
    for case in cases {
        if let Err(error) = check(options, plugin, case) {
            println!("FAILED {} on {}: {error:#}", case.display(), plugin.display());
            count += 1;
        }
    }
    count
}

fn check(options: &Options, plugin: &Path, case: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let mut command = Command::new(&options.exla);
    command.env("EXLA_CACHE_DIR", scratch.path().join("cache")).arg("--plugin").arg(plugin);
    if !case.join("step.mlir").exists() {
        return check_program(&mut command, case, scratch.path());
    }
    let weights = options.distilgpt2.as_deref().filter(|_| case.ends_with("distilgpt2"));
    check_stream(&mut command, case, weights, scratch.path())
}

fn find(folder: &Path, cases: &mut Vec<PathBuf>) -> Result<()> {
    if ["expected.npz", "step.mlir"].iter().any(|name| folder.join(name).exists()) {
        cases.push(folder.into());
    }
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            find(&path, cases)?;
        }
    }
    Ok(())
}

fn program_in(case: &Path) -> PathBuf {
    let bytecode = case.join("program.mlirbc");
    if bytecode.exists() { bytecode } else { case.join("program.mlir") }
}

fn check_program(command: &mut Command, case: &Path, scratch: &Path) -> Result<()> {
    let output = scratch.join("output.npz");
    quietly(
        command
            .arg("run")
            .arg(program_in(case))
            .arg("--input")
            .arg(case.join("inputs.npz"))
            .arg("--output")
            .arg(&output),
    )?;
    compare_files(&case.join("expected.npz"), &output)
}

fn check_stream(
    command: &mut Command,
    case: &Path,
    weights: Option<&Path>,
    scratch: &Path,
) -> Result<()> {
    let state = scratch.join("state.npz");
    let hooks = scratch.join("hooks.jsonl");
    command
        .arg("stream")
        .arg(case.join("step.mlir"))
        .arg("--save-state")
        .arg(&state)
        .arg("--hooks")
        .arg(&hooks);
    for (flag, name) in [("--state", "state.npz"), ("--const", "const.npz")] {
        if case.join(name).exists() {
            command.arg(flag).arg(case.join(name));
        }
    }
    if let Some(weights) = weights {
        command.arg("--const").arg(weights);
    }
    let printed = quietly(command.stdin(File::open(case.join("in.jsonl"))?))?;
    compare_lines(&case.join("out.jsonl"), &printed)?;
    if case.join("hooks.jsonl").exists() {
        compare_lines(&case.join("hooks.jsonl"), &fs::read_to_string(hooks)?)?;
    }
    if case.join("final_state.npz").exists() {
        compare_files(&case.join("final_state.npz"), &state)?;
    }
    Ok(())
}

/// The standard output of a command that must succeed and leave standard error empty.
fn quietly(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    ensure!(
        output.status.success() && output.stderr.is_empty(),
        "{}: {}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}
