//! Everything besides the program that decides what code the compiler makes.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::sync::LazyLock;

use prost::Message;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::options::{self, XlaOptions};
use super::proto;
use crate::data::program::{Program, identity_of};
use crate::data::repair::REVISION;
use crate::data::{Platform, Result, invalid};
use crate::pjrt::XLA_FLAGS;
use crate::runtime::device::Device;
use crate::runtime::kernel::Substitutions;
use crate::runtime::profile::Profiler;

/// What an executable was compiled for. Its native code is reused only where all of this is equal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Target {
    /// A fingerprint of the plugin's file.
    pub plugin: String,
    /// The platform and its version.
    pub platform: String,
    /// The CPU's model and features, or the GPU's model.
    pub hardware: String,
    /// XLA's compile options in hexadecimal. They include the devices.
    pub options: String,
    /// The value of `XLA_FLAGS`, or of the file that it names.
    pub xla_flags: String,
    /// The kernels that the native code calls in place of their definitions, sorted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kernels: Vec<String>,
    /// Which of the compiler's faults were mended on the way. It grows with each new one.
    #[serde(default)]
    pub revision: u32,
    /// On CUDA, the versions of `cublas`, `cudnn`, `nvrtc` and `ptxas`, as far as they were found.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub libraries: BTreeMap<String, String>,
    /// Whether a GPU may round the factors of `f32` products.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub tf32: bool,
}

/// The devices that a program runs on, and the options that say so to the compiler.
pub(crate) struct Placement {
    /// Replica by replica, and within each, partition by partition.
    pub devices: Vec<Device>,
    pub options: proto::CompileOptions,
    /// Those among the options that the caller asked for.
    pub xla_options: XlaOptions,
    pub kernels: Substitutions,
    pub profiler: Option<Profiler>,
    pub target: Target,
}

impl Placement {
    pub fn new(first: &Device, program: &Program, xla_options: &XlaOptions) -> Result<Self> {
        let client = first.client();
        let replicas = program.replicas();
        let partitions = program.partitions();
        let count = replicas.saturating_mul(partitions);
        let available = client.devices.len() - first.id;
        if count == 0 || count > available {
            invalid!(
                "{replicas} replicas of {partitions} partitions need {count} devices, but it must be from 1 to the {available} that the client has from device {} on",
                first.id
            );
        }
        let devices: Vec<_> = (first.id..first.id + count).map(|id| first.sibling(id)).collect();
        let of_partition = (0..partitions).map(|partition| {
            let replicas = devices[partition..].iter().step_by(partitions);
            proto::ReplicaDevices { ids: replicas.map(|device| device.raw().global_id).collect() }
        });
        let build = proto::BuildOptions {
            device_ordinal: -1,
            replicas: replicas as i64,
            partitions: partitions as i64,
            use_spmd_partitioning: partitions > 1,
            run_backend_only: false,
            use_shardy_partitioner: partitions > 1 && program.uses_shardy(),
            assignment: Some(proto::DeviceAssignment {
                replicas: replicas as i32,
                partitions: partitions as i32,
                of_partition: of_partition.collect(),
            }),
        };
        let overrides = options::overrides(first, xla_options);
        let kernels = Substitutions::new(first, program)?;
        let mut options = proto::CompileOptions { build, overrides };
        let toolkit = (client.platform == Platform::Cuda).then(|| client.plugin.toolkit());
        let target = Target {
            plugin: client.plugin.fingerprint().into(),
            platform: format!("{} ({})", client.platform_name, client.platform_version),
            hardware: if first.plugin_platform() == Platform::Cpu {
                HOST_CPU.clone()
            } else {
                first.kind().into()
            },
            options: hex::encode(options.encode_to_vec()),
            xla_flags: XLA_FLAGS.clone(),
            kernels: kernels.identities.iter().cloned().collect(),
            revision: REVISION,
            tf32: first.plugin_platform() != Platform::Cpu && options::allows_tf32(xla_options),
            libraries: toolkit.map(|toolkit| toolkit.versions.clone()).unwrap_or_default(),
        };
        // The folder differs between machines that can share code, so it stays out of the target.
        if let Some(folder) = toolkit.and_then(|toolkit| toolkit.folder.as_deref()) {
            options::add_toolkit(&mut options.overrides, folder);
        }
        Ok(Self {
            devices,
            options,
            xla_options: xla_options.clone(),
            kernels,
            target,
            profiler: None,
        })
    }

    pub fn profiled(self, profiler: &Profiler) -> Result<Self> {
        match &self.devices[..] {
            [device] if device.plugin_platform() == Platform::Cpu => {
                Ok(Self { profiler: Some(profiler.clone()), ..self })
            }
            [_] => {
                invalid!("only programs on the CPU can be profiled; for a GPU, use Nsight Systems")
            }
            several => invalid!(
                "only a program on one device can be profiled, and this has {}",
                several.len()
            ),
        }
    }

    /// The key of a program in every cache.
    pub fn key(&self, program: &Program) -> String {
        let target = serde_json::to_vec(&self.target).expect("a target is plain text");
        let identity = identity_of(program.code());
        hex::encode(Sha256::new_with_prefix(target).chain_update(identity).finalize())
    }
}

static HOST_CPU: LazyLock<String> = LazyLock::new(|| {
    const TELLING: [&str; 4] = ["model name", "flags", "Features", "CPU part"];
    let mut facts = vec![std::env::consts::ARCH.to_owned()];
    if let Ok(file) = std::fs::File::open("/proc/cpuinfo") {
        let lines = BufReader::new(file).lines().map_while(Result::ok);
        // An empty line ends the description of the first core.
        for line in lines.take_while(|line| !line.is_empty()) {
            if let Some((name, value)) = line.split_once(':')
                && TELLING.contains(&name.trim())
            {
                facts.push(value.trim().to_owned());
            }
        }
    }
    facts.join("; ")
});
