//! The sending and the receiving half of a stream, for two threads or tasks.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use exla_core::container::{Flat, Nested};
use exla_core::internal::{
    ArgumentData, ArgumentParts, Describe, Spinner, Storage, check_range, ensure_may_wait, unblock,
};
use exla_core::{
    Argument, Arguments, Buffer, Container, Delivery, Error, Platform, Refused, Result, Tensor,
    block_on,
};

use crate::checks::check;
use crate::owner::Owner;
use crate::ring::{Consumer, Producer};
use crate::{Stream, Update};

/// The error of a send. It holds the input as leaves of its own, so it borrows nothing, and its
/// value can be sent again.
pub type Unsent<I> = Refused<Box<<I as Nested>::With<Argument>>>;

/// The half of a [`Stream`] that sends. When it is dropped, the receiver gets the outputs that
/// are still due, and then [`Error::Ended`].
pub struct Sender<A = Vec<Buffer>> {
    pub(crate) half: Half,
    pub(crate) producer: Producer,
    accumulator: PhantomData<fn() -> A>,
}

/// The half of a [`Stream`] that receives. When it is dropped, sends fail with [`Error::Ended`].
pub struct Receiver<O = Vec<Tensor>> {
    pub(crate) half: Half,
    pub(crate) consumer: Consumer,
    /// When a thread first slept or had to be woken for the output that is awaited, if any has.
    pub(crate) first_wakeup: Option<Instant>,
    output: PhantomData<fn() -> O>,
}

pub(crate) struct Half {
    pub stream: Arc<Owner>,
    pub spinner: Spinner,
}

impl Drop for Half {
    fn drop(&mut self) {
        self.stream.ended.store(true, SeqCst);
        self.stream.progress.notify();
        self.stream.room.notify();
    }
}

pub(crate) fn halves<O, A>(
    owner: Owner,
    producer: Producer,
    consumer: Consumer,
) -> (Sender<A>, Receiver<O>) {
    let stream = Arc::new(owner);
    let half = || Half { stream: stream.clone(), spinner: stream.spinner.clone() };
    (
        Sender { half: half(), producer, accumulator: PhantomData },
        Receiver { half: half(), consumer, first_wakeup: None, output: PhantomData },
    )
}

impl<A: Container<Buffer>> Sender<A> {
    /// Sends one input, and waits while the queue is full. A refused input is handed back.
    pub fn send<I: Arguments>(&mut self, input: I) -> Result<(), Unsent<I>> {
        self.send_until(input, None)
    }

    /// Like [`send`](Self::send), and fails with [`Error::Timeout`] when the time is up.
    pub fn send_timeout<I: Arguments>(
        &mut self,
        input: I,
        timeout: Duration,
    ) -> Result<(), Unsent<I>> {
        self.send_until(input, Instant::now().checked_add(timeout))
    }

    /// Like [`send`](Self::send), without blocking the thread. A future that is dropped has sent
    /// nothing, and drops the input: pass a reference to keep it.
    pub async fn send_async<I: Arguments>(&mut self, input: I) -> Result<(), Unsent<I>> {
        if let Err(error) = ensure_may_wait("wait for a stream") {
            return Err(hand_back(&input, error));
        }
        let Self { half, producer, .. } = self;
        half.stream.room.wait_async(|| producer.has_room() || is_over(&half.stream)).await;
        self.try_send(input)
    }

    /// Sends one input if there is room, and fails with [`Error::Full`] if not.
    #[inline]
    pub fn try_send<I: Arguments>(&mut self, input: I) -> Result<(), Unsent<I>> {
        self.push(&input, false).map_err(|error| hand_back(&input, error))
    }

    /// A copy of the accumulator after every input that was sent. It waits for those steps.
    pub fn snapshot(&mut self) -> Result<A::With<Tensor>> {
        self.snapshot_on_device()?.to_host()
    }

    /// As [`Stream::snapshot_on_device`](crate::Stream::snapshot_on_device).
    pub fn snapshot_on_device(&mut self) -> Result<A> {
        block_on(self.settle())?;
        block_on(self.half.stream.accumulator())?.rebuild()
    }

    /// Like [`snapshot`](Self::snapshot), without blocking the thread. Dropping the future loses nothing.
    pub async fn snapshot_async(&mut self) -> Result<A::With<Tensor>> {
        /// On the CPU, this much is copied sooner than a thread starts.
        const SMALL: usize = 1 << 20;
        self.settle().await?;
        let Flat { leaves, structure, .. } = self.half.stream.accumulator().await?;
        let bytes: usize = leaves.iter().map(|leaf| leaf.spec().byte_size()).sum();
        let copy = move || leaves.iter().map(Buffer::to_host).collect::<Result<Vec<_>>>();
        let is_quick = self.half.stream.device.platform() == Platform::Cpu && bytes <= SMALL;
        structure.rebuild(if is_quick { copy()? } else { unblock(copy).await? })
    }

    /// Replaces the constants for the inputs that are sent from now on. It waits for the earlier steps.
    pub fn set_constants(&mut self, constants: impl Arguments) -> Result<()> {
        block_on(self.settle())?;
        self.half.stream.set_constants(Flat::of(&constants))
    }

    /// As [`Stream::update`].
    pub fn update<I: Arguments, U: Update<I, A>>(
        &mut self,
        function: U,
        input: I,
    ) -> Result<U::Output> {
        block_on(self.settle())?;
        self.half.stream.update(function, input)
    }

    /// Puts the halves together again, for `done`. Halves of different streams are handed back.
    #[allow(
        clippy::result_large_err,
        clippy::type_complexity,
        reason = "the halves must come back"
    )]
    pub fn rejoin<O>(
        self,
        receiver: Receiver<O>,
    ) -> Result<Stream<O, A>, Refused<(Self, Receiver<O>)>> {
        if Arc::ptr_eq(&self.half.stream, &receiver.half.stream) {
            return Ok(Stream::join(self, receiver));
        }
        Err(Refused::new(
            (self, receiver),
            Error::Invalid("the halves belong to different streams".into()),
        ))
    }

    pub(crate) async fn settle(&self) -> Result<()> {
        self.half.stream.settle(|| self.producer.is_caught_up()).await
    }

    fn send_until<I: Arguments>(
        &mut self,
        input: I,
        deadline: Option<Instant>,
    ) -> Result<(), Unsent<I>> {
        if let Err(error) = ensure_may_wait("wait for a stream") {
            return Err(hand_back(&input, error));
        }
        let Self { half, producer, .. } = self;
        let stream = &half.stream;
        let mut ready = || producer.has_room() || is_over(stream);
        if half.spinner.spin(deadline, &mut ready) || stream.room.wait(deadline, ready) {
            self.try_send(input)
        } else {
            Err(hand_back(&input, Error::Timeout))
        }
    }

    /// `begins_exchange` says that no other step is under way, and that this thread may wait for this one.
    #[inline]
    pub(crate) fn push(&mut self, input: &impl Arguments, begins_exchange: bool) -> Result<()> {
        let stream = &self.half.stream;
        stream.check_alive()?;
        if stream.ended.load(SeqCst) {
            return Err(Error::Ended);
        }
        let flat = Flat::of(input);
        check("input", &stream.signature.inputs, stream.structures.input.as_ref(), &flat)?;
        if !self.producer.has_room() {
            return Err(Error::Full("receive an output to make room"));
        }
        self.producer.push(begins_exchange, |packet| {
            for (index, (leaf, parameter)) in
                flat.leaves.iter().zip(&stream.signature.inputs).enumerate()
            {
                check_range(parameter, leaf, &|| parameter.describe("input", index))?;
                match leaf.data() {
                    _ if parameter.delivery == Delivery::Unused => {}
                    ArgumentData::Host(tensor) => packet.push(Storage::of(tensor).clone()),
                    _ => packet.push(
                        Storage::of(&leaf.fetch(&|| parameter.describe("input", index))?).clone(),
                    ),
                }
            }
            Result::<()>::Ok(())
        })?;
        stream.announce_input(begins_exchange);
        Ok(())
    }
}

impl<O: Container<Tensor>> Receiver<O> {
    /// The next output. It waits for the step, and for the sender if nothing is under way.
    #[inline]
    pub fn recv(&mut self) -> Result<O> {
        self.recv_until(None)
    }

    /// Like [`recv`](Self::recv), and fails with [`Error::Timeout`] when the time is up.
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<O> {
        self.recv_until(Instant::now().checked_add(timeout))
    }

    /// Like [`recv`](Self::recv), without blocking the thread. Dropping the future loses nothing.
    pub async fn recv_async(&mut self) -> Result<O> {
        ensure_may_wait("wait for a stream")?;
        let Self { half, consumer, .. } = &*self;
        if !consumer.has_output() {
            half.stream.driver().return_turns_to_worker();
        }
        half.stream.progress.wait_async(|| can_answer(&half.stream, consumer)).await;
        self.try_recv()?.ok_or(Error::Timeout)
    }

    /// The next output, if it is ready.
    #[inline]
    pub fn try_recv(&mut self) -> Result<Option<O>> {
        let output = self.pop()?;
        if output.is_none() {
            self.half.stream.driver().return_turns_to_worker();
        }
        Ok(output)
    }

    #[inline]
    fn pop(&mut self) -> Result<Option<O>> {
        let stream = &self.half.stream;
        // Read first: an output that came before the end must not be taken for missing.
        let failure = stream.check_alive().err();
        let ended = stream.ended.load(SeqCst);
        let output = self.consumer.pop(|packet| {
            let tensors = stream.signature.outputs.iter().zip(packet).map(|(spec, storage)| {
                storage.clone().into_tensor(spec.clone()).expect("the copier has checked the size")
            });
            stream.structures.output.rebuild(tensors)
        });
        match (output, failure) {
            (Some(output), _) => {
                stream.room.notify();
                output.map(Some)
            }
            (None, Some(failure)) => Err(failure),
            (None, None) if ended && !self.consumer.expects_output() => Err(Error::Ended),
            (None, None) => Ok(None),
        }
    }

    #[inline]
    fn recv_until(&mut self, deadline: Option<Instant>) -> Result<O> {
        ensure_may_wait("wait for a stream")?;
        let Self { half, consumer, first_wakeup, .. } = self;
        let ready = || can_answer(&half.stream, consumer);
        if !ready() {
            // A turn takes as long as it takes, so a caller with a deadline leaves it to the worker.
            if deadline.is_some() {
                half.stream.driver().return_turns_to_worker();
            }
            if !half.spinner.spin(deadline, ready) {
                first_wakeup.get_or_insert_with(Instant::now);
                half.stream.progress.wait(deadline, ready);
            }
        }
        self.pop()?.ok_or(Error::Timeout)
    }
}

#[cold]
pub(crate) fn hand_back<I: Arguments>(input: &I, error: Error) -> Unsent<I> {
    let input = Flat::of(input).rebuild().expect("a container fits its own structure");
    Refused::new(Box::new(input), error)
}

fn is_over(stream: &Owner) -> bool {
    stream.check_alive().is_err() || stream.ended.load(SeqCst)
}

#[inline]
fn can_answer(stream: &Owner, consumer: &Consumer) -> bool {
    consumer.has_output()
        || stream.check_alive().is_err()
        || (stream.ended.load(SeqCst) && !consumer.expects_output())
}

impl<A> fmt::Debug for Sender<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sender").field("sent", &self.producer.sent()).finish()
    }
}

impl<O> fmt::Debug for Receiver<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receiver").field("received", &self.consumer.received()).finish()
    }
}
