//! A build without MPI, in which a process is always alone.

use exla_core::internal::invalid;
use exla_core::{Processes, Result};

/// Where MPICH, Open MPI and Slurm's `srun` say how many processes they have started.
const COUNTS: [&str; 3] = ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"];

pub(crate) struct Session;

impl Session {
    pub fn start() -> Result<(Self, Processes)> {
        let count_in = |name: &str| std::env::var(name).ok()?.parse::<usize>().ok();
        if let Some(count) = COUNTS.into_iter().filter_map(count_in).find(|&count| count > 1) {
            invalid!(
                "this is one of {count} processes, but each would work alone: build it with exla's feature `mpi`"
            );
        }
        Ok((Self, Processes::alone()))
    }

    pub fn end_all(&self) {}
}
