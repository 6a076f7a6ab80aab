//! Gives out the slots of a pool, first come, first served.

use std::sync::Arc;

use exla_core::{Error, Result};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::batched::Admission;

pub(crate) struct FreeSlots {
    /// A permit stands for an entry of `free`.
    permits: Semaphore,
    free: Mutex<Vec<usize>>,
    /// Here, because the pool's clones and its streams all hold this, and no loop does.
    _admission: Option<Admission>,
}

/// The right to one slot, until it is dropped.
pub(crate) struct SlotLease {
    pub slot: usize,
    free_slots: Arc<FreeSlots>,
}

impl FreeSlots {
    pub(super) fn new(count: usize, admission: Option<Admission>) -> Arc<Self> {
        Arc::new(Self {
            permits: Semaphore::new(count),
            free: Mutex::new((0..count).rev().collect()),
            _admission: admission,
        })
    }

    pub fn free(&self) -> usize {
        self.permits.available_permits()
    }

    /// It never gets ahead of those who wait.
    pub fn try_take(self: &Arc<Self>) -> Result<SlotLease> {
        let permit = self.permits.try_acquire();
        permit.map_err(|_| Error::Full("every slot of the pool is taken"))?.forget();
        Ok(self.lease_for_permit())
    }

    pub async fn take(self: &Arc<Self>) -> SlotLease {
        self.permits.acquire().await.expect("the semaphore is never closed").forget();
        self.lease_for_permit()
    }

    fn lease_for_permit(self: &Arc<Self>) -> SlotLease {
        let slot = self.free.lock().pop().expect("there is a slot for each permit");
        SlotLease { slot, free_slots: self.clone() }
    }
}

impl Drop for SlotLease {
    fn drop(&mut self) {
        self.free_slots.free.lock().push(self.slot);
        self.free_slots.permits.add_permits(1);
    }
}
