//! From texts to vectors.

use std::fmt;

use exla::Client;
use tokenizers::Encoding;

use super::encoder::{Encoder, folder};
use super::pooling::Pipeline;
use crate::error::require;
use crate::files::ModelFiles;
use crate::{LoadOptions, Result};

/// An embedding model, which any number of threads may call.
pub struct Embedder {
    encoder: Encoder,
    pipeline: Pipeline,
}

impl Embedder {
    /// Loads a BERT, RoBERTa, XLM-R or MPNet, from a folder or the hub. Pooling, normalizing and the
    /// longest text are as its sentence-transformers files say.
    pub fn load(client: &Client, model: &str, options: &LoadOptions) -> Result<Self> {
        let files = ModelFiles::find(model, options)?;
        let pipeline = Pipeline::read(folder(&files)?)?;
        let encoder = Encoder::load(client, &files, pipeline.longest, options)?;
        require!(
            !encoder.config.is_reranker(),
            Model,
            "{model} scores texts, and gives no vectors"
        );
        Ok(Self { encoder, pipeline })
    }

    /// A vector for each text, in order. Many texts at once are much faster than one by one.
    ///
    /// # Errors
    /// [`Error::TooLong`](crate::Error::TooLong) names a text that does not fit, unless
    /// [`LoadOptions::truncate`] lets it be cut.
    pub fn embed(&self, texts: &[impl AsRef<str>]) -> Result<Vec<Vec<f32>>> {
        self.run(&self.tokenize(texts)?)
    }

    pub(crate) fn tokenize(&self, texts: &[impl AsRef<str>]) -> Result<Vec<Encoding>> {
        let prepared = texts.iter().map(|text| self.pipeline.prepare(text.as_ref()));
        prepared
            .enumerate()
            .map(|(index, text)| {
                self.encoder.frame(index, &self.encoder.tokenize(index, &text)?, None)
            })
            .collect()
    }

    pub(crate) fn run(&self, texts: &[Encoding]) -> Result<Vec<Vec<f32>>> {
        self.encoder.run(texts, |rows| self.pipeline.pool(rows))
    }

    /// The numbers in a vector.
    pub fn width(&self) -> usize {
        self.pipeline.width(self.encoder.config.hidden_size)
    }

    /// The most tokens in a text.
    pub fn longest(&self) -> usize {
        self.encoder.longest
    }
}

impl fmt::Debug for Embedder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Embedder").field(&self.pipeline).finish()
    }
}
