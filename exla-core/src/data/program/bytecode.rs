//! Reads from MLIR bytecode what must be known before it is compiled: the names that it uses and
//! its device counts. The signature comes from the compiled program, which spares us VHLO's types.

use super::facts::{Facts, UNSTEADY_OPERATIONS};
use super::{BYTECODE_MAGIC, refusals};
use crate::data::writer::{HOOK_TARGET, TRANSFER_TARGET};
use crate::data::{Error, Result};

const STRINGS: usize = 0;
const DIALECTS: usize = 1;
const ATTRIBUTES: usize = 2;
const ATTRIBUTE_SIZES: usize = 3;
const IR: usize = 4;
const SECTIONS: usize = 9;

// How the builtin dialect numbers its attributes.
const ARRAY: usize = 0;
const DICTIONARY: usize = 1;
const STRING: usize = 2;
const INTEGER: usize = 8;

pub(super) fn read(bytes: &[u8]) -> Result<Facts> {
    let damaged = || Error::Program("the MLIR bytecode is cut off or damaged".into());
    let (version, sections) = sections(bytes).ok_or_else(damaged)?;
    let strings = strings(sections[STRINGS]).ok_or_else(damaged)?;
    let dialects = Dialects::read(sections[DIALECTS], &strings, version).ok_or_else(damaged)?;
    let attributes = builtin_attributes(&sections, &dialects).ok_or_else(damaged)?;
    let attributes = Attributes { encodings: attributes, strings: &strings };
    if let Some(reason) = refusal(&dialects, &attributes) {
        return Err(Error::Program(reason.into()));
    }
    let has = |name: &str| strings.contains(&name);
    let count = |key| attributes.values_of(key).find_map(integer);
    let is_unsteady = |name: &&str| UNSTEADY_OPERATIONS.contains(&name.trim_end_matches("_v1"));
    Ok(Facts {
        replicas: count("mhlo.num_replicas"),
        partitions: count("mhlo.num_partitions"),
        calls_host: has(HOOK_TARGET) || has(TRANSFER_TARGET),
        has_unsteady_time: dialects.operations.iter().any(is_unsteady),
        uses_shardy: dialects.names.contains(&"sdy") || has("xla.sdy.meshes"),
        ..Facts::default()
    })
}

fn refusal(dialects: &Dialects<'_>, attributes: &Attributes<'_>) -> Option<&'static str> {
    let strings = attributes.strings;
    let has_aliases = attributes
        .values_of("mhlo.input_output_alias")
        .any(|value| of_kind(value, ARRAY).and_then(|mut array| array.number()) != Some(0));
    if has_aliases {
        return Some(refusals::ALIASES);
    }
    if strings.contains(&"jax.global_constant") && strings.contains(&refusals::PLATFORM_INDEX) {
        return Some(refusals::SEVERAL_PLATFORMS);
    }
    dialects.operations.iter().find_map(|name| match name.strip_suffix("_v1").unwrap_or(name) {
        "custom_call" => strings.iter().find_map(|target| refusals::of_custom_call(target)),
        name => refusals::of_operation(name),
    })
}

/// The format's version, and the sections.
fn sections(bytes: &[u8]) -> Option<(usize, [&[u8]; SECTIONS])> {
    let mut reader = ByteReader(&bytes[BYTECODE_MAGIC.len()..]);
    let version = reader.number()?;
    let _producer = reader.take(reader.0.iter().position(|&byte| byte == 0)? + 1)?;
    let mut sections = [&[][..]; SECTIONS];
    while !reader.0.is_empty() {
        let id = reader.take(1)?[0];
        let length = reader.number()?;
        if id & 0x80 != 0 {
            let alignment = reader.number()?;
            let offset = bytes.len() - reader.0.len();
            reader.take(offset.checked_next_multiple_of(alignment)? - offset)?;
        }
        *sections.get_mut(usize::from(id & 0x7f))? = reader.take(length)?;
    }
    (!sections[IR].is_empty()).then_some((version, sections))
}

/// The table holds a count, the sizes from last to first, and the strings, each with a final 0.
fn strings(section: &[u8]) -> Option<Vec<&str>> {
    let mut reader = ByteReader(section);
    let mut sizes = Vec::new();
    for _ in 0..reader.number()? {
        sizes.push(reader.number()?);
    }
    let mut strings = Vec::new();
    for size in sizes.into_iter().rev() {
        let (_zero, bytes) = reader.take(size)?.split_last()?;
        strings.push(std::str::from_utf8(bytes).unwrap_or_default());
    }
    Some(strings)
}

/// The names of the dialects, and of the operations that are used.
struct Dialects<'a> {
    names: Vec<&'a str>,
    operations: Vec<&'a str>,
}

impl<'a> Dialects<'a> {
    fn read(section: &[u8], strings: &[&'a str], version: usize) -> Option<Self> {
        // Later versions keep a flag in the lowest bit of a name's number.
        let dialect_flag = usize::from(version >= 1);
        let operation_flag = usize::from(version >= 5);
        let counts_operations = version >= 4;
        let mut reader = ByteReader(section);
        let mut names = Vec::new();
        for _ in 0..reader.number()? {
            let name = reader.number()?;
            names.push(*strings.get(name >> dialect_flag)?);
            if name & dialect_flag == 1 {
                let _version_section = reader.take(1)?;
                let length = reader.number()?;
                reader.take(length)?;
            }
        }
        if counts_operations {
            reader.number()?;
        }
        let mut operations = Vec::new();
        while !reader.0.is_empty() {
            let _dialect = reader.number()?;
            for _ in 0..reader.number()? {
                operations.push(*strings.get(reader.number()? >> operation_flag)?);
            }
        }
        Some(Self { names, operations })
    }
}

/// The encoding of every attribute. Those that are not the builtin dialect's are left empty.
fn builtin_attributes<'a>(
    sections: &[&'a [u8]; SECTIONS],
    dialects: &Dialects<'_>,
) -> Option<Vec<&'a [u8]>> {
    let builtin = dialects.names.iter().position(|name| *name == "builtin");
    let mut sizes = ByteReader(sections[ATTRIBUTE_SIZES]);
    let mut data = ByteReader(sections[ATTRIBUTES]);
    let count = sizes.number()?;
    let _types = sizes.number()?;
    let mut attributes = Vec::new();
    while attributes.len() < count {
        let dialect = sizes.number()?;
        for _ in 0..sizes.number()? {
            let size = sizes.number()?;
            let encoding = data.take(size >> 1)?;
            attributes.push(if Some(dialect) == builtin && size & 1 == 1 { encoding } else { &[] });
        }
    }
    Some(attributes)
}

struct Attributes<'a> {
    encodings: Vec<&'a [u8]>,
    strings: &'a [&'a str],
}

impl<'a> Attributes<'a> {
    /// What each dictionary that has this key holds under it.
    fn values_of(&self, key: &str) -> impl Iterator<Item = &'a [u8]> {
        self.encodings.iter().filter_map(move |encoding| {
            let mut dictionary = of_kind(encoding, DICTIONARY)?;
            for _ in 0..dictionary.number()? {
                let name = self.encodings.get(dictionary.number()?)?;
                let value = self.encodings.get(dictionary.number()?)?;
                if *self.strings.get(of_kind(name, STRING)?.number()?)? == key {
                    return Some(*value);
                }
            }
            None
        })
    }
}

fn integer(encoding: &[u8]) -> Option<usize> {
    let mut integer = of_kind(encoding, INTEGER)?;
    let _type = integer.number()?;
    // Zigzag-coded, and never negative.
    Some(integer.number()? >> 1)
}

fn of_kind(encoding: &[u8], kind: usize) -> Option<ByteReader<'_>> {
    let mut reader = ByteReader(encoding);
    (reader.number()? == kind).then_some(reader)
}

struct ByteReader<'a>(&'a [u8]);

impl<'a> ByteReader<'a> {
    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    /// The first byte's trailing zeros count the bytes that follow it.
    fn number(&mut self) -> Option<usize> {
        let length = self.0.first()?.trailing_zeros() as usize + 1;
        let mut wide = [0; 16];
        wide[..length].copy_from_slice(self.take(length)?);
        Some((u128::from_le_bytes(wide) >> length.min(8)) as usize)
    }
}
