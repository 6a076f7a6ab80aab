//! Finds the CUDA plugin, and says which part is absent before the plugin can abort over it.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::Pinned;
use crate::{Error, Result};

pub(super) const LIBRARY: &str = "jax_plugins/xla_cuda13/xla_cuda_plugin.so";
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

pub(super) fn find() -> Result<PathBuf> {
    if let Some(library) = Pinned::Cuda.installed() {
        return Ok(library);
    }
    if !open(Path::new(DRIVER)) {
        return Err(Error::NoCuda(NO_DRIVER.into()));
    }
    find_in_jax().map(|packages| packages.join(LIBRARY)).ok_or_else(|| {
        Error::NoCuda(
            "its plugin is not installed, and no JAX has it; run `exla plugin install cuda`".into(),
        )
    })
}

/// The folder of Python packages that holds JAX's CUDA plugin.
pub(super) fn find_in_jax() -> Option<PathBuf> {
    let script = "import os, sys; sys.stdout.buffer.write(b'\\0'.join(map(os.fsencode, sys.path)))";
    let output = Command::new("python3").args(["-c", script]).stdin(Stdio::null()).output().ok()?;
    (output.stdout.split(|&byte| byte == 0))
        .map(|folder| PathBuf::from(OsString::from_vec(folder.into())))
        .find(|folder| folder.is_absolute() && folder.join(LIBRARY).is_file())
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
    if plugin.ends_with(LIBRARY) {
        let nvidia = plugin.ancestors().nth(3).unwrap_or(plugin).join("nvidia");
        let missing: Vec<&str> = (NVIDIA_LIBRARIES.iter())
            .filter(|(folder, name)| {
                !open(&nvidia.join(folder).join("lib").join(name)) && !open(Path::new(name))
            })
            .map(|(_, name)| *name)
            .collect();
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
