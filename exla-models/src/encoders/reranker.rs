//! Scores how well documents answer a query.

use std::fmt;

use exla::Client;
use tokenizers::Encoding;

use super::encoder::{Encoder, folder};
use crate::error::require;
use crate::files::ModelFiles;
use crate::{LoadOptions, Result};

/// A cross-encoder, which any number of threads may call.
pub struct Reranker {
    encoder: Encoder,
}

/// One document's place in a ranking.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Ranked {
    /// Its position among those that were given.
    pub index: usize,
    /// What the model gives.
    pub logit: f32,
    /// The logit's sigmoid, from 0 to 1.
    pub score: f32,
}

impl Reranker {
    /// Loads a BERT, RoBERTa, XLM-R or MPNet that classifies with one logit, from a folder or the hub.
    pub fn load(client: &Client, model: &str, options: &LoadOptions) -> Result<Self> {
        let files = ModelFiles::find(model, options)?;
        folder(&files)?;
        let encoder = Encoder::load(client, &files, None, options)?;
        require!(
            encoder.config.is_reranker(),
            Model,
            "{model} has no classifier, so it scores no texts"
        );
        Ok(Self { encoder })
    }

    /// All documents, the best first.
    ///
    /// # Errors
    /// [`Error::TooLong`](crate::Error::TooLong) names a document that does not fit beside the query,
    /// unless [`LoadOptions::truncate`] lets them be cut.
    pub fn rank(&self, query: &str, documents: &[impl AsRef<str>]) -> Result<Vec<Ranked>> {
        Ok(ranking(self.run(&self.tokenize(query, documents)?)?))
    }

    /// The most tokens in a query and a document together.
    pub fn longest(&self) -> usize {
        self.encoder.longest
    }

    pub(crate) fn tokenize(
        &self,
        query: &str,
        documents: &[impl AsRef<str>],
    ) -> Result<Vec<Encoding>> {
        let query = self.encoder.tokenize(0, query)?;
        let pair = |(index, text)| {
            let document = self.encoder.tokenize(index, text)?;
            self.encoder.frame(index, &query, Some(&document))
        };
        documents.iter().map(AsRef::as_ref).enumerate().map(pair).collect()
    }

    /// The logit of each.
    pub(crate) fn run(&self, pairs: &[Encoding]) -> Result<Vec<f32>> {
        self.encoder.run(pairs, |mut rows| rows.next().expect("a pair has tokens")[0])
    }
}

/// The best first.
pub(crate) fn ranking(logits: Vec<f32>) -> Vec<Ranked> {
    let rank = |(index, logit): (usize, f32)| Ranked {
        index,
        logit,
        score: (1.0 + (-logit).exp()).recip(),
    };
    let mut ranking = Vec::from_iter(logits.into_iter().enumerate().map(rank));
    ranking.sort_by(|a, b| b.logit.total_cmp(&a.logit));
    ranking
}

impl fmt::Debug for Reranker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reranker").field("longest", &self.encoder.longest).finish()
    }
}
