//! The tables that the operations of bytecode refer to by number: strings, names, attributes and types.

use super::sections::{DIALECTS, ENTRIES, ENTRY_SIZES, File, Reader, STRINGS, write_number};

// The versions of the format that first had each.
const DIALECT_FLAGS: usize = 1;
const COUNT_OF_OPERATIONS: usize = 4;
const OPERATION_FLAGS: usize = 5;

pub(super) struct Tables<'a> {
    pub strings: Vec<&'a str>,
    pub dialects: Vec<&'a str>,
    /// The number of each one's dialect, and its name.
    pub operations: Vec<(usize, &'a str)>,
    pub attributes: Vec<Entry<'a>>,
    pub types: Vec<Entry<'a>>,
    /// The section of the names, up to the operations, and from those on.
    names: [&'a [u8]; 2],
}

/// An attribute or a type, as its dialect encodes it. One that is kept as text has no bytes here.
#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub dialect: &'a str,
    bytes: &'a [u8],
}

impl<'a> Tables<'a> {
    pub fn read(file: &File<'a>) -> Option<Self> {
        let strings = strings(file.section(STRINGS))?;
        let start = Reader(file.section(DIALECTS));
        let mut reader = start;
        let mut dialects = Vec::new();
        for _ in 0..reader.number()? {
            let (name, has_version) = name(&mut reader, file.version >= DIALECT_FLAGS)?;
            dialects.push(*strings.get(name)?);
            if has_version {
                let _section = reader.byte()?;
                let length = reader.number()?;
                reader.take(length)?;
            }
        }
        let before_operations = reader.since(start);
        if file.version >= COUNT_OF_OPERATIONS {
            reader.number()?;
        }
        let names = [before_operations, reader.0];
        let mut operations = Vec::new();
        while !reader.0.is_empty() {
            let dialect = reader.number()?;
            for _ in 0..reader.number()? {
                let (name, _is_registered) = name(&mut reader, file.version >= OPERATION_FLAGS)?;
                operations.push((dialect, *strings.get(name)?));
            }
        }
        let (attributes, types) = entries(file, &dialects)?;
        Some(Self { strings, dialects, operations, attributes, types, names })
    }

    /// The sections that change if one more operation is named. Its number is the next one.
    pub fn with_operation(
        &self,
        file: &File<'_>,
        dialect: usize,
        name: &str,
    ) -> Option<[(usize, Vec<u8>); 2]> {
        let mut old_strings = Reader(file.section(STRINGS));
        let string = old_strings.number()?;
        let mut strings = Vec::new();
        write_number(&mut strings, string + 1);
        write_number(&mut strings, name.len() + 1);
        strings.extend([old_strings.0, name.as_bytes(), &[0]].concat());

        let mut names = self.names[0].to_vec();
        if file.version >= COUNT_OF_OPERATIONS {
            write_number(&mut names, self.operations.len() + 1);
        }
        names.extend(self.names[1]);
        let registered = if file.version >= OPERATION_FLAGS { string << 1 | 1 } else { string };
        [dialect, 1, registered].into_iter().for_each(|number| write_number(&mut names, number));
        Some([(STRINGS, strings), (DIALECTS, names)])
    }
}

impl<'a> Entry<'a> {
    /// The number by which its dialect tells its kinds apart, and what follows.
    pub fn kind(self) -> Option<(usize, Reader<'a>)> {
        let mut reader = Reader(self.bytes);
        Some((reader.number()?, reader))
    }
}

fn name(reader: &mut Reader<'_>, has_flag: bool) -> Option<(usize, bool)> {
    if has_flag { reader.flagged() } else { Some((reader.number()?, false)) }
}

/// The table holds a count, the sizes from last to first, and the strings, each with a final 0.
fn strings(section: &[u8]) -> Option<Vec<&str>> {
    let mut reader = Reader(section);
    let mut strings = Vec::new();
    for size in reader.list()?.into_iter().rev() {
        let (_zero, bytes) = reader.take(size)?.split_last()?;
        strings.push(std::str::from_utf8(bytes).unwrap_or_default());
    }
    Some(strings)
}

/// The attributes, and the types.
fn entries<'a>(file: &File<'a>, dialects: &[&'a str]) -> Option<(Vec<Entry<'a>>, Vec<Entry<'a>>)> {
    let mut sizes = Reader(file.section(ENTRY_SIZES));
    let mut data = Reader(file.section(ENTRIES));
    let attributes = sizes.number()?;
    let _types = sizes.number()?;
    let mut entries = Vec::new();
    while !sizes.0.is_empty() {
        let dialect = *dialects.get(sizes.number()?)?;
        for _ in 0..sizes.number()? {
            let (size, is_encoded) = sizes.flagged()?;
            let bytes = data.take(size)?;
            entries.push(Entry { dialect, bytes: if is_encoded { bytes } else { &[] } });
        }
    }
    let types = (attributes <= entries.len()).then(|| entries.split_off(attributes))?;
    Some((entries, types))
}
