//! The context of one run, through which its custom calls find their handlers.

use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering};

use parking_lot::{Mutex, RwLock};
use pjrt_sys as sys;

use super::frame::{CONTEXT_TYPE, CallFrame};
use crate::data::{Error, Result};
use crate::pjrt::Plugin;

/// Serves the custom calls of one run.
pub trait Handler: Sync {
    /// Serves one call. An error fails the run; the handler keeps its cause.
    fn call(&self, frame: &CallFrame<'_>) -> Result<(), Abort>;

    /// A user's kernel has failed, for this row of a pool's batch or for all. Says whether the run
    /// should go on, with zeros for its results.
    fn on_failed_kernel(&self, _cause: &Error, _row: Option<usize>) -> bool {
        false
    }

    /// A check has failed in a run that has ended. An error fails that run.
    fn on_failed_check(&self, error: Error) -> Result<()> {
        Err(error)
    }
}

/// All that one run's program can call.
pub(crate) struct Callees<'a> {
    /// Serves hooks and transfers.
    pub host: Option<&'a dyn Handler>,
    pub kernels: &'a dyn Handler,
}

/// Tells the plugin to end the run.
#[derive(Debug)]
pub struct Abort;

/// Contexts whose runs have ended. Making one takes a tenth of a light run, so they are used again.
/// There are never more than there were runs at once.
static SPARE: Mutex<Vec<Spare>> = Mutex::new(Vec::new());

struct Spare {
    plugin: Plugin,
    raw: AtomicPtr<sys::PJRT_ExecuteContext>,
    gate: Arc<Gate<'static>>,
}

/// Carries what a run's program can call to its custom calls.
pub(crate) struct RunContext<'a> {
    plugin: Plugin,
    pub(crate) raw: *mut sys::PJRT_ExecuteContext,
    /// Its lifetime stands for that of `callees`.
    gate: Arc<Gate<'static>>,
    callees: PhantomData<&'a Callees<'a>>,
    is_reusable: bool,
}

/// What the plugin holds a pointer to.
pub(super) struct Gate<'a> {
    /// Valid until the gate is closed, or the run has ended.
    callees: AtomicPtr<Callees<'a>>,
    /// Only a run that may outlast its `Execute` pays for the lock.
    is_open: Option<RwLock<bool>>,
}

impl<'a> Gate<'a> {
    /// Gives nothing once the run has been abandoned.
    #[inline]
    pub fn enter<T>(&self, serve: impl FnOnce(&Callees<'a>) -> Option<T>) -> Option<T> {
        let is_open = self.is_open.as_ref().map(RwLock::read);
        if is_open.as_deref() == Some(&false) {
            return None;
        }
        // SAFETY: the context borrows the callees until it closes the gate, which waits for us.
        serve(unsafe { &*self.callees.load(Ordering::Acquire) })
    }
}

impl<'a> RunContext<'a> {
    pub(crate) fn new(
        plugin: Plugin,
        callees: &'a Callees<'a>,
        may_be_abandoned: bool,
    ) -> Result<Self> {
        const OPERATION: &str = "make a run's context";
        let callees = std::ptr::from_ref(callees).cast_mut();
        if !may_be_abandoned && let Some(Spare { raw, gate, .. }) = take_spare(plugin) {
            gate.callees.store(callees.cast(), Ordering::Release);
            return Ok(Self {
                plugin,
                raw: raw.into_inner(),
                gate,
                callees: PhantomData,
                is_reusable: true,
            });
        }
        let add = plugin.ffi_extension()?.user_data_add.ok_or_else(|| plugin.lacks_ffi())?;
        // SAFETY: the call has no inputs.
        let raw =
            unsafe { plugin.call(OPERATION, sys::PJRT_ExecuteContext_Create_Args::default()) }?
                .context;
        let is_open = may_be_abandoned.then(|| RwLock::new(true));
        let gate = Arc::new(Gate { callees: AtomicPtr::new(callees.cast()), is_open });
        let mut context = Self { plugin, raw, gate, callees: PhantomData, is_reusable: false };
        let mut arguments = sys::PJRT_FFI_UserData_Add_Args {
            struct_size: sys::PJRT_FFI_UserData_Add_Args_STRUCT_SIZE as usize,
            context: raw,
            user_data: sys::PJRT_FFI_UserData {
                type_id: CONTEXT_TYPE,
                data: Arc::as_ptr(&context.gate).cast_mut().cast(),
            },
            ..Default::default()
        };
        // SAFETY: the plugin only stores the pointer, and the gate lives as long as the context.
        unsafe { plugin.api().check(add(&raw mut arguments)) }
            .map_err(|error| plugin.error(OPERATION, error))?;
        context.is_reusable = !may_be_abandoned;
        Ok(context)
    }

    /// Lets go of a run that may still be under way, and that nothing can wait for. Calls to the
    /// host fail from now on, and what the plugin points at is never freed.
    pub(crate) fn abandon(self) {
        if let Some(is_open) = &self.gate.is_open {
            *is_open.write() = false;
        }
        std::mem::forget(self);
    }
}

impl Drop for RunContext<'_> {
    fn drop(&mut self) {
        // A forked process may have inherited the mutex locked, so it is never waited for.
        if self.is_reusable
            && let Some(mut spare) = SPARE.try_lock()
        {
            return spare.push(Spare {
                plugin: self.plugin,
                raw: self.raw.into(),
                gate: self.gate.clone(),
            });
        }
        // SAFETY: only `self` holds the context, and its run has ended.
        unsafe {
            self.plugin.release(sys::PJRT_ExecuteContext_Destroy_Args {
                context: self.raw,
                ..Default::default()
            })
        }
    }
}

#[inline]
fn take_spare(plugin: Plugin) -> Option<Spare> {
    let mut spare = SPARE.try_lock()?;
    let position =
        spare.iter().rposition(|context| std::ptr::eq(context.plugin.api(), plugin.api()))?;
    Some(spare.swap_remove(position))
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Refuser;

    impl Handler for Refuser {
        fn call(&self, _: &CallFrame<'_>) -> Result<(), Abort> {
            Err(Abort)
        }
    }

    #[test]
    fn an_abandoned_run_never_reaches_its_callees_again() -> Result<()> {
        let callees = Callees { host: None, kernels: &Refuser };
        let context = RunContext::new(Plugin::cpu()?, &callees, true)?;
        let gate = context.gate.clone();
        assert_eq!(gate.enter(|_| Some("served")), Some("served"));

        context.abandon();
        assert_eq!(gate.enter(|_| Some("served")), None);
        // The plugin still points at the gate, so the context's hold on it must never end.
        assert_eq!(Arc::strong_count(&gate), 2);
        Ok(())
    }
}
