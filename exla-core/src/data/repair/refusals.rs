//! Refuses what would crash or hang the plugin, and cannot be repaired.

use super::Destination;
use crate::data::hlo::{Instruction, Module};
use crate::data::program::NO_FEEDS;
use crate::data::{Error, Result};

pub(super) fn check(module: &Module, destination: &Destination) -> Result<()> {
    for instruction in module.instructions() {
        let is_complex = instruction.shape.element().is_some_and(|element| element.is_complex());
        let reason = match &*instruction.opcode {
            "infeed" | "outfeed" => Some(NO_FEEDS.into()),
            "remainder" if is_complex => Some("XLA has no remainder of complex numbers".into()),
            _ => missing_devices(instruction, destination),
        };
        if let Some(reason) = reason {
            return Err(Error::Program(reason));
        }
    }
    Ok(())
}

/// For a collective operation that names a device which does not run.
fn missing_devices(instruction: &Instruction, destination: &Destination) -> Option<String> {
    let listed = instruction.devices.iter().flat_map(|list| &list.groups);
    let members = instruction.groups.iter().chain(listed).flat_map(|group| &group.members);
    let ends = instruction.pairs.iter().flat_map(|pair| [&pair.source, &pair.target]);
    let needed = usize::try_from(*members.chain(ends).max()?).ok()? + 1;

    // With a channel, the numbers may be those of partitions.
    let (noun, found) = match instruction.channel {
        0 => ("replicas", destination.replicas),
        _ => ("devices", destination.replicas * destination.partitions),
    };
    (needed > found).then(|| {
        format!(
            "a collective operation needs {needed} {noun}, but the program runs on {found}; set `mhlo.num_replicas` on its module, or use `Program::with_replicas`"
        )
    })
}
