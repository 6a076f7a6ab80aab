//! The queue of a stream: one slot per step, which holds its input and then its output.
//!
//! A slot is reused only after its output has been received, so an accepted input always has room
//! for its output. Each of the three parties has one cursor, and each cell has a stamp beside its
//! data, so that a hand-over moves one pair of cache lines and takes no lock.
//!
//! A step that finds the ring empty may take a *spare* slot instead of the next in line. So a stream
//! with one step at a time keeps to the same few cache lines, which counts where there are many.

use std::sync::Arc;

use crossbeam::utils::CachePadded;
use exla_core::internal::Storage;
use exla_core::internal::primitives::UnsafeCell;
use exla_core::internal::primitives::atomic::AtomicUsize;
use exla_core::internal::primitives::atomic::Ordering::{Acquire, Release};
use smallvec::SmallVec;

/// The tensors of one input or output.
pub type Packet = SmallVec<[Storage; 1]>;

struct Ring {
    slots: Box<[Slot]>,
    spare: Slot,
    received: CachePadded<AtomicUsize>,
}

#[derive(Default)]
struct Slot {
    input: CachePadded<Cell>,
    output: CachePadded<Cell>,
}

#[derive(Default)]
#[repr(C)]
struct Cell {
    packet: UnsafeCell<Packet>,
    /// One more than the step whose data this is. It comes last, as it is written last, so that a
    /// reader who spins on it does not take the packet's cache line from the writer.
    stamp: AtomicUsize,
}

// SAFETY: the stamps and `received` give each packet to one cursor at a time, as argued below.
unsafe impl Sync for Cell {}

impl Cell {
    #[inline]
    fn address(&self) -> *mut Packet {
        self.packet.with_mut(|address| address)
    }
}

/// A position in the ring. It is written at every step, so it shares no cache line.
#[derive(Clone)]
#[repr(align(128))]
struct Cursor {
    ring: Arc<Ring>,
    step: usize,
    /// The next in line.
    slot: usize,
}

/// Puts inputs in.
pub struct Producer {
    cursor: Cursor,
    /// A step below which there is known to be room, to spare reading the receiver's count.
    room_until: usize,
}

/// Turns inputs into outputs.
pub struct Stepper(Cursor);

/// The inputs that a stepper has given up, with any that are put in later.
pub struct Leftovers(Cursor);

/// Takes outputs out.
pub struct Consumer(Cursor);

pub fn ring(capacity: usize) -> (Producer, Stepper, Consumer) {
    let ring = Arc::new(Ring {
        slots: (0..capacity).map(|_| Slot::default()).collect(),
        spare: Slot::default(),
        received: CachePadded::default(),
    });
    let cursor = || Cursor { ring: ring.clone(), step: 0, slot: 0 };
    (Producer { cursor: cursor(), room_until: capacity }, Stepper(cursor()), Consumer(cursor()))
}

impl Cursor {
    /// Whether the step's input has been put into the spare slot.
    #[inline]
    fn is_in_spare(&self) -> bool {
        self.holds(&self.ring.spare.input)
    }

    /// The step's slot, once its input is there. Until then, one that holds nothing of it.
    #[inline]
    fn slot(&self) -> &Slot {
        if self.is_in_spare() { &self.ring.spare } else { &self.ring.slots[self.slot] }
    }

    #[inline]
    fn holds(&self, cell: &Cell) -> bool {
        cell.stamp.load(Acquire) == self.step + 1
    }

    #[inline]
    fn advance(&mut self, was_in_spare: bool) {
        self.step += 1;
        if !was_in_spare {
            self.slot = if self.slot + 1 == self.ring.slots.len() { 0 } else { self.slot + 1 };
        }
    }
}

impl Producer {
    #[inline]
    pub fn has_room(&mut self) -> bool {
        if self.cursor.step == self.room_until {
            self.room_until =
                self.cursor.ring.received.load(Acquire) + self.cursor.ring.slots.len();
        }
        self.cursor.step < self.room_until
    }

    /// `may_be_empty` says that a look at the receiver's count is likely to pay.
    #[inline]
    pub fn push<E>(
        &mut self,
        may_be_empty: bool,
        fill: impl FnOnce(&mut Packet) -> Result<(), E>,
    ) -> Result<(), E> {
        assert!(self.has_room());
        let Cursor { ring, step, slot } = &self.cursor;
        let is_empty = may_be_empty && ring.received.load(Acquire) == *step;
        let cell = if is_empty { &ring.spare.input } else { &ring.slots[*slot].input };
        // SAFETY: this slot's last output was received, so the stepper is done with its input.
        let packet = unsafe { &mut *cell.address() };
        packet.clear();
        fill(packet)?;
        cell.stamp.store(self.cursor.step + 1, Release);
        self.cursor.advance(is_empty);
        Ok(())
    }

    #[inline]
    pub fn sent(&self) -> usize {
        self.cursor.step
    }

    /// Whether every input so far has its output.
    pub fn is_caught_up(&self) -> bool {
        let Cursor { ring, step, slot } = &self.cursor;
        let last_in_line = &ring.slots[slot.checked_sub(1).unwrap_or(ring.slots.len() - 1)];
        [&ring.spare, last_in_line].iter().any(|slot| slot.output.stamp.load(Acquire) == *step)
    }
}

impl Stepper {
    #[inline]
    pub fn has_input(&self) -> bool {
        self.0.holds(&self.0.slot().input)
    }

    /// The input and the place for the output of the step under way.
    #[inline]
    pub fn current(&mut self) -> Option<(&mut Packet, &mut Packet)> {
        let slot = self.0.slot();
        // SAFETY: the producer has published this input, after seeing the slot's last output
        // received. Neither it nor the consumer comes back before `finish`.
        self.0
            .holds(&slot.input)
            .then(|| unsafe { (&mut *slot.input.address(), &mut *slot.output.address()) })
    }

    /// Starts to fetch the step's cells, while XLA makes its way to the transfers.
    #[inline]
    pub fn prefetch(&self) {
        #[cfg(target_arch = "x86_64")]
        for cell in [&self.0.slot().input, &self.0.slot().output] {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            // SAFETY: a prefetch is a hint that reads nothing, and every x86-64 has it.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(cell.address().cast()) };
        }
    }

    /// Publishes the output of the step under way.
    #[inline]
    pub fn finish(&mut self) {
        assert!(self.has_input());
        // Read first: once the output is out, the spare slot may be taken for the next step.
        let was_in_spare = self.0.is_in_spare();
        self.0.slot().output.stamp.store(self.0.step + 1, Release);
        self.0.advance(was_in_spare);
    }

    /// Gives up all inputs, but for that of a step that `has_begun`. It never has another.
    #[cold]
    pub fn retire(&mut self, has_begun: bool) -> Leftovers {
        let mut cursor = self.0.clone();
        if has_begun && self.has_input() {
            cursor.advance(cursor.is_in_spare());
        }
        self.0.step = usize::MAX - 1;
        Leftovers(cursor)
    }
}

impl Leftovers {
    pub fn inputs(&self) -> Vec<Packet> {
        let mut cursor = self.0.clone();
        let mut inputs = Vec::new();
        while cursor.holds(&cursor.slot().input) {
            // SAFETY: the producer has published this input, and comes back only after its output has
            // been received. The stepper has retired, so there will be none, and nobody writes here.
            inputs.push(unsafe { &*cursor.slot().input.address() }.clone());
            cursor.advance(cursor.is_in_spare());
        }
        inputs
    }
}

impl Consumer {
    #[inline]
    pub fn has_output(&self) -> bool {
        self.0.holds(&self.0.slot().output)
    }

    /// Whether the input for the next output has been sent.
    pub fn expects_output(&self) -> bool {
        self.0.holds(&self.0.slot().input)
    }

    /// Lets `read` see the next output, and frees its slot.
    #[inline]
    pub fn pop<T>(&mut self, read: impl FnOnce(&Packet) -> T) -> Option<T> {
        if !self.has_output() {
            return None;
        }
        // SAFETY: the stepper has published this output, and comes back only after `received` grows.
        let packet = unsafe { &mut *self.0.slot().output.address() };
        let value = read(packet);
        release_large(packet);
        self.0.advance(self.0.is_in_spare());
        self.0.ring.received.store(self.0.step, Release);
        Some(value)
    }

    #[inline]
    pub fn received(&self) -> usize {
        self.0.step
    }
}

/// Frees a packet's memory early. A small one is left, because writing would bounce its cache line.
#[inline]
pub fn release_large(packet: &mut Packet) {
    if packet.iter().any(Storage::is_shared) {
        packet.clear();
    }
}
