//! Loads what the CUDA plugin needs, and says which part is absent before it can abort over that.

use std::path::{Path, PathBuf};

use crate::data::{Error, Result};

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

pub(super) fn is_plugin(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.contains("cuda") || name.contains("gpu")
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
pub(super) fn load_libraries(plugin: &Path) -> Result<()> {
    // OpenXLA calls its ROCm build "gpu" too, and either build says itself that it finds no GPU.
    if !plugin.file_name().unwrap_or_default().to_string_lossy().contains("cuda") {
        return Ok(());
    }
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
