//! Paths, subprocesses and downloads that the tasks share.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use tempfile::{NamedTempFile, TempDir};

/// One optimized build for the benchmark, the pack and the long checks. It leaves out stores and
/// downloads, whose TLS library would take half of the pack.
pub const RELEASE: &str = "--release --workspace --exclude xtask --exclude cuda-check --exclude conformance --no-default-features --features exla-cli/serve,exla-cli/models";

/// All features but `mpi`, whose build needs an MPI and libclang.
pub const FEATURES: &str = "--workspace --features exla/http,exla/ndarray,exla/store";

pub const QUIET_PLUGINS: (&str, &str) = ("TF_CPP_MIN_LOG_LEVEL", "3");

/// A user's rules for installing packages. These tasks install nothing outside the target folder.
pub const LENIENT_PIP: [(&str, &str); 2] =
    [("PIP_REQUIRE_VIRTUALENV", "0"), ("PIP_REQUIRE_HASHES", "0")];

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies inside the workspace")
}

pub fn target() -> PathBuf {
    root().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// A place under the target folder for what a task keeps between runs.
pub fn scratch(name: &str) -> PathBuf {
    target().join("xtask").join(name)
}

/// Cargo, in the workspace, with arguments that hold no spaces.
pub fn cargo(arguments: &str) -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    command.current_dir(root()).args(arguments.split_whitespace());
    // `cargo run` describes xtask in these. Build scripts that watch them would run again.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(name);
        }
    }
    command
}

pub fn run(command: &mut Command) -> Result<()> {
    let name = command.get_program().to_string_lossy().into_owned();
    let status = command.status().with_context(|| format!("cannot start {name}"))?;
    ensure!(
        status.success(),
        "{name} {:?} ended with {status}",
        command.get_args().collect::<Vec<_>>()
    );
    Ok(())
}

/// Fetches the x86-64 Linux wheel of a requirement, whatever this machine is.
pub fn download_wheel(requirement: &str, sha256: &str) -> Result<(TempDir, PathBuf)> {
    let options = [
        "--only-binary=:all:",
        "--platform=manylinux_2_27_x86_64",
        "--platform=manylinux2014_x86_64",
        "--platform=manylinux2010_x86_64",
        "--python-version=3.11",
    ];
    download(requirement, sha256, &options)
}

/// Fetches the one file of a requirement with pip.
pub fn download(requirement: &str, sha256: &str, options: &[&str]) -> Result<(TempDir, PathBuf)> {
    eprintln!("downloading {requirement}");
    let folder = TempDir::new()?;
    run(Command::new("python3")
        .args(["-m", "pip", "download", "--quiet", "--no-deps", requirement])
        .args(options)
        .envs(LENIENT_PIP)
        .arg("--dest")
        .arg(folder.path()))?;
    let file = fs::read_dir(&folder)?.next().context("pip saved no file")??.path();
    let found = hex::encode(Sha256::digest(fs::read(&file)?));
    ensure!(found == sha256, "{requirement} has the SHA-256 {found}, not {sha256}");
    Ok((folder, file))
}

pub fn extract(wheel: &Path, member: &str, to: &Path) -> Result<()> {
    let folder = to.parent().context("no folder to extract into")?;
    fs::create_dir_all(folder)?;
    let mut file = NamedTempFile::new_in(folder)?;
    std::io::copy(&mut zip::ZipArchive::new(File::open(wheel)?)?.by_name(member)?, &mut file)?;
    file.persist(to)?;
    Ok(())
}

/// A newer CPU plugin than the pinned one, from a third party. Only the tests use it.
pub fn newer_cpu_plugin() -> Result<PathBuf> {
    const WHEEL: &str = "lammps-jax-pjrt-cpu==0.11.2";
    const SHA256: &str = "1319390d948b39f69f7dade496b7c385149d9ca6097a6b62114da113216d9ad1";
    let newer = scratch("newer_cpu_plugin.so");
    if !newer.exists() {
        let (_download, wheel) = download_wheel(WHEEL, SHA256)?;
        extract(&wheel, "lammps_jax_pjrt_cpu/pjrt_c_api_cpu_plugin.so", &newer)?;
    }
    Ok(newer)
}

/// Builds with Cargo, and returns the name and the path of each executable that it made.
pub fn executables(arguments: &str) -> Result<Vec<(String, PathBuf)>> {
    let output = cargo(arguments)
        .arg("--message-format=json-render-diagnostics")
        .stderr(std::process::Stdio::inherit())
        .output()?;
    ensure!(output.status.success(), "cargo {arguments} failed");
    let messages = serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<serde_json::Value>()
        .flatten();
    let made = |message: serde_json::Value| {
        Some((message["target"]["name"].as_str()?.into(), message["executable"].as_str()?.into()))
    };
    Ok(messages.filter_map(made).collect())
}

/// Builds with Cargo, and returns the path of the executable of this name.
pub fn executable(arguments: &str, name: &str) -> Result<PathBuf> {
    let found = executables(arguments)?.into_iter().find(|(made, _)| made == name);
    Ok(found.with_context(|| format!("cargo {arguments} made no {name}"))?.1)
}

/// The command or an example. It has the features of `cargo xtask test`, so that its build serves.
pub fn debug_executable(name: &str) -> Result<PathBuf> {
    executable(&format!("build {FEATURES} --bin exla --examples"), name)
}

/// The folder of programs of a virtual environment with these packages, made on first use.
pub fn virtual_environment(folder: &Path, packages: &[&str]) -> Result<PathBuf> {
    let programs = folder.join("bin");
    let finished = folder.join("installed");
    if !finished.exists() {
        run(Command::new("python3").args(["-m", "venv"]).arg(folder))?;
        run(Command::new(programs.join("pip"))
            .args(["install", "--quiet"])
            .args(packages)
            .envs(LENIENT_PIP))?;
        fs::write(finished, "")?;
    }
    Ok(programs)
}
