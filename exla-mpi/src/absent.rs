//! A build without MPI, in which a process is always alone.

use exla_core::internal::invalid;
use exla_core::{Processes, Result};

pub(crate) struct Session;

impl Session {
    pub fn start() -> Result<(Self, Processes)> {
        if let Some(count) = crate::launcher::several_started() {
            invalid!(
                "this is one of {count} processes, but each would work alone: build it with exla's feature `mpi`"
            );
        }
        Ok((Self, Processes::alone()))
    }

    pub fn end_all(&self) {}
}
