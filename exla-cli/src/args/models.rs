//! The options of the commands that take a model. The comments here are the text of `--help`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{ArgGroup, Args};
use exla::nn::WeightFormat;
use exla_models::Sampling;

const MODEL_HELP: &str = "OWNER/NAME on huggingface.co, perhaps with @REVISION; a folder; a .gguf file; or OWNER/NAME/FILE.gguf";

#[derive(Args)]
#[command(group(ArgGroup::new("input").required(true)))]
pub struct Generate {
    #[arg(long, default_value = "distilbert/distilgpt2", help = MODEL_HELP)]
    pub model: String,
    /// The text to continue
    #[arg(long, allow_hyphen_values = true, group = "input", value_name = "TEXT")]
    pub prompt: Option<String>,
    /// A file with one JSON string on each line. Their continuations are printed in the same form
    #[arg(long, value_name = "FILE", group = "input")]
    pub prompts: Option<PathBuf>,
    /// How many of the prompts are continued at once
    #[arg(long, default_value = "16", conflicts_with = "prompt", value_name = "N")]
    pub slots: NonZeroUsize,
    /// Send the prompt as a user's message, in the model's own template
    #[arg(long)]
    pub chat: bool,
    /// The most tokens to add
    #[arg(long, default_value_t = 20, value_name = "N")]
    pub tokens: usize,
    /// The same seed gives the same samples
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// Time each operation: print a table, and write a trace that Perfetto opens
    #[arg(long, value_name = "FILE.json")]
    pub profile: Option<PathBuf>,
    #[command(flatten)]
    pub decoder: DecoderOptions,
}

#[derive(Args)]
pub struct Chat {
    #[arg(long, help = MODEL_HELP)]
    pub model: String,
    /// Instructions that stand before the conversation
    #[arg(long, allow_hyphen_values = true, value_name = "TEXT")]
    pub system: Option<String>,
    /// The most tokens in an answer [default: as many as the context has room for]
    #[arg(long, value_name = "N")]
    pub tokens: Option<usize>,
    /// The same seed gives the same samples [default: a new one for each answer]
    #[arg(long)]
    pub seed: Option<u64>,
    #[command(flatten)]
    pub decoder: DecoderOptions,
}

#[derive(Args)]
pub struct Embed {
    /// OWNER/NAME on huggingface.co, perhaps with @REVISION, or a folder
    #[arg(long)]
    pub model: String,
    /// f32, bf16, int8 or int4 [default: as they are stored]
    #[arg(long, value_name = "FORMAT")]
    pub weights: Option<WeightFormat>,
    /// Cut a text that is longer than the model takes, instead of refusing it
    #[arg(long)]
    pub truncate: bool,
}

#[cfg(feature = "serve")]
#[derive(Args, Clone)]
#[command(next_help_heading = "Models, with OpenAI's API")]
pub struct ServedModels {
    #[arg(long = "model", value_name = "MODEL", group = "served", help = format!("{MODEL_HELP}. May be repeated"))]
    pub ids: Vec<String>,
    /// A LoRA adapter for the one language model, in PEFT's format: a folder, or OWNER/NAME
    #[arg(long, requires = "ids")]
    pub adapter: Option<String>,
    /// f32, bf16, int8 or int4, for all of them [default: as they are stored]
    #[arg(long, value_name = "FORMAT", requires = "ids")]
    pub weights: Option<WeightFormat>,
    /// How many answers a language model makes at once, on each device
    #[arg(long, default_value = "16", value_name = "N", requires = "ids")]
    pub slots: NonZeroUsize,
    /// How many tokens each KV cache holds [default: as many as could be needed, up to 4 GiB, or what a GPU has free]
    #[arg(long, value_name = "N", requires = "ids")]
    pub cache_tokens: Option<usize>,
    /// Cut a text that is longer than an encoder takes, instead of refusing it
    #[arg(long, requires = "ids")]
    pub truncate: bool,
    /// Take requests on loopback that name this host, as from a proxy; may be repeated, or be *
    #[arg(long, value_name = "NAME", requires = "ids")]
    pub allow_host: Vec<String>,
    /// Let web pages from this origin, such as https://example.com, use the models; may be repeated, or be *
    #[arg(long, value_name = "ORIGIN", requires = "ids")]
    #[allow(rustdoc::bare_urls, reason = "this is the text of --help")]
    pub allow_origin: Vec<String>,
}

#[derive(Args)]
pub struct DecoderOptions {
    /// A LoRA adapter in PEFT's format: a folder, or OWNER/NAME on huggingface.co
    #[arg(long)]
    pub adapter: Option<String>,
    /// f32, bf16, int8 or int4 [default: as they are stored]
    #[arg(long, value_name = "FORMAT")]
    pub weights: Option<WeightFormat>,
    /// How many tokens the KV cache holds [default: as many as could be needed, up to 4 GiB, or what a GPU has free]
    #[arg(long, value_name = "N")]
    pub cache_tokens: Option<usize>,
    /// 0 takes the likeliest token; higher values sample more freely [default: the model's own in a
    /// `chat`; otherwise 0, or 1 with a filter]
    #[arg(long, allow_negative_numbers = true)]
    temperature: Option<f32>,
    /// Sample from this many of the likeliest tokens
    #[arg(long)]
    top_k: Option<NonZeroUsize>,
    /// Sample from the likeliest tokens whose probabilities add up to this
    #[arg(long, allow_negative_numbers = true)]
    top_p: Option<f32>,
    /// Sample from the tokens that are at least this many times as likely as the likeliest
    #[arg(long, allow_negative_numbers = true)]
    min_p: Option<f32>,
    /// Above 1, makes the tokens that have occurred less likely
    #[arg(long, allow_negative_numbers = true, value_name = "FACTOR")]
    repetition_penalty: Option<f32>,
    /// End an answer before this text; may be repeated
    #[arg(long, allow_hyphen_values = true, value_name = "TEXT")]
    stop: Vec<String>,
}

impl DecoderOptions {
    pub fn sampling(
        &self,
        tokens: Option<usize>,
        seed: Option<u64>,
    ) -> exla_models::Result<Sampling> {
        let mut sampling = self.stop.iter().fold(Sampling::new(), Sampling::stop);
        sampling = tokens.into_iter().fold(sampling, Sampling::max_tokens);
        sampling = seed.into_iter().fold(sampling, Sampling::seed);
        sampling = self.temperature.into_iter().fold(sampling, Sampling::temperature);
        sampling = self.top_k.map(NonZeroUsize::get).into_iter().fold(sampling, Sampling::top_k);
        sampling = self.top_p.into_iter().fold(sampling, Sampling::top_p);
        sampling = self.min_p.into_iter().fold(sampling, Sampling::min_p);
        sampling = self.repetition_penalty.into_iter().fold(sampling, Sampling::repetition_penalty);
        sampling.check().map(|()| sampling)
    }
}
