//! Reads the operations of bytecode as a tree. What no change of ours touches stays as bytes.

use super::sections::Reader;
use crate::data::limits;

// The bits that say which parts an operation has.
const ATTRIBUTES: u8 = 1;
pub(super) const RESULTS: u8 = 1 << 1;
pub(super) const OPERANDS: u8 = 1 << 2;
const SUCCESSORS: u8 = 1 << 3;
pub(super) const REGIONS: u8 = 1 << 4;
const USE_ORDERS: u8 = 1 << 5;
const PROPERTIES: u8 = 1 << 6;

// The versions of the format that first had each.
pub(super) const REGIONS_IN_SECTIONS: usize = 2;
pub(super) const WITH_USE_ORDERS: usize = 3;
const OPTIONAL_LOCATIONS: usize = 4;

pub(super) struct Operation<'a> {
    pub name: usize,
    /// The order of a value's uses means nothing, and is dropped.
    pub parts: u8,
    pub location: usize,
    pub attributes: &'a [u8],
    /// Their types.
    pub results: Vec<usize>,
    /// Values are numbered as they are defined, a whole region's before those of the regions in it.
    pub operands: Vec<usize>,
    pub successors: &'a [u8],
    pub regions: Vec<Vec<Block<'a>>>,
    /// Whether its regions see no outer values, and so number their own from 0.
    pub is_isolated: bool,
}

pub(super) struct Block<'a> {
    pub argument_count: usize,
    /// Empty if there are none.
    pub arguments: &'a [u8],
    pub operations: Vec<Operation<'a>>,
}

#[derive(Clone, Copy)]
pub(super) struct Parser {
    pub version: usize,
    pub depth: usize,
}

impl Parser {
    pub fn block<'a>(self, reader: &mut Reader<'a>) -> Option<Block<'a>> {
        let (count, has_arguments) = reader.flagged()?;
        let start = *reader;
        let argument_count = if has_arguments { reader.number()? } else { 0 };
        for _ in 0..argument_count {
            let (_type, flag) = reader.flagged()?;
            if flag || self.version < OPTIONAL_LOCATIONS {
                let _location = reader.number()?;
            }
        }
        let arguments = reader.since(start);
        if has_arguments && self.version >= WITH_USE_ORDERS && reader.byte()? != 0 {
            skip_use_orders(reader, argument_count)?;
        }
        let operations = (0..count).map(|_| self.operation(reader)).collect::<Option<_>>()?;
        Some(Block { argument_count, arguments, operations })
    }

    fn operation<'a>(self, reader: &mut Reader<'a>) -> Option<Operation<'a>> {
        let name = reader.number()?;
        let parts = reader.byte()?;
        let location = reader.number()?;
        let has = |part: u8| parts & part != 0;
        let list = |reader: &mut Reader<'_>, part| {
            if has(part) { reader.list() } else { Some(Vec::new()) }
        };

        let start = *reader;
        for _ in 0..(parts & (ATTRIBUTES | PROPERTIES)).count_ones() {
            reader.number()?;
        }
        let attributes = reader.since(start);
        let results = list(reader, RESULTS)?;
        let operands = list(reader, OPERANDS)?;
        let start = *reader;
        list(reader, SUCCESSORS)?;
        let successors = reader.since(start);
        if has(USE_ORDERS) {
            skip_use_orders(reader, results.len())?;
        }

        let (count, is_isolated) = if has(REGIONS) { reader.flagged()? } else { (0, false) };
        if count > 0 && is_isolated && self.version >= REGIONS_IN_SECTIONS {
            let _section = reader.byte()?;
            let _length = reader.number()?;
        }
        let regions = (0..count).map(|_| self.region(reader)).collect::<Option<_>>()?;
        let parts = parts & !USE_ORDERS;
        Some(Operation {
            name,
            parts,
            location,
            attributes,
            results,
            operands,
            successors,
            regions,
            is_isolated,
        })
    }

    fn region<'a>(self, reader: &mut Reader<'a>) -> Option<Vec<Block<'a>>> {
        let inner =
            (self.depth < limits::NESTING).then_some(Self { depth: self.depth + 1, ..self })?;
        let blocks = reader.number()?;
        if blocks > 0 {
            let _values = reader.number()?;
        }
        (0..blocks).map(|_| inner.block(reader)).collect()
    }
}

fn skip_use_orders(reader: &mut Reader<'_>, values: usize) -> Option<()> {
    let orders = if values > 1 { reader.number()? } else { 1 };
    for _ in 0..orders {
        if values > 1 {
            let _value = reader.number()?;
        }
        for _ in 0..reader.flagged()?.0 {
            reader.number()?;
        }
    }
    Some(())
}
