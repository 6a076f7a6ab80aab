//! The options of `exla serve`. The comments here are the text of `--help`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args};

use super::Counts;

#[derive(Args, Clone)]
#[command(group(ArgGroup::new("served").required(true).multiple(true)))]
#[command(mut_arg("outputs", |count| count.requires("stream")))]
#[command(mut_arg("inputs", |count| count.requires("programs").help("How many of the first arguments come from the request [default: 1]")))]
pub struct Serve {
    /// One function at several shapes, each as StableHLO or a dump; with --stream, one step
    #[arg(value_name = "PROGRAM", group = "served")]
    pub programs: Vec<PathBuf>,
    /// The program's name in URLs
    #[arg(long, default_value = "model", requires = "programs")]
    pub name: String,
    #[command(flatten)]
    pub counts: Counts,
    /// The other arguments, such as weights; takes several
    #[arg(long = "const", value_name = "FILE", requires = "programs")]
    pub constants: Vec<PathBuf>,
    /// Pad this axis of the inputs with zeros, up to a bucket's size
    #[arg(long, value_name = "AXIS", conflicts_with = "stream", requires = "programs")]
    pub pad: Option<usize>,
    /// Run batches, and each language model, on this many devices [default: 1]
    #[arg(long, value_name = "N", conflicts_with = "stream")]
    devices: Option<NonZeroUsize>,
    /// Serve a step: each sequence is a stream, and each request one step of it
    #[arg(long, requires = "programs")]
    pub stream: bool,
    /// The first state of each sequence [default: zeros]
    #[arg(long, value_name = "FILE", requires = "stream")]
    pub state: Vec<PathBuf>,
    /// Anyone who can reach this may use the models: without --api-key, there is no authentication
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8000")]
    pub listen: String,
    /// Every route but the probes then needs `Authorization: Bearer KEY`
    #[arg(long, env = "EXLA_API_KEY", hide_env_values = true, value_name = "KEY", value_parser = key)]
    pub api_key: Option<String>,
    #[cfg(feature = "models")]
    #[command(flatten)]
    pub models: super::models::ServedModels,
    #[command(flatten)]
    pub limits: Limits,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Limits")]
pub struct Limits {
    /// Requests that may wait or run at once [default: 256 for each --model and device; for a program 1024, or four full batches for each device]
    #[arg(long, value_name = "N")]
    pub max_queue: Option<NonZeroUsize>,
    /// Sequences that may be open at once [default: 1024, or as many as fit in 4 GiB and a quarter of the memory]
    #[arg(long, value_name = "N", requires = "stream")]
    pub max_sequences: Option<NonZeroUsize>,
    /// The longest body of a request [default: 64 MiB]
    #[arg(long, value_name = "BYTES")]
    pub max_body: Option<NonZeroUsize>,
    /// The memory for all requests and answers at once [default: 2 GiB, or a quarter of the container's if that is less]
    #[arg(long, value_name = "BYTES")]
    pub max_memory: Option<NonZeroUsize>,
    /// How long a client may take to send a head or a body, or to read an answer [default: 30]
    #[arg(long, value_name = "SECONDS", value_parser = some_seconds)]
    pub timeout: Option<Duration>,
    /// How long a sequence lasts without a request [default: 60]
    #[arg(long, value_name = "SECONDS", value_parser = some_seconds, requires = "stream")]
    pub sequence_idle: Option<Duration>,
    /// How long requests are still taken after SIGTERM has failed readiness [default: 0]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub grace: Option<Duration>,
}

impl Serve {
    pub fn device_count(&self) -> usize {
        self.devices.map_or(1, NonZeroUsize::get)
    }
}

/// A file's last line break is no part of a key.
fn key(text: &str) -> anyhow::Result<String> {
    anyhow::ensure!(!text.trim().is_empty(), "it must not be empty");
    Ok(text.trim().into())
}

fn seconds(text: &str) -> anyhow::Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

fn some_seconds(text: &str) -> anyhow::Result<Duration> {
    let time = seconds(text)?;
    anyhow::ensure!(!time.is_zero(), "it must be more than 0");
    Ok(time)
}
