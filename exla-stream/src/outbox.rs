//! Copies a step's output into its slot of the ring, in memory that is in use already where it can.

use std::collections::VecDeque;

use exla_core::internal::{CallFrame, Copier, Storage};
use exla_core::{Result, Typespec};

use crate::ring::Packet;

const WORTH_REUSING: usize = 64 << 10;
/// How many of each output are kept.
const KEPT: usize = 3;

#[derive(Default)]
pub(crate) struct Outbox {
    /// For each output, the last large ones. Reusing one that the owner has dropped saves the
    /// page faults of fresh memory, which cost more than the copy.
    recent: Vec<VecDeque<Storage>>,
}

impl Outbox {
    pub fn new(outputs: usize) -> Self {
        Self { recent: vec![VecDeque::new(); outputs] }
    }

    /// Fills the packet with the operands of a call. From a GPU, a large one lands in the very
    /// memory that the owner receives.
    #[inline]
    pub fn receive(
        &mut self,
        packet: &mut Packet,
        copier: &Copier,
        frame: &CallFrame<'_>,
        specs: &[Typespec],
    ) -> Result<()> {
        self.prepare(packet, specs.iter().map(Typespec::byte_size))?;
        copier.read_into(frame, 0, packet)?;
        self.remember(packet);
        Ok(())
    }

    /// Fills the packet with copies of these.
    #[inline]
    pub fn fill<'a>(
        &mut self,
        packet: &mut Packet,
        outputs: impl Iterator<Item = &'a [u8]> + Clone,
    ) -> Result<()> {
        self.prepare(packet, outputs.clone().map(<[u8]>::len))?;
        for (storage, bytes) in packet.iter_mut().zip(outputs) {
            storage.overwrite(bytes);
        }
        self.remember(packet);
        Ok(())
    }

    /// Gives the packet memory of these sizes that has no other holder.
    #[inline]
    fn prepare(&mut self, packet: &mut Packet, sizes: impl Iterator<Item = usize>) -> Result<()> {
        for (index, (size, recent)) in sizes.zip(&mut self.recent).enumerate() {
            let is_free = |old: &mut Storage| old.bytes_mut().is_some_and(|it| it.len() == size);
            // A small output is still in its slot from the last time round.
            if packet.get_mut(index).is_some_and(is_free) {
                continue;
            }
            packet.truncate(index);
            match recent.iter_mut().position(is_free) {
                Some(position) => packet.extend(recent.remove(position)),
                None => packet.push(Storage::zeroed(size)?),
            }
        }
        Ok(())
    }

    #[inline]
    fn remember(&mut self, packet: &Packet) {
        for (storage, recent) in packet.iter().zip(&mut self.recent) {
            if storage.bytes().len() >= WORTH_REUSING {
                recent.truncate(KEPT - 1);
                recent.push_front(storage.clone());
            }
        }
    }
}
