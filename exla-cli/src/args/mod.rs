//! The commands and their options. The comments here are the text of `--help`.

#[cfg(feature = "models")]
mod models;
#[cfg(feature = "serve")]
mod serve;

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Arg, Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};

#[cfg(feature = "models")]
pub use self::models::{Chat, DecoderOptions, Embed, Generate};
#[cfg(feature = "serve")]
pub use self::serve::Serve;

/// Chats, embeds and serves with models from the hub, and runs StableHLO programs, on a PJRT plugin
#[derive(Parser)]
#[command(
    name = "exla",
    version,
    after_help = "Example:\n  echo 1 | exla stream step.mlir --const weights.safetensors"
)]
pub struct Arguments {
    #[command(flatten)]
    pub backend: Backend,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Args, Clone)]
pub struct Backend {
    /// The plugin to run on [default: cpu]
    #[arg(long, global = true, env = "EXLA_PLUGIN", value_name = "cpu|cuda|PATH")]
    pub plugin: Option<OsString>,
    /// Let a GPU round the factors of f32 products to 11 bits, which is faster
    #[arg(long, global = true)]
    pub tf32: bool,
    /// How many threads work on the CPU [default: one for each core that the process may use]
    #[arg(long, global = true, value_name = "N")]
    pub threads: Option<NonZeroUsize>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Talk to a language model
    #[cfg(feature = "models")]
    #[command(after_help = "Example:\n  exla chat --model HuggingFaceTB/SmolLM2-360M-Instruct")]
    Chat(Chat),
    /// Continue a text, or a file of them, with a language model
    #[cfg(feature = "models")]
    #[command(
        after_help = "Example:\n  exla generate --model model.gguf --chat --prompt 'What is the capital of France?'"
    )]
    Generate(Generate),
    /// Print a JSON vector for each line of standard input
    #[cfg(feature = "models")]
    #[command(
        after_help = "Example:\n  echo 'A cat sleeps.' | exla embed --model sentence-transformers/all-MiniLM-L6-v2"
    )]
    Embed(Embed),
    /// Run a program once
    #[command(
        after_help = "Example:\n  exla run mlp.mlir --input params.safetensors --input x.npy --output y.npz"
    )]
    Run(Run),
    /// Keep a step on the device, and feed it one JSON line per step from standard input
    #[command(
        after_help = "Example:\n  seq 10 | exla stream sum.mlir --state sum.npz --save-state sum.npz"
    )]
    Stream(Stream),
    /// Serve models over HTTP with OpenAI's API, or a program with the Open Inference Protocol
    #[cfg(feature = "serve")]
    #[command(
        after_help = "Examples:\n  exla serve --model HuggingFaceTB/SmolLM2-360M-Instruct --model intfloat/e5-small-v2\n  exla serve minilm/*.mlir --inputs 2 --const minilm/model.safetensors --pad 1\n  exla serve step.mlir --stream --const weights.safetensors"
    )]
    Serve(Box<Serve>),
    /// Compile a program to a dump, which loads without compiling
    #[command(
        after_help = "Examples:\n  exla compile mlp.mlir --output mlp.exla\n  exla compile step.mlir --stream --output s3://bucket/step.exla"
    )]
    Compile(Compile),
    /// Show a program's arguments, results and hooks
    #[command(after_help = "Example:\n  exla inspect mlp.mlir")]
    Inspect {
        /// StableHLO text, MLIR bytecode, a dump, or a dump's URL
        program: PathBuf,
    },
    /// Show the plugin, its versions and abilities, and its devices
    #[command(after_help = "Example:\n  exla devices --plugin cuda")]
    Devices,
    /// Install and list plugins
    #[command(subcommand, after_help = "Example:\n  exla plugin install cuda")]
    Plugin(Plugins),
    /// Show or clear the disk cache of compiled programs
    #[command(subcommand, after_help = "Example:\n  exla cache info")]
    Cache(Cache),
    /// Print a shell's completion script
    #[command(
        after_help = "Example:\n  exla completions bash > ~/.local/share/bash-completion/completions/exla"
    )]
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct Run {
    /// StableHLO text, MLIR bytecode, a dump, or a dump's URL
    pub program: PathBuf,
    /// Arguments, as .npy, .npz or .safetensors, or a checkpoint's folder; takes several
    #[arg(long = "input", value_name = "FILE")]
    pub inputs: Vec<PathBuf>,
    /// Write the results as arr_0, arr_1, ..., instead of printing one JSON line each
    #[arg(long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Write one JSON line for each call of a hook
    #[arg(long, value_name = "FILE")]
    pub hooks: Option<PathBuf>,
    /// Run it again with XLA's optimizations off, and fail if the results differ beyond rounding
    #[arg(long, conflicts_with = "profile")]
    pub check: bool,
    /// Time each operation: print a table, and write a trace that Perfetto opens
    #[arg(long, value_name = "FILE.json")]
    pub profile: Option<PathBuf>,
}

#[derive(Args)]
pub struct Stream {
    /// StableHLO text, or a dump made with `compile --stream`
    pub step: PathBuf,
    #[command(flatten)]
    pub counts: Counts,
    /// The first state [default: zeros]
    #[arg(long, value_name = "FILE")]
    pub state: Vec<PathBuf>,
    /// The arguments after the state, such as weights; takes several
    #[arg(long = "const", value_name = "FILE")]
    pub constants: Vec<PathBuf>,
    /// Write the last state at the end of input, on a bad line, and on Ctrl-C or SIGTERM
    #[arg(long, value_name = "FILE")]
    pub save_state: Option<PathBuf>,
    /// Write one JSON line for each call of a hook
    #[arg(long, value_name = "FILE")]
    pub hooks: Option<PathBuf>,
    /// Time each operation: print a table, and write a trace that Perfetto opens
    #[arg(long, value_name = "FILE.json")]
    pub profile: Option<PathBuf>,
}

#[derive(Args)]
#[command(mut_arg("inputs", |count| count.requires("stream")), mut_arg("outputs", |count| count.requires("stream")))]
pub struct Compile {
    /// StableHLO text, MLIR bytecode, a dump, or a dump's URL
    pub program: PathBuf,
    /// A file, or an s3:// or file:// URL, for which a reference is printed
    #[arg(long, value_name = "FILE.exla")]
    pub output: PathBuf,
    /// Compile the loop around a step, for `exla stream`
    #[arg(long)]
    pub stream: bool,
    #[command(flatten)]
    pub counts: Counts,
}

#[derive(Args, Clone)]
pub struct Counts {
    /// How many of the step's first arguments are inputs [default: 1]
    #[arg(long, value_name = "N")]
    pub inputs: Option<usize>,
    /// How many of the step's first results are outputs [default: 1]
    #[arg(long, value_name = "M")]
    pub outputs: Option<usize>,
}

#[derive(Subcommand)]
pub enum Plugins {
    /// Install a pinned plugin, and print its path
    #[command(
        after_help = "Example, without a network:\n  exla plugin install cpu --wheel xla_cpu_pjrt-0.0.1-py3-none-manylinux_2_27_x86_64.whl"
    )]
    Install {
        name: PluginName,
        /// Install from this wheel instead of downloading; may be repeated
        #[arg(long = "wheel", value_name = "FILE")]
        wheels: Vec<PathBuf>,
    },
    /// Show which plugins are installed, and where
    #[command(after_help = "Example:\n  exla plugin list")]
    List,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum PluginName {
    Cpu,
    Cuda,
}

#[derive(Subcommand)]
pub enum Cache {
    /// Show the folder, its size and its limit
    #[command(after_help = "Example:\n  EXLA_CACHE_DIR=/var/cache/exla exla cache info")]
    Info,
    /// Delete every cached executable
    #[command(after_help = "Example:\n  exla cache clear")]
    Clear,
}

impl Arguments {
    /// Reads the command line, or exits with its usage.
    pub fn read() -> Self {
        // An option takes several files, as from a glob, only if one each does not fit: in
        // `--input x.npy program.mlir`, the second file is the program.
        let greedy = Self::with_several_files().try_get_matches();
        let greedy = greedy.and_then(|matches| Self::from_arg_matches(&matches));
        match (Self::try_parse(), greedy) {
            // One each always fits `serve`, which would take the other files for more programs.
            #[cfg(feature = "serve")]
            (_, Ok(arguments @ Self { command: Command::Serve(_), .. })) => arguments,
            (Ok(arguments), _) | (_, Ok(arguments)) => arguments,
            (Err(_), Err(error)) => error.exit(),
        }
    }

    fn with_several_files() -> clap::Command {
        let several = |files: Arg| files.num_args(1..);
        let with_state = |command: clap::Command| {
            command.mut_arg("state", several).mut_arg("constants", several)
        };
        let command = Self::command()
            .mut_subcommand("run", |run| run.mut_arg("inputs", several))
            .mut_subcommand("stream", with_state)
            .mut_subcommand("plugin", |plugin| {
                plugin.mut_subcommand("install", |install| install.mut_arg("wheels", several))
            });
        if cfg!(feature = "serve") { command.mut_subcommand("serve", with_state) } else { command }
    }
}

impl PluginName {
    pub fn pinned(self) -> exla::Pinned {
        match self {
            Self::Cpu => exla::Pinned::Cpu,
            Self::Cuda => exla::Pinned::Cuda,
        }
    }
}
