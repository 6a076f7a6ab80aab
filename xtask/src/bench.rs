//! Prepares JAX, and starts the benchmark in `exla/benches/speed`.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::workspace;

#[derive(clap::Args)]
pub struct Options {
    /// Write the medians, in microseconds
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Leave JAX out
    #[arg(long)]
    no_jax: bool,
    /// Run only the rows with these names
    rows: Vec<String>,
}

pub fn run(options: &Options) -> Result<()> {
    let mut bench = Command::new(workspace::executable(
        &format!("build {} --bench speed", workspace::RELEASE),
        "speed",
    )?);
    bench.arg("--weights").arg(workspace::distilgpt2()?);
    if !options.no_jax {
        bench.arg("--python").arg(python_with_jax()?);
    }
    if let Some(path) = &options.json {
        bench.arg("--json").arg(path);
    }
    workspace::run(bench.args(&options.rows))
}

/// A virtual environment with the newest JAX that `python3` can take, unless `EXLA_PYTHON` names
/// an interpreter that has one.
pub fn python_with_jax() -> Result<PathBuf> {
    if let Some(python) = std::env::var_os("EXLA_PYTHON") {
        return Ok(python.into());
    }
    let folder = workspace::scratch("jax");
    let (python, finished) = (folder.join("bin/python"), folder.join("installed"));
    if !finished.exists() {
        workspace::run(Command::new("python3").args(["-m", "venv"]).arg(&folder))?;
        workspace::run(Command::new(&python).args([
            "-m",
            "pip",
            "install",
            "--quiet",
            "jax>=0.6,<=0.12.1",
            "safetensors",
            "absl-py",
        ]))?;
        std::fs::write(finished, "")?;
    }
    Ok(python)
}
