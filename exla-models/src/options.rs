//! How a model is loaded and run.

use std::fmt;
use std::sync::Arc;

use exla::nn::WeightFormat;

/// Options for loading any model.
#[derive(Clone)]
#[must_use]
pub struct LoadOptions {
    pub(crate) weights: Option<WeightFormat>,
    pub(crate) adapter: Option<String>,
    pub(crate) slots: usize,
    pub(crate) devices: usize,
    pub(crate) cache_tokens: Option<usize>,
    pub(crate) step_tokens: usize,
    pub(crate) truncate: bool,
    #[cfg_attr(not(feature = "hub"), allow(dead_code, reason = "nothing is downloaded"))]
    pub(crate) on_download: Arc<dyn Fn(Download<'_>) + Send + Sync>,
}

/// How far the download of one file has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Download<'a> {
    /// Its name in the repository.
    pub file: &'a str,
    /// The bytes that have arrived.
    pub bytes: u64,
    /// All of its bytes, if the hub says how many.
    pub size: Option<u64>,
    /// This is the last report on this file, whether it has arrived or not.
    pub has_ended: bool,
}

impl Default for LoadOptions {
    fn default() -> Self {
        Self {
            weights: None,
            adapter: None,
            slots: 16,
            devices: 1,
            cache_tokens: None,
            step_tokens: 256,
            truncate: false,
            on_download: Arc::new(|_| ()),
        }
    }
}

impl LoadOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Converts the weights as they load. Without this, they stay as they are stored.
    ///
    /// Integers take GGUF's blocks: `Int8` is `Q8_0`, and `Int4` leaves the embedding and the head
    /// in `Q8_0`. A layer whose inputs are no multiple of 32 gets plain `Int8` for either.
    pub fn weights(self, format: WeightFormat) -> Self {
        Self { weights: Some(format), ..self }
    }

    /// Adds a LoRA adapter in PEFT's format to a language model: a folder, or `OWNER/NAME` on the hub.
    /// It stays beside the weights, so it loses nothing to their format.
    pub fn adapter(self, adapter: impl Into<String>) -> Self {
        Self { adapter: Some(adapter.into()), ..self }
    }

    /// How many requests run at once on a device. The others wait in order. The default is 16.
    pub fn slots(self, slots: usize) -> Self {
        Self { slots, ..self }
    }

    /// How many devices a language model runs on, each with the weights and a KV cache of its own. A
    /// conversation goes to the one that has its earlier turns. The default is 1.
    pub fn devices(self, devices: usize) -> Self {
        Self { devices, ..self }
    }

    /// How many tokens a KV cache holds, for all requests together. By default that is what the slots
    /// could need, up to what a GPU has free. The CPU gives 4 GiB, of which 1 GiB may keep old prefixes.
    pub fn cache_tokens(self, tokens: usize) -> Self {
        Self { cache_tokens: Some(tokens), ..self }
    }

    /// The most tokens in a step that reads prompts. With fewer, running answers pause less for a new
    /// prompt. The default is 256.
    pub fn step_tokens(self, tokens: usize) -> Self {
        Self { step_tokens: tokens, ..self }
    }

    /// Lets an encoder cut a text that is too long, as sentence-transformers does. By default such a
    /// text is refused.
    pub fn truncate(self, truncate: bool) -> Self {
        Self { truncate, ..self }
    }

    /// Is told, again and again, how each download goes.
    pub fn on_download(self, report: impl Fn(Download<'_>) + Send + Sync + 'static) -> Self {
        Self { on_download: Arc::new(report), ..self }
    }
}

impl fmt::Debug for LoadOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LoadOptions")
            .field("weights", &self.weights)
            .field("adapter", &self.adapter)
            .field("slots", &self.slots)
            .field("cache_tokens", &self.cache_tokens)
            .finish_non_exhaustive()
    }
}
