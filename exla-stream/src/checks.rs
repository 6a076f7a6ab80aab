//! Checks the containers that a stream is given against its step.

use std::ops::Range;

use exla_core::container::{Flat, Structure};
use exla_core::internal::{
    ArgumentData, ArgumentList, ArgumentParts, Describe, Prepare, Upload, invalid,
};
use exla_core::{Argument, Delivery, Device, Error, Executable, Parameter, Result};

use crate::channel::Channel;

/// A loop's parameters: those of the accumulator, and those of the constants.
pub(crate) fn split_parameters(executable: &Executable) -> (&[Parameter], &[Parameter]) {
    executable.signature().parameters.split_at(executable.signature().results.len())
}

/// Checks a container's structure, leaf count and typespecs.
#[inline]
pub(crate) fn check(
    noun: &str,
    parameters: &[Parameter],
    structure: Option<&Structure>,
    flat: &Flat<Argument>,
) -> Result<()> {
    if parameters.len() != flat.leaves.len() {
        return Err(Error::Count {
            what: format!("{noun} tensors"),
            expected: parameters.len(),
            found: flat.leaves.len(),
        });
    }
    if structure.is_some_and(|structure| *structure != flat.structure) {
        invalid!(
            "the {noun} has other list lengths, map keys, options or kept fields than the step was traced with"
        );
    }
    for (index, (parameter, leaf)) in parameters.iter().zip(&flat.leaves).enumerate() {
        parameter.spec.expect(leaf.spec(), || parameter.describe(noun, index))?;
    }
    Ok(())
}

/// Checks a container, and puts on the device what the loop uses of it.
pub(crate) fn place(
    device: &Device,
    noun: &str,
    parameters: &[Parameter],
    structure: Option<&Structure>,
    flat: Flat<Argument>,
) -> Result<ArgumentList> {
    check(noun, parameters, structure, &flat)?;
    let mut placed = ArgumentList::new();
    for (index, (parameter, leaf)) in parameters.iter().zip(flat.leaves).enumerate() {
        placed.push(match leaf.data() {
            // An update may still use it.
            _ if parameter.delivery == Delivery::Unused => leaf.with_donation(false),
            ArgumentData::Device(buffer) if buffer.is_on(device) => buffer.clone().into(),
            ArgumentData::Device(buffer) => buffer.copy_to(device)?.into(),
            _ => device.upload(&leaf.fetch(&|| parameter.describe(noun, index))?)?.into(),
        });
    }
    Ok(placed)
}

pub(crate) fn place_accumulator(
    executable: &Executable,
    channel: &Channel,
    flat: Flat<Argument>,
) -> Result<ArgumentList> {
    let (state, _) = split_parameters(executable);
    place_for(
        executable,
        0..state.len(),
        "accumulator",
        channel.structures.accumulator.as_ref(),
        flat,
    )
}

pub(crate) fn place_constants(
    executable: &Executable,
    channel: &Channel,
    flat: Flat<Argument>,
) -> Result<ArgumentList> {
    let (state, constants) = split_parameters(executable);
    let positions = state.len()..state.len() + constants.len();
    place_for(executable, positions, "constant", channel.structures.constants.as_ref(), flat)
}

/// Places the arguments of a loop that are at these positions.
fn place_for(
    executable: &Executable,
    positions: Range<usize>,
    noun: &str,
    structure: Option<&Structure>,
    flat: Flat<Argument>,
) -> Result<ArgumentList> {
    let parameters = &executable.signature().parameters[positions.clone()];
    if let [device] = executable.devices() {
        return place(device, noun, parameters, structure, flat);
    }
    check(noun, parameters, structure, &flat)?;
    let mut placed = ArgumentList::new();
    for (index, (parameter, leaf)) in parameters.iter().zip(flat.leaves).enumerate() {
        let what = || parameter.describe(noun, index);
        placed.push(match parameter.delivery {
            Delivery::Unused => leaf.with_donation(false),
            _ => executable.divide(positions.start + index, &leaf, &what)?.into(),
        });
    }
    Ok(placed)
}
