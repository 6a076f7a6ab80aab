//! A model's files: in a folder, in one GGUF file, or on the hub.

#[cfg(feature = "hub")]
mod download;
mod hub;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use self::hub::Repository;
use crate::error::{fail, require};
use crate::gguf::Gguf;
use crate::{Error, LoadOptions, Result};

const SINGLE_FILE: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";

pub(crate) enum ModelFiles {
    Folder(Folder),
    Gguf(Gguf),
}

/// Files by their names, as transformers saves them.
pub(crate) struct Folder {
    /// As the user gave it.
    pub model: String,
    /// Without one, `model` is a folder here.
    repository: Option<Repository>,
}

impl ModelFiles {
    /// `model` is a folder, a GGUF file, `OWNER/NAME` or `OWNER/NAME/FILE.gguf`. The last two may end
    /// with `@REVISION`.
    pub fn find(model: &str, options: &LoadOptions) -> Result<Self> {
        let path = Path::new(model);
        if path.is_dir() {
            return Ok(Self::Folder(Folder { model: model.into(), repository: None }));
        }
        if path.exists() {
            return Gguf::open(path).map(Self::Gguf);
        }
        let (name, revision) = model.split_once('@').unwrap_or((model, "main"));
        let is_gguf = name.to_ascii_lowercase().ends_with(".gguf");
        let steps = Vec::from_iter(name.splitn(3, '/'));
        let is_a_path = model.starts_with(['/', '.', '~']);
        match steps[..] {
            [owner, repository, file] if is_gguf && !is_a_path => {
                let repository =
                    Repository::new(&format!("{owner}/{repository}"), revision, options)?;
                let folder = Folder { model: model.into(), repository: Some(repository) };
                Gguf::open(&folder.get(file)?).map(Self::Gguf)
            }
            _ if is_gguf => fail!(Model, "there is no file {model}"),
            [_] | [_, _] if !is_a_path => {
                let repository = Some(Repository::new(name, revision, options)?);
                Ok(Self::Folder(Folder { model: model.into(), repository }))
            }
            _ => fail!(Model, "there is no folder {model}"),
        }
    }
}

impl Folder {
    pub fn get(&self, name: &str) -> Result<PathBuf> {
        self.find(name)?.ok_or_else(|| self.lacks(name))
    }

    pub fn find(&self, name: &str) -> Result<Option<PathBuf>> {
        let is_plain = |step: &str| !["", ".", ".."].contains(&step);
        require!(name.split('/').all(is_plain), Model, "{name:?} is no file inside {}", self.model);
        match &self.repository {
            Some(repository) => repository.file(name),
            None => Ok(Some(Path::new(&self.model).join(name)).filter(|path| path.exists())),
        }
    }

    /// A file that is not there gives the default.
    pub fn json_or_default<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T> {
        self.find(name)?.map_or_else(|| Ok(T::default()), |path| read_json(&path))
    }

    /// The weights' one file, or the index of their parts, which are fetched too.
    pub fn weights(&self) -> Result<PathBuf> {
        let has_index_here = self.repository.as_ref().is_some_and(|it| it.is_cached(INDEX));
        if !has_index_here && let Some(path) = self.find(SINGLE_FILE)? {
            return Ok(path);
        }
        let index =
            self.find(INDEX)?.ok_or_else(|| self.lacks(&format!("{SINGLE_FILE} or {INDEX}")))?;
        for part in exla::files::checkpoint_parts(&index)? {
            self.get(part.trim_start_matches("./"))?;
        }
        Ok(index)
    }

    fn lacks(&self, name: &str) -> Error {
        let model = &self.model;
        match self.repository.as_ref().and_then(|_| hub::why_offline()) {
            Some(why) => Error::Hub(format!("{name} of {model} is not in the cache, and {why}")),
            None if name == "config.json" => Error::Model(format!(
                "{model} has no config.json; for a GGUF file, give the file itself, as {model}/FILE.gguf"
            )),
            None => Error::Model(format!("{model} has no {name}")),
        }
    }
}

/// Whether these weights are never written again: they are read-only, or lie in the hub's cache, where
/// a file is named by its hash. Writing over a mapped file would change the model or crash the process.
pub(crate) fn is_frozen(weights: &Path) -> bool {
    let is_read_only = weights.metadata().is_ok_and(|it| it.permissions().readonly());
    let is_in_cache = hub::cache_folder().is_ok_and(|cache| weights.starts_with(cache));
    // An index says nothing of the permissions of its parts.
    is_in_cache || (is_read_only && !weights.ends_with(INDEX))
}

/// Some editors begin a file with a byte order mark.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    const LIMIT: u64 = exla::limits::HEADER_BYTES;
    let mut text = String::new();
    let read = File::open(path).and_then(|file| {
        if file.metadata()?.len() > LIMIT {
            return Err(std::io::Error::other(format!("it has more than {LIMIT} bytes")));
        }
        file.take(LIMIT).read_to_string(&mut text)
    });
    read.map_err(|error| Error::unusable(path.display(), error))?;
    Ok(text.strip_prefix('\u{feff}').map_or_else(|| text.clone(), String::from))
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_str(&read_text(path)?).map_err(|error| Error::unusable(path.display(), error))
}
