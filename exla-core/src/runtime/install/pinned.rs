//! Installs the pinned plugins from their wheels. A plugin's folder appears whole or not at all.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use etcetera::BaseStrategy;
use sha2::{Digest, Sha256};

use super::cuda;
use crate::data::files::create_private_folder;
use crate::data::{Error, InFile, Result, invalid};
use crate::pjrt::fingerprint;

/// A plugin whose version and SHA-256 this release pins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pinned {
    /// OpenXLA's CPU plugin.
    Cpu,
    /// JAX's CUDA plugin, with NVIDIA's libraries.
    Cuda,
}

struct Wheel {
    name: &'static str,
    /// What pip is asked for. For CUDA, this brings in the plugin's wheel and NVIDIA's.
    requirements: &'static [&'static str],
    folder: &'static str,
    library: &'static str,
    /// Of the wheel that holds the library, by CPU architecture.
    sha256: &'static [(&'static str, &'static str)],
}

const CPU: Wheel = Wheel {
    name: "cpu",
    requirements: &["xla-cpu-pjrt==0.0.1"],
    folder: "xla_cpu_pjrt-0.0.1",
    library: "xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so",
    sha256: &[
        ("x86_64", "55837b6b7b47daa717f2d9a5a03563ea0ceaa338d06a81a1e2d3f060d960decc"),
        ("aarch64", "8f613be6e891858f40d64f9799319502fff42689661944fc18a6ffd8210b30c9"),
    ],
};

const CUDA: Wheel = Wheel {
    name: "cuda",
    // The last three are the compiler's own parts, in the versions that exla is checked with.
    requirements: &[
        "jax-cuda13-plugin[with-cuda]==0.11.2",
        "nvidia-cuda-nvcc==13.0.88",
        "nvidia-cuda-nvrtc==13.0.88",
        "nvidia-nvvm==13.0.88",
    ],
    folder: "jax_cuda13_pjrt-0.11.2",
    library: cuda::LIBRARY,
    sha256: &[("x86_64", "e5ff589d43064913bb74027682d89639c7ea48f9f81c2bae6fc75117e913f93e")],
};

impl Pinned {
    /// Every pinned plugin.
    pub const ALL: &[Self] = &[Self::Cpu, Self::Cuda];

    /// `cpu` or `cuda`.
    pub fn name(self) -> &'static str {
        self.wheel().name
    }

    /// The plugin's library, if it is installed.
    pub fn installed(self) -> Option<PathBuf> {
        // A link to a JAX outlives an upgrade of that JAX.
        let folder = plugins_folder().ok()?.join(self.wheel().folder);
        if self == Self::Cuda && cuda::other_version(&folder).is_some() {
            return None;
        }
        Some(self.library().ok()?).filter(|library| library.is_file())
    }

    /// Installs the plugin unless it is there and whole, and returns the path of its library.
    ///
    /// With no `wheels`, pip downloads them, unless `EXLA_OFFLINE` is set. CUDA is linked to from
    /// an installed JAX of the pinned version, if there is one. Any number of processes may do this at once.
    pub fn install(self, wheels: &[PathBuf]) -> Result<PathBuf> {
        match self.intact() {
            Some(library) if wheels.is_empty() => Ok(library),
            _ => self
                .install_locked(wheels)
                .map_err(|error| Error::Install { plugin: self.name(), reason: error.to_string() }),
        }
    }

    /// A copy that a full disk or a crash has cut short is worth nothing.
    fn intact(self) -> Option<PathBuf> {
        self.installed().filter(|library| {
            library.metadata().is_ok_and(|facts| facts.len() > 0) && fingerprint(library).is_ok()
        })
    }

    fn wheel(self) -> &'static Wheel {
        match self {
            Self::Cpu => &CPU,
            Self::Cuda => &CUDA,
        }
    }

    fn library(self) -> Result<PathBuf> {
        Ok(plugins_folder()?.join(self.wheel().folder).join(self.wheel().library))
    }

    fn install_locked(self, wheels: &[PathBuf]) -> Result<PathBuf> {
        let wheel = self.wheel();
        if !wheels.is_empty() {
            wheel.verify(wheels)?;
        }
        let plugins = plugins_folder()?;
        let lock = create_private_folder(&plugins)
            .and_then(|()| File::create(plugins.join(format!("{}.lock", wheel.name))))
            .and_then(|lock| lock.lock().map(|()| lock))
            .map_err(|error| Error::from(error).in_file(&plugins))?;
        if self.intact().is_none() {
            // The name is fixed, so that the next install clears what a killed one left.
            let staging = plugins.join(format!("{}.partial", wheel.name));
            let _ = fs::remove_dir_all(&staging);
            let outcome = self.stage(wheels, &staging).and_then(|staged| {
                let folder = plugins.join(wheel.folder);
                let _ = fs::remove_dir_all(&folder);
                Ok(fs::rename(staged, folder)?)
            });
            let _ = fs::remove_dir_all(&staging);
            outcome?;
        }
        drop(lock);
        self.library()
    }

    fn stage(self, wheels: &[PathBuf], staging: &Path) -> Result<PathBuf> {
        let staged = staging.join("unpacked");
        fs::create_dir_all(staging)?;
        let mut wheels = wheels.to_vec();
        if wheels.is_empty() {
            if self == Self::Cuda
                && let Some(packages) = cuda::pinned_in_jax()
            {
                std::os::unix::fs::symlink(packages, &staged)?;
                return Ok(staged);
            }
            wheels = self.wheel().download(&staging.join("wheels"))?;
            self.wheel().verify(&wheels)?;
        }
        for wheel in &wheels {
            unpack(wheel, &staged).map_err(|error| Error::from(error).in_file(wheel))?;
        }
        Ok(staged)
    }
}

impl Wheel {
    /// For a user who must download it elsewhere.
    fn download_command(&self) -> String {
        format!("pip download '{}'", self.requirements.join("' '"))
    }

    fn pinned_sha256(&self) -> Result<&'static str> {
        let os = std::env::consts::OS;
        let arch = std::env::consts::ARCH;
        match self.sha256.iter().find(|(pinned, _)| os == "linux" && *pinned == arch) {
            Some((_, sha256)) => Ok(sha256),
            None => invalid!("it has no build for {os} on {arch}; give the path of another plugin"),
        }
    }

    /// One wheel must be the pinned one. Only NVIDIA's and JAX's own may come with it.
    fn verify(&self, wheels: &[PathBuf]) -> Result<()> {
        let pinned = self.pinned_sha256()?;
        let companion = |wheel: &&PathBuf| {
            let name = wheel.file_name().unwrap_or_default().to_string_lossy();
            self.library == cuda::LIBRARY
                && ["nvidia_", "jax_cuda13_plugin"].iter().any(|p| name.starts_with(p))
        };
        let mut plugins = wheels.iter().filter(|wheel| !companion(wheel)).peekable();
        if plugins.peek().is_none() {
            invalid!("the wheel {} is not among those given", self.folder);
        }
        for wheel in plugins {
            let found = sha256_of(wheel).map_err(|error| Error::from(error).in_file(wheel))?;
            if found != pinned {
                invalid!(
                    "{} is not the pinned wheel {}: its SHA-256 is {found}, not {pinned}; get it with `{}` on Linux for {}",
                    wheel.display(),
                    self.folder,
                    self.download_command(),
                    std::env::consts::ARCH
                );
            }
        }
        Ok(())
    }

    fn download(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        self.pinned_sha256()?;
        let by_hand = format!(
            "run `{}` where pip works, then `exla plugin install {} --wheel FILE` here",
            self.download_command(),
            self.name
        );
        if std::env::var_os("EXLA_OFFLINE").is_some_and(|value| !value.is_empty() && value != "0") {
            invalid!("EXLA_OFFLINE forbids the download; {by_hand}");
        }
        let pips: [&[&str]; 4] =
            [&["python3", "-m", "pip"], &["pip3"], &["pip"], &["uv", "tool", "run", "pip"]];
        let command = |pip: &[&str]| {
            let mut command = Command::new(pip[0]);
            command.args(&pip[1..]).stdin(Stdio::null());
            // These are rules for installing packages. Nothing is installed, and we check the hash.
            command.envs(
                ["PIP_REQUIRE_VIRTUALENV", "PIP_REQUIRE_VENV", "PIP_REQUIRE_HASHES"]
                    .map(|rule| (rule, "0")),
            );
            if pip[0] == "uv" && std::env::var_os("PIP_INDEX_URL").is_none() {
                let index =
                    ["UV_DEFAULT_INDEX", "UV_INDEX_URL"].into_iter().find_map(std::env::var_os);
                command.envs(index.map(|index| ("PIP_INDEX_URL", index)));
            }
            command
        };
        let works = |pip: &&[&str]| {
            command(pip).arg("--version").output().is_ok_and(|out| out.status.success())
        };
        let Some(pip) = pips.into_iter().find(works) else {
            invalid!("pip was not found; install Python's pip or uv, or {by_hand}");
        };

        tracing::info!(target: "exla::notice", "downloading the {} plugin ({}) with pip", self.name, self.requirements[0]);
        let _span = tracing::info_span!("download").entered();
        // The libraries need no Python, so the version that runs pip must not decide.
        let platforms =
            ["2_28", "2_27", "2_25", "2_24", "2_18", "2_17", "2014", "2010"].map(|glibc| {
                let separator = if glibc.starts_with("2_") { "_" } else { "" };
                format!("--platform=manylinux{separator}{glibc}_{}", std::env::consts::ARCH)
            });
        let output = command(pip)
            .args([
                "download",
                "--quiet",
                "--retries=2",
                "--only-binary=:all:",
                "--python-version=3.12",
            ])
            .args(platforms)
            .args(self.requirements)
            .arg("--dest")
            .arg(folder)
            .output()?;
        if !output.status.success() {
            let log = String::from_utf8_lossy(&output.stderr);
            let reason = log.lines().rfind(|line| line.starts_with("ERROR")).or(log.lines().last());
            invalid!(
                "pip failed ({}); check the network, or {by_hand}",
                reason.unwrap_or("no message")
            );
        }
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
    }
}

/// The folder under which plugins and the disk cache live by default.
pub(crate) fn cache_home() -> Result<PathBuf> {
    match etcetera::choose_base_strategy() {
        Ok(folders) => Ok(folders.cache_dir().join("exla")),
        Err(_) => {
            invalid!("there is no home folder; set HOME, or EXLA_PLUGIN_DIR and EXLA_CACHE_DIR")
        }
    }
}

fn plugins_folder() -> Result<PathBuf> {
    match std::env::var_os("EXLA_PLUGIN_DIR") {
        Some(folder) if !folder.is_empty() => Ok(folder.into()),
        _ => Ok(cache_home()?.join("plugins")),
    }
}

fn sha256_of(path: &Path) -> io::Result<String> {
    let mut file = File::open(path)?;
    let mut hash = Sha256::new();
    let mut block = vec![0; 1 << 20];
    loop {
        match file.read(&mut block)? {
            0 => return Ok(hex::encode(hash.finalize())),
            read => hash.update(&block[..read]),
        }
    }
}

/// Keeps the wheels' layout: the CUDA plugin finds NVIDIA's libraries relative to itself.
fn unpack(wheel: &Path, folder: &Path) -> io::Result<()> {
    let mut archive = zip::ZipArchive::new(File::open(wheel)?)?;
    archive.extract(folder)?;
    // The rename that follows must not reach the disk before the data.
    for name in archive.file_names() {
        File::open(folder.join(&*name?))?.sync_all()?;
    }
    Ok(())
}
