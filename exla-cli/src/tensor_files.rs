//! Reads arguments from tensor files, and writes results to them.
//!
//! Replicas that agree have one state, which opens on any number of them. Those that differ have one after another.

use std::path::{Path, PathBuf};

use anyhow::Context;
use exla::{Argument, Buffer, Container, Executable, Parameter, Result, Tensor, Typespec};
use exla_core::internal::{TensorWriter, Upload, load_group};

/// Reads the arguments of a stream's loop. Without files for it, the state is zeros.
pub fn first_state_and_constants(
    executable: &Executable,
    state_files: &[PathBuf],
    constant_files: &[PathBuf],
) -> anyhow::Result<(Vec<Argument>, Vec<Tensor>)> {
    let signature = executable.signature();
    let constants = &signature.parameters[signature.results.len()..];
    let state = read_state(executable, state_files).context("--state")?;
    let constants = load_group(constant_files, constants, "constant").context("--const")?;
    Ok((state, constants))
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

/// Without files, the state is zeros.
fn read_state(executable: &Executable, files: &[PathBuf]) -> Result<Vec<Argument>> {
    let signature = executable.signature();
    let state = &signature.parameters[..signature.results.len()];
    let shared = match files {
        [] => state.iter().map(|parameter| Tensor::zeros(parameter.spec.clone())).collect(),
        _ => load_group(files, state, "state tensor"),
    };
    match shared {
        Ok(tensors) => Ok(tensors.into_iter().map(Argument::from).collect()),
        Err(error) if executable.program().replicas() == 1 => Err(error),
        Err(error) => read_each(executable, state, files).map_err(|_| error),
    }
}

/// The tensors to save.
pub fn state_to_save(executable: &Executable, state: &[Buffer]) -> Result<Vec<Tensor>> {
    let partitions = executable.program().partitions();
    let mut of_each = Vec::new();
    for replica in 0..executable.program().replicas() {
        let mut tensors = Vec::new();
        for (buffer, sharding) in state.iter().zip(executable.result_shardings()) {
            let shards =
                buffer.shards()[replica * partitions..][..partitions].to_vec().to_host()?;
            tensors.push(if partitions == 1 {
                shards[0].clone()
            } else {
                sharding.join(&shards)?
            });
        }
        of_each.push(tensors);
    }
    let is_same = |(ours, theirs): (&Tensor, &Tensor)| ours.bytes() == theirs.bytes();
    if of_each.iter().skip(1).all(|other| other.iter().zip(&of_each[0]).all(is_same)) {
        of_each.truncate(1);
    }
    Ok(of_each.concat())
}

fn read_each(
    executable: &Executable,
    state: &[Parameter],
    files: &[PathBuf],
) -> Result<Vec<Argument>> {
    let replicas = executable.program().replicas();
    let tensors = load_group(files, &vec![state; replicas].concat(), "state tensor")?;
    let mut arguments = Vec::new();
    for (index, sharding) in executable.result_shardings().iter().enumerate() {
        let mut blocks = Vec::new();
        for whole in tensors.iter().skip(index).step_by(state.len()) {
            blocks.extend(sharding.split(whole)?);
        }
        let shards =
            blocks.iter().zip(executable.devices()).map(|(block, device)| device.upload(block));
        let on_all = sharding.on_replicas(replicas);
        arguments.push(Buffer::from_shards(&on_all, shards.collect::<Result<_>>()?)?.into());
    }
    Ok(arguments)
}
