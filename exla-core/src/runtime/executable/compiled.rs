//! Native code on its devices, with all that it was compiled for. The caches hold these.

use parking_lot::Mutex;

use super::discovered::Discovered;
use super::inbox::Inbox;
use super::options::XlaOptions;
use super::target::{Placement, Target};
use crate::data::program::{Program, ProgramInterface};
use crate::data::{Platform, Result, invalid};
use crate::pjrt::{RawExecutable, ffi};
use crate::runtime::device::{Device, DeviceAccess};
use crate::runtime::kernel::KernelBodies;
use crate::runtime::profile::Profiler;
use crate::runtime::sync::DeviceGuard;

pub(crate) struct Compiled {
    // These two come before `devices`, which may be what keeps the client alive.
    pub raw: RawExecutable,
    pub inbox: Mutex<Inbox>,
    pub devices: Vec<Device>,
    pub target: Target,
    pub xla_options: XlaOptions,
    pub kernels: Vec<&'static KernelBodies>,
    pub profiler: Option<Profiler>,
    pub discovered: Option<Discovered>,
    /// About how much of the host's memory it takes.
    pub footprint: usize,
    /// What it was loaded from. The CPU plugins serialize a loaded executable without its kernels.
    native: Option<Vec<u8>>,
}

impl Compiled {
    pub(super) fn new(
        raw: RawExecutable,
        placement: &Placement,
        discovered: Option<Discovered>,
        footprint: usize,
    ) -> Self {
        Self {
            raw,
            inbox: Mutex::default(),
            devices: placement.devices.clone(),
            target: placement.target.clone(),
            xla_options: placement.xla_options.clone(),
            kernels: placement.kernels.cpu_kernels.clone(),
            profiler: placement.profiler.clone(),
            discovered,
            footprint,
            native: None,
        }
    }

    /// `native` must have passed its checksum: the plugin trusts these bytes.
    pub(super) fn deserialize(
        placement: &Placement,
        program: &Program,
        native: &[u8],
        discovered: Option<Discovered>,
    ) -> Result<Self> {
        let _span = tracing::debug_span!("load", bytes = native.len()).entered();
        let _guards = prepare_plugin(placement, program)?;
        let raw = RawExecutable::deserialize(placement.devices[0].client(), native)?;
        let compiled = Self::new(raw, placement, discovered, 2 * native.len());
        Ok(Self { native: Some(native.into()), ..compiled })
    }

    pub(super) fn serialize(&self) -> Result<Vec<u8>> {
        match &self.native {
            _ if self.profiler.is_some() => invalid!("that of a profiled program reads a clock"),
            Some(native) => Ok(native.clone()),
            None => self.raw.serialize(),
        }
    }
}

/// Registers the custom calls, and takes the devices if they are GPUs: there, a compile cannot
/// finish beside a program that waits for the host.
pub(super) fn prepare_plugin<'a>(
    placement: &'a Placement,
    program: &Program,
) -> Result<Vec<DeviceGuard<'a>>> {
    let first = &placement.devices[0];
    first.ensure_not_forked("compile")?;
    if program.calls_host()
        || !placement.kernels.cpu_kernels.is_empty()
        || placement.profiler.is_some()
    {
        ffi::register(first.plugin(), &first.client().platform_name)?;
    }
    if first.plugin_platform() == Platform::Cpu {
        return Ok(Vec::new());
    }
    placement.devices.iter().map(|device| device.acquire("compile")).collect()
}
