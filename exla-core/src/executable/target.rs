//! Everything besides the program that decides what code the compiler makes.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::sync::LazyLock;

use prost::Message;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::proto;
use crate::{Device, Program, Result, invalid};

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
}

/// The devices that a program runs on, and the options that say so to the compiler.
pub(crate) struct Placement {
    /// Replica by replica, and within each, partition by partition.
    pub devices: Vec<Device>,
    pub options: Vec<u8>,
    pub target: Target,
}

impl Placement {
    pub fn new(first: &Device, program: &Program) -> Result<Self> {
        let connection = &first.connection;
        let (replicas, partitions) = (program.replicas(), program.partitions());
        let (count, available) =
            (replicas.saturating_mul(partitions), connection.devices.len() - first.id);
        if count == 0 || count > available {
            invalid!(
                "{replicas} replicas of {partitions} partitions need {count} devices, but it must be from 1 to the {available} that the client has from device {} on",
                first.id
            );
        }
        let devices =
            (first.id..first.id + count).map(|id| Device { id, ..first.clone() }).collect();
        let of_partition = (0..partitions).map(|partition| proto::ReplicaDevices {
            ids: (0..replicas)
                .map(|replica| {
                    connection.devices[first.id + replica * partitions + partition].global_id
                })
                .collect(),
        });
        let build = proto::BuildOptions {
            device_ordinal: -1,
            replicas: replicas as i64,
            partitions: partitions as i64,
            use_spmd_partitioning: partitions > 1,
            use_shardy_partitioner: partitions > 1 && program.uses_shardy(),
            assignment: Some(proto::DeviceAssignment {
                replicas: replicas as i32,
                partitions: partitions as i32,
                of_partition: of_partition.collect(),
            }),
        };
        let mut overrides = BTreeMap::new();
        if first.is_cpu() {
            // With this on, `max` and `min` lose NaNs, against the StableHLO specification.
            let off = proto::Override { flag: Some(false), text: None };
            overrides.insert("xla_cpu_enable_fast_min_max".into(), off);
        }
        if first.is_cpu() && connection.plugin.api_version() <= (0, 81) {
            // In the pinned CPU plugin, this pass scrambles the elements of transposed constants.
            let pass = proto::Override { flag: None, text: Some("reshape-mover".into()) };
            overrides.insert("xla_disable_hlo_passes".into(), pass);
        }
        let options = proto::CompileOptions { build: Some(build), overrides }.encode_to_vec();
        let target = Target {
            plugin: connection.plugin.fingerprint().into(),
            platform: format!("{} ({})", connection.platform, connection.platform_version),
            hardware: if first.is_cpu() { HOST_CPU.clone() } else { first.kind().into() },
            options: hex::encode(&options),
            xla_flags: XLA_FLAGS.clone(),
        };
        Ok(Self { devices, options, target })
    }

    /// The key of a program in every cache.
    pub fn key(&self, program: &Program) -> String {
        let target = serde_json::to_vec(&self.target).expect("a target is plain text");
        hex::encode(Sha256::new_with_prefix(target).chain_update(program.code()).finalize())
    }
}

/// XLA reads the variable once, so a later change must not change the key either.
static XLA_FLAGS: LazyLock<String> = LazyLock::new(|| {
    let flags = std::env::var_os("XLA_FLAGS").unwrap_or_default();
    std::fs::read_to_string(&flags).unwrap_or_else(|_| flags.to_string_lossy().into_owned())
});

static HOST_CPU: LazyLock<String> = LazyLock::new(|| {
    let lines = std::fs::File::open("/proc/cpuinfo")
        .into_iter()
        .flat_map(|file| BufReader::new(file).lines());
    let first_core = lines.map_while(Result::ok).take_while(|line| !line.is_empty());
    let facts = first_core.filter_map(|line| {
        let (name, value) = line.split_once(':')?;
        ["model name", "flags", "Features", "CPU part"]
            .contains(&name.trim())
            .then(|| value.trim().to_owned())
    });
    std::iter::once(std::env::consts::ARCH.to_owned()).chain(facts).collect::<Vec<_>>().join("; ")
});
