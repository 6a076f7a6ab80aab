//! The workspace's tasks: `cargo xtask --help`.

mod adoption;
mod api;
mod bench;
mod bindings;
mod chart;
mod conformance;
mod cuda_check;
mod llama_cpp;
mod models;
mod mpi;
mod pack;
mod python;
mod s3;
mod test;
mod workspace;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Install the CPU plugin, and build the workspace for release
    Build {
        /// Install the plugin from this wheel, without a network
        #[arg(long, value_name = "FILE")]
        wheel: Vec<PathBuf>,
    },
    /// Run every test on the pinned CPU plugin, and those that depend on the plugin on a newer one too
    Test(test::Options),
    /// Test several processes on loopback, with the MPICH or Open MPI on the PATH. The build needs libclang
    Mpi,
    /// List exla's public API in exla/api.txt
    Api {
        /// Fail if the list is out of date, and change nothing
        #[arg(long)]
        check: bool,
    },
    /// Make the bindings of pjrt-sys again
    Bindgen {
        /// Fail if they differ, and change nothing
        #[arg(long)]
        check: bool,
    },
    /// Run a folder of cases through the command line, on both CPU plugins
    Conformance { folder: PathBuf },
    /// Compile every operation, loop and model for an H100, without one, and check what comes out
    CudaCheck {
        /// Run only the checks whose names hold this
        #[arg(long, value_name = "TEXT")]
        only: Option<String>,
        /// Folders of cases to compile too
        #[arg(value_name = "DIR")]
        folders: Vec<PathBuf>,
    },
    /// Compare models with transformers, sentence-transformers and Python's gguf
    Models {
        /// A Python that has PyTorch and transformers [default: that of `cargo xtask python`]
        #[arg(long)]
        python: Option<PathBuf>,
        /// Also download and compare larger models, about 4 GB
        #[arg(long)]
        all: bool,
    },
    /// Install PyTorch, check all Python, and test exports and the server with Triton's and OpenAI's clients
    Python,
    /// Time exla against the bare C API, JAX, llama.cpp and onnxruntime
    Bench(bench::Options),
    /// Draw the headline rows of the benchmark's JSON as SVG
    Chart { json: PathBuf, svg: PathBuf },
    /// Run the stress test for a long time, and then each load test of `exla serve` for as long
    Soak {
        #[arg(long, default_value_t = 10.0)]
        minutes: f64,
    },
    /// Run the property tests of traced graphs and of the parsers for much longer, from a new seed
    Fuzz {
        /// How long random graphs are tried
        #[arg(long, default_value_t = 20)]
        minutes: u64,
        /// How many inputs each parser gets
        #[arg(long, default_value_t = 2_000_000)]
        cases: u64,
    },
    /// Check the ring, the signal and the device lock in every interleaving
    Loom,
    /// Run the FFI paths under valgrind
    Memcheck,
    /// Put the tests, the command line, the benchmark and the examples into one folder, for a GPU machine
    Pack,
    /// Package the crates, and use them from outside the checkout as a new user would
    Adoption {
        /// Install the command without its default features, which takes a third of the time
        #[arg(long)]
        light: bool,
    },
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Build { wheel } => {
            let build = "build --release --workspace --exclude xtask --exclude cuda-check --exclude conformance";
            let mut install = std::process::Command::new(workspace::executable(build, "exla")?);
            install.args(["plugin", "install", "cpu"]);
            for file in wheel {
                install.arg("--wheel").arg(file);
            }
            workspace::run(&mut install)
        }
        Task::Test(options) => test::all(&options),
        Task::Mpi => test::under_mpi(),
        Task::Api { check } => api::record(check),
        Task::Bindgen { check } => bindings::generate(check),
        Task::Conformance { folder } => conformance::run(&folder),
        Task::CudaCheck { only, folders } => cuda_check::run(only.as_deref(), &folders),
        Task::Bench(options) => bench::run(&options),
        Task::Chart { json, svg } => chart::draw(&json, &svg),
        Task::Models { python, all } => models::compare(python, all),
        Task::Python => python::check(),
        Task::Soak { minutes } => test::soak(minutes),
        Task::Fuzz { minutes, cases } => test::fuzz(cases, minutes),
        Task::Loom => test::loom(),
        Task::Memcheck => test::memcheck(),
        Task::Pack => pack::pack(),
        Task::Adoption { light } => adoption::check(light),
    }
}
