//! Reads from MLIR bytecode what must be known before it is compiled: the names that it uses and
//! its device counts. The signature comes from the compiled program, which spares us VHLO's types.

mod hiding;
mod operations;
mod sections;
mod tables;

use self::sections::{File, Reader};
use self::tables::{Entry, Tables};
use super::facts::{Facts, UNSTEADY_OPERATIONS};
use super::{Hidden, refusals};
use crate::data::writer::{HOOK_TARGET, TRANSFER_TARGET};
use crate::data::{Error, Result};

// How the builtin dialect numbers its attributes.
const ARRAY: usize = 0;
const DICTIONARY: usize = 1;
const STRING: usize = 2;
const INTEGER: usize = 8;

pub(super) fn read(bytes: &[u8]) -> Result<Facts> {
    let tables = File::read(bytes).as_ref().and_then(Tables::read).ok_or_else(damaged)?;
    if let Some(reason) = refusal(&tables) {
        return Err(Error::Program(reason.into()));
    }
    let has = |name: &str| tables.strings.contains(&name);
    let count = |key| values_of(&tables, key).find_map(integer);
    Ok(Facts {
        replicas: count("mhlo.num_replicas"),
        partitions: count("mhlo.num_partitions"),
        calls_host: has(HOOK_TARGET) || has(TRANSFER_TARGET),
        has_unsteady_time: operation_names(&tables).any(|name| UNSTEADY_OPERATIONS.contains(&name)),
        uses_shardy: tables.dialects.contains(&"sdy") || has("xla.sdy.meshes"),
        ..Facts::default()
    })
}

pub(super) fn hide_constants(bytes: &[u8], hidden: Hidden) -> Result<Vec<u8>> {
    hiding::hide_constants(bytes, hidden).ok_or_else(damaged)
}

fn damaged() -> Error {
    Error::Program("the MLIR bytecode is cut off or damaged".into())
}

fn operation_names<'a>(tables: &Tables<'a>) -> impl Iterator<Item = &'a str> {
    tables.operations.iter().map(|(_, name)| name.trim_end_matches("_v1"))
}

fn refusal(tables: &Tables<'_>) -> Option<&'static str> {
    let strings = &tables.strings;
    let has_aliases = values_of(tables, "mhlo.input_output_alias")
        .any(|value| of_kind(value, ARRAY).and_then(|mut array| array.number()) != Some(0));
    if has_aliases {
        return Some(refusals::ALIASES);
    }
    if strings.contains(&"jax.global_constant") && strings.contains(&refusals::PLATFORM_INDEX) {
        return Some(refusals::SEVERAL_PLATFORMS);
    }
    operation_names(tables).find_map(|name| match name {
        "custom_call" => strings.iter().find_map(|target| refusals::of_custom_call(target)),
        name => refusals::of_operation(name),
    })
}

/// What each dictionary that has this key holds under it.
fn values_of<'a>(tables: &Tables<'a>, key: &str) -> impl Iterator<Item = Entry<'a>> {
    tables.attributes.iter().filter_map(move |&attribute| {
        let mut dictionary = of_kind(attribute, DICTIONARY)?;
        for _ in 0..dictionary.number()? {
            let name = *tables.attributes.get(dictionary.number()?)?;
            let value = *tables.attributes.get(dictionary.number()?)?;
            if *tables.strings.get(of_kind(name, STRING)?.number()?)? == key {
                return Some(value);
            }
        }
        None
    })
}

fn integer(attribute: Entry<'_>) -> Option<usize> {
    let mut integer = of_kind(attribute, INTEGER)?;
    let _type = integer.number()?;
    // Zigzag-coded, and never negative.
    Some(integer.number()? >> 1)
}

/// What follows the kind of one of the builtin dialect's attributes.
fn of_kind(attribute: Entry<'_>, wanted: usize) -> Option<Reader<'_>> {
    let (kind, rest) = attribute.kind().filter(|_| attribute.dialect == "builtin")?;
    (kind == wanted).then_some(rest)
}
