//! What the models add to `/metrics`.

use std::collections::BTreeMap;

use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGaugeVec, Opts, Registry,
    TextEncoder,
};

use super::Served;

pub(super) struct Metrics {
    registry: Registry,
    tokens: IntCounterVec,
    first_token: HistogramVec,
    sequences: IntGaugeVec,
    pages: IntGaugeVec,
    on_devices: IntGaugeVec,
}

/// Those that one language model's requests add to.
pub(super) struct Counters {
    pub prompt_tokens: IntCounter,
    pub cached_tokens: IntCounter,
    pub new_tokens: IntCounter,
    pub first_token: Histogram,
}

impl Metrics {
    pub fn new() -> Self {
        Self::register().expect("the names are valid, and differ")
    }

    fn register() -> prometheus::Result<Self> {
        let tokens =
            Opts::new("exla_tokens_total", "Tokens of prompts, those reused, and new ones.");
        let first_token =
            HistogramOpts::new("exla_first_token_seconds", "The time to a first token.")
                .buckets(prometheus::exponential_buckets(0.005, 2.0, 16)?);
        let sequences = Opts::new("exla_answers", "Answers that run, or wait for a slot or pages.");
        let pages = Opts::new("exla_pages", "Pages of the KV cache.");
        let on_devices = Opts::new("exla_device_answers", "Answers that run or wait on a device.");
        let metrics = Self {
            registry: Registry::new(),
            tokens: IntCounterVec::new(tokens, &["model", "kind"])?,
            first_token: HistogramVec::new(first_token, &["model"])?,
            sequences: IntGaugeVec::new(sequences, &["model", "state"])?,
            pages: IntGaugeVec::new(pages, &["model", "state"])?,
            on_devices: IntGaugeVec::new(on_devices, &["model", "device"])?,
        };
        metrics.registry.register(Box::new(metrics.tokens.clone()))?;
        metrics.registry.register(Box::new(metrics.first_token.clone()))?;
        metrics.registry.register(Box::new(metrics.sequences.clone()))?;
        metrics.registry.register(Box::new(metrics.pages.clone()))?;
        metrics.registry.register(Box::new(metrics.on_devices.clone()))?;
        Ok(metrics)
    }

    pub fn counters(&self, id: &str) -> Counters {
        Counters {
            prompt_tokens: self.tokens.with_label_values(&[id, "prompt"]),
            cached_tokens: self.tokens.with_label_values(&[id, "cached"]),
            new_tokens: self.tokens.with_label_values(&[id, "new"]),
            first_token: self.first_token.with_label_values(&[id]),
        }
    }

    pub fn text(&self, models: &BTreeMap<String, Served>) -> String {
        for (id, model) in models {
            let Served::Text(text) = model else { continue };
            let stats = text.model.engine().stats();
            for (gauge, state, count) in [
                (&self.sequences, "running", stats.running),
                (&self.sequences, "waiting", stats.waiting),
                (&self.pages, "used", stats.pages_in_use),
                (&self.pages, "free", stats.pages - stats.pages_in_use),
            ] {
                gauge.with_label_values(&[id, state]).set(count as i64);
            }
            for (device, stats) in text.model.engine().device_stats().iter().enumerate() {
                let gauge = self.on_devices.with_label_values(&[id, &device.to_string()]);
                gauge.set((stats.running + stats.waiting) as i64);
            }
        }
        TextEncoder.encode_to_string(&self.registry.gather()).expect("no family is empty")
    }
}
