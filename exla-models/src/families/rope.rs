//! The ways in which a config scales a rotary embedding.

use std::f64::consts::TAU;

use exla::nn::Rotary;
use serde::Deserialize;

use crate::Result;
use crate::error::{fail, require};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Rope {
    rope_theta: f64,
    rope_type: Option<String>,
    #[serde(rename = "type")]
    older_type: Option<String>,
    factor: Option<f64>,
    partial_rotary_factor: Option<f64>,
    original_max_position_embeddings: Option<usize>,
    // Llama 3's.
    low_freq_factor: Option<f64>,
    high_freq_factor: Option<f64>,
    // YaRN's.
    attention_factor: Option<f64>,
    beta_fast: Option<f64>,
    beta_slow: Option<f64>,
    truncate: Option<bool>,
}

impl Rope {
    pub fn rotary(&self, width: usize, context: usize) -> Result<Rotary> {
        require!(
            self.partial_rotary_factor.is_none_or(|it| it == 1.0),
            Model,
            "partial_rotary_factor is not supported"
        );
        let positive = |name: &str, value: Option<f64>| match value {
            Some(value) if value > 0.0 => Ok(value),
            _ => fail!(Model, "the rope's {name} must be above 0, and given"),
        };
        let plain = Rotary::new(width, positive("rope_theta", Some(self.rope_theta))?);
        let factor = positive("factor", self.factor);
        let first_context = self.original_max_position_embeddings.unwrap_or(context);
        Ok(match self.kind() {
            // A dynamic scaling begins only past the context.
            "default" | "dynamic" => plain,
            "linear" => plain.stretched(factor?),
            "llama3" => {
                let low = positive("low_freq_factor", self.low_freq_factor)?;
                let high = positive("high_freq_factor", self.high_freq_factor)?;
                plain.llama3(factor?, [low, high], first_context)
            }
            "yarn" => self.yarn(plain, factor?, width, first_context),
            other => fail!(
                Model,
                "the rope scaling {other:?} is not supported, only linear, dynamic, llama3 and yarn"
            ),
        })
    }

    /// What the queries and the keys are each multiplied by.
    pub fn amplitude(&self) -> f64 {
        match (self.kind(), self.factor) {
            ("yarn", Some(factor)) => {
                self.attention_factor.unwrap_or(1.0 + 0.1 * factor.max(1.0).ln())
            }
            _ => 1.0,
        }
    }

    /// Qwen's manual adds YaRN to a config, and leaves the stated context as it was.
    pub fn context(&self, stated: usize) -> usize {
        match (self.kind(), self.factor, self.original_max_position_embeddings) {
            ("yarn", Some(factor), Some(first)) => stated.max((first as f64 * factor) as usize),
            _ => stated,
        }
    }

    fn kind(&self) -> &str {
        self.rope_type.as_deref().or(self.older_type.as_deref()).unwrap_or("default")
    }

    /// Keeps the short waves, stretches the long ones, and blends those between.
    fn yarn(&self, plain: Rotary, factor: f64, width: usize, first_context: usize) -> Rotary {
        let pair_with = |turns: f64| {
            width as f64 / 2.0 * (first_context as f64 / (turns * TAU)).log(self.rope_theta)
        };
        let mut low = pair_with(self.beta_fast.unwrap_or(32.0));
        let mut high = pair_with(self.beta_slow.unwrap_or(1.0));
        if self.truncate != Some(false) {
            (low, high) = (low.floor(), high.ceil());
        }
        let low = low.max(0.0);
        let high = high.min(width as f64 - 1.0);
        let length = if high == low { 0.001 } else { high - low };
        plain.stretched_each(|pair| {
            let stretched = ((pair as f64 - low) / length).clamp(0.0, 1.0);
            (1.0 - stretched + stretched / factor).recip()
        })
    }
}
