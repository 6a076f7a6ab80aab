//! The accumulators of all of a pool's streams.
//!
//! Only the holder of the device lock may call these methods, so the mutex is never waited for.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use exla_core::internal::{
    ArgumentList, ArgumentParts, Execute, Handler, Prepare, ResultList, RunFailure,
};
use exla_core::{Argument, Error, Executable, Result, Tensor};
use exla_hooks::Run;
use exla_hooks::internal::{Router, RunHandler};
use parking_lot::Mutex;

use super::source::{PoolSource, SlotMove};
use crate::update::run_over;

pub(super) struct Stores {
    /// Nothing, once they are lost.
    stores: Mutex<Option<ArgumentList>>,
    /// Lets others ask without the mutex.
    are_lost: AtomicBool,
    count: usize,
    empty: Executable,
    put: Executable,
    take: Executable,
}

/// Who serves the calls to the host of a run on the stores.
pub(super) enum HostCalls<'a> {
    Nobody,
    Loop(&'a dyn Handler),
    Update(&'a Router<'a>),
}

impl Stores {
    pub fn new(source: &dyn PoolSource, slots: usize) -> Result<Self> {
        let empty = source.slot_move(slots, SlotMove::Empty)?;
        let stores = empty.run(())?;
        Ok(Self {
            count: stores.len(),
            stores: Mutex::new(Some(stores.into_iter().map(Argument::from).collect())),
            are_lost: false.into(),
            empty,
            put: source.slot_move(slots, SlotMove::Put)?,
            take: source.slot_move(slots, SlotMove::Take)?,
        })
    }

    /// Anyone may call this one.
    pub fn are_lost(&self) -> bool {
        self.are_lost.load(SeqCst)
    }

    /// Gives the error for the streams that had a slot.
    pub fn lose(&self) -> Error {
        *self.stores.lock() = None;
        self.are_lost.store(true, SeqCst);
        lost()
    }

    /// Makes empty ones, if they are lost.
    pub fn restore(&self) -> Result<()> {
        if self.are_lost() {
            // SAFETY: the program has no arguments.
            let stores =
                unsafe { self.empty.execute_with_lock_held(&[ArgumentList::new()], None) }?;
            *self.stores.lock() = Some(stores.into_iter().map(Argument::from).collect());
            self.are_lost.store(false, SeqCst);
        }
        Ok(())
    }

    /// Overwrites all that a slot holds.
    pub fn put(&self, slot: usize, accumulator: ArgumentList) -> Result<(), RunFailure> {
        self.run(&self.put, accumulator, [slot_argument(slot)], HostCalls::Nobody).map(drop)
    }

    /// A copy of a slot's accumulator.
    pub fn take(&self, slot: usize) -> Result<ResultList> {
        let stores = self.stores.lock();
        let shared = stores
            .as_ref()
            .ok_or_else(lost)?
            .iter()
            .map(|store| store.clone().with_donation(false));
        let mut lists = [shared.chain([slot_argument(slot)]).collect()];
        self.take.prepare(&mut lists)?;
        // SAFETY: the list is prepared, and nothing in it is donated.
        Ok(unsafe { self.take.execute_with_lock_held(&lists, None) }?)
    }

    /// Runs a function `(input, stores, rest) -> (output, stores)`, and gives its output. If it
    /// fails once it has started, the stores are lost.
    pub fn run(
        &self,
        executable: &Executable,
        input: ArgumentList,
        rest: impl IntoIterator<Item = Argument>,
        host_calls: HostCalls<'_>,
    ) -> Result<ResultList, RunFailure> {
        let mut stores = self.stores.lock();
        let mut kept = stores.take().ok_or_else(lost)?;
        kept.extend(rest);
        let outcome = run_over(executable, input, &mut kept, self.count, |lists| {
            let for_update;
            let handler = match host_calls {
                HostCalls::Nobody => None,
                HostCalls::Loop(handler) => Some(handler),
                HostCalls::Update(router) => {
                    for_update = RunHandler { router, lists };
                    Some(&for_update as _)
                }
            };
            // SAFETY: `run_over` has prepared the list, and replaces or drops its donated buffers.
            unsafe { executable.execute_with_lock_held(lists, handler) }
        });
        if !outcome.as_ref().is_err_and(|failure| failure.started) {
            kept.truncate(self.count);
            *stores = Some(kept);
        }
        self.are_lost.store(stores.is_none(), SeqCst);
        outcome
    }
}

pub(super) fn slot_argument(slot: usize) -> Argument {
    Tensor::from([slot as i32]).into()
}

fn lost() -> Error {
    Error::Invalid("the pool has failed, and lost its accumulators".into())
}
