//! What a stream's owner shares with the loop that steps it, whether that is its own or a pool's.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use exla_core::container::Flat;
use exla_core::internal::{
    DeviceAccess, ProgramInterface, Signal, Spinner, in_callback, invalid, stream_failed,
};
use exla_core::{Buffer, Delivery, Device, Error, Program, Result, Tensor, Typespec};
use exla_hooks::internal::Router;

use crate::ring::{Consumer, Leftovers, Packet, Producer, Stepper, ring};
use crate::step::Structures;
use crate::{StreamOptions, StreamSignature};

pub(crate) struct Channel {
    pub device: Device,
    pub structures: Arc<Structures>,
    pub signature: Arc<StreamSignature>,
    pub router: Router<'static>,
    pub spinner: Spinner,

    /// The owner is gone, so no further step should start.
    pub halted: AtomicBool,
    /// The owner is a future, which must not wait for the loop when it is dropped.
    pub is_detached: AtomicBool,
    /// One half of a split stream is gone.
    pub ended: AtomicBool,
    has_failed_check: AtomicBool,
    pub failure: OnceLock<Error>,
    /// An output is ready, a turn has ended, or the sender is gone.
    pub progress: Signal,
    /// An output was received, or none ever will be.
    pub room: Signal,
}

impl Channel {
    /// Also gives the three ends of the stream's queue.
    pub fn new(
        device: &Device,
        structures: Arc<Structures>,
        signature: Arc<StreamSignature>,
        router: Router<'static>,
        options: &StreamOptions,
    ) -> Result<(Self, (Producer, Stepper, Consumer))> {
        let capacity = options.capacity.unwrap_or_else(|| default_capacity(&signature));
        if !(1..=1 << 16).contains(&capacity) {
            invalid!("a stream's capacity must be from 1 to 65,536 steps, not {capacity}");
        }
        device.ensure_not_forked("open a stream")?;
        let channel = Self {
            device: device.clone(),
            structures,
            signature,
            router,
            spinner: options.spin.map_or_else(Spinner::default, Spinner::fixed),
            halted: false.into(),
            is_detached: false.into(),
            ended: false.into(),
            has_failed_check: false.into(),
            failure: OnceLock::new(),
            progress: Signal::default(),
            room: Signal::default(),
        };
        Ok((channel, ring(capacity)))
    }

    #[inline]
    pub fn check_alive(&self) -> Result<()> {
        self.device.ensure_not_forked("use a stream")?;
        self.failure.get().map_or(Ok(()), |failure| Err(failure.clone()))
    }

    /// Whether the step under way gives no output, because that rests on a failed check or on zeros
    /// in place of an answer.
    #[inline]
    pub fn is_spoiled(&self) -> bool {
        self.has_failed_check.load(SeqCst) || self.router.is_cut_off() || self.router.has_made_up()
    }

    /// Takes note of the status that a step of this program has given.
    pub fn note_status(&self, program: &Program, status: &[u8]) {
        if let Err(error) = program.verdict(status) {
            self.has_failed_check.store(true, SeqCst);
            self.router.fail(error);
        }
    }

    /// Stops the stream for good, and gives the error that all calls get from now on.
    pub fn fail(
        &self,
        cause: Error,
        accumulator: Option<Flat<Buffer>>,
        leftovers: impl FnOnce() -> Leftovers,
    ) -> Error {
        let failure = self.failure.get_or_init(|| {
            let leftovers = leftovers();
            let signature = self.signature.clone();
            let structure = self.structures.input.clone().unwrap_or_default();
            stream_failed(cause, accumulator, move || {
                let unpack = |packet| Ok(Flat::new(signature.unpack(packet)?, structure.clone()));
                leftovers.inputs().into_iter().map(unpack).collect()
            })
        });
        self.progress.notify();
        self.room.notify();
        failure.clone()
    }

    /// The leaves of an accumulator, with its structure.
    pub fn nested(&self, leaves: impl IntoIterator<Item = Buffer>) -> Flat<Buffer> {
        Flat::new(leaves, self.structures.accumulator.clone().unwrap_or_default())
    }

    /// For an owner that is being dropped: waits a while for `is_idle`, where waiting is allowed.
    pub fn wait_to_leave(&self, is_idle: impl Fn() -> bool) -> bool {
        /// A hook may be blocked on something that is dropped after the stream.
        const PATIENCE: Duration = Duration::from_secs(5);
        let may_wait = !in_callback()
            && !self.is_detached.load(SeqCst)
            && self.device.ensure_not_forked("").is_ok();
        may_wait && self.progress.wait(Some(Instant::now() + PATIENCE), is_idle)
    }
}

impl StreamSignature {
    /// The leaves of an input. Those that the step ignores are not in its packet, and become zeros.
    fn unpack(&self, packet: Packet) -> Result<Vec<Tensor>> {
        let mut packet = packet.into_iter();
        let mut leaves = Vec::new();
        for input in &self.inputs {
            let sent = if input.delivery == Delivery::Unused { None } else { packet.next() };
            leaves.push(match sent {
                Some(storage) => storage.into_tensor(input.spec.clone())?,
                None => Tensor::zeros(input.spec.clone())?,
            });
        }
        Ok(leaves)
    }
}

/// 64 steps, or fewer if those would take more than 128 MiB, but at least 2.
fn default_capacity(StreamSignature { inputs, outputs }: &StreamSignature) -> usize {
    const BYTES: usize = 128 << 20;
    let specs = inputs.iter().map(|input| &input.spec).chain(outputs);
    let step_bytes: usize = specs.map(Typespec::byte_size).sum();
    (BYTES / step_bytes.max(1)).clamp(2, 64)
}
