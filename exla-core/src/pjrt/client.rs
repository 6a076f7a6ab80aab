//! Owns a `PJRT_Client`, and describes its devices. A client for GPUs that are only described owns
//! a `PJRT_TopologyDescription` instead, and can do nothing but compile.

use std::ptr::null_mut;

use pjrt_sys as sys;

use super::exit::OpenClient;
use super::fork::Process;
use super::{Plugin, cores, slice, text};
use crate::data::{Error, Platform, Result};

const OPERATION: &str = "start a client";

pub(crate) struct RawClient {
    pub plugin: Plugin,
    pub platform: Platform,
    /// What the plugin calls it.
    pub platform_name: String,
    pub platform_version: String,
    pub devices: Vec<RawDevice>,
    /// Exactly one of these two is not null.
    handle: *mut sys::PJRT_Client,
    pub(super) topology: *mut sys::PJRT_TopologyDescription,
    process: Process,
    open: Option<OpenClient>,
}

/// A device, which its client owns.
pub(crate) struct RawDevice {
    /// What the compiler's options call it.
    pub global_id: i64,
    /// What the driver and a running program call it.
    pub ordinal: usize,
    pub kind: String,
    /// The first number of a GPU's compute capability.
    capability: Option<u32>,
    pub(super) handle: *mut sys::PJRT_Device,
    pub(super) memory: *mut sys::PJRT_Memory,
}

// SAFETY: PJRT clients, devices and memories are thread-safe, and the pointers never change.
unsafe impl Send for RawClient {}
// SAFETY: as above.
unsafe impl Sync for RawClient {}

pub(crate) enum ClientOption {
    Int(i64),
    Float(f32),
    Bool(bool),
    Text(String),
}

/// How much of a device's memory is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryUsage {
    /// What the plugin reports or, if it has no figures, the size of all live [`Buffer`](crate::Buffer)s.
    pub bytes_in_use: usize,
    /// The most that the plugin will allocate, if it says.
    pub bytes_limit: Option<usize>,
}

/// The bytes of a GPU's allocator.
#[derive(Clone, Copy)]
pub(crate) struct MemoryPool {
    /// In buffers.
    pub in_use: usize,
    /// From the driver, with those.
    pub taken: usize,
    /// The most that it will take.
    pub limit: usize,
}

impl RawClient {
    /// `threads` limits the thread pools of a CPU plugin.
    pub fn open(
        plugin: Plugin,
        options: &[(&'static str, ClientOption)],
        threads: Option<usize>,
    ) -> Result<Self> {
        let open = OpenClient::new()?;
        let options: Vec<_> = options.iter().map(|(name, value)| value.named(name)).collect();
        let arguments = sys::PJRT_Client_Create_Args {
            create_options: options.as_ptr(),
            num_options: options.len(),
            ..Default::default()
        };
        // SAFETY: the options and their names outlive the call.
        let create = || plugin.starting_client(|| unsafe { plugin.call(OPERATION, arguments) });
        let created = match threads {
            Some(count) => cores::with_at_most(count, create)?,
            None => create(),
        };
        // Made before the questions, so that a failure among them destroys the client.
        let mut client = Self {
            plugin,
            platform: Platform::Other,
            platform_name: String::new(),
            platform_version: String::new(),
            devices: Vec::new(),
            handle: created?.client,
            topology: null_mut(),
            process: Process::current(),
            open: Some(open),
        };
        client.ask_about_itself()?;
        if client.devices.is_empty() {
            let reason = "it has no devices".into();
            return Err(Error::Plugin { path: plugin.path().into(), reason });
        }
        Ok(client)
    }

    /// A client for `count` GPUs of one machine. `figures` is XLA's `GpuTargetConfigProto`, as text.
    pub fn described(plugin: Plugin, figures: &str, count: usize) -> Result<Self> {
        let open = OpenClient::new()?;
        let grid = ClientOption::Text(format!("1x1x{count}"));
        let figures = ClientOption::Text(figures.into());
        let options = [grid.named("topology"), figures.named("target_config")];
        let arguments = sys::PJRT_TopologyDescription_Create_Args {
            create_options: options.as_ptr(),
            num_options: options.len(),
            ..Default::default()
        };
        // SAFETY: the options, their names and their texts outlive the call.
        let created = unsafe { plugin.call("describe a GPU", arguments) }?;
        let device = |ordinal| RawDevice {
            global_id: ordinal as i64,
            ordinal,
            kind: "a described GPU".into(),
            capability: None,
            handle: null_mut(),
            memory: null_mut(),
        };
        Ok(Self {
            plugin,
            platform: Platform::Cuda,
            platform_name: Platform::Cuda.to_string(),
            platform_version: "without a device".into(),
            devices: (0..count).map(device).collect(),
            handle: null_mut(),
            topology: created.topology,
            process: Process::current(),
            open: Some(open),
        })
    }

    /// Fails if its devices are only described.
    #[inline]
    pub(super) fn handle(&self) -> Result<*mut sys::PJRT_Client> {
        if self.handle.is_null() { Err(only_compiles()) } else { Ok(self.handle) }
    }

    /// Whether this process is a fork of the one that started the client, and so lacks its threads.
    #[inline]
    pub fn is_forked(&self) -> bool {
        self.process.is_parent()
    }

    /// The plugin's figures for one device, if it keeps any.
    pub fn memory_usage(&self, device: usize) -> Option<MemoryUsage> {
        let stats = self.memory_stats(device)?;
        Some(MemoryUsage {
            bytes_in_use: stats.bytes_in_use as usize,
            bytes_limit: stats.bytes_limit_is_set.then_some(stats.bytes_limit as usize),
        })
    }

    pub fn memory_pool(&self, device: usize) -> Option<MemoryPool> {
        let stats = self.memory_stats(device).filter(|stats| stats.bytes_limit_is_set)?;
        let taken = if stats.pool_bytes_is_set { stats.pool_bytes } else { stats.bytes_in_use };
        Some(MemoryPool {
            in_use: stats.bytes_in_use as usize,
            taken: taken as usize,
            limit: stats.bytes_limit as usize,
        })
    }

    /// Why its GPUs cannot run the CUDA bodies of kernels, if that is so.
    pub fn obstacle_to_cuda_kernels(&self) -> Option<&'static str> {
        if self.devices.iter().any(|device| device.capability.is_some_and(|major| major < 8)) {
            return Some("they need compute capability 8.0");
        }
        self.plugin.toolkit().nvrtc.is_none().then_some("NVRTC 13 was not found")
    }

    fn memory_stats(&self, device: usize) -> Option<sys::PJRT_Device_MemoryStats_Args> {
        self.handle().ok()?;
        let device = self.devices[device].handle;
        let arguments = sys::PJRT_Device_MemoryStats_Args { device, ..Default::default() };
        // SAFETY: the client keeps the device alive.
        unsafe { self.plugin.api().call(arguments) }.ok()
    }

    fn ask_about_itself(&mut self) -> Result<()> {
        let client = self.handle;
        let name = sys::PJRT_Client_PlatformName_Args { client, ..Default::default() };
        let version = sys::PJRT_Client_PlatformVersion_Args { client, ..Default::default() };
        let devices = sys::PJRT_Client_AddressableDevices_Args { client, ..Default::default() };
        // SAFETY: the client is live, and owns the texts and the list, which are copied at once.
        unsafe {
            let name = self.plugin.call(OPERATION, name)?;
            self.platform_name = text(name.platform_name, name.platform_name_size).to_lowercase();
            let version = self.plugin.call(OPERATION, version)?;
            self.platform_version = text(version.platform_version, version.platform_version_size);
            let devices = self.plugin.call(OPERATION, devices)?;
            for &device in slice(devices.addressable_devices, devices.num_addressable_devices) {
                self.devices.push(RawDevice::describe(self.plugin, device)?);
            }
        }
        self.platform = Platform::named(&self.platform_name);
        Ok(())
    }
}

impl Drop for RawClient {
    fn drop(&mut self) {
        if self.is_forked() {
            // Destroying the client would wait for threads that are not here.
            return std::mem::forget(self.open.take());
        }
        let Self { plugin, handle: client, topology, .. } = *self;
        // SAFETY: whoever holds a buffer or an executable holds this client, so none is left.
        unsafe {
            if client.is_null() {
                plugin.release(sys::PJRT_TopologyDescription_Destroy_Args {
                    topology,
                    ..Default::default()
                });
            } else {
                plugin.release(sys::PJRT_Client_Destroy_Args { client, ..Default::default() });
            }
        }
    }
}

#[cold]
pub(super) fn only_compiles() -> Error {
    Error::Invalid("this client's GPUs are only described, so it can compile but not run".into())
}

impl RawDevice {
    /// # Safety
    /// `device` belongs to a live client of this plugin.
    unsafe fn describe(plugin: Plugin, device: *mut sys::PJRT_Device) -> Result<Self> {
        let description = sys::PJRT_Device_GetDescription_Args { device, ..Default::default() };
        // SAFETY: the device is live.
        let device_description = unsafe { plugin.call(OPERATION, description) }?.device_description;

        let id = sys::PJRT_DeviceDescription_Id_Args { device_description, ..Default::default() };
        let kind =
            sys::PJRT_DeviceDescription_Kind_Args { device_description, ..Default::default() };
        let attributes = sys::PJRT_DeviceDescription_Attributes_Args {
            device_description,
            ..Default::default()
        };
        let hardware = sys::PJRT_Device_LocalHardwareId_Args { device, ..Default::default() };
        let memory = sys::PJRT_Device_DefaultMemory_Args { device, ..Default::default() };
        // SAFETY: the device is live, and owns its description and the text in it.
        unsafe {
            let kind = plugin.call(OPERATION, kind)?;
            let listed = plugin.call(OPERATION, attributes)?;
            Ok(Self {
                capability: major_capability(slice(listed.attributes, listed.num_attributes)),
                global_id: plugin.call(OPERATION, id)?.id.into(),
                ordinal: plugin.call(OPERATION, hardware)?.local_hardware_id.max(0) as usize,
                kind: text(kind.device_kind, kind.device_kind_size),
                handle: device,
                memory: plugin.call(OPERATION, memory)?.memory,
            })
        }
    }
}

/// CUDA gives it as a text, such as `9.0`.
///
/// # Safety
/// The names and the texts of the attributes are live.
unsafe fn major_capability(attributes: &[sys::PJRT_NamedValue]) -> Option<u32> {
    let mut texts = attributes.iter().filter(|it| it.type_ == sys::PJRT_NamedValue_kString);
    // SAFETY: the caller vouches for them, and the type says that the value is a text.
    let version = unsafe {
        let found = texts.find(|it| text(it.name, it.name_size) == "compute_capability")?;
        text(found.__bindgen_anon_1.string_value, found.value_size)
    };
    version.split('.').next()?.parse().ok()
}

impl ClientOption {
    fn named(&self, name: &'static str) -> sys::PJRT_NamedValue {
        use sys::PJRT_NamedValue__bindgen_ty_1 as Union;
        let (type_, value) = match *self {
            Self::Int(int64_value) => (sys::PJRT_NamedValue_kInt64, Union { int64_value }),
            Self::Float(float_value) => (sys::PJRT_NamedValue_kFloat, Union { float_value }),
            Self::Bool(bool_value) => (sys::PJRT_NamedValue_kBool, Union { bool_value }),
            Self::Text(ref text) => {
                (sys::PJRT_NamedValue_kString, Union { string_value: text.as_ptr().cast() })
            }
        };
        sys::PJRT_NamedValue {
            struct_size: sys::PJRT_NamedValue_STRUCT_SIZE as usize,
            name: name.as_ptr().cast(),
            name_size: name.len(),
            type_,
            __bindgen_anon_1: value,
            value_size: if let Self::Text(text) = self { text.len() } else { 1 },
            ..Default::default()
        }
    }
}
