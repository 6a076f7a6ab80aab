//! XLA's options for one compile: ours and the caller's, added to the user's `XLA_FLAGS`.
//!
//! The plugin lets a compile's option replace the flag of the same name. So an option that
//! `XLA_FLAGS` sets is left out here, or if it is a list, is joined with what is there.

use std::collections::BTreeMap;
use std::path::Path;

use super::proto::Override;
use crate::data::Platform;
use crate::pjrt::XLA_FLAGS;
use crate::runtime::device::Device;

/// Values by name, without the leading dashes.
pub(crate) type XlaOptions = BTreeMap<String, String>;

/// Not one of XLA's. It is kept among them so that it travels with a dump as they do.
pub(crate) const TF32: &str = "exla_tf32";
const DISABLED_PASSES: &str = "xla_disable_hlo_passes";
const LISTS: [&str; 2] = [DISABLED_PASSES, "xla_enable_hlo_passes_only"];

/// Sets an option, or adds to it if it is a list.
pub(crate) fn add_option(options: &mut XlaOptions, name: &str, value: &str) {
    let before = options.get(name).filter(|_| LISTS.contains(&name));
    let value = match before {
        None => value.into(),
        Some(before) => {
            let mut items: Vec<_> = before.split(',').chain(value.split(',')).collect();
            items.sort_unstable();
            items.dedup();
            items.join(",")
        }
    };
    options.insert(name.into(), value);
}

/// These options, and none of the optimizations that are known to change results.
pub(super) fn without_optimizations(asked: &XlaOptions) -> XlaOptions {
    let passes =
        "algsimp,constant_folding,fusion,simplify-while-loops,while-loop-trip-count-annotator";
    let mut options = asked.clone();
    add_option(&mut options, DISABLED_PASSES, passes);
    add_option(&mut options, "xla_backend_optimization_level", "0");
    options
}

pub(super) fn allows_tf32(asked: &XlaOptions) -> bool {
    asked.get(TF32).is_some_and(|value| value == "true")
}

pub(super) fn overrides(device: &Device, asked: &XlaOptions) -> BTreeMap<String, Override> {
    let mut options = our_options(device);
    for (name, value) in asked.iter().filter(|(name, _)| *name != TF32) {
        add_option(&mut options, name, value);
    }
    for flag in shlex::Shlex::new(&XLA_FLAGS) {
        let flag = flag.trim_start_matches('-');
        let (name, value) = flag.split_once('=').unwrap_or((flag, ""));
        if !LISTS.contains(&name) {
            options.remove(name);
        } else if options.contains_key(name) {
            add_option(&mut options, name, value);
        }
    }
    options.into_iter().map(|(name, value)| (name, typed(value))).collect()
}

/// Tells the CUDA plugin where its tools are, unless the user has.
pub(super) fn add_toolkit(overrides: &mut BTreeMap<String, Override>, folder: &Path) {
    const NAME: &str = "xla_gpu_cuda_data_dir";
    if let Some(folder) = folder.to_str().filter(|_| !XLA_FLAGS.contains(NAME)) {
        overrides.entry(NAME.into()).or_insert(Override { flag: None, text: Some(folder.into()) });
    }
}

fn our_options(device: &Device) -> XlaOptions {
    let mut options = XlaOptions::new();
    match device.plugin_platform() {
        Platform::Cpu => {
            // With this on, `max` and `min` lose NaNs, against the StableHLO specification.
            add_option(&mut options, "xla_cpu_enable_fast_min_max", "false");
            if device.plugin().api_version() <= (0, 81) {
                // In the pinned plugin, this pass scrambles the elements of transposed constants.
                add_option(&mut options, DISABLED_PASSES, "reshape-mover");
            }
        }
        Platform::Cuda => {
            // With this on, `f32` to `bf16` and back rounds nothing.
            add_option(&mut options, "xla_allow_excess_precision", "false");
            // It would fuse a slice with the call to the host that takes it, and abort on the token.
            add_option(&mut options, "xla_gpu_enable_dynamic_slice_fusion", "false");
        }
        Platform::Other => return options,
    }
    // Many of its rules change values: `log(exp(x))` to `x`, or `abs(x) >= 0` to true.
    add_option(&mut options, DISABLED_PASSES, "algsimp");
    options
}

/// The plugin itself reads numbers and the names of choices from text.
pub(super) fn typed(value: String) -> Override {
    match value.parse() {
        Ok(flag) => Override { flag: Some(flag), text: None },
        Err(_) => Override { flag: None, text: Some(value) },
    }
}
