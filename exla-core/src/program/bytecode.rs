//! Reads from MLIR bytecode what must be known before it is compiled: the names that it uses and
//! its device counts. The signature comes from the compiled program, which spares us VHLO's types.

use super::{BYTECODE_MAGIC, Facts, refusal};
use crate::ffi::{HOOK_TARGET, TRANSFER_TARGET};
use crate::{Error, Result};

const STRINGS: usize = 0;
const DIALECTS: usize = 1;
const ATTRIBUTES: usize = 2;
const ATTRIBUTE_SIZES: usize = 3;
const IR: usize = 4;
const SECTIONS: usize = 9;

// How the builtin dialect numbers its attributes.
const DICTIONARY: usize = 1;
const STRING: usize = 2;
const INTEGER: usize = 8;

pub(super) fn read(bytes: &[u8]) -> Result<Facts> {
    let damaged = || Error::Program("the MLIR bytecode is cut off or damaged".into());
    let sections = sections(bytes).ok_or_else(damaged)?;
    let strings = strings(sections[STRINGS]).ok_or_else(damaged)?;
    let has = |name: &str| strings.contains(&name);
    if let Some(reason) = strings.iter().find_map(|name| refusal(name)) {
        return Err(Error::Program(reason.into()));
    }
    let attributes = builtin_attributes(&sections, &strings).ok_or_else(damaged)?;
    let count = |name| {
        attributes.iter().find_map(|entry| dictionary_integer(entry, name, &attributes, &strings))
    };
    Ok(Facts {
        replicas: count("mhlo.num_replicas"),
        partitions: count("mhlo.num_partitions"),
        calls_host: has(HOOK_TARGET) || has(TRANSFER_TARGET),
        uses_shardy: has("sdy") || has("xla.sdy.meshes"),
        ..Facts::default()
    })
}

fn sections(bytes: &[u8]) -> Option<[&[u8]; SECTIONS]> {
    let mut reader = Reader(&bytes[BYTECODE_MAGIC.len()..]);
    let _version = reader.number()?;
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
    (!sections[IR].is_empty()).then_some(sections)
}

/// The table holds a count, the sizes from last to first, and the strings, each with a final 0.
fn strings(section: &[u8]) -> Option<Vec<&str>> {
    let mut reader = Reader(section);
    let sizes: Vec<usize> =
        (0..reader.number()?).map(|_| reader.number()).collect::<Option<_>>()?;
    let string =
        |&size| Some(std::str::from_utf8(reader.take(size)?.split_last()?.1).unwrap_or_default());
    sizes.iter().rev().map(string).collect()
}

/// The encoding of every attribute. Those that are not the builtin dialect's are left empty.
fn builtin_attributes<'a>(
    sections: &[&'a [u8]; SECTIONS],
    strings: &[&str],
) -> Option<Vec<&'a [u8]>> {
    let mut dialects = Reader(sections[DIALECTS]);
    let mut builtin = None;
    for index in 0..dialects.number()? {
        let name = dialects.number()?;
        if strings.get(name >> 1) == Some(&"builtin") {
            builtin = Some(index);
            break;
        }
        if name & 1 == 1 {
            let _version_section = dialects.take(1)?;
            let length = dialects.number()?;
            dialects.take(length)?;
        }
    }
    let (mut sizes, mut data) = (Reader(sections[ATTRIBUTE_SIZES]), Reader(sections[ATTRIBUTES]));
    let (count, _types) = (sizes.number()?, sizes.number()?);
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

fn dictionary_integer(
    entry: &[u8],
    name: &str,
    attributes: &[&[u8]],
    strings: &[&str],
) -> Option<usize> {
    let of_kind = |entry, kind| {
        let mut reader = Reader(entry);
        (reader.number()? == kind).then_some(reader)
    };
    let mut dictionary = of_kind(entry, DICTIONARY)?;
    for _ in 0..dictionary.number()? {
        let (key, value) =
            (attributes.get(dictionary.number()?)?, attributes.get(dictionary.number()?)?);
        if *strings.get(of_kind(key, STRING)?.number()?)? == name {
            let mut integer = of_kind(value, INTEGER)?;
            let _type = integer.number()?;
            // Zigzag-coded, and never negative.
            return Some(integer.number()? >> 1);
        }
    }
    None
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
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
