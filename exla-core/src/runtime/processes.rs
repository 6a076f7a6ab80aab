//! The processes that run one program together, and how they make sure that they do.
//!
//! Before each message, all show each other a fingerprint of it. That exchange is the same whatever
//! they are about to do, so a process that has gone another way is found out, and not waited for.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use easy_ext::ext;
use parking_lot::Mutex;

use crate::data::{ElementType, Error, Result};

/// The fingerprint of a process that will send no more. Those of messages are odd.
const FAREWELL: u64 = 0;

/// What carries tensors between processes. All of them make the same calls, one at a time.
pub trait Transport: Send {
    /// Adds up each element over all processes. The type is `f32`, `f64` or an unsigned integer.
    fn sum(&mut self, element: ElementType, values: &mut [u8]) -> Result<()>;

    /// Joins the bytes of all processes, in their order.
    fn gather(&mut self, ours: &[u8], all: &mut [u8]) -> Result<()>;
}

/// A group of processes, as one of them sees it. Clones share it.
#[derive(Clone)]
pub struct Processes(Arc<Group>);

/// A rank, and a count.
type Place = (usize, usize);

struct Group {
    rank: usize,
    count: usize,
    /// The same two, among the processes of this machine.
    local: Place,
    /// Once the processes have parted, it says why.
    transport: Mutex<Result<Box<dyn Transport>, String>>,
    runs: AtomicU64,
    /// This process has failed inside a message, in which the others may still wait.
    has_broken_off: AtomicBool,
}

impl Processes {
    /// This process by itself.
    pub fn alone() -> Self {
        Self::with((0, 1), (0, 1), Err("there is no other process".into()))
    }

    /// This process's number, from 0.
    pub fn rank(&self) -> usize {
        self.0.rank
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.0.count
    }

    /// This process's number among those on its machine.
    pub fn local_rank(&self) -> usize {
        self.0.local.0
    }

    /// Where its share begins, if the processes of its machine divide this many devices.
    pub(crate) fn first_of(&self, devices: usize) -> usize {
        let (rank, count) = self.0.local;
        if devices >= count { rank * (devices / count) } else { rank % devices }
    }

    fn agree(&self, transport: &mut dyn Transport, ours: u64) -> Result<()> {
        let mut all = vec![0u64; self.count()];
        transport.gather(&ours.to_ne_bytes(), bytemuck::cast_slice_mut(&mut all))?;
        let rank = self.rank();
        if let Some(gone) = all.iter().position(|&theirs| theirs == FAREWELL && theirs != ours) {
            return Err(Error::Processes(format!(
                "process {gone} has ended, while process {rank} waits for it in a collective operation"
            )));
        }
        match all.iter().position(|&theirs| theirs != ours) {
            None => Ok(()),
            Some(other) => Err(Error::Processes(format!(
                "the processes {rank} and {other} would run different collective operations; all must call the same functions in the same order, on the same shapes and as many devices"
            ))),
        }
    }

    fn with(
        (rank, count): Place,
        local: Place,
        transport: Result<Box<dyn Transport>, String>,
    ) -> Self {
        Self(Arc::new(Group {
            rank,
            count,
            local,
            transport: transport.into(),
            runs: 0.into(),
            has_broken_off: false.into(),
        }))
    }
}

/// How a group is made, and how its processes meet.
#[ext(Messaging)]
pub impl Processes {
    /// The group that this transport connects. Each place is among all, or on this machine.
    fn over(transport: Box<dyn Transport>, among_all: Place, local: Place) -> Processes {
        Self::with(among_all, local, Ok(transport))
    }

    /// Numbers a run or a stream, so that the messages of two are never taken for each other's.
    fn next_run(&self) -> u64 {
        self.0.runs.fetch_add(1, Relaxed)
    }

    /// Waits for all processes, and calls `exchange` if they have come with the same fingerprint.
    fn meet(
        &self,
        fingerprint: u64,
        exchange: impl FnOnce(&mut dyn Transport) -> Result<()>,
    ) -> Result<()> {
        let mut state = self.0.transport.lock();
        let transport = state.as_deref_mut().map_err(|why| Error::Processes(why.clone()))?;
        let outcome = self.agree(transport, fingerprint | 1).and_then(|()| {
            exchange(transport).inspect_err(|_| self.0.has_broken_off.store(true, Relaxed))
        });
        if let Err(error) = &outcome {
            *state = Err(error.to_string());
        }
        outcome
    }

    /// Whether the others may wait for something that no farewell can end.
    fn has_broken_off(&self) -> bool {
        self.0.has_broken_off.load(Relaxed)
    }

    /// Tells the others. It waits until each has come to its next message, or has left too.
    fn leave(&self) {
        let mut state = self.0.transport.lock();
        let left = Err("this process has left the others".into());
        if let Ok(mut transport) = std::mem::replace(&mut *state, left) {
            // Those who wanted to go on report it.
            drop(self.agree(&mut *transport, FAREWELL));
        }
    }
}

impl fmt::Debug for Processes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "process {} of {}", self.rank(), self.count())
    }
}

#[cfg(test)]
mod tests {
    use super::Processes;

    #[test]
    fn the_processes_of_a_machine_divide_its_devices() {
        let firsts = |count: usize, devices| {
            let process = |rank| Processes::with((rank, count), (rank, count), Err(String::new()));
            Vec::from_iter((0..count).map(|rank| process(rank).first_of(devices)))
        };
        assert_eq!(
            [firsts(2, 8), firsts(3, 8), firsts(3, 2)],
            [&[0, 4][..], &[0, 2, 4], &[0, 1, 0]]
        );
    }
}
