//! Times exla through its public API, the bare C API, JAX, PyTorch, llama.cpp and onnxruntime, in one run.
//! What is timed is checked. `cargo xtask bench` starts it.

mod bare;
mod bare_loops;
mod calls;
mod crowds;
mod decode;
mod devices;
mod embedding;
mod gpu_shapes;
mod habits;
mod harness;
mod language;
mod language_shape;
mod language_start;
mod llama_cpp;
mod minilm;
mod openai;
mod peer;
mod pools;
mod processes;
mod products;
mod report;
mod serving;
mod settings;
mod streams;
mod tuning;
mod vision;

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
    /// A Python that has PyTorch
    #[arg(long)]
    torch_python: Option<PathBuf>,
    /// The script that JAX's side runs. Those of the other peers lie beside it
    #[arg(long, default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/speed/jax_rows.py"))]
    script: PathBuf,
    /// The folder of distilgpt2. Without it, the weights are random
    #[arg(long)]
    weights: Option<PathBuf>,
    /// The folder of SmolLM2-135M-Instruct. Without it, its rows are left out
    #[arg(long)]
    llama: Option<PathBuf>,
    /// The folder where `cargo xtask bench` built llama.cpp. Without it, llama.cpp is left out
    #[arg(long)]
    llama_cpp: Option<PathBuf>,
    /// The `exla` command. Without it, the rows of whole processes are left out
    #[arg(long)]
    exla: Option<PathBuf>,
    /// The folder with MiniLM's exports, its weights and `model.onnx`
    #[arg(long)]
    minilm: Option<PathBuf>,
    /// A Python that has onnxruntime
    #[arg(long)]
    onnx_python: Option<PathBuf>,
    /// Take only three rounds, in the rows that a pack runs
    #[arg(long)]
    brief: bool,
    /// Write the medians and the quartiles
    #[arg(long)]
    json: Option<PathBuf>,
    /// Start this command for the row `llama_start`, and watch it
    #[arg(long, hide = true, num_args = 1.., allow_hyphen_values = true)]
    watch: Vec<String>,
    /// Be the new process of the row `warm_start`
    #[arg(long, hide = true)]
    start_in: Option<PathBuf>,
    /// Be one of the processes of the row `all_reduce`
    #[cfg(feature = "mpi")]
    #[arg(long, hide = true)]
    in_world: bool,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
    /// Run only the rows with these names
    rows: Vec<String>,
}

type Row = fn(&mut Bench) -> Result<()>;

const ROWS: [(&str, Row); 54] = [
    ("llama_decode", language::decode),
    ("llama_context", language::context),
    ("llama_prompt", language::prompt),
    ("llama_batched", language::batched),
    ("llama_second_turn", language::second_turn),
    ("llama_perplexity", language::perplexity),
    ("llama_start", language_start::start),
    ("llama_many_prompts", language_start::many_prompts),
    ("llama_server", openai::clients),
    ("llama_server_shared", openai::shared_prefix),
    ("llama_server_alone", openai::one_client),
    ("llama_server_minilm", openai::fairness),
    ("llama_lora", tuning::lora),
    ("llama_profile", tuning::decode_profile),
    ("vision_depthwise", vision::depthwise),
    ("vision_mobilenet", vision::mobilenet),
    ("vision_convnext", vision::convnext),
    ("vision_resnet", vision::resnet),
    ("smol_shape", language_shape::alone_and_together),
    ("gpu_1b", gpu_shapes::small),
    ("gpu_8b", gpu_shapes::large),
    ("minilm", minilm::direct),
    ("minilm_sentences", embedding::sentences),
    ("serve_minilm", serving::minilm),
    ("serve_lone", serving::lone_request),
    ("products", products::two_rows),
    ("turn", products::turn),
    ("dispatch", calls::dispatch),
    ("host_roundtrip", calls::host_roundtrip),
    ("hook", calls::hook),
    ("stream_step", streams::step),
    ("stream_large", streams::large),
    ("stream_shared", streams::shared),
    ("step_here", settings::here),
    ("step_fresh", settings::fresh),
    ("step_crowded", settings::crowded),
    ("step_on_two", devices::light_step),
    ("all_reduce", processes::all_reduce),
    ("pool_filters", pools::filters),
    ("pool_scaling", pools::scaling),
    ("pool_exported", tuning::exported_pool),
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
    ("waiters", crowds::waiters),
    ("transfers", crowds::transfers),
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
    #[cfg(feature = "mpi")]
    if options.in_world {
        return processes::in_world();
    }
    if !options.watch.is_empty() {
        return language_start::watch(&options.watch);
    }
    let names = ROWS.map(|(name, _)| name);
    ensure!(options.rows.iter().all(|row| names.contains(&row.as_str())), "the rows are {names:?}");
    let mut bench = Bench::new(Client::from_env()?, options)?;
    for (name, row) in ROWS {
        // On a CPU, these rows' peers take minutes, and llama.cpp is the one to beat.
        let is_usual = !["smol_shape", "gpu_1b", "gpu_8b"].contains(&name) || !bench.is_cpu();
        let named = &bench.options.rows;
        if named.iter().any(|wanted| wanted == name) || (named.is_empty() && is_usual) {
            row(&mut bench)?;
        }
    }
    bench.finish()
}
