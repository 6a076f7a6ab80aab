//! Takes out the barriers that hid a program's constants while the plugin read it.

use std::collections::HashMap;

use crate::data::hlo::Module;

/// A barrier of the program's own stands behind one of ours, and stays.
pub(crate) fn reveal_constants(module: &mut Module) {
    let mut ours = HashMap::new();
    for computation in &module.computations {
        let values = computation.by_id();
        for barrier in computation.instructions.iter().filter(|it| it.opcode == "opt-barrier") {
            // The plugin writes a constant of equal elements as a broadcast.
            let mut source = values[&barrier.operands[0]];
            while matches!(&*source.opcode, "broadcast" | "reshape" | "convert") {
                source = values[&source.operands[0]];
            }
            if matches!(&*source.opcode, "constant" | "iota") {
                ours.insert((computation.id, barrier.id), barrier.operands[0]);
            }
        }
    }
    module.edit(|editor, barrier| ours.get(&(editor.computation, barrier.id)).copied());
}
