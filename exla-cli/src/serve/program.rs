//! Reads and compiles the program that is to be served, and adds it to the endpoint.

use anyhow::{Context, Result, ensure};
use exla::http::{Endpoint, memory_limit};
use exla::{Client, Hooks, PoolOptions, Serving, ServingOptions};
use exla_core::internal::load_group;

use crate::args::{Backend, Serve};
use crate::load::{self, ProgramFile};
use crate::tensor_files::first_state_and_constants;

const SEQUENCES: usize = 1024;
const STATE_BYTES: usize = 4 << 30;

/// Gives the client, so that other models take turns with the program on its device. There may be no program.
pub fn add(endpoint: &Endpoint, backend: &Backend, options: &Serve) -> Result<Client> {
    if options.programs.is_empty() {
        return load::client_with_devices(backend, options.device_count());
    }
    crate::crash::blame(&options.programs);
    let sources = options.programs.iter().map(|path| ProgramFile::read(path));
    let sources = sources.collect::<Result<Vec<_>>>()?;
    if options.stream {
        let client = load::client_for(backend, &sources[0])?;
        return add_step(endpoint, &client, &sources[0], options).map(|()| client);
    }
    let client = load::client_with_devices(backend, options.device_count())?;
    add_buckets(endpoint, &client, &sources, options).map(|()| client)
}

fn add_buckets(
    endpoint: &Endpoint,
    client: &Client,
    sources: &[ProgramFile<'_>],
    options: &Serve,
) -> Result<()> {
    let devices = options.device_count();
    let clients = (0..devices).map(|id| client.on_device(id));
    let clients = clients.collect::<exla::Result<Vec<_>>>().context("--devices")?;

    let first = sources[0].function(&clients[0], "add `--stream`")?;
    let inputs = options.counts.inputs.unwrap_or(1);
    let parameters = &first.signature().parameters;
    ensure!(
        inputs <= parameters.len(),
        "--inputs is {inputs}, but the program has {} arguments",
        parameters.len()
    );
    for (source, path) in sources.iter().zip(&options.programs).skip(1) {
        let count = source.function(&clients[0], "add `--stream`")?.signature().parameters.len();
        ensure!(
            count == parameters.len(),
            "{} and {} are not one function: they have {} and {count} arguments. Each PROGRAM is one bucket of the same model",
            options.programs[0].display(),
            path.display(),
            parameters.len()
        );
    }
    let constants = load_group(&options.constants, &parameters[inputs..], "constant");
    let constants =
        constants.with_context(|| format!("--const, for the arguments after --inputs {inputs}"))?;

    let mut executables = Vec::new();
    for client in &clients {
        for source in sources {
            executables.push(source.function(client, "add `--stream`")?);
        }
    }
    let mut serving_options = ServingOptions::new();
    if let Some(axis) = options.pad {
        serving_options = serving_options.pad(axis);
    }
    if let Some(calls) = options.limits.max_queue {
        serving_options = serving_options.capacity(calls.get());
    }
    let serving = Serving::from_executables(executables, inputs, constants, serving_options);
    let files = Vec::from_iter(options.programs.iter().map(|path| path.display().to_string()));
    let serving = serving.with_context(|| files.join(", "))?;
    Ok(endpoint.add_model(&options.name, &serving)?)
}

fn add_step(
    endpoint: &Endpoint,
    client: &Client,
    source: &ProgramFile<'_>,
    options: &Serve,
) -> Result<()> {
    let step = source.step(client, &options.counts)?;
    let executable = step.executable(Hooks::new())?;
    let (state, constants) =
        first_state_and_constants(&executable, &options.state, &options.constants)?;
    let state_bytes: usize = state.iter().map(|tensor| tensor.spec().byte_size()).sum();
    // A step of all sequences at once needs each one's working memory too.
    let sequence_bytes =
        state_bytes + executable.memory_plan().map_or(0, |plan| plan.scratch_bytes);
    let slots = match options.limits.max_sequences {
        Some(count) => count.get(),
        None => (STATE_BYTES.min(memory_limit() / 4) / sequence_bytes.max(1)).clamp(1, SEQUENCES),
    };
    let pool = step.pool(constants, PoolOptions::new().slots(slots))?;
    Ok(endpoint.add_sequences(&options.name, &pool, state)?)
}
