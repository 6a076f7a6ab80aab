//! Runs cases from outside the project through the command line.
//!
//! A case is a folder with `program.mlir` or `program.mlirbc`, `inputs.npz` and `expected.npz`, or
//! with `step.mlir`, `in.jsonl` and `out.jsonl`, and perhaps `state.npz`, `const.npz`,
//! `final_state.npz` and `hooks.jsonl`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use exla::Scalar;
use exla::files::TensorFile;
use serde_json::Value;

const TOLERANCE: f64 = 1e-4;
const TOLERANCE_OF_16_BITS: f64 = 3e-2;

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
        let threads: Vec<_> = options.plugins.iter().map(PathBuf::as_path).map(start).collect();
        threads.into_iter().map(|thread| thread.join().expect("no check panics")).sum()
    });
    let passed = cases.len() * options.plugins.len() - failed;
    println!("conformance: {passed} passed, {failed} failed");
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

fn check_program(command: &mut Command, case: &Path, scratch: &Path) -> Result<()> {
    let program = Some(case.join("program.mlirbc"))
        .filter(|path| path.exists())
        .unwrap_or(case.join("program.mlir"));
    let output = scratch.join("output.npz");
    quietly(
        command
            .arg("run")
            .arg(program)
            .arg("--input")
            .arg(case.join("inputs.npz"))
            .arg("--output")
            .arg(&output),
    )?;
    compare_tensors(&case.join("expected.npz"), &output)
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
        compare_tensors(&case.join("final_state.npz"), &state)?;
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

fn compare_tensors(expected: &Path, found: &Path) -> Result<()> {
    let mut expected = TensorFile::open(expected)?;
    let mut found = TensorFile::open(found)?;
    let keys: Vec<String> = expected.keys().map(String::from).collect();
    ensure!(found.keys().eq(keys.iter().map(String::as_str)), "the keys differ from {keys:?}");
    for key in keys {
        let expected = expected.read(&key)?;
        let found = found.read(&key)?;
        let tolerance =
            if expected.spec().element().size() <= 2 { TOLERANCE_OF_16_BITS } else { TOLERANCE };
        let agree = |pair| match pair {
            (Scalar::Float(a), Scalar::Float(b)) => close(a, b, tolerance),
            (Scalar::Complex(a), Scalar::Complex(b)) => {
                (a - b).norm() <= tolerance * (1.0 + a.norm())
                    || close(a.re, b.re, tolerance) && close(a.im, b.im, tolerance)
            }
            (a, b) => a == b,
        };
        let same =
            expected.spec() == found.spec() && expected.scalars().zip(found.scalars()).all(agree);
        ensure!(same, "{key}: expected {expected:?}, got {found:?}");
    }
    Ok(())
}

fn compare_lines(expected: &Path, found: &str) -> Result<()> {
    let parse =
        |text: &str| text.lines().map(serde_json::from_str::<Value>).collect::<Result<Value, _>>();
    let wanted = parse(&fs::read_to_string(expected)?)?;
    let found = parse(found)?;
    ensure!(alike(&wanted, &found), "{}: expected {wanted}, got {found}", expected.display());
    Ok(())
}

fn alike(expected: &Value, found: &Value) -> bool {
    match (expected, found) {
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| alike(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| alike(a, b))
        }
        (Value::Number(a), Value::Number(b)) if a.is_f64() => {
            a.as_f64().zip(b.as_f64()).is_some_and(|(a, b)| close(a, b, TOLERANCE))
        }
        _ => expected == found,
    }
}

fn close(expected: f64, found: f64, tolerance: f64) -> bool {
    let near =
        expected.is_finite() && (expected - found).abs() <= tolerance * (1.0 + expected.abs());
    near || expected == found || (expected.is_nan() && found.is_nan())
}
