//! What the streams of a pool share, if its step is traced and so can be batched.
//!
//! A stream with an input puts itself on the list of those that are *ready*. The loop takes that
//! list between two steps. So a step costs nothing for a stream that has sent nothing.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};

use exla_core::container::Flat;
use exla_core::internal::{
    ArgumentData, ArgumentList, ArgumentParts, DeviceAccess, Spinner, unblock,
};
use exla_core::{Argument, Delivery, Device, Error, Result};
use exla_hooks::Hooks;
use parking_lot::Mutex;

use super::Member;
use super::batch::Batch;
use super::loops::Loops;
use super::source::{PoolSource, StepSignature};
use super::stores::Stores;
use crate::PoolOptions;
use crate::checks::place;
use crate::driver::{Driver, IDLE_LIMIT, Loss, Policy, drop_guarded};
use crate::step::Structures;

pub(crate) struct BatchedPool {
    pub(super) source: Arc<dyn PoolSource>,
    pub(super) signature: StepSignature,
    pub(super) structures: Arc<Structures>,
    pub(super) slots: usize,
    pub driver: Driver,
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
    pub(super) batch: Mutex<Batch>,
    is_closed: AtomicBool,
}

/// The pool's place among the streams of its device. It ends with the last of the pool's clones and
/// streams, while an idle loop may still hold what they shared.
pub(super) struct Admission(Arc<BatchedPool>);

impl BatchedPool {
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

        let policy = Policy {
            time_slice: options.time_slice,
            spinner: Spinner::default(),
            idle_limit: Some(IDLE_LIMIT),
            worker_loses: Loss::Always,
        };
        Ok(Arc::new_cyclic(|pool: &Weak<Self>| Self {
            source,
            signature,
            structures,
            slots: options.slots,
            driver: Driver::new(pool.clone(), &device, policy),
            constants,
            stores,
            loops: Mutex::new(Arc::new(loops)),
            compiling: Arc::default(),
            members: Mutex::new((0..options.slots).map(|_| Weak::new()).collect()),
            ready: Mutex::default(),
            has_ready: false.into(),
            batch: Mutex::default(),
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
        let guard = self.compiling.clone().lock_owned().await;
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
            // A stream joins between two turns, so none that needs the new loops is in an old one.
            let loops = Loops::compile(&*pool.source, pool.slots, hooks)?;
            *pool.loops.lock() = Arc::new(loops);
            drop(guard);
            Ok(())
        };
        unblock(compile).await
    }

    /// Notes a stream whose accumulator is about to be put into its slot.
    pub(super) fn register(&self, slot: usize, member: Weak<Member>) {
        self.members.lock()[slot] = member;
    }

    /// The stores are lost, or no turn can be started. New streams may still open.
    pub fn fail_all(&self, cause: &Error) {
        let mut members: Vec<_> = self.members.lock().iter().filter_map(Weak::upgrade).collect();
        // Those hold this pool, so it would never be freed.
        self.take_ready(&mut members);
        for member in &members {
            member.fail(cause.clone(), None);
        }
        drop_guarded(members);
    }

    /// Notes a stream that has an input, and is not in the batch.
    #[inline]
    pub(super) fn add_ready(&self, member: Arc<Member>) {
        let mut ready = self.ready.lock();
        ready.push(member);
        if ready.len() == 1 {
            self.has_ready.store(true, SeqCst);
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
}

impl Admission {
    pub fn of(pool: &Arc<BatchedPool>) -> Result<Self> {
        pool.driver.scheduler.admit(pool.device(), false)?;
        Ok(Self(pool.clone()))
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        let pool = &self.0;
        pool.is_closed.store(true, SeqCst);
        pool.driver.scheduler.wakeup.notify();
        pool.driver.scheduler.dismiss(pool.device());
    }
}
