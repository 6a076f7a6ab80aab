//! `--hooks`: one JSON line for each call of a hook.

use std::io::Write;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use exla::files::AtomicFile;
use exla::{BoxError, Error, Hooks, Result, TensorView, WithHooks};

use crate::json;

/// Holds no file if none was asked for, or once it is finished or discarded.
#[derive(Clone)]
pub struct HookLog(Arc<Mutex<Option<AtomicFile>>>);

impl HookLog {
    pub fn create(path: Option<&Path>) -> Result<Self> {
        Ok(Self(Arc::new(Mutex::new(path.map(AtomicFile::create).transpose()?))))
    }

    pub fn hooks(&self, names: &[String]) -> Hooks<'static> {
        let wanted = self.file().is_some();
        names.iter().filter(|_| wanted).fold(Hooks::new(), |hooks, name| {
            let (log, quoted) = (self.clone(), serde_json::Value::from(name.as_str()).to_string());
            hooks.with_hook(name, move |values: Vec<TensorView>| log.record(&quoted, &values))
        })
    }

    pub fn finish(&self) -> Result<()> {
        self.file().take().map_or(Ok(()), AtomicFile::finish)
    }

    pub fn discard(&self) {
        self.file().take();
    }

    fn record(&self, name: &str, values: &[TensorView<'_>]) -> Result<(), BoxError> {
        let mut slot = self.file();
        let Some(file) = slot.as_mut() else { return Ok(()) };
        let written = write!(file, "{{\"name\": {name}, \"values\": ")
            .and_then(|()| json::write_list(file, values.iter().copied()))
            .and_then(|()| writeln!(file, "}}"));
        let outcome = written.map_err(|error| Error::from(error).in_file(file.path()).into());
        // A log with a gap in it is not complete, so it must be absent.
        outcome.inspect_err(|_| *slot = None)
    }

    fn file(&self) -> MutexGuard<'_, Option<AtomicFile>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
