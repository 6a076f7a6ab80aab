//! The options of a new client.

use std::path::Path;
use std::sync::Arc;

use super::Client;
use crate::data::{Platform, Result, invalid};
use crate::pjrt::{ClientOption, Plugin, RawClient};
use crate::runtime::cache::{CacheOptions, Caches, DiskCache};
use crate::runtime::device::Connection;
use crate::runtime::kernel::{CudaEmulator, Threads};
use crate::runtime::processes::Processes;

/// The devices that a CPU plugin shows by itself.
const CPU_DEVICES: usize = 4;

/// Options for a new [`Client`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ClientBuilder {
    plugin: Plugin,
    cpu_devices: Option<usize>,
    threads: Option<usize>,
    kernels: bool,
    emulator: Option<CudaEmulator>,
    preallocate: bool,
    memory_fraction: Option<f32>,
    caches: CacheOptions,
    processes: Processes,
}

impl ClientBuilder {
    pub(super) fn new(plugin: Plugin) -> Self {
        Self {
            plugin,
            cpu_devices: None,
            threads: None,
            kernels: true,
            emulator: None,
            preallocate: false,
            memory_fraction: None,
            caches: CacheOptions::default(),
            processes: Processes::alone(),
        }
    }

    /// How many devices a CPU plugin shows, from 1 to 256. They share the cores. The default is 4.
    pub fn cpu_devices(self, count: usize) -> Self {
        Self { cpu_devices: Some(count), ..self }
    }

    /// How many threads work on a CPU client's runs, in XLA's code and in kernels. The default and
    /// the most is one for each core that the process may use, within any quota. XLA keeps a thread for each device, so there are no more
    /// devices than this, unless [`cpu_devices`](Self::cpu_devices) asks for them.
    pub fn threads(self, count: usize) -> Self {
        Self { threads: Some(count), ..self }
    }

    /// Whether kernels run their bodies, which is the default, or their definitions.
    pub fn kernels(self, kernels: bool) -> Self {
        Self { kernels, ..self }
    }

    /// Makes a CPU plugin stand in for a GPU, to test without one. The client reports
    /// [`Platform::Cuda`], has a GPU's programs, loops and transfers, and runs the CUDA bodies of
    /// kernels in the emulator.
    pub fn rehearse_cuda(self, emulator: CudaEmulator) -> Self {
        Self { emulator: Some(emulator), ..self }
    }

    /// Whether CUDA takes its share of GPU memory at the start. The default is to grow on demand.
    pub fn preallocate(self, preallocate: bool) -> Self {
        Self { preallocate, ..self }
    }

    /// The share of each GPU's memory that CUDA may use, above 0 and up to 1.
    pub fn memory_fraction(self, fraction: f32) -> Self {
        Self { memory_fraction: Some(fraction), ..self }
    }

    /// How many executables stay cached in memory. The default is 256, and the least is 1. Fewer stay
    /// if they take a quarter of the memory, or half of the memory mappings that Linux allows.
    pub fn memory_cache(mut self, executables: usize) -> Self {
        self.caches.in_memory = executables;
        self
    }

    /// Keeps executables on disk between processes.
    pub fn disk_cache(mut self, cache: DiskCache) -> Self {
        self.caches.disk = Some(cache);
        self
    }

    /// Shares executables with other machines through a store. Whoever can write to it can run
    /// code here.
    #[cfg(feature = "store")]
    pub fn shared_cache(mut self, store: crate::runtime::store::Store) -> Self {
        self.caches.shared = Some(store);
        self
    }

    /// Makes the collective operations of traced functions reach the replicas of all these processes.
    /// Those on one machine divide its GPUs evenly, and each client starts at the first of its own.
    pub fn processes(self, processes: &Processes) -> Self {
        Self { processes: processes.clone(), ..self }
    }

    /// Starts the client.
    pub fn build(self) -> Result<Client> {
        if self.cpu_devices.is_some_and(|count| !(1..=256).contains(&count)) {
            invalid!("the number of CPU devices must be from 1 to 256");
        }
        if self.memory_fraction.is_some_and(|fraction| !(fraction > 0.0 && fraction <= 1.0)) {
            invalid!("the memory fraction must be above 0 and at most 1");
        }
        if self.emulator.is_some() && self.plugin.gpu_platform().is_some() {
            invalid!("a rehearsal needs a CPU plugin");
        }
        if self.threads == Some(0) {
            invalid!("a client needs at least one thread");
        }
        // XLA would count the machine's cores, and overlook a container's quota.
        let cores = Threads::all().count();
        let threads = self.threads.map_or(cores, |count| count.min(cores));
        let threads = Some(threads).filter(|_| self.plugin.gpu_platform().is_none());
        let raw = RawClient::open(self.plugin, &self.plugin_options(), threads)?;
        let first = match raw.platform {
            Platform::Cpu => 0,
            _ => self.processes.first_of(raw.devices.len()),
        };
        let client = self.around(raw, threads);
        if first == 0 { Ok(client) } else { client.on_device(first) }
    }

    fn around(self, client: RawClient, threads: Option<usize>) -> Client {
        let connection =
            Connection::new(client, self.emulator, self.kernels, threads, self.processes);
        Client::new(Arc::new(connection), Arc::new(Caches::new(self.caches)))
    }

    fn plugin_options(&self) -> Vec<(&'static str, ClientOption)> {
        let mut options = Vec::new();
        if self.plugin.gpu_platform().is_some() {
            options.push(("preallocate", ClientOption::Bool(self.preallocate)));
            if let Some(share) = self.memory_fraction {
                options.push(("memory_fraction", ClientOption::Float(share)));
            }
            return options;
        }
        let one_per_thread = self.threads.map(|count| count.min(CPU_DEVICES));
        if let Some(count) = self.cpu_devices.or(one_per_thread) {
            options.push(("cpu_device_count", ClientOption::Int(count as i64)));
        }
        options
    }
}

/// A client that compiles for `count` GPUs, and needs neither those, nor a driver, nor NVIDIA's
/// libraries. `figures` is XLA's `GpuTargetConfigProto`, as text.
pub fn described_gpus(plugin: &Path, figures: &str, count: usize) -> Result<Client> {
    let plugin = Plugin::load_to_compile(plugin)?;
    let client = RawClient::described(plugin, figures, count)?;
    // Nothing will run, so what stayed cached would only take memory.
    Ok(ClientBuilder::new(plugin).memory_cache(1).around(client, None))
}
