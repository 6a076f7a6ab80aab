//! How one request's tokens are chosen, and when its answer ends.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::constraint::SharedConstraint;
use crate::error::require;
use crate::{Constraint, Error, Result};

/// The most alternatives that [`Sampling::logprobs`] can ask for.
pub(crate) const MOST_ALTERNATIVES: usize = 20;
const MOST_STOPS: usize = 64;
const LONGEST_STOP: usize = 1024;

/// The settings of one request. With none, the likeliest token is taken, until the model ends its
/// text or the context is full. [`TextModel::chat`](crate::TextModel::chat) fills in the model's own.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Sampling {
    pub(crate) max_tokens: Option<usize>,
    temperature: Option<f32>,
    pub(crate) top_k: Option<usize>,
    pub(crate) top_p: Option<f32>,
    pub(crate) min_p: Option<f32>,
    pub(crate) seed: Option<u64>,
    pub(crate) repetition_penalty: Option<f32>,
    pub(crate) presence_penalty: f32,
    pub(crate) frequency_penalty: f32,
    pub(crate) logit_bias: BTreeMap<u32, f32>,
    pub(crate) constraint: Option<SharedConstraint>,
    pub(crate) stop: Vec<String>,
    pub(crate) stop_tokens: Vec<u32>,
    pub(crate) ignores_end: bool,
    pub(crate) logprobs: Option<usize>,
    pub(crate) scores_prompt: bool,
}

impl Sampling {
    /// No settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// The most tokens to add. A request that could not have so many is refused.
    pub fn max_tokens(self, tokens: usize) -> Self {
        Self { max_tokens: Some(tokens), ..self }
    }

    /// 0 takes the likeliest token; higher values sample more freely. It is 1 if only a filter is given.
    pub fn temperature(self, temperature: f32) -> Self {
        Self { temperature: Some(temperature), ..self }
    }

    /// Samples from this many of the likeliest tokens, or from all for 0.
    pub fn top_k(self, count: usize) -> Self {
        Self { top_k: Some(count), ..self }
    }

    /// Samples from the likeliest tokens whose probabilities add up to this.
    pub fn top_p(self, probability: f32) -> Self {
        Self { top_p: Some(probability), ..self }
    }

    /// Samples from the tokens that are at least this many times as likely as the likeliest.
    pub fn min_p(self, share: f32) -> Self {
        Self { min_p: Some(share), ..self }
    }

    /// The same seed gives the same answer. Without one, each request has its own.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// As in transformers: the logit of a token that has occurred, in the prompt too, is divided by
    /// this, or multiplied if it is negative.
    pub fn repetition_penalty(self, factor: f32) -> Self {
        Self { repetition_penalty: Some(factor), ..self }
    }

    /// Is taken from the logit of each token that the answer already has.
    pub fn presence_penalty(self, penalty: f32) -> Self {
        Self { presence_penalty: penalty, ..self }
    }

    /// Is taken from it for each time that the answer has it.
    pub fn frequency_penalty(self, penalty: f32) -> Self {
        Self { frequency_penalty: penalty, ..self }
    }

    /// Is added to one token's logit. Minus infinity forbids the token.
    pub fn logit_bias(mut self, token: u32, bias: f32) -> Self {
        self.logit_bias.insert(token, bias);
        self
    }

    /// Draws only the tokens that this allows.
    pub fn constraint(self, constraint: impl Constraint) -> Self {
        Self { constraint: Some(SharedConstraint(Arc::new(constraint))), ..self }
    }

    /// Ends the text before this string. There may be 64, of up to 1,024 bytes.
    pub fn stop(mut self, text: impl Into<String>) -> Self {
        self.stop.push(text.into());
        self
    }

    /// Ends the answer with this token.
    pub fn stop_token(mut self, token: u32) -> Self {
        self.stop_tokens.push(token);
        self
    }

    /// Goes on past the tokens with which the model ends its text.
    pub fn ignore_end(self, ignores_end: bool) -> Self {
        Self { ignores_end, ..self }
    }

    /// Gives each token its log-probability, and those of this many of the likeliest, up to 20. They
    /// are the model's own, before any penalty or temperature.
    pub fn logprobs(self, alternatives: usize) -> Self {
        Self { logprobs: Some(alternatives), ..self }
    }

    /// Gives the prompt's tokens too, from the second on, with their log-probabilities.
    pub fn score_prompt(self, scores_prompt: bool) -> Self {
        Self { scores_prompt, ..self }
    }

    pub(crate) fn effective_temperature(&self) -> f32 {
        let filters = self.top_k.is_some() || self.top_p.is_some() || self.min_p.is_some();
        self.temperature.unwrap_or(if filters { 1.0 } else { 0.0 })
    }

    pub(crate) fn adjusts_logits(&self) -> bool {
        self.repetition_penalty.is_some_and(|factor| factor != 1.0)
            || [self.presence_penalty, self.frequency_penalty] != [0.0; 2]
            || !self.logit_bias.is_empty()
            || self.constraint.is_some()
    }

    pub(crate) fn wants_logprobs(&self) -> bool {
        self.logprobs.is_some() || self.scores_prompt
    }

    /// Fills in what is not set from a model's own settings.
    pub(crate) fn or(self, model: &Self) -> Self {
        Self {
            temperature: self.temperature.or(model.temperature),
            top_k: self.top_k.or(model.top_k),
            top_p: self.top_p.or(model.top_p),
            min_p: self.min_p.or(model.min_p),
            repetition_penalty: self.repetition_penalty.or(model.repetition_penalty),
            ..self
        }
    }

    /// Refuses a setting that is out of range. Each request is checked in this way.
    pub fn check(&self) -> Result<()> {
        let temperature = self.effective_temperature();
        require!(
            temperature >= 0.0 && temperature.is_finite(),
            Request,
            "the temperature must be 0 or more"
        );
        for (name, share) in [("top-p", self.top_p), ("min-p", self.min_p)] {
            require!(
                share.is_none_or(|it| (0.0..=1.0).contains(&it)),
                Request,
                "{name} must be from 0 to 1"
            );
        }
        let is_a_factor = |factor: f32| factor.is_normal() && factor > 0.0;
        require!(
            self.repetition_penalty.is_none_or(is_a_factor),
            Request,
            "the repetition penalty must be above 0"
        );
        let penalties = [self.presence_penalty, self.frequency_penalty];
        require!(
            penalties.iter().all(|it| it.is_finite()),
            Request,
            "a penalty must be a finite number"
        );
        require!(
            self.logit_bias.values().all(|&bias| bias < f32::INFINITY),
            Request,
            "a logit's bias must be a number"
        );
        require!(
            self.logprobs <= Some(MOST_ALTERNATIVES),
            Request,
            "at most {MOST_ALTERNATIVES} log-probabilities are given for each token"
        );
        require!(
            self.stop.len() <= MOST_STOPS,
            Request,
            "there may be at most {MOST_STOPS} stop strings"
        );
        let has_a_length = |stop: &String| (1..=LONGEST_STOP).contains(&stop.len());
        require!(
            self.stop.iter().all(has_a_length),
            Request,
            "a stop string must have 1 to {LONGEST_STOP} bytes"
        );
        Ok(())
    }
}

/// generation_config.json
#[derive(Default, Deserialize)]
pub(crate) struct GenerationConfig {
    eos_token_id: Option<Value>,
    do_sample: Option<bool>,
    temperature: Option<f32>,
    top_k: Option<i64>,
    top_p: Option<f32>,
    min_p: Option<f32>,
    repetition_penalty: Option<f32>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

impl GenerationConfig {
    /// The tokens with which the model ends a text, from here or else from config.json.
    pub fn ends(&self, config: &Value) -> Result<Vec<u32>> {
        let of_text_model = config["text_config"].get("eos_token_id");
        let list = match self.eos_token_id.as_ref().or(config.get("eos_token_id")).or(of_text_model)
        {
            None | Some(Value::Null) => Vec::new(),
            Some(Value::Array(list)) => list.clone(),
            Some(single) => vec![single.clone()],
        };
        serde_json::from_value(list.into()).map_err(|error| Error::unusable("eos_token_id", error))
    }

    /// The model's own settings, or the one among them that cannot be followed.
    pub fn sampling(&self) -> Result<Sampling> {
        for (name, neutral) in [
            ("num_beams", 1.0),
            ("no_repeat_ngram_size", 0.0),
            ("typical_p", 1.0),
            ("epsilon_cutoff", 0.0),
            ("eta_cutoff", 0.0),
            ("penalty_alpha", 0.0),
        ] {
            let value = self.others.get(name).and_then(Value::as_f64).unwrap_or(neutral);
            require!(
                value == neutral,
                Model,
                "{name} {value} in generation_config.json is not supported"
            );
        }
        let plain = Sampling { repetition_penalty: self.repetition_penalty, ..Sampling::new() };
        if self.do_sample != Some(true) {
            return Ok(plain);
        }
        let top_k = self.top_k.and_then(|count| count.try_into().ok());
        Ok(Sampling {
            temperature: self.temperature.or(Some(1.0)),
            top_k,
            top_p: self.top_p,
            min_p: self.min_p,
            ..plain
        })
    }
}
