//! Changes a program's HLO so that XLA compiles it right. Every program comes this way, traced or
//! exported, as text or as bytecode.
//!
//! Each change keeps the meaning, whether or not the fault would have struck. After a new one,
//! raise [`REVISION`].

mod arithmetic;
mod constants;
mod in_place;
mod indexing;
mod layouts;
mod loops;
mod products;
mod reductions;
mod refusals;
mod scalars;
mod shardings;
mod simplify;

pub(crate) use self::constants::reveal_constants;
pub(crate) use self::in_place::{after_passes, may_write_in_place};
use crate::data::Result;
use crate::data::hlo::Module;

/// It is part of every cache's key, so that none hands out code from before a repair.
pub(crate) const REVISION: u32 = 3;

/// What a program is about to be compiled for.
pub(crate) struct Destination {
    pub replicas: usize,
    pub partitions: usize,
    pub is_cuda: bool,
    /// A GPU rounds the factors of an `f32` product, unless the product forbids it.
    pub must_forbid_tf32: bool,
    /// CPU plugins after PJRT 0.81 hand long reductions to a library that skips NaN.
    pub reductions_skip_nan: bool,
}

/// Repairs a program as the plugin has read it.
pub(crate) fn before_passes(module: &mut Module, destination: &Destination) -> Result<()> {
    refusals::check(module, destination)?;
    layouts::make_interface_row_major(module);
    shardings::drop_repeated(module);
    module.edit(scalars::give_an_axis);
    module.edit(simplify::exactly);
    module.edit(arithmetic::keep_tuple_from_folding);
    loops::hide_conditions(module);
    reductions::keep_nan_among_devices(module);
    if destination.reductions_skip_nan {
        reductions::keep_nan_in_reducers(module);
    }

    if destination.is_cuda {
        module.edit(products::double_a_lone_row);
    }

    module.edit(|editor, instruction| match &*instruction.opcode {
        "atan2" => arithmetic::atan2(editor, instruction),
        "power" => arithmetic::integer_power(editor, instruction),
        "count-leading-zeros" => arithmetic::hide_operand(editor, instruction),
        "dynamic-slice" | "dynamic-update-slice" => indexing::clamp_starts(editor, instruction),
        "scatter" => indexing::give_scatter_an_index(editor, instruction),
        "custom-call" => layouts::in_custom_call(editor, instruction),
        "dot" | "convolution" => products::repair(editor, instruction, destination),
        _ => None,
    });
    Ok(())
}
