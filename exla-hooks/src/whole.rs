//! Runs on whole tensors, which are split among the partitions and joined again on the host.

use exla_core::internal::{ArgumentList, ArgumentParts, Describe, check_count};
use exla_core::{Argument, Buffer, Delivery, Executable, Result, Sharding, Tensor};

use crate::Hooks;
use crate::run::run_lists;

/// The arguments and the results are the whole tensors of one replica after another.
pub fn run_whole(
    executable: &Executable,
    arguments: &[Argument],
    hooks: Hooks<'_>,
) -> Result<Vec<Tensor>> {
    let program = executable.program();
    let each = executable.signature().parameters.len();
    check_count("arguments", each * program.replicas(), arguments.len())?;
    let mut lists = Vec::new();
    for replica in 0..program.replicas() {
        lists.extend(split(executable, &arguments[replica * each..][..each])?);
    }
    let results = run_lists(executable, &mut lists, hooks)?;

    let shardings = executable.result_shardings();
    let mut wholes = Vec::new();
    for of_replica in results.chunks((shardings.len() * program.partitions()).max(1)) {
        for (index, sharding) in shardings.iter().enumerate() {
            wholes.push(join(sharding, of_replica[index..].iter().step_by(shardings.len()))?);
        }
    }
    Ok(wholes)
}

/// One list for each partition.
fn split(executable: &Executable, wholes: &[Argument]) -> Result<Vec<ArgumentList>> {
    let parameters = &executable.signature().parameters;
    let mut lists = vec![ArgumentList::new(); executable.program().partitions()];
    for (index, (whole, sharding)) in wholes.iter().zip(executable.argument_shardings()).enumerate()
    {
        let what = || parameters[index].describe("argument", index);
        sharding.whole().expect(whole.spec(), what)?;
        if parameters[index].delivery == Delivery::Unused {
            lists.iter_mut().for_each(|list| list.push(sharding.shard().clone().into()));
        } else {
            let shards = sharding.split(&whole.fetch(&what)?)?;
            lists.iter_mut().zip(shards).for_each(|(list, shard)| list.push(shard.into()));
        }
    }
    Ok(lists)
}

fn join<'a>(sharding: &Sharding, shards: impl Iterator<Item = &'a Buffer>) -> Result<Tensor> {
    let shards = shards.map(Buffer::to_host).collect::<Result<Vec<_>>>()?;
    if let [whole] = &shards[..] { Ok(whole.clone()) } else { sharding.join(&shards) }
}
