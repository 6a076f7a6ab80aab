//! Starts an executable on its devices, and waits for it.

use std::ptr;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use pjrt_sys as sys;
use smallvec::{SmallVec, smallvec};

use super::ffi::RunContext;
use super::{BufferHandle, Plugin, RawBuffer, RawExecutable};
use crate::data::Result;

const OPERATION: &str = "run the program";

/// What one run is given.
pub(crate) struct Launch<'a> {
    pub devices: usize,
    /// Those of one device after another.
    pub operands: &'a [BufferHandle],
    /// The positions of operands that the program could write over, and must not.
    pub undonated: &'a [i64],
    pub context: Option<&'a RunContext<'a>>,
}

/// A run that may still be under way. Dropping it leaks its results.
#[must_use]
pub(crate) struct Running {
    plugin: Plugin,
    outputs: SmallVec<[*mut sys::PJRT_Buffer; 8]>,
    /// One for each device.
    events: SmallVec<[*mut sys::PJRT_Event; 1]>,
}

impl RawExecutable {
    /// On the CPU, a light program runs inside this call. If it fails with several devices, some of
    /// them may have started, and there is no way to wait for those.
    ///
    /// # Safety
    /// The operands and the number of devices fit the program. The operands, the context and its
    /// callees stay alive until [`Running::wait`] has returned.
    #[inline]
    pub unsafe fn launch(&self, launch: Launch<'_>) -> Result<Running> {
        let Launch { devices, operands, undonated, context } = launch;
        let operands_each = operands.len() / devices;
        let outputs_each = self.results.len();
        let mut running = Running {
            plugin: self.plugin,
            outputs: smallvec![ptr::null_mut(); outputs_each * devices],
            events: smallvec![ptr::null_mut(); devices],
        };

        let first_operand = operands.as_ptr().cast::<*mut sys::PJRT_Buffer>();
        let first_output = running.outputs.as_mut_ptr();
        let mut operand_rows = SmallVec::<[_; 1]>::new();
        let mut output_rows = SmallVec::<[_; 1]>::new();
        for row in 0..devices {
            operand_rows.push(first_operand.wrapping_add(row * operands_each));
            output_rows.push(first_output.wrapping_add(row * outputs_each));
        }
        let mut options = sys::PJRT_ExecuteOptions {
            struct_size: sys::PJRT_ExecuteOptions_STRUCT_SIZE as usize,
            launch_id: next_launch_id(),
            non_donatable_input_indices: undonated.as_ptr(),
            num_non_donatable_input_indices: undonated.len(),
            context: context.map_or(ptr::null_mut(), |context| context.raw),
            ..Default::default()
        };
        let arguments = sys::PJRT_LoadedExecutable_Execute_Args {
            executable: self.loaded()?,
            options: &raw mut options,
            argument_lists: operand_rows.as_ptr(),
            num_devices: devices,
            num_args: operands_each,
            output_lists: output_rows.as_ptr(),
            device_complete_events: running.events.as_mut_ptr(),
            ..Default::default()
        };
        // SAFETY: the output rows have the size that the plugin gave, and the caller vouches for the rest.
        unsafe { self.plugin.call(OPERATION, arguments) }?;
        Ok(running)
    }
}

impl Running {
    pub fn has_ended(&self) -> bool {
        // SAFETY: the events are live until `wait` consumes them.
        self.events.iter().all(|&event| unsafe { self.plugin.is_ready(event) })
    }

    /// Waits for every device, and hands `receive` the results of one device after another. It gets
    /// them also if the run failed, and must then not read them.
    #[inline]
    pub fn wait(self, mut receive: impl FnMut(RawBuffer)) -> Result<()> {
        let mut outcome = Ok(());
        for &event in &self.events {
            // SAFETY: the launch gave us this event, and `self` is consumed.
            outcome = outcome.and(unsafe { self.plugin.finish(OPERATION, event) });
        }
        for &handle in &self.outputs {
            // SAFETY: the launch succeeded, so each output is a buffer that we own, failed or not.
            receive(unsafe { RawBuffer::adopt(self.plugin, handle) });
        }
        outcome
    }
}

/// The CPU plugins match the members of a collective operation by this, in all clients alike.
#[inline]
fn next_launch_id() -> i32 {
    static LAUNCHES: AtomicU32 = AtomicU32::new(0);
    // Never 0, which stands for none.
    (LAUNCHES.fetch_add(1, Relaxed) % i32::MAX as u32) as i32 + 1
}
