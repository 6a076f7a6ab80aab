//! Loads a PJRT plugin, and calls it.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Once, OnceLock};
use std::{fmt, io};

use parking_lot::Mutex;
use pjrt_sys as sys;
use sha2::{Digest, Sha256};

use super::exit::{self, OpenClient};
use super::toolkit::Toolkit;
use super::{cuda, environment};
use crate::data::{Error, Platform, Result};

/// A loaded PJRT plugin. It stays loaded until the process ends.
#[derive(Clone, Copy)]
pub struct Plugin(&'static PluginState);

struct PluginState {
    api: sys::Api,
    path: PathBuf,
    fingerprint: String,
    gpu_platform: Option<Platform>,
    registration: OnceLock<Result<()>>,
    toolkit: OnceLock<Toolkit>,
    first_client: Once,
}

/// A plugin must be initialized, and its handlers registered, once only.
static LOADED: Mutex<Vec<Plugin>> = Mutex::new(Vec::new());

impl Plugin {
    /// Loads the plugin at a path. It is native code: loading it is trusting it.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::load_after(path.as_ref(), cuda::load_libraries)
    }

    /// Loads a plugin that will only compile, and so needs neither a driver nor NVIDIA's libraries.
    pub(crate) fn load_to_compile(path: &Path) -> Result<Self> {
        Self::load_after(path, |_| Ok(()))
    }

    fn load_after(path: &Path, prepare_cuda: fn(&Path) -> Result<()>) -> Result<Self> {
        let failure = |reason: String| Error::Plugin { path: path.into(), reason };
        // The loader would search its own folders for a bare file name.
        let path = std::path::absolute(path).map_err(|error| failure(error.to_string()))?;
        let fingerprint = fingerprint(&path).map_err(|error| failure(error.to_string()))?;
        let mut loaded = LOADED.lock();
        // SAFETY: the caller chose this file as a plugin, as one chooses a library to link with.
        let api = environment::load_quietly(|| unsafe { sys::Api::load(&path) })
            .map_err(|error| failure(error.to_string()))?;
        if let Some(plugin) = loaded.iter().find(|plugin| plugin.0.api == api) {
            return Ok(*plugin);
        }
        if !api.has::<sys::PJRT_Buffer_ReadyEvent_Args>() {
            let version = api.version();
            return Err(failure(format!(
                "its function table (PJRT {version}) is too short to run programs"
            )));
        }
        let gpu_platform = cuda::reported_platform(&api);
        if gpu_platform == Some(Platform::Cuda) {
            prepare_cuda(&path)?;
        }
        if let Some(address) = api.address_of::<sys::PJRT_Client_Create_Args>() {
            exit::guard(address);
        }
        let _at_work = OpenClient::new()?;
        // SAFETY: the call has no arguments.
        unsafe { api.call(sys::PJRT_Plugin_Initialize_Args::default()) }
            .map_err(|error| failure(error.to_string()))?;
        let plugin = Self(Box::leak(Box::new(PluginState {
            api,
            path,
            fingerprint,
            gpu_platform,
            registration: OnceLock::new(),
            toolkit: OnceLock::new(),
            first_client: Once::new(),
        })));
        loaded.push(plugin);
        Ok(plugin)
    }

    /// The plugin reads its flags while it starts its first client.
    pub(super) fn starting_client<T>(self, start: impl Fn() -> T) -> T {
        let mut first = None;
        // An older plugin would abort over a flag that it does not know.
        if self.gpu_platform().is_none() && self.api_version() >= (0, 81) {
            self.0.first_client.call_once(|| first = Some(environment::start_patiently(&start)));
        }
        first.unwrap_or_else(start)
    }

    /// The file that was loaded.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// The major and minor version of the PJRT C API that the plugin provides.
    pub fn api_version(&self) -> (i32, i32) {
        let version = self.0.api.version();
        (version.major, version.minor)
    }

    /// Whether the plugin has the FFI extension, which streams, hooks and lazy transfers need.
    pub fn has_ffi(&self) -> bool {
        self.ffi_extension().is_ok()
    }

    /// Whether the plugin can serialize executables. Without that, loading a dump compiles it.
    pub fn can_serialize(&self) -> bool {
        self.0.api.has::<sys::PJRT_Executable_Serialize_Args>()
    }

    /// What one of XLA's GPU plugins says that it is. The others say so only through a client.
    pub(crate) fn gpu_platform(&self) -> Option<Platform> {
        self.0.gpu_platform
    }

    /// What the CUDA plugin compiles with.
    pub(crate) fn toolkit(&self) -> &Toolkit {
        self.0.toolkit.get_or_init(|| Toolkit::of(self.path()))
    }

    pub(crate) fn fingerprint(&self) -> &str {
        &self.0.fingerprint
    }

    pub(crate) fn is_same_as(&self, other: Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }

    /// The functions that register custom calls.
    pub(super) fn ffi_extension(&self) -> Result<sys::PJRT_FFI_Extension> {
        let size = sys::PJRT_FFI_Extension_STRUCT_SIZE as usize;
        match self.api().extension(sys::PJRT_Extension_Type_FFI, size) {
            // SAFETY: an extension of this type and size is this struct.
            Some(start) => Ok(unsafe { start.cast().read() }),
            None => Err(self.lacks_ffi()),
        }
    }

    pub(super) fn lacks_ffi(&self) -> Error {
        self.unsupported("the FFI extension, which streams, hooks and lazy transfers need".into())
    }

    pub(super) fn api(&self) -> &sys::Api {
        &self.0.api
    }

    pub(super) fn registration(&self) -> &OnceLock<Result<()>> {
        &self.0.registration
    }

    /// # Safety
    /// As for [`sys::Api::call`].
    #[inline]
    pub(super) unsafe fn call<A: sys::Call>(
        &self,
        operation: &'static str,
        arguments: A,
    ) -> Result<A> {
        // SAFETY: the caller's duty is the same.
        unsafe { self.0.api.call(arguments) }.map_err(|error| self.error(operation, error))
    }

    /// Destroys a handle. A destructor has nobody to return an error to, so it is logged.
    ///
    /// # Safety
    /// As for [`sys::Api::call`].
    #[inline]
    pub(super) unsafe fn release<A: sys::Call>(&self, arguments: A) {
        // SAFETY: the caller's duty is the same.
        if let Err(error) = unsafe { self.0.api.call(arguments) } {
            tracing::warn!("{} failed: {error}", A::NAME);
        }
    }

    /// # Safety
    /// `event` is null, or a live event of this plugin.
    pub(super) unsafe fn is_ready(&self, event: *mut sys::PJRT_Event) -> bool {
        let arguments = sys::PJRT_Event_IsReady_Args { event, ..Default::default() };
        // SAFETY: the caller vouches for the event.
        event.is_null() || unsafe { self.0.api.call(arguments) }.is_ok_and(|answer| answer.is_ready)
    }

    /// Waits for an event, and destroys it.
    ///
    /// # Safety
    /// `event` is null, or an event of this plugin that the caller owns.
    #[inline]
    pub(super) unsafe fn finish(
        &self,
        operation: &'static str,
        event: *mut sys::PJRT_Event,
    ) -> Result<()> {
        if event.is_null() {
            return Ok(());
        }
        // SAFETY: the event is live until the second call, and not used after it.
        unsafe {
            let outcome =
                self.call(operation, sys::PJRT_Event_Await_Args { event, ..Default::default() });
            self.release(sys::PJRT_Event_Destroy_Args { event, ..Default::default() });
            outcome.map(drop)
        }
    }

    #[cold]
    pub(super) fn error(&self, operation: &'static str, error: sys::CallError) -> Error {
        match error {
            sys::CallError::Missing { function } => self.unsupported(format!("`{function}`")),
            sys::CallError::Failed { code, message } => {
                if code == sys::PJRT_Error_Code_RESOURCE_EXHAUSTED
                    || message.contains("Out of memory")
                {
                    Error::OutOfMemory(format!("cannot {operation}: {message}"))
                } else {
                    Error::Xla { operation, code, message }
                }
            }
        }
    }

    pub(super) fn unsupported(&self, missing: String) -> Error {
        Error::Unsupported {
            path: self.0.path.clone(),
            version: self.0.api.version().to_string(),
            missing,
        }
    }
}

impl fmt::Debug for Plugin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Plugin").field(&self.0.path).finish()
    }
}

/// Tells builds apart by their size and both ends, which hold the build id and the section table.
/// Hashing all of a 260 MB file would cost more than the compile that a cache saves.
pub(crate) fn fingerprint(path: &Path) -> io::Result<String> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    let mut end = vec![0; size.min(64 << 10) as usize];
    let mut hash = Sha256::new_with_prefix(size.to_le_bytes());
    file.read_exact_at(&mut end, 0)?;
    // The loader dies of SIGBUS on a cut-off library, so find out where it should end.
    if end.starts_with(b"\x7fELF\x02") && end.len() >= 48 {
        let section_table: u64 = bytemuck::pod_read_unaligned(&end[40..48]);
        if section_table >= size {
            return Err(io::Error::other("the file is cut off; delete it and install it again"));
        }
    }
    hash.update(&end);
    let last = size - end.len() as u64;
    file.read_exact_at(&mut end, last)?;
    Ok(hex::encode(&hash.chain_update(&end).finalize()[..16]))
}
