//! Installs as much of CUDA as compiling needs, and starts `cuda-check` on it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::workspace::{self, FEATURES, QUIET_PLUGINS};

const PLUGIN: &str = "jax_plugins/xla_cuda13/xla_cuda_plugin.so";

/// Each wheel, with its SHA-256 and the files that are needed of it.
const WHEELS: [(&str, &str, &[&str]); 4] = [
    (
        "jax-cuda13-pjrt==0.11.2",
        "e5ff589d43064913bb74027682d89639c7ea48f9f81c2bae6fc75117e913f93e",
        &[PLUGIN],
    ),
    (
        "nvidia-cuda-nvcc==13.0.88",
        "56fe502eb77625a12f25172caa3cdddb4e4c8ba2c8c17dba44b164761b380f03",
        &["nvidia/cu13/bin/ptxas", "nvidia/cu13/bin/nvlink"],
    ),
    (
        "nvidia-cuda-nvrtc==13.0.88",
        "ad9b6d2ead2435f11cbb6868809d2adeeee302e9bb94bcf0539c7a40d80e8575",
        &["nvidia/cu13/lib/libnvrtc.so.13", "nvidia/cu13/lib/libnvrtc-builtins.so.13.0"],
    ),
    (
        "nvidia-nvvm==13.0.88",
        "c5f41ffeb6466944a026dfa5317d7d85355c119bbec279205d22f1869d1054e0",
        &["nvidia/cu13/nvvm/libdevice/libdevice.10.bc"],
    ),
];

pub fn run(only: Option<&str>, folders: &[PathBuf]) -> Result<()> {
    ensure!(cfg!(all(target_os = "linux", target_arch = "x86_64")), "this needs Linux on x86-64");
    let plugin = install()?;
    // With the examples, the dependencies have the features of the tests' build, which then serves.
    let build = format!("build {FEATURES} --bin cuda-check --examples");
    let program = workspace::executable(&build, "cuda-check")?;

    let mut check = Command::new(program);
    check.arg("--plugin").arg(plugin);
    check.args(only.map(|part| format!("--only={part}")));
    check.arg("--").args(folders);
    // It says why it failed, and its count must stay the last line.
    if !check.envs([QUIET_PLUGINS]).status()?.success() {
        std::process::exit(1);
    }
    Ok(())
}

fn install() -> Result<PathBuf> {
    let folder = workspace::scratch("cuda");
    for (requirement, sha256, files) in WHEELS {
        let finished = folder.join(sha256);
        if finished.exists() {
            continue;
        }
        let (_download, wheel) = workspace::download_wheel(requirement, sha256)?;
        for file in files {
            workspace::extract(&wheel, file, &folder.join(file))?;
            fs::set_permissions(folder.join(file), Permissions::from_mode(0o755))?;
        }
        fs::write(finished, requirement)?;
    }
    Ok(folder.join(PLUGIN))
}
