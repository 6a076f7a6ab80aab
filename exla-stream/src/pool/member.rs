//! One stream of a pool. It is *scheduled* from its first input until a step has ended with none
//! waiting, and its owner may touch its slot only while it is not.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};

use exla_core::container::Flat;
use exla_core::internal::{ArgumentList, DeviceAccess, IS_ALIVE, ProgramInterface};
use exla_core::{Argument, BoxError, Buffer, Error, Executable, Result};
use exla_hooks::internal::{HooksInternals, OnFailure, Router};
use exla_hooks::{Hooks, WithHooks};
use parking_lot::Mutex;

use super::{BatchedPool, SlotLease};
use crate::StreamOptions;
use crate::channel::Channel;
use crate::checks::place;
use crate::driver::Schedule;
use crate::outbox::Outbox;
use crate::owner::{Opened, Owner, StreamKind};
use crate::ring::Stepper;

pub(crate) struct Member {
    pub channel: Channel,
    pub pool: Arc<BatchedPool>,
    pub schedule: Schedule,
    pub(super) slot: usize,
    /// Only the loop takes this mutex, until the stream fails.
    pub(super) queue: Mutex<(Stepper, Outbox)>,
    /// A step has taken its next input, and has given no output for it.
    pub(super) is_in_step: AtomicBool,
    /// The loop is calling one of its callbacks.
    pub(super) in_callback: AtomicBool,
}

impl Member {
    /// The accumulator has been checked, and the pool's loops have the stream's hooks.
    pub(super) async fn open(
        pool: &Arc<BatchedPool>,
        lease: SlotLease,
        accumulator: Flat<Argument>,
        mut options: StreamOptions,
    ) -> Result<Opened> {
        // All loops have the same hooks.
        let executable = pool.loops().for_streams(1).compiled.executable.clone();
        let hooks = with_answer_to_is_alive(std::mem::take(&mut options.hooks), &executable);
        let hooks = hooks.only(executable.hook_names());
        hooks.check_answers(&executable.program().host_calls())?;
        let router = Router::new(&executable, hooks, OnFailure::CutOff)?;

        let signature = pool.signature.stream.clone();
        let structures = pool.structures.clone();
        let (channel, (producer, stepper, consumer)) =
            Channel::new(pool.device(), structures, signature, router, &options)?;
        let member = Arc::new(Self {
            queue: Mutex::new((stepper, Outbox::new(channel.signature.outputs.len()))),
            channel,
            pool: pool.clone(),
            schedule: Schedule::default(),
            slot: lease.slot,
            is_in_step: false.into(),
            in_callback: false.into(),
        });

        let joining = pool.clone();
        let newcomer = Arc::downgrade(&member);
        let join = move || {
            let state = &joining.signature.accumulator;
            let placed = place(joining.device(), "accumulator", state, None, accumulator)?;
            // The lease is held until this has ended, also if nobody waits for it any more.
            joining.admit(newcomer, lease.slot, placed).map(|()| lease)
        };
        let lease = pool.driver.scheduler.run_job(join).await?;
        Ok((Owner { kind: StreamKind::Pooled(member), lease: Some(lease) }, producer, consumer))
    }

    /// As [`Driver::announce_input`](crate::driver::Driver::announce_input).
    #[inline]
    pub fn announce_input(self: &Arc<Self>, sender_may_wait: bool) {
        let driver = &self.pool.driver;
        if self.schedule.announce_input(&driver.scheduler.wakeup) {
            self.pool.add_ready(self.clone());
            driver.announce_input(sender_may_wait);
        } else if !sender_may_wait {
            driver.return_turns_to_worker();
        }
    }

    /// Stops the stream for good. No loop may be stepping it.
    pub fn fail(&self, cause: Error, accumulator: Option<Flat<Buffer>>) -> Error {
        self.channel
            .fail(cause, accumulator, || self.queue.lock().0.retire(self.is_in_step.load(SeqCst)))
    }

    /// A copy of what its slot holds.
    pub async fn accumulator(&self) -> Result<Flat<Buffer>> {
        let pool = self.pool.clone();
        let slot = self.slot;
        let take = move || pool.take(slot);
        Ok(self.channel.nested(self.pool.driver.scheduler.run_job(take).await?))
    }

    /// No inline callback of the stream runs after this, and the loop passes it over.
    pub fn halt(&self) {
        self.channel.halted.store(true, SeqCst);
        self.channel.router.cut_off();
        // We cut off and then look; the loop sets the flag and then looks, so one sees the other.
        self.channel.wait_to_leave(|| !self.in_callback.load(SeqCst));
    }
}

impl BatchedPool {
    /// Takes the device, and gives a slot to a new stream.
    fn admit(&self, member: Weak<Member>, slot: usize, accumulator: ArgumentList) -> Result<()> {
        let _guard = self.device().lock().acquire();
        self.stores.restore()?;
        self.register(slot, member);
        self.put_with_lock_held(slot, accumulator)
    }

    /// Takes the device, and makes new stores if they were lost.
    pub(super) fn recover(&self) -> Result<()> {
        let _guard = self.device().lock().acquire();
        self.stores.restore()
    }

    /// Takes the device, and overwrites a slot.
    pub(super) fn put(&self, slot: usize, accumulator: ArgumentList) -> Result<()> {
        let _guard = self.device().lock().acquire();
        self.put_with_lock_held(slot, accumulator)
    }

    fn put_with_lock_held(&self, slot: usize, accumulator: ArgumentList) -> Result<()> {
        self.stores.put(slot, accumulator).map_err(|failure| {
            if failure.started {
                self.fail_all(&failure.error);
            }
            failure.error
        })
    }

    /// Takes the device, and copies a slot.
    pub(super) fn take(&self, slot: usize) -> Result<Vec<Buffer>> {
        let _guard = self.device().lock().acquire();
        Ok(self.stores.take(slot)?.into_vec())
    }
}

/// A router that is cut off answers zeros in place of this callback, which is a no.
pub(super) fn with_answer_to_is_alive<'a>(hooks: Hooks<'a>, executable: &Executable) -> Hooks<'a> {
    if !executable.hook_names().iter().any(|name| name == IS_ALIVE) {
        return hooks;
    }
    hooks.with_host_call(IS_ALIVE, |(): ()| Ok::<_, BoxError>(true))
}
