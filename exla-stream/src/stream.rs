//! A stream with one owner.

use std::fmt;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use exla_core::internal::ensure_may_wait;
use exla_core::{Arguments, Buffer, Container, Error, Refused, Result, Tensor, block_on};

use crate::Update;
use crate::halves::{Receiver, Sender, Unsent, halves, hand_back};
use crate::owner::Opened;

/// A loop on the device that turns each input into an output `O`, and ends with an accumulator `A`.
///
/// Sends may run ahead of receives, up to the stream's capacity. Dropping a stream discards the
/// inputs that have not started, waits for the step under way and frees the device. A
/// [pool](crate::Pool)'s stream waits for its own callbacks only.
///
/// If a hook fails, that step still ends and its output is delivered. The loop then stops, and every later call returns
/// [`Error::StreamFailed`], from which [`Error::accumulator`] recovers the state.
pub struct Stream<O = Vec<Tensor>, A = Vec<Buffer>>(Box<Halves<O, A>>);

struct Halves<O, A> {
    sender: Sender<A>,
    receiver: Receiver<O>,
}

impl<O, A> Stream<O, A> {
    pub(crate) fn new((owner, producer, consumer): Opened) -> Self {
        let (sender, receiver) = halves(owner, producer, consumer);
        Self::join(sender, receiver)
    }

    pub(crate) fn join(sender: Sender<A>, receiver: Receiver<O>) -> Self {
        Self(Box::new(Halves { sender, receiver }))
    }

    /// Splits the stream for two threads or tasks. [`Sender::rejoin`] undoes it.
    pub fn split(self) -> (Sender<A>, Receiver<O>) {
        self.0.sender.half.stream.driver().return_turns_to_worker();
        (self.0.sender, self.0.receiver)
    }

    /// How many inputs have been sent whose outputs have not been received.
    #[inline]
    pub fn pending(&self) -> usize {
        self.0.sender.producer.sent() - self.0.receiver.consumer.received()
    }
}

impl<O: Container<Tensor>, A: Container<Buffer>> Stream<O, A> {
    /// Sends one input. Only the leaves that the step uses are produced and transferred.
    ///
    /// It never waits, so it suits async code too: only this owner could make room in a full
    /// queue, which is therefore [`Error::Full`]. A refused input is handed back, and the stream
    /// goes on. A GPU's buffer as an input is the exception: it is read first, in the GPU's turn.
    #[inline]
    pub fn send<I: Arguments>(&mut self, input: I) -> Result<(), Unsent<I>> {
        let begins_exchange = self.pending() == 0;
        let Halves { sender, receiver } = &mut *self.0;
        let wakes_worker = begins_exchange && sender.half.stream.driver().must_wake_worker();
        receiver.first_wakeup = wakes_worker.then(Instant::now);
        sender.push(&input, begins_exchange).map_err(|error| hand_back(&input, error))
    }

    /// The next output. It waits for the step, and fails with [`Error::NothingSent`] if there is none.
    #[inline]
    pub fn recv(&mut self) -> Result<O> {
        self.receiver()?;
        ensure_may_wait("wait for a stream")?;
        let ends_exchange = self.pending() == 1;
        let Halves { sender, receiver } = &mut *self.0;
        let owner = &sender.half.stream;
        let must_wait = !receiver.consumer.has_output() && owner.check_alive().is_ok();
        if must_wait && owner.driver().run_turn_left_to_caller() {
            return receiver.recv();
        }
        let output = receiver.recv()?;
        if ends_exchange && owner.driver().end_exchange(receiver.first_wakeup) {
            // It has learned not to spin, which would spoil the worker's next chance.
            receiver.half.spinner = owner.spinner.clone();
        }
        Ok(output)
    }

    /// The next output, if it is ready.
    pub fn try_recv(&mut self) -> Result<Option<O>> {
        self.0.receiver.try_recv()
    }

    /// Like [`recv`](Self::recv), and fails with [`Error::Timeout`] when the time is up.
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<O> {
        self.receiver()?.recv_timeout(timeout)
    }

    /// Like [`recv`](Self::recv), without blocking the thread. Dropping the future loses nothing.
    pub async fn recv_async(&mut self) -> Result<O> {
        self.receiver()?.recv_async().await
    }

    /// A copy of the accumulator after every input that was sent, from which a new stream can
    /// start. It waits for those steps; their outputs stay queued.
    pub fn snapshot(&mut self) -> Result<A::With<Tensor>> {
        self.0.sender.snapshot()
    }

    /// Like [`snapshot`](Self::snapshot), without blocking the thread. Dropping the future loses nothing.
    pub async fn snapshot_async(&mut self) -> Result<A::With<Tensor>> {
        self.0.sender.snapshot_async().await
    }

    /// Like [`snapshot`](Self::snapshot), with no transfer. While these buffers are held, the next
    /// step cannot write over them, and makes a copy. Each replica's own state is among their shards.
    pub fn snapshot_on_device(&mut self) -> Result<A> {
        self.0.sender.snapshot_on_device()
    }

    /// Replaces the constants for the inputs that are sent from now on. It waits for the earlier steps.
    pub fn set_constants(&mut self, constants: impl Arguments) -> Result<()> {
        self.0.sender.set_constants(constants)
    }

    /// Runs another function `(input, accumulator, constants) -> (output, next accumulator)` on the
    /// stream's state, after the steps that were sent and without a copy. It blocks, and returns
    /// that output. The outputs of those steps stay queued.
    ///
    /// # Errors
    /// If the function fails before it starts, the stream is as it was. After that, it fails the
    /// stream as a step would.
    pub fn update<I: Arguments, U: Update<I, A>>(
        &mut self,
        function: U,
        input: I,
    ) -> Result<U::Output> {
        self.0.sender.update(function, input)
    }

    /// Ends the loop, waits for its callbacks, and returns the accumulator, still on the device.
    ///
    /// # Errors
    /// With [`Error::UnreadOutputs`], the stream is handed back intact.
    pub fn done(self) -> Result<A, Refused<Self>> {
        block_on(self.finish())
    }

    /// Like [`done`](Self::done), without blocking the thread.
    ///
    /// The future owns the stream, so dropping it drops the accumulator, without waiting for the
    /// step. To keep it past a time limit, put the limit on [`snapshot_async`](Self::snapshot_async).
    pub fn done_async(self) -> impl Future<Output = Result<A, Refused<Self>>> {
        self.0.sender.half.stream.is_detached.store(true, SeqCst);
        async {
            let attach = |refused: &Refused<Self>| {
                refused.value.0.sender.half.stream.is_detached.store(false, SeqCst);
            };
            self.finish().await.inspect_err(attach)
        }
    }

    async fn finish(self) -> Result<A, Refused<Self>> {
        let accumulator = async {
            self.0.sender.settle().await?;
            match self.pending() {
                0 => self.0.sender.half.stream.accumulator().await?.rebuild(),
                unread => Err(Error::UnreadOutputs(unread)),
            }
        };
        accumulator.await.map_err(|error| Refused::new(self, error))
    }

    #[inline]
    fn receiver(&mut self) -> Result<&mut Receiver<O>> {
        if self.pending() == 0 {
            self.0.sender.half.stream.check_alive()?;
            return Err(Error::NothingSent);
        }
        Ok(&mut self.0.receiver)
    }
}

impl<O, A> fmt::Debug for Stream<O, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream")
            .field("device", &self.0.sender.half.stream.device)
            .field("pending", &self.pending())
            .finish()
    }
}
