//! Starts `conformance` on a folder of cases, with the command line and both CPU plugins.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::Result;

use crate::workspace::{self, FEATURES};

pub fn run(folder: &Path) -> Result<()> {
    // With the examples, the dependencies have the features of the tests' build, which then serves.
    let build = format!("build {FEATURES} --bin conformance --examples");
    let mut check = Command::new(workspace::executable(&build, "conformance")?);
    let exla = workspace::debug_executable("exla")?;
    // A case must leave standard error empty, so it cannot be what downloads the plugin.
    workspace::run(Command::new(&exla).args(["plugin", "install", "cpu"]).stdout(Stdio::null()))?;
    check.arg("--exla").arg(exla);
    check.args(["--plugin", "cpu", "--plugin"]).arg(workspace::newer_cpu_plugin()?);
    if has_case(folder, "distilgpt2") {
        check.arg("--distilgpt2").arg(crate::models::distilgpt2()?.join("model.safetensors"));
    }
    workspace::run(check.arg("--").arg(folder))
}

fn has_case(folder: &Path, name: &str) -> bool {
    let mut entries = folder.read_dir().into_iter().flatten().flatten();
    folder.ends_with(name) || entries.any(|entry| has_case(&entry.path(), name))
}
