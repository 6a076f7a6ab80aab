//! A plugin's client, with what the runtime keeps for each of its devices.
//!
//! Every device, buffer and executable holds the connection, so they may be dropped in any order.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use exla_cuda::CudaEmulator;
use exla_kernels::Threads;
use parking_lot::Mutex;

use super::Copier;
use crate::data::Platform;
use crate::pjrt::{RawClient, RawDevice};
use crate::runtime::processes::Processes;
use crate::runtime::sync::DeviceLock;

pub(crate) struct Connection {
    // Before `client`: a copier's memory must be freed while the CUDA context is there.
    pub(super) devices: Vec<DeviceState>,
    pub client: RawClient,
    /// The plugin's, unless a rehearsal pretends another.
    pub platform: Platform,
    /// What runs the CUDA bodies of kernels in a rehearsal.
    pub emulator: Option<CudaEmulator>,
    /// Whether registered kernels stand in for their definitions.
    pub uses_kernels: bool,
    pub kernel_threads: Threads,
    /// Set in a forked process by a run that will never end. Later ones would queue behind it.
    pub is_stuck: AtomicBool,
    pub(super) multi_device_runs: DeviceLock,
    pub(super) processes: Processes,
}

pub(super) struct DeviceState {
    pub lock: Arc<DeviceLock>,
    pub copier: Copier,
    /// The size of all live buffers.
    pub buffer_bytes: AtomicUsize,
}

impl Connection {
    pub fn new(
        client: RawClient,
        emulator: Option<CudaEmulator>,
        wants_kernels: bool,
        threads: Option<usize>,
        processes: Processes,
    ) -> Self {
        let platform = if emulator.is_some() { Platform::Cuda } else { client.platform };
        let state = |device| DeviceState {
            lock: if platform == Platform::Cpu {
                Arc::default()
            } else {
                shared_lock(&client, device)
            },
            copier: Copier::new(platform, client.platform),
            buffer_bytes: AtomicUsize::new(0),
        };
        Self {
            devices: client.devices.iter().map(state).collect(),
            uses_kernels: wants_kernels && can_run_kernels(&client),
            emulator,
            kernel_threads: threads.map_or_else(Threads::all, Threads::at_most),
            is_stuck: AtomicBool::new(false),
            multi_device_runs: DeviceLock::default(),
            processes,
            platform,
            client,
        }
    }
}

fn can_run_kernels(client: &RawClient) -> bool {
    if client.platform == Platform::Cuda
        && let Some(obstacle) = client.obstacle_to_cuda_kernels()
    {
        tracing::warn!("kernels run as their definitions, which is slower: {obstacle}");
        return false;
    }
    client.plugin.has_ffi()
}

/// CPU clients have threads of their own, but all clients of one GPU get in each other's way.
fn shared_lock(client: &RawClient, device: &RawDevice) -> Arc<DeviceLock> {
    static SHARED: Mutex<BTreeMap<(String, usize), Arc<DeviceLock>>> = Mutex::new(BTreeMap::new());
    SHARED.lock().entry((client.platform_name.clone(), device.ordinal)).or_default().clone()
}
