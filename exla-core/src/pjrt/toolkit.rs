//! The parts of NVIDIA's toolkit that the CUDA plugin compiles with: where they are, and which
//! versions they have.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use exla_cuda::Nvrtc;

use super::cuda;

const ASSEMBLER: &str = "bin/ptxas";
const DEVICE_LIBRARY: &str = "nvvm/libdevice/libdevice.10.bc";

/// Each function takes nothing, and returns its library's version as a `size_t`.
const VERSIONED: [(&str, &str, &CStr); 2] = [
    ("cublas", "libcublasLt.so.13", c"cublasLtGetVersion"),
    ("cudnn", "libcudnn.so.9", c"cudnnGetVersion"),
];

#[derive(Debug, Default)]
pub(crate) struct Toolkit {
    /// Holds `ptxas` and libdevice. Unless the plugin is told this, it takes whatever it finds
    /// first in the working folder or on `PATH`.
    pub folder: Option<PathBuf>,
    /// What compiles the CUDA bodies of kernels.
    pub nvrtc: Option<Nvrtc>,
    /// Of those among `cublas`, `cudnn`, `nvrtc` and `ptxas` that were found.
    pub versions: BTreeMap<String, String>,
}

impl Toolkit {
    /// The plugin's libraries must be loaded already.
    pub(super) fn of(plugin: &Path) -> Self {
        let beside_plugin = cuda::nvidia_folder(plugin).map(|nvidia| nvidia.join("cu13"));
        let of_wheel = beside_plugin.as_ref().and_then(|it| Nvrtc::load(&it.join("lib")).ok());
        let nvrtc = of_wheel.or_else(|| Nvrtc::load(Path::new("")).ok());
        let mut candidates = beside_plugin.into_iter().chain(on_the_system());
        let folder = candidates.find(|folder| is_whole(folder));

        let mut versions = BTreeMap::new();
        if let Some(version) = folder.as_deref().and_then(assembler_version) {
            versions.insert("ptxas".into(), version);
        }
        versions.extend(nvrtc.iter().map(|nvrtc| ("nvrtc".into(), nvrtc.version())));
        for (name, library, function) in VERSIONED {
            if let Some(version) = library_version(library, function) {
                versions.insert(name.into(), version.to_string());
            }
        }
        Self { folder, nvrtc, versions }
    }
}

/// The toolkit of each `ptxas` on `PATH`, and then the usual place.
fn on_the_system() -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let toolkit_of = |programs: PathBuf| {
        let assembler = programs.join("ptxas").canonicalize().ok()?;
        Some(assembler.ancestors().nth(2)?.into())
    };
    let listed = std::env::split_paths(&path).filter(|programs| programs.is_absolute());
    listed.filter_map(toolkit_of).chain(["/usr/local/cuda".into()]).collect()
}

fn is_whole(folder: &Path) -> bool {
    folder.join(ASSEMBLER).is_file() && folder.join(DEVICE_LIBRARY).is_file()
}

/// It prints a line such as `Cuda compilation tools, release 13.0, V13.0.88`.
fn assembler_version(folder: &Path) -> Option<String> {
    let output =
        Command::new(folder.join(ASSEMBLER)).arg("--version").stdin(Stdio::null()).output().ok()?;
    let printed = String::from_utf8_lossy(&output.stdout);
    let (_, rest) = printed.split_once(", V")?;
    Some(rest.split_whitespace().next()?.into())
}

fn library_version(name: &str, function: &CStr) -> Option<usize> {
    // SAFETY: `RTLD_NOLOAD` only finds a library that is loaded, and the function has this type.
    unsafe {
        let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD;
        let library = libloading::os::unix::Library::open(Some(name), flags).ok()?;
        let version = library.get::<unsafe extern "C" fn() -> usize>(function).ok()?;
        Some(version())
    }
}
