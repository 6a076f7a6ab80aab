//! Times exla through its public API, the bare C API and JAX, interleaved in one run. Every result
//! that is timed is checked. `cargo xtask bench` starts it.

mod bare;
mod bare_loops;
mod calls;
mod decode;
#[path = "../../examples/generate/gpt2.rs"]
mod gpt2;
mod habits;
mod harness;
mod streams;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Parser;
use exla::Client;

use crate::harness::Bench;

#[derive(Parser)]
struct Options {
    /// A Python that has JAX. Without it, JAX is left out
    #[arg(long)]
    python: Option<PathBuf>,
    /// The script that JAX's side runs
    #[arg(long, default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/speed/jax_rows.py"))]
    script: PathBuf,
    /// The model.safetensors of distilgpt2. Without it, the weights are random
    #[arg(long)]
    weights: Option<PathBuf>,
    /// Write the medians, in microseconds
    #[arg(long)]
    json: Option<PathBuf>,
    /// Be the new process of the row `warm_start`
    #[arg(long, hide = true)]
    start_in: Option<PathBuf>,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
    /// Run only the rows with these names
    rows: Vec<String>,
}

type Row = fn(&mut Bench) -> Result<()>;

const ROWS: [(&str, Row); 17] = [
    ("dispatch", calls::dispatch),
    ("host_roundtrip", calls::host_roundtrip),
    ("hook", calls::hook),
    ("stream_step", streams::step),
    ("stream_large", streams::large),
    ("stream_shared", streams::shared),
    ("many_arguments", calls::many_arguments),
    ("server", calls::server),
    ("decode", decode::decode),
    ("warm_start", decode::warm_start),
    ("memory", decode::memory),
    ("trace", habits::trace),
    ("latency", habits::latency),
    ("idle", habits::idle),
    ("spinning", habits::spinning),
    ("one_core", habits::one_core),
    ("scaling", habits::scaling),
];

fn main() -> Result<()> {
    if std::env::var_os("TF_CPP_MIN_LOG_LEVEL").is_none() {
        // SAFETY: no other thread exists yet.
        unsafe { std::env::set_var("TF_CPP_MIN_LOG_LEVEL", "3") };
    }
    let options = Options::parse();
    if let Some(folder) = &options.start_in {
        return decode::start_in(folder);
    }
    let names = ROWS.map(|(name, _)| name);
    ensure!(options.rows.iter().all(|row| names.contains(&row.as_str())), "the rows are {names:?}");
    let mut bench = Bench::new(Client::from_env()?, options)?;
    for (name, row) in ROWS {
        if bench.options.rows.is_empty() || bench.options.rows.iter().any(|wanted| wanted == name) {
            row(&mut bench)?;
        }
    }
    bench.finish()
}
