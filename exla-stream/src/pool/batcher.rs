//! What the streams of a pool share, and how its turns are scheduled.
//!
//! A stream with an input puts itself on the list of those that are *ready*. The loop takes that
//! list between two steps. So a step costs nothing for a stream that has sent nothing.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::sync::{Arc, Weak};
use std::time::Duration;

use exla_core::container::Flat;
use exla_core::internal::{ArgumentData, ArgumentList, ArgumentParts, DeviceAccess, unblock};
use exla_core::{Argument, Delivery, Device, Error, Result};
use exla_hooks::Hooks;
use parking_lot::Mutex;

use super::Member;
use super::loops::Loops;
use super::ride::Riders;
use super::source::{PoolSource, StepSignature};
use super::stores::Stores;
use crate::PoolOptions;
use crate::checks::place;
use crate::device_streams::{DeviceStreams, Queued, Runner, Start, release};
use crate::schedule::Schedule;
use crate::step::Structures;

/// After a deferred turn that nobody took, callers must block this often before the next is deferred.
const DISTRUST: i32 = 16;

pub(crate) struct Batcher {
    pub(super) source: Arc<dyn PoolSource>,
    pub(super) signature: StepSignature,
    pub(super) structures: Arc<Structures>,
    pub(super) slots: usize,
    pub(super) time_slice: Duration,
    pub(super) device_streams: Arc<DeviceStreams>,
    pub(super) constants: ArgumentList,
    pub(super) stores: Stores,
    loops: Mutex<Arc<Loops>>,
    /// Held while loops with more hooks are compiled.
    compiling: Arc<tokio::sync::Mutex<()>>,

    /// By slot, to tell them of a failure.
    members: Mutex<Vec<Weak<Member>>>,
    ready: Mutex<Vec<Arc<Member>>>,
    /// Lets the loop spin without the mutex.
    has_ready: AtomicBool,
    pub(super) riders: Mutex<Riders>,
    schedule: Schedule,
    /// Above 0, whoever sends is expected to block for an output soon. The turn is then deferred
    /// until that, so all that one thread sends in a row shares a step.
    trust: AtomicI32,
    is_closed: AtomicBool,
}

/// The pool's place among the streams of its device. It ends with the last of the pool's clones and
/// streams, while an idle loop may still hold the batcher.
pub(super) struct Admission(Arc<Batcher>);

impl Batcher {
    pub(super) fn new(
        source: Arc<dyn PoolSource>,
        structures: Arc<Structures>,
        constants: Flat<Argument>,
        options: &PoolOptions,
    ) -> Result<Arc<Self>> {
        let device = source.client().device().clone();
        device.ensure_not_forked("make a pool")?;
        let mut signature = source.signature();
        for (parameter, leaf) in signature.constants.iter_mut().zip(&constants.leaves) {
            // An update may use it, and cannot fetch a buffer while it holds the device.
            if matches!(leaf.data(), ArgumentData::Device(_)) {
                parameter.delivery = Delivery::Operand;
            }
        }
        let constants = place(
            &device,
            "constant",
            &signature.constants,
            structures.constants.as_ref(),
            constants,
        )?;
        let hooks = source.callbacks(options.hooks.clone())?.names().map(String::from).collect();
        let stores = Stores::new(&*source, options.slots)?;
        let loops = Loops::compile(&*source, options.slots, hooks)?;

        Ok(Arc::new(Self {
            source,
            signature,
            structures,
            slots: options.slots,
            time_slice: options.time_slice,
            device_streams: DeviceStreams::of(&device),
            constants,
            stores,
            loops: Mutex::new(Arc::new(loops)),
            compiling: Arc::default(),
            members: Mutex::new((0..options.slots).map(|_| Weak::new()).collect()),
            ready: Mutex::default(),
            has_ready: false.into(),
            riders: Mutex::default(),
            schedule: Schedule::default(),
            trust: AtomicI32::new(0),
            is_closed: false.into(),
        }))
    }

    #[inline]
    pub(super) fn device(&self) -> &Device {
        self.source.client().device()
    }

    pub(super) fn loops(&self) -> Arc<Loops> {
        self.loops.lock().clone()
    }

    /// Compiles loops that have these hooks too. The old ones run meanwhile.
    pub(super) async fn add_hooks(self: &Arc<Self>, callbacks: &Hooks<'static>) -> Result<()> {
        if self.loops().have_hooks_for(callbacks) {
            return Ok(());
        }
        // Those who wait here need no thread.
        let turn = self.compiling.clone().lock_owned().await;
        let old = self.loops();
        if old.have_hooks_for(callbacks) {
            return Ok(());
        }
        let mut hooks = old.hooks.clone();
        hooks.extend(callbacks.names().map(String::from));
        hooks.sort_unstable();
        hooks.dedup();
        let pool = self.clone();
        let compile = move || {
            // A stream joins between two turns, so none that needs the new loops rides an old one.
            let loops = Loops::compile(&*pool.source, pool.slots, hooks)?;
            *pool.loops.lock() = Arc::new(loops);
            drop(turn);
            Ok(())
        };
        unblock(compile).await
    }

    /// Notes a stream whose accumulator is about to be put into its slot.
    pub(super) fn enrol(&self, slot: usize, member: Weak<Member>) {
        self.members.lock()[slot] = member;
    }

    /// The stores are lost, or no turn can be started. New streams may still open.
    pub fn fail_all(&self, cause: &Error) {
        let members: Vec<_> = self.members.lock().iter().filter_map(Weak::upgrade).collect();
        for member in &members {
            member.fail(cause.clone(), None);
        }
        // They hold this pool, so it would never be freed.
        release((members, std::mem::take(&mut *self.ready.lock())));
    }

    #[inline]
    pub(super) fn announce(self: &Arc<Self>, member: Arc<Member>, start: Start) {
        let mut ready = self.ready.lock();
        ready.push(member);
        if ready.len() == 1 {
            self.has_ready.store(true, SeqCst);
        }
        drop(ready);
        if self.schedule.announce_input(&self.device_streams.bell) {
            let start = if self.expects_callers() { start } else { Start::Now };
            self.device_streams.submit(Queued::Pool(self.clone()), start);
        } else if start == Start::Now {
            self.start_deferred_turn();
        }
    }

    #[inline]
    pub(super) fn has_ready(&self) -> bool {
        self.has_ready.load(SeqCst)
    }

    /// Moves the streams that are ready to the end of `list`.
    pub(super) fn take_ready(&self, list: &mut Vec<Arc<Member>>) {
        if self.has_ready() {
            let mut ready = self.ready.lock();
            list.append(&mut ready);
            self.has_ready.store(false, SeqCst);
        }
    }

    pub(super) fn is_closed(&self) -> bool {
        self.is_closed.load(SeqCst)
    }

    #[inline]
    pub(super) fn expects_callers(&self) -> bool {
        self.trust.load(Relaxed) > 0
    }

    pub fn take_deferred_turn(self: &Arc<Self>) -> bool {
        if !self.expects_callers() {
            self.trust.fetch_add(1, Relaxed);
        }
        self.run_deferred_turn()
    }

    /// Lets the streams step whose senders have not blocked yet.
    pub(super) fn run_deferred_turn(self: &Arc<Self>) -> bool {
        let is_ours = self.device_streams.claim(Arc::as_ptr(self).cast()).is_some();
        if is_ours {
            self.run_turn(Runner::Caller);
        }
        is_ours
    }

    pub fn start_deferred_turn(self: &Arc<Self>) {
        if self.expects_callers() {
            self.trust.store(0, Relaxed);
        }
        if let Some(turn) = self.device_streams.claim(Arc::as_ptr(self).cast()) {
            self.device_streams.submit(turn, Start::Now);
        }
    }

    pub fn note_forgotten_turn(&self) {
        self.trust.store(1 - DISTRUST, Relaxed);
    }

    /// The pool is scheduled, and nobody else has its turn.
    pub fn run_turn(self: &Arc<Self>, runner: Runner) {
        self.ride(runner);
        // Asked while the turn is ours: the next one may hold that mutex for long.
        let has_waiting = self.riders.lock().has_waiting();
        if self.schedule.end_turn(|| has_waiting || self.has_ready()) {
            self.device_streams.submit(Queued::Pool(self.clone()), Start::Now);
        }
    }
}

impl Admission {
    pub fn of(pool: &Arc<Batcher>) -> Result<Self> {
        pool.device_streams.admit(pool.device(), false)?;
        Ok(Self(pool.clone()))
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        let pool = &self.0;
        pool.is_closed.store(true, SeqCst);
        pool.device_streams.bell.notify();
        pool.device_streams.dismiss(pool.device());
    }
}
