//! `--profile`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use exla::{Client, Profiler};
use exla_core::internal::AtomicFile;

use crate::{overwrite, report};

/// It does nothing without a file.
#[derive(Default)]
pub struct Profiling<'a>(Option<(&'a Path, Profiler)>);

impl<'a> Profiling<'a> {
    /// `others` are the command's other files, by their options.
    pub fn new(path: Option<&'a Path>, others: &[(&str, &[PathBuf])]) -> Result<Self> {
        overwrite::check("--profile", path, others)?;
        // A file that cannot be written is found before the work.
        path.filter(|path| !path.exists()).map(AtomicFile::create).transpose()?;
        Ok(Self(path.map(|path| (path, Profiler::new()))))
    }

    pub fn client(&self, client: Client) -> Client {
        self.0.iter().fold(client, |client, (_, profiler)| client.with_profiler(profiler))
    }

    pub fn finish(self) -> Result<()> {
        let Some((path, profiler)) = self.0 else { return Ok(()) };
        let profile = profiler.take();
        report::line(format_args!("{profile}"));
        Ok(profile.save_trace(path)?)
    }
}
