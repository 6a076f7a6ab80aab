//! llama.cpp's file of one model, presented as the files that transformers would have saved.

mod config;
mod header;
mod names;
mod tokenizer;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use exla::files::StoredTensor;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) use self::names::GgufWeights;
use crate::{Error, Result};

pub(crate) struct Gguf {
    pub path: PathBuf,
    metadata: BTreeMap<String, Value>,
    tensors: BTreeMap<String, StoredTensor>,
}

impl Gguf {
    /// Reads and checks the header.
    pub fn open(path: &Path) -> Result<Self> {
        let (metadata, tensors) =
            header::read(path).map_err(|error| Error::unusable(path.display(), error))?;
        Ok(Self { path: path.into(), metadata, tensors })
    }

    fn optional<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let parsed = self.metadata.get(key).map(T::deserialize).transpose();
        parsed.map_err(|error| self.unusable(format_args!("{key}: {error}")))
    }

    fn required<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        self.optional(key)?.ok_or_else(|| self.unusable(format_args!("it has no {key}")))
    }

    fn unusable(&self, cause: impl std::fmt::Display) -> Error {
        Error::unusable(self.path.display(), cause)
    }
}
