//! Lets the collective operations of traced functions reach other processes, through MPI. Most
//! programs want the `exla` crate, with its feature `mpi`.
//!
//! `mpiexec` or Slurm starts the processes. Without them, or without that feature, there is one.

#[cfg(not(feature = "mpi"))]
mod absent;
mod launcher;
#[cfg(feature = "mpi")]
mod transport;

use std::fmt;
use std::ops::Deref;

use exla_core::internal::Messaging;
use exla_core::{Processes, Result};
/// The bindings that it uses, for a program that sends messages of its own. Those may travel beside
/// exla's, so a program that starts MPI by itself asks for `Threading::Multiple`, as [`World::join`] does.
#[cfg(feature = "mpi")]
pub use mpi;

#[cfg(not(feature = "mpi"))]
use self::absent::Session;
#[cfg(feature = "mpi")]
use self::transport::Session;

/// The processes that were started together. Give it to
/// [`ClientBuilder::processes`](exla_core::ClientBuilder::processes), and keep it until the work is done.
///
/// Dropping it waits for the others. Those that then still want a collective operation get an error.
pub struct World {
    processes: Processes,
    session: Session,
}

impl World {
    /// Starts MPI, unless the program has done so itself. A process can join once only.
    ///
    /// # Errors
    /// If MPI cannot be called from several threads, or this is one of several processes and cannot
    /// reach the others: it was built without the feature `mpi`, or for another MPI than its launcher's.
    pub fn join() -> Result<Self> {
        let (session, processes) = Session::start()?;
        Ok(Self { processes, session })
    }
}

impl Deref for World {
    type Target = Processes;

    fn deref(&self) -> &Processes {
        &self.processes
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if self.count() > 1 && (std::thread::panicking() || self.has_broken_off()) {
            self.session.end_all();
        }
        self.processes.leave();
    }
}

impl fmt::Debug for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.processes.fmt(f)
    }
}
