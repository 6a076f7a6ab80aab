//! The owner's hold on a stream, and all in which a lone stream and a pool's differ for the owner.

use std::ops::Deref;
use std::sync::Arc;

use exla_core::container::Flat;
use exla_core::internal::{DeviceAccess, ensure_may_wait, invalid};
use exla_core::{Argument, Arguments, Buffer, Result};

use crate::Update;
use crate::device_streams::Start;
use crate::pool::{Member, Seat};
use crate::port::Port;
use crate::resident::Resident;
use crate::ring::{Drain, Feeder};

/// Dropping it halts the stream, and frees its device or its slot.
pub(crate) struct Owner {
    pub home: Home,
    /// Its place in a pool, which is given up after the stream has halted.
    pub seat: Option<Seat>,
}

/// A new stream, with the owner's two ends of its queue.
pub(crate) type Opened = (Owner, Feeder, Drain);

pub(crate) enum Home {
    Alone(Arc<Resident>),
    Pooled(Arc<Member>),
}

impl Owner {
    /// Makes sure that the loop will see an input that was just pushed.
    #[inline]
    pub fn announce_input(&self, start: Start) {
        match &self.home {
            Home::Alone(resident) => resident.announce_input(start),
            Home::Pooled(member) => member.announce_input(start),
        }
    }

    /// For a caller that would otherwise block until an output comes. Says whether it took a turn.
    #[inline]
    pub fn take_deferred_turn(&self) -> bool {
        match &self.home {
            Home::Alone(resident) => resident.take_deferred_turn(),
            Home::Pooled(member) => member.pool.take_deferred_turn(),
        }
    }

    /// For a caller that wants a step to be made, and will not take the turn itself.
    #[inline]
    pub fn start_deferred_turn(&self) {
        match &self.home {
            Home::Alone(resident) => resident.start_deferred_turn(),
            Home::Pooled(member) => member.pool.start_deferred_turn(),
        }
    }

    /// Completes once every accepted input has been stepped, its callbacks have finished, and no
    /// loop touches the accumulator. `caught_up` says whether all the outputs exist.
    pub async fn settle(&self, caught_up: impl Fn() -> bool) -> Result<()> {
        ensure_may_wait("wait for a stream")?;
        self.device.ensure_not_forked("wait for a stream")?;
        let is_at_rest =
            || self.failure.get().is_some() || (caught_up() && !self.schedule.is_scheduled());
        if !is_at_rest() {
            self.start_deferred_turn();
            let _pause = match &self.home {
                Home::Alone(resident) => Some(resident.pause()),
                Home::Pooled(_) => None,
            };
            self.progress.wait_async(is_at_rest).await;
        }
        self.router.drain_async().await;
        if let (None, Some(cause)) = (self.failure.get(), self.router.failure()) {
            match &self.home {
                Home::Alone(resident) => resident.fail(cause.clone(), true),
                Home::Pooled(member) => member.fail(cause.clone(), member.accumulator().await.ok()),
            };
        }
        self.check_alive()
    }

    /// The stream must have settled.
    pub async fn accumulator(&self) -> Result<Flat<Buffer>> {
        match &self.home {
            Home::Alone(resident) => Ok(resident.accumulator()),
            Home::Pooled(member) => member.accumulator().await,
        }
    }

    /// The stream must have settled.
    pub fn set_constants(&self, constants: Flat<Argument>) -> Result<()> {
        match &self.home {
            Home::Alone(resident) => resident.place_constants(constants),
            Home::Pooled(_) => invalid!(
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
        match &self.home {
            Home::Alone(resident) => resident.update(function, flat_input),
            Home::Pooled(member) => member.update(function, flat_input),
        }
    }
}

impl Deref for Owner {
    type Target = Port;

    #[inline]
    fn deref(&self) -> &Port {
        match &self.home {
            Home::Alone(resident) => &resident.port,
            Home::Pooled(member) => &member.port,
        }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        match &self.home {
            Home::Alone(resident) => resident.halt(),
            Home::Pooled(member) => member.halt(),
        }
    }
}
