//! Sums and gathers over MPI. An error of MPI's own ends all the processes, as is its default.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use bytemuck::Pod;
use exla_core::internal::{Messaging, Transport, check_limit, invalid};
use exla_core::{ElementType, Processes, Result};
use mpi::Threading;
use mpi::collective::SystemOperation;
use mpi::environment::Universe;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Equivalence};

/// MPI counts in 32 bits.
const MOST_ELEMENTS: usize = i32::MAX as usize;
/// A sum goes in pieces that stay in the cache, and that are long beside a network's latency.
const PIECE_BYTES: usize = 1 << 20;

/// Dropping it ends MPI, if it was started here.
pub(crate) struct Session {
    _universe: Option<Universe>,
}

struct Mpi {
    /// One of our own, so that the program's other messages never meet ours.
    communicator: SimpleCommunicator,
    piece: Vec<u64>,
}

// SAFETY: the communicator is a handle, and `Session::start` has checked that MPI takes calls from any thread.
unsafe impl Send for Mpi {}

impl Session {
    pub fn start() -> Result<(Self, Processes)> {
        static HAS_JOINED: AtomicBool = AtomicBool::new(false);
        if HAS_JOINED.swap(true, Relaxed) {
            invalid!("a process can join the others once only; keep the first `World`");
        }
        let universe = mpi::initialize_with_threading(Threading::Multiple);
        // A program that has started MPI itself knows whether it calls it beside us.
        let needed = if universe.is_some() { Threading::Multiple } else { Threading::Serialized };
        let session = Self { _universe: universe.map(|(universe, _)| universe) };
        if mpi::environment::threading_support() < needed {
            invalid!(
                "this MPI does not take calls from several threads, but XLA makes them from its own"
            );
        }
        let communicator = SimpleCommunicator::world().duplicate();
        if let Some(count) = crate::launcher::several_started().filter(|_| communicator.size() == 1)
        {
            invalid!(
                "this is one of {count} processes, but each would work alone: start them with the `mpiexec` of the MPI that the program was built with, or give `srun` its `--mpi`"
            );
        }

        let place_in = |group: &SimpleCommunicator| (group.rank() as usize, group.size() as usize);
        let among_all = place_in(&communicator);
        let local = place_in(&communicator.split_shared(communicator.rank()));
        let piece = vec![0; PIECE_BYTES / size_of::<u64>()];
        Ok((session, Processes::over(Box::new(Mpi { communicator, piece }), among_all, local)))
    }

    /// With the status of a Rust program that has panicked.
    pub fn end_all(&self) {
        SimpleCommunicator::world().abort(101)
    }
}

impl Transport for Mpi {
    fn sum(&mut self, element: ElementType, values: &mut [u8]) -> Result<()> {
        match element {
            ElementType::F32 => self.sum_of::<f32>(values),
            ElementType::F64 => self.sum_of::<f64>(values),
            ElementType::U8 => self.narrow_sum::<1>(values),
            ElementType::U16 => self.narrow_sum::<2>(values),
            ElementType::U32 => self.sum_of::<u32>(values),
            ElementType::U64 => self.sum_of::<u64>(values),
            _ => invalid!("MPI cannot add up {element}"),
        }
    }

    fn gather(&mut self, ours: &[u8], all: &mut [u8]) -> Result<()> {
        let what = "bytes that are gathered from all processes";
        check_limit(what, all.len() as u64, MOST_ELEMENTS as u64)?;
        self.communicator.all_gather_into(ours, all);
        Ok(())
    }
}

impl Mpi {
    /// Open MPI's sums of 8 and 16 bits saturate where they should wrap around. So these go in 32.
    fn narrow_sum<const BYTES: usize>(&mut self, values: &mut [u8]) -> Result<()> {
        let (values, _) = values.as_chunks_mut::<BYTES>();
        for piece in values.chunks_mut(PIECE_BYTES / size_of::<u32>()) {
            let mut wide = vec![0u32; piece.len()];
            for (wide, narrow) in wide.iter_mut().zip(&*piece) {
                bytemuck::bytes_of_mut(wide)[..BYTES].copy_from_slice(narrow);
            }
            self.sum_of::<u32>(bytemuck::cast_slice_mut(&mut wide))?;
            for (wide, narrow) in wide.iter().zip(piece) {
                narrow.copy_from_slice(&wide.to_le_bytes()[..BYTES]);
            }
        }
        Ok(())
    }

    /// The bindings have no sum in place, so each piece is sent from a copy.
    fn sum_of<T: Pod + Equivalence>(&mut self, values: &mut [u8]) -> Result<()> {
        let Ok(values) = bytemuck::try_cast_slice_mut::<_, T>(values) else {
            invalid!("the tensors of a message are not aligned for their type");
        };
        let room: &mut [T] = bytemuck::cast_slice_mut(&mut self.piece);
        for total in values.chunks_mut(room.len()) {
            let ours = &mut room[..total.len()];
            ours.copy_from_slice(total);
            self.communicator.all_reduce_into(ours, total, SystemOperation::sum());
        }
        Ok(())
    }
}
