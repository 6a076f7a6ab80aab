//! `exla run`.

use std::io::{BufWriter, Write};

use anyhow::Result;
use exla::Run as _;
use exla::container::Flat;
use exla::prelude::*;
use exla_core::internal::load_group;
use exla_hooks::internal::run_whole;

use crate::args::{Backend, Run};
use crate::hook_log::HookLog;
use crate::load::{self, ProgramFile};
use crate::profile::Profiling;
use crate::tensor_files::positional_writer;
use crate::{interrupt, json, overwrite, report};

pub fn run(backend: &Backend, options: &Run) -> Result<()> {
    let program = ("PROGRAM", std::slice::from_ref(&options.program));
    overwrite::check("--output", options.output.as_deref(), &[program])?;
    let others = [program, ("--input", &options.inputs), ("--output", options.output.as_slice())];
    overwrite::check("--hooks", options.hooks.as_deref(), &others)?;
    let with_hooks = [&others[..], &[("--hooks", options.hooks.as_slice())]].concat();
    let profiling = Profiling::new(options.profile.as_deref(), &with_hooks)?;
    let source = ProgramFile::read(&options.program)?;
    let client = profiling.client(load::client_for(backend, &source)?);
    let executable = source.function(&client, "use `exla stream`")?;
    // Replicas take their arguments, and give their results, one after another.
    let signature = executable.signature();
    let replicas = executable.program().replicas();
    let parameters = vec![&signature.parameters[..]; replicas].concat();
    let results = std::iter::repeat_n(&signature.results, replicas).flatten();
    let writer =
        options.output.as_deref().map(|path| positional_writer(path, results)).transpose()?;
    if writer.is_none() {
        source.named(
            signature.results.iter().try_for_each(exla_core::internal::json::check_writable),
        )?;
    }
    let arguments = load_group(&options.inputs, &parameters, "argument")?;

    let log = HookLog::create(options.hooks.as_deref())?;
    if options.hooks.is_some() {
        interrupt::listen(true, || interrupt::give_up());
    }
    let hooks = log.hooks(executable.hook_names());
    let results = source.named(match options.check {
        true => executable.with_hooks(hooks).run_checked(arguments),
        false => run_whole(&executable, &Flat::of(&arguments).leaves, hooks),
    });
    let results = results.inspect_err(|_| log.discard())?;
    log.finish()?;

    match writer {
        Some(writer) => writer.write(&results)?,
        None => print(&results).map_err(report::output_failed)?,
    }
    profiling.finish()
}

fn print(results: &[Tensor]) -> std::io::Result<()> {
    let mut out = BufWriter::new(std::io::stdout().lock());
    results
        .iter()
        .try_for_each(|result| json::write_line(&mut out, std::slice::from_ref(result)))?;
    out.flush()
}
