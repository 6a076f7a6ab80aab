//! `exla compile`.

use anyhow::Result;
use exla::Hooks;

use crate::args::{Backend, Compile};
use crate::load::{self, ProgramFile, ProgramOrDump};
use crate::overwrite;

/// Returns what to print: the reference, if the dump went to a store.
pub fn compile(backend: &Backend, options: &Compile) -> Result<String> {
    let source = ProgramFile::read(&options.program)?;
    let url = load::url(&options.output)?;
    // A dump may be compiled again in place, for this machine.
    if let ProgramOrDump::Program(_) = source.content {
        let program = ("PROGRAM", std::slice::from_ref(&options.program));
        overwrite::check("--output", Some(&options.output), &[program])?;
    }
    let client = load::client_for(backend, &source)?;
    let executable = match options.stream {
        true => source.step(&client, &options.counts)?.executable(Hooks::new())?,
        false => source.executable(&client)?,
    };
    match url {
        #[cfg(feature = "store")]
        Some(url) => Ok(format!("{}\n", exla_core::internal::publish_at(url, &executable)?)),
        _ => Ok(executable.save(&options.output).map(|()| String::new())?),
    }
}
