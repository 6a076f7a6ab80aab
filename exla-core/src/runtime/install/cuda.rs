//! Finds the CUDA plugin inside an installed JAX.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::data::{Error, Result};
pub(super) use crate::pjrt::cuda::LIBRARY;
use crate::pjrt::cuda::check_driver;

const LIBRARY_OF_CUDA_12: &str = "jax_plugins/xla_cuda12/xla_cuda_plugin.so";
const PINNED_VERSION: &str = "0.11.2";
const INSTALL: &str = "run `exla plugin install cuda`";

pub(super) fn plugin_of_jax() -> Result<PathBuf> {
    check_driver()?;
    plugin_among(&python_packages())
}

/// The folder of Python packages that holds the pinned version of JAX's CUDA plugin.
pub(super) fn pinned_in_jax() -> Option<PathBuf> {
    let is_pinned = |packages: &PathBuf| other_version(packages).is_none();
    python_packages()
        .into_iter()
        .find(|packages| packages.join(LIBRARY).is_file())
        .filter(is_pinned)
}

/// The version of the plugin among these packages, if pip has recorded one that is not the pinned one.
pub(super) fn other_version(packages: &Path) -> Option<String> {
    let version_in = |entry: std::fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        Some(name.strip_prefix("jax_cuda13_pjrt-")?.strip_suffix(".dist-info")?.to_owned())
    };
    let version = packages.read_dir().ok()?.flatten().find_map(version_in)?;
    (version != PINNED_VERSION).then_some(version)
}

fn plugin_among(folders: &[PathBuf]) -> Result<PathBuf> {
    let holding = |library| folders.iter().find(|packages| packages.join(library).is_file());
    if let Some(packages) = holding(LIBRARY) {
        if let Some(version) = other_version(packages) {
            tracing::warn!(
                "the CUDA plugin of JAX {version} is used, and exla is checked with {PINNED_VERSION}; to get that, {INSTALL}"
            );
        }
        return Ok(packages.join(LIBRARY));
    }
    Err(Error::NoCuda(match holding(LIBRARY_OF_CUDA_12) {
        Some(packages) => format!(
            "the installed JAX is for CUDA 12, and exla's plugin is for CUDA 13; {INSTALL}, or name {} as the plugin",
            packages.join(LIBRARY_OF_CUDA_12).display()
        ),
        None => format!("its plugin is not installed, and no JAX has it; {INSTALL}"),
    }))
}

/// Where `python3` looks for packages.
fn python_packages() -> Vec<PathBuf> {
    let script = "import os, sys; sys.stdout.buffer.write(b'\\0'.join(map(os.fsencode, sys.path)))";
    let asked = Command::new("python3").args(["-c", script]).stdin(Stdio::null()).output();
    let printed = asked.map(|output| output.stdout).unwrap_or_default();
    (printed.split(|&byte| byte == 0))
        .map(|folder| PathBuf::from(OsString::from_vec(folder.into())))
        .filter(|folder| folder.is_absolute())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jax_for_cuda_12_is_named_as_that() {
        let packages = tempfile::tempdir().unwrap();
        let folders = [packages.path().to_owned()];
        assert!(plugin_among(&folders).unwrap_err().to_string().contains("no JAX has it"));

        let library = packages.path().join(LIBRARY_OF_CUDA_12);
        std::fs::create_dir_all(library.parent().unwrap()).unwrap();
        std::fs::write(&library, "").unwrap();
        let message = plugin_among(&folders).unwrap_err().to_string();
        assert!(message.contains("for CUDA 12") && message.contains(library.to_str().unwrap()));
    }
}
