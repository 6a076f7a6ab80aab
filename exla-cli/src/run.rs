//! `exla run`.

use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Result;
use exla::Run as _;
use exla::files::{TensorWriter, load_group};
use exla::prelude::*;

use crate::args::{Backend, Run};
use crate::hook_log::HookLog;
use crate::load::{self, ProgramFile};
use crate::{interrupt, json, overwrite, report};

pub fn run(backend: &Backend, options: &Run) -> Result<()> {
    let program = ("PROGRAM", std::slice::from_ref(&options.program));
    overwrite::check("--output", options.output.as_deref(), &[program])?;
    let others = [program, ("--input", &options.inputs), ("--output", options.output.as_slice())];
    overwrite::check("--hooks", options.hooks.as_deref(), &others)?;
    let source = ProgramFile::read(&options.program)?;
    let executable = source.function(&load::client_for(backend, &source)?, "use `exla stream`")?;
    // Replicas take their arguments, and give their results, one after another.
    let signature = executable.signature();
    let replicas = executable.program().replicas();
    let parameters = vec![&signature.parameters[..]; replicas].concat();
    let results = std::iter::repeat_n(&signature.results, replicas).flatten();
    let writer =
        options.output.as_deref().map(|path| positional_writer(path, results)).transpose()?;
    if writer.is_none() {
        source.named(signature.results.iter().try_for_each(exla::json::check_writable))?;
    }
    let arguments = load_group(&options.inputs, &parameters, "argument")?;

    let log = HookLog::create(options.hooks.as_deref())?;
    if options.hooks.is_some() {
        interrupt::listen(true, || interrupt::give_up());
    }
    let hooks = log.hooks(executable.hook_names());
    let call = executable.with_hooks(hooks);
    let results = source.named(match options.check {
        true => call.run_checked(arguments),
        false => call.run_whole(arguments),
    });
    let results = results.inspect_err(|_| log.discard())?;
    log.finish()?;

    match writer {
        Some(writer) => Ok(writer.write(&results)?),
        None => print(&results).map_err(report::output_failed),
    }
}

/// A writer for tensors under the keys `arr_0`, `arr_1`, ...
pub fn positional_writer<'a>(
    path: &Path,
    specs: impl IntoIterator<Item = &'a Typespec>,
) -> exla::Result<TensorWriter> {
    TensorWriter::new(
        path,
        specs.into_iter().enumerate().map(|(position, spec)| (format!("arr_{position}"), spec)),
    )
}

fn print(results: &[Tensor]) -> std::io::Result<()> {
    let mut out = BufWriter::new(std::io::stdout().lock());
    results
        .iter()
        .try_for_each(|result| json::write_line(&mut out, std::slice::from_ref(result)))?;
    out.flush()
}
