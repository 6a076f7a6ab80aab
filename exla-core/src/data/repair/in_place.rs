//! Mends fusions that the CPU plugins would let write over what they still have to read. XLA's
//! passes bring these about by themselves, so no change before them could rule them out.

use std::collections::{HashMap, HashSet};

use crate::data::hlo::{Computation, Id, Instruction, Module};

/// The operands, in a fused computation, that must not come from a parameter that is written over.
struct Conflict {
    parameter: Instruction,
    /// Each is an instruction, and a position among its operands.
    uses: HashSet<(Id, usize)>,
    /// The number of the parameter that will hold a copy.
    number_of_copy: i64,
}

type Values<'a> = HashMap<Id, &'a Instruction>;

/// Whether the program, as the plugin has read it, could come to have such a fusion.
pub(crate) fn may_write_in_place(module: &Module) -> bool {
    module.instructions().any(|it| matches!(&*it.opcode, "dynamic-update-slice" | "scatter"))
}

/// Gives those uses a copy of the parameter. Says whether there were any.
pub(crate) fn after_passes(module: &mut Module) -> bool {
    let computations = module.by_id();
    let mut conflicts = HashMap::new();
    for fusion in module.instructions().filter(|it| it.opcode == "fusion") {
        let fused = computations[&fusion.called[0]];
        let found = conflicts_in(fused, fusion.operands.len());
        conflicts.extend((!found.is_empty()).then_some((fused.id, found)));
    }
    if conflicts.is_empty() {
        return false;
    }

    let mut copies = HashMap::new();
    module.edit(|editor, instruction| {
        for conflict in conflicts.get(&editor.computation).into_iter().flatten() {
            let id = instruction.id;
            for (position, operand) in instruction.operands.iter_mut().enumerate() {
                if !conflict.uses.contains(&(id, position)) {
                    continue;
                }
                let key = (editor.computation, conflict.number_of_copy);
                let copy = *copies.entry(key).or_insert_with(|| {
                    let mut second = conflict.parameter.clone();
                    second.parameter_number = conflict.number_of_copy;
                    editor.add(second)
                });
                let is_view = *operand != conflict.parameter.id;
                *operand = if is_view {
                    editor.plain("bitcast", &[copy], editor.shape(*operand))
                } else {
                    copy
                };
            }
        }
        for conflict in conflicts.get(instruction.called.first()?).into_iter().flatten() {
            let original = instruction.operands[conflict.parameter.parameter_number as usize];
            let copy = editor.elementwise("copy", &[original]);
            instruction.operands.push(copy);
        }
        None
    });
    put_written_operands_first(module, |fused| conflicts.contains_key(&fused));
    // It lacks the new instructions, and the compiler makes another.
    module.schedule = None;
    true
}

/// The code for a scatter takes the first operands of its fusion for the tensors that it writes.
fn put_written_operands_first(module: &mut Module, is_mended: impl Fn(Id) -> bool) {
    let mut orders = HashMap::new();
    for fused in module.computations.iter().filter(|it| is_mended(it.id)) {
        let values = fused.by_id();
        let writer = source_of(&values, fused.root_id);
        if writer.opcode != "scatter" {
            continue;
        }
        let written = written_by(writer).iter().map(|&operand| source_of(&values, operand));
        let parameters = written.chain(&fused.instructions).filter(|it| it.opcode == "parameter");
        let mut seen = HashSet::new();
        let numbers = parameters.map(|it| it.parameter_number).filter(|&it| seen.insert(it));
        orders.insert(fused.id, Vec::from_iter(numbers));
    }

    module.edit(|editor, instruction| {
        if instruction.opcode == "parameter" {
            let mut order = orders.get(&editor.computation)?.iter();
            let number = instruction.parameter_number;
            instruction.parameter_number = order.position(|&old| old == number)? as i64;
        } else {
            let order = orders.get(instruction.called.first()?)?;
            instruction.operands =
                order.iter().map(|&old| instruction.operands[old as usize]).collect();
        }
        None
    });
}

fn written_by(writer: &Instruction) -> &[Id] {
    match &*writer.opcode {
        "dynamic-update-slice" => &writer.operands[..1],
        "scatter" => &writer.operands[..writer.operands.len() / 2],
        _ => &[],
    }
}

fn conflicts_in(fused: &Computation, parameters: usize) -> Vec<Conflict> {
    let values = fused.by_id();
    let writer = source_of(&values, fused.root_id);
    let mut conflicts = Vec::new();
    let mut add = |parameter: &Instruction, uses: HashSet<_>| {
        if parameter.opcode == "parameter" && !uses.is_empty() {
            let number_of_copy = (parameters + conflicts.len()) as i64;
            conflicts.push(Conflict { parameter: parameter.clone(), uses, number_of_copy });
        }
    };
    let written = written_by(writer);
    for (position, &operand) in written.iter().enumerate() {
        let source = source_of(&values, operand);
        // XLA copies a tensor once, however many results of a scatter are made of it.
        if written[..position].iter().any(|&earlier| source_of(&values, earlier).id == source.id) {
            add(source, HashSet::from([(writer.id, position)]));
        } else {
            add(source, reads_of(source, writer, written.len(), fused, &values));
        }
    }
    conflicts
}

/// XLA checks that an update does not read other parts of what it writes over, unless a reshape
/// lies between.
fn reads_of(
    source: &Instruction,
    writer: &Instruction,
    written: usize,
    fused: &Computation,
    values: &Values<'_>,
) -> HashSet<(Id, usize)> {
    let mut reads = HashSet::new();
    for reader in fused.instructions.iter().filter(|it| it.opcode != "bitcast") {
        // An update of the very block that was read is common, and XLA has checked it.
        if reader.opcode == "dynamic-slice" && reader.operands[0] == writer.operands[0] {
            continue;
        }
        let first = if reader.id == writer.id { written } else { 0 };
        for (position, &operand) in reader.operands.iter().enumerate().skip(first) {
            if source_of(values, operand).id == source.id {
                reads.insert((reader.id, position));
            }
        }
    }
    reads
}

/// The instruction that has the memory of which this one may be a view.
fn source_of<'a>(values: &Values<'a>, id: Id) -> &'a Instruction {
    let mut value = values[&id];
    while value.opcode == "bitcast" {
        value = values[&value.operands[0]];
    }
    value
}
