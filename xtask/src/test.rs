//! Runs the tests: all of them briefly, or some for a long time or under a checker.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::s3::Server;
use crate::workspace::{self, FEATURES, QUIET_PLUGINS, RELEASE, cargo, run};

/// Some modules of some test binaries, which run again in a pass of their own.
type Pass = (&'static str, &'static [(&'static str, &'static str)]);

/// What depends on the plugin's build: its compiler's faults, its interface to the host, its
/// serialized code, its devices and its exit.
const ON_THE_NEWER_PLUGIN: Pass = (
    "newer",
    &[
        ("ops", "miscompiled:: graphs:: products:: reductions:: types:: control:: indexing::"),
        (
            "runtime",
            "basics:: checks:: devices:: dumps:: executables:: exported:: ffi_tour:: hooks:: kernels:: lazy:: replicas:: sharing:: streams:: updates:: no_step_copies",
        ),
        ("processes", "exits:: forks:: travel::"),
    ],
);

/// What differs on a GPU.
const REHEARSED: Pass = (
    "rehearsal",
    &[
        ("runtime", "streams:: pools:: updates:: sharing:: hooks:: lazy:: replicas:: dumps::"),
        ("ops", "layers:: encoders:: decoders:: sampling:: weights:: windows:: graphs::"),
        ("models", "each_family_gives single_tokens_give"),
    ],
);

const ON_ALL_PLUGINS: (&str, &str) = ("EXLA_TEST_PASS", "all");

#[derive(clap::Args)]
pub struct Options {
    /// Also run again, with a GPU's programs, loops and transfers on the CPU, the tests that those change
    #[arg(long)]
    rehearsal: bool,
    /// Also start SeaweedFS (`weed`) on loopback, for the tests of S3 stores
    #[arg(long)]
    s3: bool,
    /// Also run the task `mpi`
    #[arg(long)]
    mpi: bool,
}

pub fn all(options: &Options) -> Result<()> {
    workspace::newer_cpu_plugin()?;
    let server = options.s3.then(Server::start).transpose()?;
    run(tests("--no-fail-fast")?.envs(server.iter().flat_map(Server::variables)))?;
    drop(server);
    let passes = [ON_THE_NEWER_PLUGIN].into_iter().chain(options.rehearsal.then_some(REHEARSED));
    for (pass, binaries) in passes {
        for (binary, modules) in binaries {
            run(tests(&format!("--test {binary} -- {modules}"))?.env("EXLA_TEST_PASS", pass))?;
        }
    }
    if options.mpi { under_mpi() } else { Ok(()) }
}

fn tests(arguments: &str) -> Result<Command> {
    let mut tests = cargo(&format!("test {FEATURES} {arguments}"));
    // Some tests wait for a time limit to pass, and would leave a core idle.
    let threads = std::thread::available_parallelism()?.get() + 1;
    tests.envs([QUIET_PLUGINS]).env("RUST_TEST_THREADS", threads.to_string());
    Ok(tests)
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
        .envs([QUIET_PLUGINS, ON_ALL_PLUGINS, ("EXLA_TEST_SEED", &seed()?)]))?;
    let mut servers = Command::new(binary("cli")?);
    run(servers
        .args(["serve::load::", "--nocapture"])
        .env("EXLA_STRESS_SECONDS", (minutes * 60.0).to_string())
        .env("EXLA_TEST_SEED", seed()?))?;
    let exla = workspace::executable(&format!("build {RELEASE} --bin exla"), "exla")?;
    let models = [crate::models::smollm2()?, crate::models::minilm_weights()?];
    run(crate::python::pytest(&exla, "-s python/tests/test_openai_load.py")?
        .env("EXLA_TEST_MODELS", std::env::join_paths(models)?)
        .env("EXLA_STRESS_SECONDS", (minutes * 60.0).to_string())
        .env("EXLA_TEST_SEED", seed()?))
}

pub fn fuzz(cases: u64, minutes: u64) -> Result<()> {
    let mut graphs = Command::new(binary("ops")?);
    run(graphs.arg("graphs::").env("EXLA_FUZZ_SECONDS", (minutes * 60).to_string()).envs([
        QUIET_PLUGINS,
        ON_ALL_PLUGINS,
        ("EXLA_TEST_SEED", &seed()?),
    ]))?;
    let mut parsers = Command::new(binary("runtime")?);
    run(parsers.arg("parsers::").env("EXLA_FUZZ_CASES", cases.to_string()).envs([
        QUIET_PLUGINS,
        ON_ALL_PLUGINS,
        ("EXLA_TEST_SEED", &seed()?),
    ]))
}

/// Builds in a folder of its own, because the flag changes every crate.
pub fn loom() -> Result<()> {
    run(cargo("test --lib --package exla-core --package exla-stream models::")
        .arg("--config=profile.dev.package.exla-kernels.opt-level=0")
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
    run(valgrind.arg(binary("runtime")?).arg("ffi_tour").envs([QUIET_PLUGINS, ON_ALL_PLUGINS]))
}

fn binary(name: &str) -> Result<PathBuf> {
    workspace::newer_cpu_plugin()?;
    workspace::executable(&format!("test --no-run {RELEASE} --test {name}"), name)
}

fn seed() -> Result<String> {
    let seed = std::env::var("EXLA_TEST_SEED")
        .unwrap_or(std::time::UNIX_EPOCH.elapsed()?.as_secs().to_string());
    eprintln!("EXLA_TEST_SEED={seed}");
    Ok(seed)
}
