//! The client: a plugin's devices, with the caches of what was compiled for them.

mod builder;
#[cfg(feature = "store")]
mod fetch;
mod load;
mod sharded;

use std::fmt;
use std::sync::{Arc, Weak};

pub use builder::{ClientBuilder, described_gpus};
use parking_lot::Mutex;

use crate::data::container::Flat;
use crate::data::container::argument::{ArgumentData, ArgumentParts};
use crate::data::hlo::Module;
use crate::data::program::Program;
use crate::data::{Arguments, Buffer, Platform, Result, invalid};
use crate::pjrt::Plugin;
use crate::runtime::cache::{CacheOptions, Caches, CompileStats};
use crate::runtime::device::{Connection, Device, DeviceAccess, Upload};
use crate::runtime::executable::{Executable, TF32, XlaOptions, add_option, hlo_on};
use crate::runtime::processes::Processes;
use crate::runtime::profile::Profiler;
use crate::runtime::server::Server;

/// Compiles and runs programs on the devices of one plugin. Clones share everything.
///
/// A client has one current device, on which it compiles and uploads: the first, unless
/// [`on_device`](Self::on_device) chose another.
#[derive(Clone)]
pub struct Client {
    caches: Arc<Caches>,
    device: Device,
    /// A dump goes to the device that it was compiled for, unless the user chose one.
    device_is_chosen: bool,
    xla_options: Arc<XlaOptions>,
    profiler: Option<Profiler>,
}

impl Client {
    /// The client of the pinned CPU plugin, which the first use installs. All callers share it.
    pub fn cpu() -> Result<Self> {
        Self::shared(Plugin::cpu()?)
    }

    /// The client of the CUDA plugin. All callers share it. It never falls back to the CPU.
    pub fn cuda() -> Result<Self> {
        Self::shared(Plugin::cuda()?)
    }

    /// The client of the plugin that `EXLA_PLUGIN` names (`cpu`, `cuda` or a path), or of the CPU.
    pub fn from_env() -> Result<Self> {
        Self::shared(Plugin::from_env()?)
    }

    /// Starts a client of its own, with options.
    pub fn builder(plugin: Plugin) -> ClientBuilder {
        ClientBuilder::new(plugin)
    }

    /// The plugin behind this client.
    pub fn plugin(&self) -> Plugin {
        self.device.plugin()
    }

    /// The kind of its devices.
    pub fn platform(&self) -> Platform {
        self.device.platform()
    }

    /// The plugin's own description of its build.
    pub fn platform_version(&self) -> &str {
        &self.device.client().platform_version
    }

    /// Whether programs run kernels here, and not their definitions.
    pub fn uses_kernels(&self) -> bool {
        self.device.connection.uses_kernels
    }

    /// The processes that its traced functions run in, together with this one.
    pub fn processes(&self) -> &Processes {
        self.device.processes()
    }

    /// The current device.
    #[inline]
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// All the devices.
    pub fn devices(&self) -> Vec<Device> {
        (0..self.device_count()).map(|id| self.device.sibling(id)).collect()
    }

    /// This client with another current device. A program for several devices starts at it.
    pub fn on_device(&self, id: usize) -> Result<Self> {
        match self.devices().get(id) {
            Some(device) => {
                Ok(Self { device: device.clone(), device_is_chosen: true, ..self.clone() })
            }
            None => invalid!("there is no device {id}: the client has {}", self.devices().len()),
        }
    }

    /// This client with one of XLA's options set for whatever is compiled through it:
    /// `client.with_xla_option("xla_cpu_enable_fast_math", true).jit(function)`.
    ///
    /// It adds to `XLA_FLAGS`, and never replaces them: a flag that is set there wins, and lists of
    /// passes are joined. An unknown name or a wrong value is an error of the compile.
    #[must_use]
    pub fn with_xla_option(&self, name: &str, value: impl fmt::Display) -> Self {
        let mut client = self.clone();
        let options = Arc::make_mut(&mut client.xla_options);
        add_option(options, name.trim_start_matches('-'), &value.to_string());
        client
    }

    /// This client with TF32 allowed, or not, in whatever is compiled through it.
    ///
    /// By default a GPU uses all the bits of `f32` in a product, as the CPU does. With TF32 it rounds
    /// the factors to 11 significant bits, and large products are several times as fast. It makes no
    /// difference on the CPU, or to a product that names a precision of its own.
    #[must_use]
    pub fn with_tf32(&self, allowed: bool) -> Self {
        self.with_xla_option(TF32, allowed)
    }

    /// This client with each operation timed, in whatever is compiled or loaded through it.
    ///
    /// Such a program passes by all caches, takes twice as long to compile, and runs its operations one
    /// at a time. It must be for one CPU device. Other programs pay nothing.
    #[must_use]
    pub fn with_profiler(&self, profiler: &Profiler) -> Self {
        Self { profiler: Some(profiler.clone()), ..self.clone() }
    }

    /// Puts a tensor, a scalar or a whole container of them on the current device. Buffers that
    /// are there already are shared, not copied.
    pub fn upload<A: Arguments>(&self, values: A) -> Result<A::With<Buffer>> {
        let flat = Flat::of(&values);
        let mut buffers = Vec::new();
        for (index, argument) in flat.leaves.iter().enumerate() {
            buffers.push(match &argument.data {
                ArgumentData::Device(buffer) if buffer.is_on(&self.device) => buffer.clone(),
                ArgumentData::Device(buffer) => buffer.copy_to(&self.device)?,
                _ => self.device.upload(&argument.fetch(&|| format!("tensor {index}"))?)?,
            });
        }
        flat.structure.rebuild(buffers)
    }

    /// Compiles a program for the current device, or finds it in a cache. One compile serves all
    /// the threads that ask for the same program at once.
    pub fn compile(&self, program: &Program) -> Result<Executable> {
        self.caches.compile(&self.device, program, &self.xla_options, self.profiler.as_ref(), None)
    }

    /// How often this client compiled, and how often a cache spared it that.
    pub fn compile_stats(&self) -> CompileStats {
        self.caches.stats()
    }

    /// A handle to the current device's compute server, which is started if it is not running.
    pub fn server(&self) -> Result<Server> {
        Server::of(&self.device)
    }

    fn device_count(&self) -> usize {
        self.device.client().devices.len()
    }

    fn new(connection: Arc<Connection>, caches: Arc<Caches>) -> Self {
        let device = Device { connection, id: 0 };
        Self {
            caches,
            device,
            device_is_chosen: false,
            xla_options: Arc::default(),
            profiler: None,
        }
    }

    fn shared(plugin: Plugin) -> Result<Self> {
        static CLIENTS: Mutex<Vec<(Weak<Connection>, Weak<Caches>)>> = Mutex::new(Vec::new());
        let mut clients = CLIENTS.lock();
        clients.retain(|(connection, _)| connection.strong_count() > 0);
        for (connection, shared) in clients.iter_mut() {
            if let Some(connection) = connection.upgrade()
                && connection.client.plugin.is_same_as(plugin)
            {
                // A buffer or a stream keeps the connection alive, but not the caches.
                let new_caches = || Arc::new(Caches::new(CacheOptions::default()));
                let caches = shared.upgrade().unwrap_or_else(new_caches);
                *shared = Arc::downgrade(&caches);
                return Ok(Self::new(connection, caches));
            }
        }
        let client = Self::builder(plugin).build()?;
        clients.push((Arc::downgrade(&client.device.connection), Arc::downgrade(&client.caches)));
        Ok(client)
    }
}

/// Has a plugin read programs: a client's, or by default the CPU's.
#[derive(Clone, Debug, Default)]
pub struct ProgramReader(pub Option<Client>);

impl ProgramReader {
    /// The program's HLO, with the definitions of its kernels.
    pub fn read(&self, program: &Program) -> Result<Module> {
        let client = self.0.clone().map_or_else(Client::cpu, Ok)?;
        match hlo_on(&client.device, program, &client.xla_options)? {
            Some(module) => Ok(module),
            None => invalid!("only the CPU and CUDA plugins tell which operations a program has"),
        }
    }
}

/// A client that compiles as this executable was compiled, with the caches of `loader` if there is one.
pub fn client_of(executable: &Executable, loader: Option<&Client>) -> Client {
    let new_caches = || Arc::new(Caches::new(CacheOptions::default()));
    Client {
        caches: loader.map_or_else(new_caches, |client| client.caches.clone()),
        device: executable.device().clone(),
        device_is_chosen: true,
        xla_options: Arc::new(executable.xla_options().clone()),
        profiler: executable.profiler().cloned(),
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("plugin", &self.plugin().path())
            .field("device", &self.device)
            .finish()
    }
}
