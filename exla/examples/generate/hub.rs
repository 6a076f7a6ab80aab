//! A model's files: from a folder, or from huggingface.co by way of the user's cache folder.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::Result;
use etcetera::BaseStrategy;
use exla::files::AtomicFile;
use indicatif::{ProgressBar, ProgressStyle};

pub fn file(model: &str, name: &str) -> Result<PathBuf> {
    if Path::new(model).exists() || model.starts_with(['/', '.', '~']) {
        return Ok(Path::new(model).join(name).canonicalize()?);
    }
    let models = etcetera::choose_base_strategy()?.cache_dir().join("exla/models");
    let path = models.join(format!("{}--{name}", model.replace('/', "--")));
    if !path.exists() {
        let hub = env::var("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
        let mut request = ureq::get(&format!("{hub}/{model}/resolve/main/{name}"));
        if let Ok(token) = env::var("HF_TOKEN") {
            request = request.set("Authorization", &format!("Bearer {token}"));
        }
        let body = request.call()?.into_reader();
        let style = ProgressStyle::with_template("downloading {msg}: {bytes}")?;
        let progress = ProgressBar::no_length().with_style(style).with_message(name.to_owned());
        std::fs::create_dir_all(models)?;
        let mut file = AtomicFile::create(&path)?;
        std::io::copy(&mut progress.wrap_read(body), &mut file)?;
        file.finish()?;
    }
    Ok(path)
}
