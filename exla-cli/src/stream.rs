//! `exla stream`. One thread reads and parses, one prints, and this one sends, so that neither a
//! silent input nor a slow reader keeps an output or Ctrl-C waiting.

use std::io::{BufRead, Read};
use std::path::PathBuf;
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use crossbeam::channel::{self, select_biased};
use exla::prelude::*;
use exla::{Error, Parameter, Sender};
use exla_core::internal::TensorWriter;

use crate::args::Backend;
use crate::hook_log::HookLog;
use crate::load::{self, ProgramFile};
use crate::printer::Printer;
use crate::profile::Profiling;
use crate::tensor_files::{first_state_and_constants, positional_writer, state_to_save};
use crate::{args, interrupt, json, overwrite, report};

pub fn stream(backend: &Backend, options: &args::Stream) -> Result<ExitCode> {
    let files = [
        ("STEP", std::slice::from_ref(&options.step)),
        ("--const", &options.constants),
        ("--state", &options.state),
        ("--save-state", options.save_state.as_slice()),
    ];
    overwrite::check("--save-state", options.save_state.as_deref(), &files[..2])?;
    overwrite::check_not_standard_output("--save-state", options.save_state.as_deref())?;
    overwrite::check("--hooks", options.hooks.as_deref(), &files)?;
    let with_hooks = [&files[..], &[("--hooks", options.hooks.as_slice())]].concat();
    let profiling = Profiling::new(options.profile.as_deref(), &with_hooks)?;
    let source = ProgramFile::read(&options.step)?;
    let step =
        source.step(&profiling.client(load::client_for(backend, &source)?), &options.counts)?;
    let executable = step.executable(Hooks::new())?;
    let signature = step.signature()?;
    source
        .named(signature.outputs.iter().try_for_each(exla_core::internal::json::check_writable))?;
    let saver = match &options.save_state {
        Some(path) => Some((path, positional_writer(path, &executable.signature().results)?)),
        None => None,
    };
    let (state, constants) =
        first_state_and_constants(&executable, &options.state, &options.constants)?;
    let log = HookLog::create(options.hooks.as_deref())?;
    let with_log = StreamOptions::new().with_hooks(log.hooks(executable.hook_names()));
    let (mut sender, receiver) =
        source.named(step.with_options(with_log).open(state, constants))?.split();

    let (stop, stopped) = channel::unbounded();
    // The first signal ends the input. The second is for a step or a reader that never ends.
    let on_signal = stop.clone();
    interrupt::listen(
        saver.is_some() || options.hooks.is_some() || options.profile.is_some(),
        move || {
            let _ = on_signal.send(());
        },
    );
    let printer = Printer::start(receiver, stop);
    let fed = feed(&mut sender, signature.inputs, &stopped);

    // Whatever ended the input, the steps that were taken count.
    let (last, stepped) = match sender.snapshot_on_device() {
        Ok(last) => (Some(last), Ok(())),
        Err(error) => (error.accumulator::<Vec<Buffer>>().ok(), Err(error)),
    };
    drop(sender);
    let saved = saver.zip(last).map_or(Ok(()), |(saver, last)| save(saver, &executable, &last));
    let logged = log.finish();
    let printed = printer.finish();
    saved?;
    source.named(stepped)?;
    printed.map_err(report::output_failed)?;
    logged?;
    profiling.finish()?;
    fed.map(|()| interrupt::status().into())
}

fn save(
    (path, writer): (&PathBuf, TensorWriter),
    executable: &Executable,
    state: &[Buffer],
) -> exla::Result<()> {
    let tensors = state_to_save(executable, state)?;
    if tensors.len() == state.len() {
        return writer.write(&tensors);
    }
    drop(writer);
    positional_writer(path, tensors.iter().map(Tensor::spec))?.write(&tensors)
}

/// Sends until the input ends, a line is bad, or something else stops the stream.
fn feed(
    sender: &mut Sender,
    inputs: Vec<Parameter>,
    stopped: &channel::Receiver<()>,
) -> Result<()> {
    let step_bytes: usize = inputs.iter().map(|input| input.spec.byte_size()).sum();
    let (parsed, lines) = channel::bounded(((1 << 20) / step_bytes.max(1)).clamp(1, 256));
    // Never joined: it may be blocked on a terminal.
    thread::spawn(move || {
        if let Err(error) = read_inputs(&inputs, &parsed) {
            let _ = parsed.send(Err(error));
        }
    });
    loop {
        let input = select_biased! {
            recv(stopped) -> _ => return Ok(()),
            recv(lines) -> line => line,
        };
        let Some(input) = input.ok().transpose()? else { return Ok(()) };
        // The queue stays full for as long as the reader of our output stalls.
        while let Err(refused) = sender.send_timeout(&input, Duration::from_millis(50)) {
            // Any other failure is the stream's or the printer's, and each reports its own.
            if !matches!(refused.error, Error::Timeout) || !stopped.is_empty() {
                return Ok(());
            }
        }
    }
}

fn read_inputs(inputs: &[Parameter], parsed: &channel::Sender<Result<Vec<Tensor>>>) -> Result<()> {
    let elements: u64 = inputs.iter().map(|input| input.spec.element_count() as u64).sum();
    let longest = (1 << 20) + 128 * elements;
    let mut stdin = std::io::stdin().lock();
    let mut line = Vec::new();
    for number in 1u64.. {
        let place = || format!("standard input, line {number}");
        line.clear();
        let length =
            (&mut stdin).take(longest + 1).read_until(b'\n', &mut line).with_context(place)?;
        ensure!(
            length as u64 <= longest,
            "{}: it is longer than the limit of {longest} bytes for this step",
            place()
        );
        if length == 0 {
            break;
        }
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        if text.is_empty() {
            continue;
        }
        let input = json::parse_line(text, inputs).with_context(place)?;
        if parsed.send(Ok(input)).is_err() {
            break;
        }
    }
    Ok(())
}
