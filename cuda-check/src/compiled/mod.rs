//! What the compiler has made of a program, as it prints that, and the rules that it must keep.

mod hlo;
mod rules;
mod thunks;

use std::path::Path;

use anyhow::{Context, Result};
use exla::{Client, Executable};

pub use self::hlo::Hlo;
pub use self::thunks::{Thunk, Waits};

pub struct Compiled {
    pub executable: Executable,
    /// The program after all passes.
    pub hlo: Hlo,
    /// What the runtime does, in order. The CPU plugin lists none.
    pub thunks: Vec<Thunk>,
    /// The kernels' assembly, if `xla_dump_emitter_re` asked for it.
    pub ptx: String,
}

impl Compiled {
    /// `compile` must compile one program, with the client that it is given.
    pub fn of(
        client: &Client,
        compile: impl FnOnce(&Client) -> exla::Result<Executable>,
    ) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let executable = compile(&client.with_xla_option("xla_dump_to", folder.path().display()))?;
        let mut hlo = read_all(folder.path(), "after_optimizations.txt")?;
        // The second file is there only if graphs were made.
        let mut thunks = read_all(folder.path(), "thunk_sequence.txt")?;
        thunks.extend(read_all(folder.path(), "thunk_sequence_after_thunk_passes.txt")?);
        Ok(Self {
            executable,
            hlo: Hlo::read(&hlo.pop().context("the compiler saved no program")?),
            thunks: Thunk::read_all(&thunks.pop().unwrap_or_default()),
            ptx: read_all(folder.path(), ".ptx")?.concat(),
        })
    }
}

/// The files whose names end so, in the order in which they were written.
fn read_all(folder: &Path, ending: &str) -> Result<Vec<String>> {
    let mut paths: Vec<_> = folder.read_dir()?.flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| path.to_string_lossy().ends_with(ending));
    paths.sort();
    Ok(paths.iter().map(std::fs::read_to_string).collect::<Result<_, _>>()?)
}
