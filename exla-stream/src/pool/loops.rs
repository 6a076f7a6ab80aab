//! The compiled loops of a pool, one for each width of batch. A step takes the narrowest that has
//! room, so a pool that is mostly idle does not pay for all its slots.

use exla_core::{MemoryPlan, Result, Typespec};
use exla_hooks::Hooks;

use super::source::PoolSource;
use crate::StreamSignature;
use crate::sites::CompiledLoop;

pub(crate) struct Loops {
    /// The hooks that they hold, sorted.
    pub hooks: Vec<String>,
    /// From the narrowest to the one with a row for every slot.
    by_width: Vec<MappedLoop>,
}

pub(super) struct MappedLoop {
    pub rows: usize,
    pub compiled: CompiledLoop,
    /// For all rows. The first input is their slots.
    pub signature: StreamSignature,
    /// Its outputs, and then the status of any checks.
    pub handed_over: Vec<Typespec>,
}

impl Loops {
    pub(super) fn compile(
        source: &dyn PoolSource,
        slots: usize,
        hooks: Vec<String>,
    ) -> Result<Self> {
        let powers = (0..).map(|exponent| 1 << exponent).take_while(|&rows| rows < slots);
        let mut by_width = Vec::new();
        for rows in powers.chain([slots]) {
            let executable = source.mapped_loop(slots, rows, &hooks)?;
            let signature = StreamSignature::of_loop(executable.program())?;
            let handed_over = signature.handed_over(executable.program(), &[rows]);
            by_width.push(MappedLoop {
                rows,
                compiled: CompiledLoop::new(executable),
                signature,
                handed_over,
            });
        }
        Ok(Self { hooks, by_width })
    }

    /// The narrowest loop for this many streams.
    #[inline]
    pub(super) fn for_streams(&self, count: usize) -> &MappedLoop {
        let exponent = count.next_power_of_two().ilog2() as usize;
        &self.by_width[exponent.min(self.by_width.len() - 1)]
    }

    pub(super) fn have_hooks_for(&self, callbacks: &Hooks<'_>) -> bool {
        callbacks
            .names()
            .all(|name| self.hooks.binary_search_by(|known| known.as_str().cmp(name)).is_ok())
    }

    pub(super) fn memory_plan(&self) -> Result<MemoryPlan> {
        let plans = self.by_width.iter().map(|one| one.compiled.executable.memory_plan());
        let plans = plans.collect::<Result<Vec<_>>>()?;
        let needs = |plan: &MemoryPlan| {
            (plan.scratch_bytes + plan.result_bytes).saturating_sub(plan.aliased_bytes)
        };
        Ok(plans.into_iter().max_by_key(needs).expect("there is a loop for all slots"))
    }
}
