//! The state of a stream with replicas, in files. Those that agree have one state, which opens on
//! any number of them. Those that differ have one after another.

use std::path::PathBuf;

use exla::files::load_group;
use exla::{Argument, Buffer, Container, Executable, Parameter, Result, Tensor};

/// Without files, the state is zeros.
pub fn read_state(executable: &Executable, files: &[PathBuf]) -> Result<Vec<Argument>> {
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
