//! Finds a plugin by its name, and installs the pinned ones.

mod cuda;
mod pinned;

use std::ffi::OsStr;
use std::path::Path;

pub use pinned::Pinned;
pub(crate) use pinned::cache_home;

use crate::data::{Error, Result};
use crate::pjrt::Plugin;

impl Plugin {
    /// The pinned CPU plugin, which is installed first if need be.
    pub fn cpu() -> Result<Self> {
        Self::load(Pinned::Cpu.install(&[])?)
    }

    /// The CUDA plugin: the installed one, or the one inside an installed JAX. It never downloads.
    ///
    /// # Errors
    /// [`Error::NoCuda`] says whether the driver, the plugin or one of NVIDIA's libraries is absent.
    pub fn cuda() -> Result<Self> {
        let library = Pinned::Cuda.installed().map_or_else(cuda::plugin_of_jax, Ok)?;
        // Loading the plugin would tell the same, but takes long.
        crate::pjrt::cuda::load_libraries(&library)?;
        Self::load(library)
    }

    /// `cpu`, `cuda`, or the path of any other plugin.
    pub fn named(name: impl AsRef<OsStr>) -> Result<Self> {
        match name.as_ref().to_str() {
            Some("cpu") => Self::cpu(),
            Some("cuda") => Self::cuda(),
            Some(word) if !word.contains(['/', '.']) && !Path::new(word).exists() => {
                let reason = "expected `cpu`, `cuda` or the path of a plugin's library".into();
                Err(Error::Plugin { path: word.into(), reason })
            }
            _ => Self::load(name.as_ref()),
        }
    }

    /// The plugin that `EXLA_PLUGIN` names, or the CPU's.
    pub fn from_env() -> Result<Self> {
        let name = std::env::var_os("EXLA_PLUGIN").filter(|name| !name.is_empty());
        Self::named(name.unwrap_or("cpu".into()))
    }
}
