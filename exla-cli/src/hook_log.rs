//! `--hooks`: one JSON line for each call of a hook.

use std::io::Write;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use exla::{BoxError, Error, Hooks, Result, TensorView, WithHooks};
use exla_core::internal::{AtomicFile, InFile};

use crate::json;

#[derive(Clone)]
pub struct HookLog {
    /// Empty if none was asked for, or once it is finished or discarded.
    file: Arc<Mutex<Option<AtomicFile>>>,
    /// A pipe or a terminal gets each line at once, and in one piece.
    is_live: bool,
}

impl HookLog {
    pub fn create(path: Option<&Path>) -> Result<Self> {
        let file = path.map(AtomicFile::create).transpose()?;
        let is_live = file.as_ref().is_some_and(AtomicFile::is_direct);
        Ok(Self { file: Arc::new(Mutex::new(file)), is_live })
    }

    pub fn hooks(&self, names: &[String]) -> Hooks<'static> {
        let wanted = self.file().is_some();
        names.iter().filter(|_| wanted).fold(Hooks::new(), |hooks, name| {
            let log = self.clone();
            let quoted = serde_json::Value::from(name.as_str()).to_string();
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
        let mut line = format!("{{\"name\": {name}, \"values\": ").into_bytes();
        json::write_list(&mut line, values.iter().copied())?;
        line.extend(b"}\n");
        let written =
            file.write_all(&line).and_then(|()| if self.is_live { file.flush() } else { Ok(()) });
        let outcome = written.map_err(|error| Error::from(error).in_file(file.path()).into());
        // A log with a gap in it is not complete, so it must be absent.
        outcome.inspect_err(|_| *slot = None)
    }

    fn file(&self) -> MutexGuard<'_, Option<AtomicFile>> {
        self.file.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
