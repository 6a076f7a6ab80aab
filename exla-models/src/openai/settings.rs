//! The settings that chats and completions share.

use std::collections::BTreeMap;

use super::Refusal;
use super::fields::Fields;
use super::language_model::LanguageModel;
use crate::Sampling;

/// They are for a provider's own records.
pub(super) const HARMLESS: [&str; 7] = [
    "user",
    "metadata",
    "store",
    "service_tier",
    "safety_identifier",
    "prompt_cache_key",
    "prompt_cache_retention",
];
const MOST_BIASES: usize = 1024;

pub(super) struct Settings {
    pub sampling: Sampling,
    /// The answers to each prompt.
    pub n: usize,
    pub stream: Option<StreamOptions>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct StreamOptions {
    pub ends_with_usage: bool,
    pub has_usage_throughout: bool,
}

impl Settings {
    pub fn take(fields: &mut Fields, model: &LanguageModel) -> Result<Self, Refusal> {
        let n = fields.optional("n")?.unwrap_or(1);
        if n == 0 {
            return Err(fields.invalid("n", "it must be at least 1"));
        }
        // Where the model has no temperature of its own, OpenAI's applies.
        let sampling = sampling(fields)?.or(model.model.own_sampling()?);
        let sampling = sampling.or(&Sampling::new().temperature(1.0));
        Ok(Self { sampling, n, stream: stream_options(fields)? })
    }

    /// Those of one of the `n` answers, which differ even with a seed.
    pub fn sampling_of(&self, answer: usize) -> Sampling {
        const STRIDE: u64 = 0xd134_2543_de82_ef95;
        let mut sampling = self.sampling.clone();
        sampling.seed = sampling.seed.map(|it| it.wrapping_add(STRIDE.wrapping_mul(answer as u64)));
        sampling
    }
}

fn sampling(fields: &mut Fields) -> Result<Sampling, Refusal> {
    type Setter = fn(Sampling, f32) -> Sampling;
    let numbers: [(&str, Setter); 6] = [
        ("temperature", Sampling::temperature),
        ("top_p", Sampling::top_p),
        ("min_p", Sampling::min_p),
        ("presence_penalty", Sampling::presence_penalty),
        ("frequency_penalty", Sampling::frequency_penalty),
        ("repetition_penalty", Sampling::repetition_penalty),
    ];
    let mut sampling = Sampling::new().ignore_end(fields.flag("ignore_eos")?);
    for (name, set) in numbers {
        if let Some(number) = fields.optional(name)? {
            sampling = set(sampling, number);
            sampling.check().map_err(|error| fields.invalid(name, error))?;
        }
    }
    // Clients send -1 for no limit.
    sampling.top_k = fields.optional::<i64>("top_k")?.map(|count| count.max(0) as usize);
    sampling.seed = fields.optional::<i128>("seed")?.map(|seed| seed as u64);

    let older = fields.optional("max_tokens")?;
    sampling.max_tokens = fields.optional("max_completion_tokens")?.or(older);
    if older.is_some() && older != sampling.max_tokens {
        return Err(fields.invalid("max_tokens", "it differs from max_completion_tokens"));
    }
    sampling.stop = fields.strings("stop")?;
    sampling.check().map_err(|error| fields.invalid("stop", error))?;

    let biases: BTreeMap<u32, f32> = fields.optional("logit_bias")?.unwrap_or_default();
    fields.check_count("logit_bias", biases.len(), MOST_BIASES)?;
    if !biases.values().all(|bias| (-100.0..=100.0).contains(bias)) {
        return Err(fields.invalid("logit_bias", "each must be from -100 to 100"));
    }
    sampling.logit_bias = biases;
    Ok(sampling)
}

fn stream_options(fields: &mut Fields) -> Result<Option<StreamOptions>, Refusal> {
    let mut options = StreamOptions::default();
    if let Some(mut given) = fields.object("stream_options")? {
        options.ends_with_usage = given.flag("include_usage")?;
        options.has_usage_throughout = given.flag("continuous_usage_stats")?;
        given.finish(&["include_obfuscation"])?;
    }
    Ok(fields.flag("stream")?.then_some(options))
}
