//! Lets the plugin read a program, whatever its form, and takes the HLO that it makes of it.
//!
//! The plugin has no call for that. So it is told to save the program at the start of a compile,
//! with options that end the compile there.

use std::path::Path;

use prost::Message;

use super::options::typed;
use super::proto::{BuildOptions, CompileOptions, DeviceAssignment, ReplicaDevices};
use super::target::Placement;
use crate::data::hlo::{self, Module};
use crate::data::program::{Hidden, with_hidden_constants};
use crate::data::{Platform, Result, invalid, repair};
use crate::pjrt::RawExecutable;

/// Part of the message with which the CPU plugins end such a compile.
const STOPPED: &str = "SPMD partitioning not enabled";

/// `code` is StableHLO, as text or as bytecode.
pub(super) fn read(placement: &Placement, code: &[u8]) -> Result<Module> {
    let read_hiding = |hidden| read_as_it_is(placement, &with_hidden_constants(code, hidden)?);
    let mut module = read_hiding(Hidden::All).or_else(|_| read_hiding(Hidden::AllButShapes))?;
    repair::reveal_constants(&mut module);
    Ok(module)
}

/// A container whose root is read-only, or a machine whose disk is full, still has `/dev/shm`.
fn read_as_it_is(placement: &Placement, code: &[u8]) -> Result<Module> {
    for parent in [std::env::temp_dir(), "/dev/shm".into()] {
        let Ok(folder) = tempfile::tempdir_in(parent) else { continue };
        let options = options_to_save_and_stop(placement, folder.path()).encode_to_vec();
        let outcome = RawExecutable::compile(placement.devices[0].client(), code, "mlir", &options);
        match (saved_in(folder.path())?, outcome) {
            (Some(module), _) => return Ok(module),
            (None, Err(error)) if !error.to_string().contains(STOPPED) => return Err(error),
            (None, _) => {}
        }
    }
    invalid!(
        "a compile needs room for one file, and found none; set TMPDIR to a folder that has some"
    )
}

fn options_to_save_and_stop(placement: &Placement, folder: &Path) -> CompileOptions {
    let mut options = placement.options.clone();
    let mut set =
        |name: &str, value: &str| options.overrides.insert(name.into(), typed(value.into()));
    set("xla_dump_to", &folder.to_string_lossy());
    set("xla_dump_hlo_module_re", ".*");
    set("xla_dump_hlo_as_proto", "true");
    set("xla_dump_compress_protos", "false");
    set("xla_dump_hlo_as_text", "false");

    let device = &placement.devices[0];
    if device.plugin_platform() != Platform::Cpu {
        set("xla_disable_all_hlo_passes", "true");
        set("xla_early_exit_with_layouts", "true");
        return options;
    }
    // The CPU's first pass refuses partitions without a partitioner.
    let same_device = ReplicaDevices { ids: vec![device.raw().global_id] };
    let of_partition = vec![same_device; 2];
    options.build = BuildOptions {
        replicas: 1,
        partitions: 2,
        use_spmd_partitioning: false,
        assignment: Some(DeviceAssignment { replicas: 1, partitions: 2, of_partition }),
        ..options.build
    };
    options
}

fn saved_in(folder: &Path) -> Result<Option<Module>> {
    let mut files = folder.read_dir()?.flatten().map(|entry| entry.path());
    let is_source =
        |path: &_| Path::to_string_lossy(path).ends_with(".before_optimizations.hlo.pb");
    let Some(file) = files.find(|path| is_source(path)) else { return Ok(None) };
    let module = hlo::module_in(std::fs::read(file)?).and_then(hlo::decode::<Module>);
    // A file that the disk had no room for is empty, or cut off.
    Ok(module.ok().filter(|module| !module.computations.is_empty()))
}
