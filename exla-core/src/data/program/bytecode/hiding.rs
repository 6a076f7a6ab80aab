//! Writes bytecode again, with a barrier before each use of a constant, as `in_text` does for text.

use super::operations::{
    Block, OPERANDS, Operation, Parser, REGIONS, REGIONS_IN_SECTIONS, RESULTS, WITH_USE_ORDERS,
};
use super::sections::{File, IR, Reader, write_number, write_section};
use super::tables::Tables;
use crate::data::program::Hidden;

// How two dialects number their types.
const BUILTIN_INTEGER: usize = 0;
const BUILTIN_INDEX: usize = 1;
const BUILTIN_TENSOR: usize = 13;
/// A boolean, an index, and signed integers of 32 and 64 bits.
const VHLO_SHAPES: [usize; 4] = [0, 9, 13, 14];
const VHLO_TENSOR: usize = 20;

/// A value of the old bytecode.
#[derive(Clone, Copy, Default)]
struct Value {
    new_number: usize,
    /// Its type, if it is a constant to hide.
    constant: Option<usize>,
}

/// The values that an operation can see, by their old numbers.
#[derive(Default)]
struct Scope {
    values: Vec<Value>,
    /// How many they are in the new bytecode.
    new_count: usize,
}

struct Writer<'a> {
    version: usize,
    tables: &'a Tables<'a>,
    hidden: Hidden,
    /// The dialect of the constants and of the barrier.
    dialect: usize,
}

/// Gives nothing if the bytecode is damaged.
pub(super) fn hide_constants(bytes: &[u8], hidden: Hidden) -> Option<Vec<u8>> {
    let file = File::read(bytes)?;
    let tables = Tables::read(&file)?;
    let is_hlo = |dialect: &&str| matches!(*dialect, "vhlo" | "stablehlo" | "mhlo");
    let Some(dialect) = tables.dialects.iter().position(is_hlo) else { return Some(bytes.into()) };
    let barrier = match tables.dialects[dialect] {
        "vhlo" => "optimization_barrier_v1",
        _ => "optimization_barrier",
    };

    let version = file.version;
    let outermost = Parser { version, depth: 0 }.block(&mut Reader(file.section(IR)))?;
    let mut operations = Vec::new();
    let writer = Writer { version, tables: &tables, hidden, dialect };
    writer.block(&outermost, &mut Scope::default(), &mut 0, &mut operations)?;
    let [strings, names] = tables.with_operation(&file, dialect, barrier)?;
    Some(file.write(&[strings, names, (IR, operations)]))
}

impl Writer<'_> {
    fn region(&self, blocks: &[Block<'_>], scope: &mut Scope, output: &mut Vec<u8>) -> Option<()> {
        write_number(output, blocks.len());
        if blocks.is_empty() {
            return Some(());
        }
        let outer_values = scope.values.len();
        let first_number = scope.new_count;
        blocks.iter().try_for_each(|block| self.number_values(block, scope))?;
        write_number(output, scope.new_count - first_number);

        let mut next_number = first_number;
        blocks.iter().try_for_each(|block| self.block(block, scope, &mut next_number, output))?;
        scope.values.truncate(outer_values);
        scope.new_count = first_number;
        Some(())
    }

    /// Adds a block's values to the scope, and leaves numbers between them for the barriers.
    fn number_values(&self, block: &Block<'_>, scope: &mut Scope) -> Option<()> {
        (0..block.argument_count).for_each(|_| scope.define(None));
        for operation in &block.operations {
            scope.new_count += scope.constants_of(operation)?;
            let is_constant = self.is_constant(operation)?;
            for &kind in &operation.results {
                let is_hidden = is_constant
                    && (self.hidden == Hidden::All || self.may_be_shape(kind) != Some(true));
                scope.define(is_hidden.then_some(kind));
            }
        }
        Some(())
    }

    /// `next_number` is that of the next value which the block defines.
    fn block(
        &self,
        block: &Block<'_>,
        scope: &mut Scope,
        next_number: &mut usize,
        output: &mut Vec<u8>,
    ) -> Option<()> {
        let barriers = block.operations.iter().map(|operation| scope.constants_of(operation));
        let count = block.operations.len() + barriers.sum::<Option<usize>>()?;
        let has_arguments = !block.arguments.is_empty();
        write_number(output, count << 1 | usize::from(has_arguments));
        output.extend(block.arguments);
        if has_arguments && self.version >= WITH_USE_ORDERS {
            output.push(0);
        }
        *next_number += block.argument_count;

        for operation in &block.operations {
            let mut operands = Vec::new();
            for &operand in &operation.operands {
                let Value { mut new_number, constant } = scope.values[operand];
                if let Some(kind) = constant {
                    self.barrier(new_number, kind, operation.location, output);
                    new_number = *next_number;
                    *next_number += 1;
                }
                operands.push(new_number);
            }
            self.operation(operation, &operands, scope, output)?;
            *next_number += operation.results.len();
        }
        Some(())
    }

    fn barrier(&self, operand: usize, kind: usize, location: usize, output: &mut Vec<u8>) {
        write_number(output, self.tables.operations.len());
        output.push(RESULTS | OPERANDS);
        write_number(output, location);
        write_list(output, &[kind]);
        write_list(output, &[operand]);
    }

    fn operation(
        &self,
        operation: &Operation<'_>,
        operands: &[usize],
        scope: &mut Scope,
        output: &mut Vec<u8>,
    ) -> Option<()> {
        let Operation { parts, regions, is_isolated, .. } = operation;
        write_number(output, operation.name);
        output.push(*parts);
        write_number(output, operation.location);
        output.extend(operation.attributes);
        for (part, list) in [(RESULTS, &operation.results[..]), (OPERANDS, operands)] {
            if parts & part != 0 {
                write_list(output, list);
            }
        }
        output.extend(operation.successors);
        if parts & REGIONS == 0 {
            return Some(());
        }

        write_number(output, regions.len() << 1 | usize::from(*is_isolated));
        let scope = if *is_isolated { &mut Scope::default() } else { scope };
        let mut written = Vec::new();
        regions.iter().try_for_each(|region| self.region(region, scope, &mut written))?;
        match *is_isolated && !regions.is_empty() && self.version >= REGIONS_IN_SECTIONS {
            true => write_section(output, IR, &written, 1),
            false => output.extend(written),
        }
        Some(())
    }

    fn is_constant(&self, operation: &Operation<'_>) -> Option<bool> {
        let (dialect, name) = *self.tables.operations.get(operation.name)?;
        Some(dialect == self.dialect && matches!(name.trim_end_matches("_v1"), "constant" | "iota"))
    }

    fn may_be_shape(&self, tensor: usize) -> Option<bool> {
        let tensor = self.tables.types.get(tensor)?;
        let (("vhlo", (VHLO_TENSOR, mut parts)) | ("builtin", (BUILTIN_TENSOR, mut parts))) =
            (tensor.dialect, tensor.kind()?)
        else {
            return None;
        };
        let _sizes = parts.list()?;
        let element = self.tables.types.get(parts.number()?)?;
        Some(match (element.dialect, element.kind()?) {
            ("vhlo", (kind, _)) => VHLO_SHAPES.contains(&kind),
            // The width stands above two bits that are 0 unless a sign is named.
            ("builtin", (BUILTIN_INTEGER, mut width)) => {
                [1 << 2, 32 << 2, 64 << 2].contains(&width.number()?)
            }
            (dialect, (kind, _)) => dialect == "builtin" && kind == BUILTIN_INDEX,
        })
    }
}

impl Scope {
    fn define(&mut self, constant: Option<usize>) {
        self.values.push(Value { new_number: self.new_count, constant });
        self.new_count += 1;
    }

    /// How many barriers an operation needs. It cannot use a value that is defined after it.
    fn constants_of(&self, operation: &Operation<'_>) -> Option<usize> {
        let is_constant =
            |&operand: &usize| Some(usize::from(self.values.get(operand)?.constant.is_some()));
        operation.operands.iter().map(is_constant).sum()
    }
}

fn write_list(output: &mut Vec<u8>, numbers: &[usize]) {
    write_number(output, numbers.len());
    numbers.iter().for_each(|&number| write_number(output, number));
}
