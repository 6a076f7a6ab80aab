//! The Python that has PyTorch, the export helper and the servers' clients, and the checks that need it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::workspace::{self, LENIENT_PIP, run};

/// From conda-forge, because PyPI's PyTorch would bring gigabytes of NVIDIA's libraries.
const FROM_CONDA: [&str; 3] = ["python=3.12", "pytorch-cpu=2.10.0", "pip"];
const FOR_CHECKS: [&str; 13] = [
    "absl-py",
    "accelerate",
    "gguf",
    "jsonschema",
    "lm-eval[api]==0.4.13",
    "mypy",
    "onnx==1.24.0",
    "onnxruntime==1.32.0",
    "openai==3.76.1",
    "peft==0.22.0",
    "pytest",
    "ruff",
    "sentence-transformers==6.3.0",
];
const SOURCES: &str =
    "python/exla_export python/examples exla/examples/export.py exla/benches/speed";

/// Its folder of programs. It is made on first use as the manual says, and again when a pin changes.
pub fn environment() -> Result<PathBuf> {
    let folder = workspace::scratch("torch");
    let programs = folder.join("bin");
    let pins = fs::read_to_string(workspace::root().join("python/pyproject.toml"))?;
    let wanted = format!("{FROM_CONDA:?} {FOR_CHECKS:?} {pins}");
    let record = folder.join("installed");
    if fs::read_to_string(&record).is_ok_and(|installed| installed == wanted) {
        return Ok(programs);
    }
    let mut conda = Command::new("micromamba");
    conda.args(["create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"]).arg(&folder);
    run(conda.args(FROM_CONDA)).context("micromamba is needed to install PyTorch")?;
    let mut pip = command(&programs, "pip install --quiet --editable ./python[torch,manual]");
    run(pip.args(FOR_CHECKS).envs(LENIENT_PIP))?;
    fs::write(record, wanted)?;
    Ok(programs)
}

pub fn check() -> Result<()> {
    let programs = environment()?;
    for line in [
        "ruff check .",
        "ruff format --check python exla/examples exla/benches exla-models/tests",
        &format!("mypy --config-file python/pyproject.toml {SOURCES}"),
        "python exla/examples/export.py target/exported",
    ] {
        run(&mut command(&programs, line))?;
    }
    crate::conformance::run(&workspace::root().join("target/exported"))?;

    // That has built `conformance` and the examples too, which lie beside the command.
    run(&mut pytest(&workspace::debug_executable("exla")?, "python/tests")?)
}

/// Some tests, which drive this build of the command.
pub fn pytest(exla: &Path, arguments: &str) -> Result<Command> {
    let programs = environment()?;
    let first = [exla.parent().context("exla has no folder")?.into(), programs.clone()];
    let rest = std::env::var_os("PATH").unwrap_or_default();
    let path = std::env::join_paths(first.into_iter().chain(std::env::split_paths(&rest)))?;
    let mut pytest = command(&programs, &format!("pytest -rs -p no:cacheprovider {arguments}"));
    pytest.env("PATH", path);
    Ok(pytest)
}

/// One of its programs, in the workspace, with arguments that hold no spaces.
fn command(programs: &Path, line: &str) -> Command {
    let mut words = line.split(' ');
    let mut command = Command::new(programs.join(words.next().unwrap_or_default()));
    command.args(words).current_dir(workspace::root());
    command
}
