//! A repository on huggingface.co, by way of the cache that the hub's own client keeps.
//!
//! All files come from one commit. What the cache knows is used without asking the hub, so a second
//! start needs no network.

use std::fs;
use std::path::PathBuf;
use std::sync::OnceLock;

use etcetera::BaseStrategy;

use crate::error::require;
use crate::{Error, LoadOptions, Result};

#[cfg_attr(not(feature = "hub"), allow(dead_code, reason = "only downloads read some fields"))]
pub(super) struct Repository {
    pub id: String,
    pub revision: String,
    /// The cache's folder for it.
    pub folder: PathBuf,
    /// Known from the start if the cache has it, and otherwise from the first answer.
    pub commit: OnceLock<String>,
    pub options: LoadOptions,
}

impl Repository {
    pub fn new(id: &str, revision: &str, options: &LoadOptions) -> Result<Self> {
        // Both become parts of paths and of URLs.
        let is_plain = |step: &str| {
            let is_allowed =
                |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
            !step.is_empty() && !step.starts_with('.') && step.chars().all(is_allowed)
        };
        require!(id.split('/').all(is_plain), Model, "{id:?} is no folder, and no name on the hub");
        require!(revision.split('/').all(is_plain), Model, "{revision:?} is no name of a revision");

        let folder = cache_folder()?.join(format!("models--{}", id.replace('/', "--")));
        let noted = fs::read_to_string(folder.join("refs").join(revision)).unwrap_or_default();
        let commit = OnceLock::new();
        if let Some(known) = [revision, noted.trim()].into_iter().find(|text| is_commit(text)) {
            commit.get_or_init(|| known.to_owned());
        }
        Ok(Self {
            id: id.into(),
            revision: revision.into(),
            folder,
            commit,
            options: options.clone(),
        })
    }

    /// Nothing, if the repository lacks it, or if it is not in the cache and cannot be asked for.
    pub fn file(&self, name: &str) -> Result<Option<PathBuf>> {
        let is_known_to_lack = self.in_commit(".no_exist", name).is_some_and(|it| it.exists());
        if !self.is_cached(name) && !is_known_to_lack && why_offline().is_none() {
            #[cfg(feature = "hub")]
            super::download::fetch(self, name)?;
        }
        Ok(self.in_commit("snapshots", name).filter(|path| path.exists()))
    }

    pub fn is_cached(&self, name: &str) -> bool {
        self.in_commit("snapshots", name).is_some_and(|path| path.exists())
    }

    pub fn in_commit(&self, kind: &str, name: &str) -> Option<PathBuf> {
        Some(self.folder.join(kind).join(self.commit.get()?).join(name))
    }
}

pub(super) fn is_commit(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|digit| digit.is_ascii_hexdigit())
}

pub(super) fn why_offline() -> Option<&'static str> {
    let switch = variable("HF_HUB_OFFLINE").unwrap_or_default().to_uppercase();
    match switch.as_str() {
        "1" | "ON" | "YES" | "TRUE" => Some("HF_HUB_OFFLINE is set"),
        _ if cfg!(feature = "hub") => None,
        _ => Some("this build lacks the feature `hub`"),
    }
}

pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub(super) fn home() -> Result<PathBuf> {
    if let Some(home) = variable("HF_HOME") {
        return Ok(home.into());
    }
    let folders = etcetera::choose_base_strategy();
    let folders = folders.map_err(|error| Error::Hub(format!("{error}; set HF_HOME")))?;
    Ok(folders.cache_dir().join("huggingface"))
}

pub(super) fn cache_folder() -> Result<PathBuf> {
    match variable("HF_HUB_CACHE").or_else(|| variable("HUGGINGFACE_HUB_CACHE")) {
        Some(folder) => Ok(folder.into()),
        None => Ok(home()?.join("hub")),
    }
}
