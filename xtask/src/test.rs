//! Runs the tests: all of them briefly, or some for a long time or under a checker.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::s3::Server;
use crate::workspace::{self, FEATURES, QUIET_PLUGINS, RELEASE, cargo, run};

/// The modules whose code differs on a GPU, by test binary.
const REHEARSED: [(&str, &str); 2] = [
    ("runtime", "streams:: pools:: updates:: sharing:: hooks:: lazy:: replicas:: dumps::"),
    ("ops", "layers:: sampling:: weights:: windows:: graphs::"),
];

pub fn all(with_s3: bool, with_mpi: bool) -> Result<()> {
    workspace::cpu_plugins()?;
    if std::env::var_os("EXLA_OFFLINE").is_none() {
        crate::models::smollm2()?;
    }
    let mut tests = cargo(&format!("test {FEATURES}"));
    let server = with_s3.then(Server::start).transpose()?;
    run(tests.envs(server.iter().flat_map(Server::variables)).envs([QUIET_PLUGINS]))?;
    for (binary, modules) in REHEARSED {
        let mut tests = cargo(&format!("test {FEATURES} --test {binary} -- {modules}"));
        run(tests.envs([QUIET_PLUGINS, ("EXLA_TEST_REHEARSAL", "1")]))?;
    }
    if with_mpi { under_mpi() } else { Ok(()) }
}

pub fn under_mpi() -> Result<()> {
    // Cargo does not notice that the PATH has another MPI than the bindings were made for.
    run(&mut cargo("clean --quiet --package mpi-sys"))?;
    let libraries = [crate::mpi::libraries()?];
    run(&mut cargo(&format!("build {FEATURES},exla/mpi --example train")))?;
    let tests =
        workspace::executable(&format!("test --no-run {FEATURES},exla/mpi --test mpi"), "mpi")?;
    run(Command::new(tests).arg("--test-threads=1").envs(libraries).envs([QUIET_PLUGINS]))
}

pub fn soak(minutes: f64) -> Result<()> {
    // Two tests, all cores and one, each on two plugins.
    let seconds = (minutes * 60.0 / 4.0).to_string();
    let mut stress = Command::new(binary("processes")?);
    run(stress
        .args(["stress::", "--nocapture", "--test-threads=1"])
        .env("EXLA_STRESS_SECONDS", seconds)
        .envs([QUIET_PLUGINS, ("EXLA_TEST_SEED", &seed()?)]))?;
    let mut servers = Command::new(binary("cli")?);
    run(servers
        .args(["serve::load::", "--nocapture"])
        .env("EXLA_STRESS_SECONDS", (minutes * 60.0).to_string())
        .env("EXLA_TEST_SEED", seed()?))
}

pub fn fuzz(cases: u64, minutes: u64) -> Result<()> {
    let mut graphs = Command::new(binary("ops")?);
    run(graphs
        .arg("graphs::")
        .env("EXLA_FUZZ_SECONDS", (minutes * 60).to_string())
        .envs([QUIET_PLUGINS, ("EXLA_TEST_SEED", &seed()?)]))?;
    let mut parsers = Command::new(binary("runtime")?);
    run(parsers
        .arg("parsers::")
        .env("EXLA_FUZZ_CASES", cases.to_string())
        .envs([QUIET_PLUGINS, ("EXLA_TEST_SEED", &seed()?)]))
}

/// Builds in a folder of its own, because the flag changes every crate.
pub fn loom() -> Result<()> {
    run(cargo("test --lib --package exla-core --package exla-stream models::")
        .env("RUSTFLAGS", "--cfg loom")
        .env("CARGO_TARGET_DIR", workspace::scratch("loom"))
        .env("LOOM_MAX_PREEMPTIONS", "3"))
}

pub fn memcheck() -> Result<()> {
    let suppressions = workspace::root().join("xtask/valgrind.supp");
    let mut valgrind = Command::new("valgrind");
    valgrind.args([
        "--error-exitcode=1",
        "--fair-sched=yes",
        "--leak-check=full",
        "--num-callers=30",
    ]);
    valgrind.args(["--show-leak-kinds=definite", "--errors-for-leak-kinds=definite"]);
    valgrind.arg(format!("--suppressions={}", suppressions.display()));
    run(valgrind.arg(binary("runtime")?).arg("ffi_tour").envs([QUIET_PLUGINS]))
}

fn binary(name: &str) -> Result<PathBuf> {
    workspace::cpu_plugins()?;
    workspace::executable(&format!("test --no-run {RELEASE} --test {name}"), name)
}

fn seed() -> Result<String> {
    let seed = std::env::var("EXLA_TEST_SEED")
        .unwrap_or(std::time::UNIX_EPOCH.elapsed()?.as_secs().to_string());
    eprintln!("EXLA_TEST_SEED={seed}");
    Ok(seed)
}
