//! A sum over two processes, against bare `MPI_Allreduce` in the same two.

#[path = "../../tests/common/mpiexec.rs"]
mod launcher;

use std::collections::BTreeMap;
use std::process::Stdio;

use anyhow::{Result, ensure};

use crate::harness::Bench;
use crate::report::Samples;

const NAMES: [&str; 2] = ["exla", "bare"];

pub fn all_reduce(bench: &mut Bench) -> Result<()> {
    if cfg!(not(feature = "mpi")) {
        println!("the sum over processes is left out: it needs `--mpi`");
        return Ok(());
    }
    let mut command = launcher::mpiexec(2, std::env::current_exe()?);
    let output = command.arg("--in-world").stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "{command:?} ended with {}", output.status);
    let rows: BTreeMap<String, BTreeMap<String, Vec<f64>>> =
        serde_json::from_slice(&output.stdout)?;
    for (row, figures) in rows {
        let samples = Samples(NAMES.map(|name| (name, figures[name].clone())).into());
        let samples = bench.record_samples(&row, samples);
        if row.ends_with("MiB") {
            samples.at_most(1.2, "bare");
        }
    }
    Ok(())
}

/// Runs in both processes, of which the first prints the figures.
#[cfg(feature = "mpi")]
pub fn in_world() -> Result<()> {
    use exla::prelude::*;
    use exla_mpi::mpi::collective::SystemOperation;
    use exla_mpi::mpi::topology::SimpleCommunicator;
    use exla_mpi::mpi::traits::CommunicatorCollectives;

    use crate::harness::{ROUNDS, check, take_turns, time};

    let world = exla::World::join()?;
    let client = Client::builder(exla::Plugin::from_env()?).processes(&world).build()?;
    let bare = SimpleCommunicator::world();
    let mut rows = BTreeMap::new();
    let sum = client.jit(Expr::all_reduce_sum);
    for (row, length, count) in [("all_reduce_64_B", 16, 100), ("all_reduce_16_MiB", 4 << 20, 10)] {
        let ones = vec![1f32; length];
        let mut total = vec![0f32; length];
        // Neither side allocates: exla's is donated, as the accumulator of a stream would be.
        let exla = || {
            let mut last = Some(sum.call(Donate(client.upload(Tensor::from(&ones[..]))?))?);
            bare.barrier();
            let each = time(count, || {
                last = last.take().map(|last| sum.call(Donate(last))).transpose()?;
                Ok(())
            })?;
            check(
                last.expect("it was put back").to_host()?.as_slice()?,
                2f32.powi(count as i32 + 1),
            )?;
            Ok(each)
        };
        let mut by_hand = || {
            bare.barrier();
            time(count, || {
                bare.all_reduce_into(&ones[..], &mut total[..], SystemOperation::sum());
                check(&total, 2.0)
            })
        };
        let samples = take_turns(ROUNDS, 2, |turn| {
            let each: Result<f64> = if turn == 0 { exla() } else { by_hand() };
            Ok(vec![(NAMES[turn], each?)])
        })?;
        rows.insert(row, samples.0);
    }
    if world.rank() == 0 {
        println!("{}", serde_json::to_string(&rows)?);
    }
    Ok(())
}
