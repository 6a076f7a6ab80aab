//! The outer form of MLIR bytecode: a version, and numbered sections of bytes and integers.

use crate::data::program::BYTECODE_MAGIC;

pub(super) const STRINGS: usize = 0;
pub(super) const DIALECTS: usize = 1;
pub(super) const ENTRIES: usize = 2;
pub(super) const ENTRY_SIZES: usize = 3;
pub(super) const IR: usize = 4;
const SECTIONS: usize = 9;

/// In a section's first byte.
const IS_ALIGNED: u8 = 0x80;
const PADDING: u8 = 0xcb;

pub(super) struct File<'a> {
    pub version: usize,
    /// All before the first section.
    head: &'a [u8],
    /// By their numbers, each with its alignment.
    sections: [Option<(&'a [u8], usize)>; SECTIONS],
}

impl<'a> File<'a> {
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        let mut reader = Reader(&bytes[BYTECODE_MAGIC.len()..]);
        let version = reader.number()?;
        let _producer = reader.take(reader.0.iter().position(|&byte| byte == 0)? + 1)?;
        let head = &bytes[..bytes.len() - reader.0.len()];
        let mut sections = [None; SECTIONS];
        while !reader.0.is_empty() {
            let id = reader.byte()?;
            let length = reader.number()?;
            let alignment = if id & IS_ALIGNED == 0 { 1 } else { reader.number()? };
            let offset = bytes.len() - reader.0.len();
            reader.take(offset.checked_next_multiple_of(alignment)? - offset)?;
            *sections.get_mut(usize::from(id & !IS_ALIGNED))? =
                Some((reader.take(length)?, alignment));
        }
        sections[IR].map(|_| Self { version, head, sections })
    }

    pub fn section(&self, id: usize) -> &'a [u8] {
        self.sections[id].map_or(&[], |(bytes, _)| bytes)
    }

    /// The file, with these sections in place of its own.
    pub fn write(&self, replaced: &[(usize, Vec<u8>)]) -> Vec<u8> {
        let mut output = self.head.to_vec();
        for (id, section) in self.sections.iter().enumerate() {
            let Some((own, alignment)) = *section else { continue };
            let other = replaced.iter().find(|(other, _)| *other == id);
            write_section(&mut output, id, other.map_or(own, |(_, bytes)| bytes), alignment);
        }
        output
    }
}

pub(super) fn write_section(output: &mut Vec<u8>, id: usize, bytes: &[u8], alignment: usize) {
    output.push(id as u8 | if alignment > 1 { IS_ALIGNED } else { 0 });
    write_number(output, bytes.len());
    if alignment > 1 {
        write_number(output, alignment);
        output.resize(output.len().next_multiple_of(alignment), PADDING);
    }
    output.extend(bytes);
}

/// The first byte's trailing zeros count the bytes that follow it.
pub(super) fn write_number(output: &mut Vec<u8>, number: usize) {
    let length = (usize::BITS - number.leading_zeros()).div_ceil(7).clamp(1, 9) as usize;
    let encoded = match length {
        9 => (number as u128) << 8,
        _ => ((number as u128) << 1 | 1) << (length - 1),
    };
    output.extend(&encoded.to_le_bytes()[..length]);
}

#[derive(Clone, Copy)]
pub(super) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    pub fn byte(&mut self) -> Option<u8> {
        Some(self.take(1)?[0])
    }

    pub fn number(&mut self) -> Option<usize> {
        let length = self.0.first()?.trailing_zeros() as usize + 1;
        let mut wide = [0; 16];
        wide[..length].copy_from_slice(self.take(length)?);
        Some((u128::from_le_bytes(wide) >> length.min(8)) as usize)
    }

    /// A number with a flag in its lowest bit.
    pub fn flagged(&mut self) -> Option<(usize, bool)> {
        self.number().map(|number| (number >> 1, number & 1 == 1))
    }

    /// A count, and then that many numbers.
    pub fn list(&mut self) -> Option<Vec<usize>> {
        (0..self.number()?).map(|_| self.number()).collect()
    }

    /// What has been read since it stood at `earlier`.
    pub fn since(&self, earlier: Self) -> &'a [u8] {
        &earlier.0[..earlier.0.len() - self.0.len()]
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_number_of_any_size_is_read_as_it_was_written() {
        for number in (0..usize::BITS).flat_map(|bit| [(1 << bit) - 1, 1 << bit]) {
            let mut bytes = Vec::new();
            write_number(&mut bytes, number);
            let mut reader = Reader(&bytes);
            assert_eq!((reader.number(), reader.0.len()), (Some(number), 0));
        }
    }
}
