//! Compiles exla's programs with the real CUDA plugin, for an H100 that need not be there, and
//! checks what comes out. Nothing is run. Start it with `cargo xtask cuda-check`.

mod checks;
mod compiled;
mod gpu;
mod runner;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
struct Options {
    /// The CUDA plugin, with NVIDIA's compiler beside it as pip lays them out
    #[arg(long)]
    plugin: PathBuf,
    /// Run only the checks whose names hold this
    #[arg(long, default_value = "")]
    only: String,
    /// Run the checks whose numbers come on standard input
    #[arg(long, hide = true)]
    worker: bool,
    /// Folders of cases from outside
    folders: Vec<PathBuf>,
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let mut checks = checks::all(&options.folders)?;
    checks.retain(|check| check.name.contains(&options.only));
    anyhow::ensure!(!checks.is_empty(), "no check has {:?} in its name", options.only);
    if options.worker {
        runner::work(&checks, &gpu::Gpu::new(&options.plugin)?)?;
        return Ok(ExitCode::SUCCESS);
    }
    let runner::Totals { passed, failed } = runner::run_all(&checks)?;
    println!("{passed} passed, {failed} failed");
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
