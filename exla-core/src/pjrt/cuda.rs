//! Loads what the CUDA plugin needs, and says which part is absent before it can abort over that.

use std::path::{Path, PathBuf};

use pjrt_sys as sys;

use super::{slice, text};
use crate::data::{Error, Platform, Result};

/// Where the plugin is within JAX's wheel.
pub(crate) const LIBRARY: &str = "jax_plugins/xla_cuda13/xla_cuda_plugin.so";
const DRIVER: &str = "libcuda.so.1";
const NO_DRIVER: &str = "the NVIDIA driver (libcuda.so.1) was not found";

/// What the plugin opens on first use, with its folder under `nvidia/`. cuDNN needs NVRTC first.
const NVIDIA_LIBRARIES: [(&str, &str); 5] = [
    ("cu13", "libcudart.so.13"),
    ("cu13", "libnvrtc.so.13"),
    ("cu13", "libcublasLt.so.13"),
    ("cu13", "libcublas.so.13"),
    ("cudnn", "libcudnn.so.9"),
];

/// XLA's GPU plugins have an extension of their own, and those for CUDA give its version.
pub(super) fn reported_platform(api: &sys::Api) -> Option<Platform> {
    api.extension(sys::PJRT_Extension_Type_Gpu_Custom_Call, 0)?;
    // SAFETY: the call has no inputs. Its list and the names in it live as long as the plugin.
    let is_cuda = unsafe {
        api.call(sys::PJRT_Plugin_Attributes_Args::default()).is_ok_and(|answer| {
            let attributes = slice(answer.attributes, answer.num_attributes);
            attributes.iter().any(|it| text(it.name, it.name_size) == "cuda_version")
        })
    };
    Some(if is_cuda { Platform::Cuda } else { Platform::Other })
}

/// Where pip puts NVIDIA's wheels, if this is the plugin of JAX's wheel.
pub(super) fn nvidia_folder(plugin: &Path) -> Option<PathBuf> {
    let packages = plugin.ancestors().nth(3).filter(|_| plugin.ends_with(LIBRARY))?;
    Some(packages.join("nvidia"))
}

/// Fails unless NVIDIA's driver can be loaded.
pub(crate) fn check_driver() -> Result<()> {
    if open(Path::new(DRIVER)) { Ok(()) } else { Err(Error::NoCuda(NO_DRIVER.into())) }
}

/// Loads the driver and, for the CUDA 13 wheel, the libraries beside it or on the system.
pub(crate) fn load_libraries(plugin: &Path) -> Result<()> {
    let mut absent = Vec::new();
    if !open(Path::new(DRIVER)) {
        absent.push(NO_DRIVER.to_owned());
    }
    if let Some(nvidia) = nvidia_folder(plugin) {
        let mut missing = Vec::new();
        for (folder, name) in NVIDIA_LIBRARIES {
            let beside_plugin = nvidia.join(folder).join("lib").join(name);
            if !open(&beside_plugin) && !open(Path::new(name)) {
                missing.push(name);
            }
        }
        if !missing.is_empty() {
            absent.push(format!(
                "NVIDIA's {} could not be loaded from {} or the system (pip's `jax-cuda13-plugin[with-cuda]` has them)",
                missing.join(", "),
                nvidia.display()
            ));
        }
    }
    if absent.is_empty() { Ok(()) } else { Err(Error::NoCuda(absent.join("; "))) }
}

/// Loads a library for good, so that the plugin's own lookup by name finds this copy.
fn open(library: &Path) -> bool {
    // SAFETY: these are NVIDIA's libraries, which the plugin is about to load anyway.
    unsafe { libloading::Library::new(library) }.map(std::mem::forget).is_ok()
}
