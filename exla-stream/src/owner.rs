//! The owner's hold on a stream, and all in which a lone stream and a pool's differ for the owner.

use std::ops::Deref;
use std::sync::Arc;

use exla_core::container::Flat;
use exla_core::internal::{DeviceAccess, ensure_may_wait, invalid};
use exla_core::{Argument, Arguments, Buffer, Result};

use crate::Update;
use crate::channel::Channel;
use crate::driver::Driver;
use crate::lone::LoneStream;
use crate::pool::{Member, SlotLease};
use crate::ring::{Consumer, Producer};

/// Dropping it halts the stream, and frees its device or its slot.
pub(crate) struct Owner {
    pub kind: StreamKind,
    /// Its place in a pool, which is given up after the stream has halted.
    pub lease: Option<SlotLease>,
}

/// A new stream, with the owner's two ends of its queue.
pub(crate) type Opened = (Owner, Producer, Consumer);

pub(crate) enum StreamKind {
    Lone(Arc<LoneStream>),
    Pooled(Arc<Member>),
}

impl Owner {
    /// That of its own loop, or of its pool's.
    #[inline]
    pub fn driver(&self) -> &Driver {
        match &self.kind {
            StreamKind::Lone(stream) => &stream.driver,
            StreamKind::Pooled(member) => &member.pool.driver,
        }
    }

    /// As [`Driver::announce_input`].
    #[inline]
    pub fn announce_input(&self, sender_may_wait: bool) {
        match &self.kind {
            StreamKind::Lone(stream) => stream.driver.announce_input(sender_may_wait),
            StreamKind::Pooled(member) => member.announce_input(sender_may_wait),
        }
    }

    /// Whether a loop may touch the accumulator.
    fn is_scheduled(&self) -> bool {
        match &self.kind {
            StreamKind::Lone(stream) => stream.driver.is_scheduled(),
            StreamKind::Pooled(member) => member.schedule.is_scheduled(),
        }
    }

    /// Completes once every accepted input has been stepped, its callbacks have finished, and no
    /// loop touches the accumulator. `caught_up` says whether all the outputs exist.
    pub async fn settle(&self, caught_up: impl Fn() -> bool) -> Result<()> {
        ensure_may_wait("wait for a stream")?;
        self.device.ensure_not_forked("wait for a stream")?;
        let is_at_rest = || self.failure.get().is_some() || (caught_up() && !self.is_scheduled());
        if !is_at_rest() {
            self.driver().return_turns_to_worker();
            let _pause = match &self.kind {
                StreamKind::Lone(stream) => Some(stream.pause()),
                StreamKind::Pooled(_) => None,
            };
            self.progress.wait_async(is_at_rest).await;
        }
        self.router.drain_async().await;
        if let (None, Some(cause)) = (self.failure.get(), self.router.failure()) {
            match &self.kind {
                StreamKind::Lone(stream) => stream.fail(cause.clone(), true),
                StreamKind::Pooled(member) => {
                    member.fail(cause.clone(), member.accumulator().await.ok())
                }
            };
        }
        self.check_alive()
    }

    /// The stream must have settled.
    pub async fn accumulator(&self) -> Result<Flat<Buffer>> {
        match &self.kind {
            StreamKind::Lone(stream) => Ok(stream.accumulator()),
            StreamKind::Pooled(member) => member.accumulator().await,
        }
    }

    /// The stream must have settled.
    pub fn set_constants(&self, constants: Flat<Argument>) -> Result<()> {
        match &self.kind {
            StreamKind::Lone(stream) => stream.place_constants(constants),
            StreamKind::Pooled(_) => invalid!(
                "the streams of a pool share their constants; make another pool, or keep what differs in the accumulator"
            ),
        }
    }

    /// The stream must have settled.
    pub fn update<I: Arguments, A, U: Update<I, A>>(
        &self,
        function: U,
        input: I,
    ) -> Result<U::Output> {
        let flat_input = Flat::of(&input);
        // The container holds clones of the buffers, which would keep those from being donated.
        drop(input);
        match &self.kind {
            StreamKind::Lone(stream) => stream.update(function, flat_input),
            StreamKind::Pooled(member) => member.update(function, flat_input),
        }
    }
}

impl Deref for Owner {
    type Target = Channel;

    #[inline]
    fn deref(&self) -> &Channel {
        match &self.kind {
            StreamKind::Lone(stream) => &stream.channel,
            StreamKind::Pooled(member) => &member.channel,
        }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        match &self.kind {
            StreamKind::Lone(stream) => stream.halt(),
            StreamKind::Pooled(member) => member.halt(),
        }
    }
}
