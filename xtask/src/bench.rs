//! Prepares the peers and the models, and starts the benchmark in `exla/benches/speed`.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::{llama_cpp, models, python, workspace};

#[derive(clap::Args)]
pub struct Options {
    /// Write the medians and the quartiles
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Leave JAX out
    #[arg(long)]
    no_jax: bool,
    /// Leave llama.cpp out
    #[arg(long)]
    no_llama_cpp: bool,
    /// Leave MiniLM, onnxruntime and PyTorch out, which need micromamba
    #[arg(long)]
    no_minilm: bool,
    /// Also time a sum over two processes, with the MPICH on the PATH
    #[arg(long)]
    mpi: bool,
    /// Run only the rows with these names
    rows: Vec<String>,
}

pub fn run(options: &Options) -> Result<()> {
    let with_mpi = if options.mpi { ",exla/mpi" } else { "" };
    let build = format!("build {}{with_mpi} --bin exla --bench speed", workspace::RELEASE);
    let mut bench = Command::new(workspace::executable(&build, "speed")?);
    bench.arg("--exla").arg(workspace::executable(&build, "exla")?);
    bench.envs(options.mpi.then(crate::mpi::libraries).transpose()?);
    bench.arg("--weights").arg(models::distilgpt2()?);
    let wants =
        |part| options.rows.is_empty() || options.rows.iter().any(|row| row.contains::<&str>(part));
    if wants("minilm") && !options.no_minilm {
        let python = python::environment()?.join("python");
        bench.arg("--minilm").arg(models::minilm(&python)?).arg("--onnx-python").arg(python);
    }
    if ["smol_shape", "gpu_", "vision", "lora"].into_iter().any(wants) && !options.no_minilm {
        bench.arg("--torch-python").arg(python::environment()?.join("python"));
    }
    if wants("llama") {
        let model = models::smollm2()?;
        if !options.no_llama_cpp {
            bench.arg("--llama-cpp").arg(llama_cpp::prepare(&model)?);
        }
        bench.arg("--llama").arg(model);
    }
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
    let packages = ["jax>=0.6,<=0.12.1", "safetensors", "absl-py"];
    Ok(workspace::virtual_environment(&workspace::scratch("jax"), &packages)?.join("python"))
}
