//! The models that the benchmark needs, and the comparison with transformers.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::workspace;

/// The folder of distilgpt2, fetched on first use.
pub fn distilgpt2() -> Result<PathBuf> {
    fetch("distilbert/distilgpt2", &["config.json", "model.safetensors"])
}

/// The folder of SmolLM2-135M-Instruct, fetched on first use.
pub fn smollm2() -> Result<PathBuf> {
    let files = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"];
    fetch("HuggingFaceTB/SmolLM2-135M-Instruct", &files)
}

const MINILM_FILES: [&str; 5] =
    ["config.json", "model.safetensors", "tokenizer.json", "modules.json", "1_Pooling/config.json"];

/// The folder of MiniLM, fetched on first use.
pub fn minilm_weights() -> Result<PathBuf> {
    fetch("sentence-transformers/all-MiniLM-L6-v2", &MINILM_FILES)
}

/// A folder with those files, the manual's exports of them, and the hub's `model.onnx`.
pub fn minilm(python: &Path) -> Result<PathBuf> {
    let weights = minilm_weights()?;
    let onnx = fetch("Xenova/all-MiniLM-L6-v2", &["onnx/model.onnx"])?;
    let folder = workspace::scratch("minilm");
    fs::create_dir_all(folder.join("1_Pooling"))?;
    fs::copy(onnx.join("onnx/model.onnx"), folder.join("model.onnx"))?;
    for name in MINILM_FILES {
        fs::copy(weights.join(name), folder.join(name))?;
    }
    let script = workspace::root().join("python/examples/export_minilm.py");
    workspace::run(Command::new(python).arg(script).current_dir(workspace::scratch("")))?;
    Ok(folder)
}

/// With `all`, more and larger models come from the hub.
pub fn compare(python: Option<PathBuf>, all: bool) -> Result<()> {
    let reference = tempfile::tempdir()?;
    write_reference(python, reference.path(), if all { "all" } else { "usual" })?;
    let tests = |filter: &str| {
        let features = workspace::FEATURES;
        let arguments = format!("test {features} --test models -- --ignored --nocapture {filter}");
        let mut tests = workspace::cargo(&arguments);
        tests.env("EXLA_TEST_REFERENCE", reference.path()).envs([workspace::QUIET_PLUGINS]);
        tests
    };
    workspace::run(&mut tests("reference::"))?;
    // The decoders take minutes in the emulator, and the usual rehearsal has smaller ones.
    let rehearsed = if all { "_in_bf16_" } else { "encoders_in_bf16_" };
    workspace::run(tests(rehearsed).env("EXLA_TEST_PASS", "rehearsal"))
}

/// Saves small models in a folder, with what Python's libraries make of them. The script has the extents.
pub fn write_reference(python: Option<PathBuf>, folder: &Path, extent: &str) -> Result<()> {
    let python = match python {
        Some(given) => given,
        None => crate::python::environment()?.join("python"),
    };
    let script = workspace::root().join("exla-models/tests/reference/main.py");
    fs::create_dir_all(folder)?;
    workspace::run(Command::new(python).arg(script).arg(folder).arg(extent))
}

fn fetch(model: &str, files: &[&str]) -> Result<PathBuf> {
    let folder = workspace::scratch(model);
    fs::create_dir_all(&folder)?;
    let hub = std::env::var("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
    let partial = folder.join("partial");
    for name in files.iter().filter(|name| !folder.join(name).exists()) {
        let url = format!("{hub}/{model}/resolve/main/{name}");
        workspace::run(
            Command::new("curl")
                .args(["--fail", "--silent", "--show-error", "--location", &url, "--output"])
                .arg(&partial),
        )?;
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(&folder))?;
        fs::rename(&partial, path)?;
    }
    Ok(folder)
}
