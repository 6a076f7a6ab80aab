//! What must hold of a compiled program. `checks/controls.rs` shows that each rule can fail.

use anyhow::{Result, bail, ensure};
use exla::Typespec;

use super::hlo::{Array, Instruction};
use super::{Compiled, Thunk, Waits};

/// A copy of fewer elements costs less than the launch of its kernel.
const LARGE: usize = 1 << 14;

/// These make no new memory.
const VIEWS: [&str; 7] =
    ["parameter", "tuple", "get-tuple-element", "bitcast", "while", "conditional", "opt-barrier"];
/// These may well give as much as they take. XLA writes the first two over their operand, and adds a
/// `copy` where it cannot.
const WORK: [&str; 4] = ["dynamic-update-slice", "scatter", "dot", "custom-call"];

impl Compiled {
    /// What any program must keep.
    pub fn check_basics(&self) -> Result<()> {
        self.check_custom_calls()?;
        self.check_exact_products()
    }

    pub fn check_custom_calls(&self) -> Result<()> {
        self.check_row_major_transfers()?;
        self.check_no_cpu_kernel()
    }

    /// The host takes every tensor for row-major.
    pub fn check_row_major_transfers(&self) -> Result<()> {
        for call in self.hlo.instructions().filter(|it| it.calls("exla_")) {
            let mut tensors = call.operands.iter().chain(&call.results);
            if let Some(tensor) = tensors.find(|tensor| !tensor.is_row_major()) {
                bail!("the transfer {} has a tensor that is not row-major: {tensor:?}", call.name);
            }
        }
        Ok(())
    }

    pub fn check_no_cpu_kernel(&self) -> Result<()> {
        match self.hlo.instructions().find(|it| it.calls("exla_kernel")) {
            Some(call) => bail!("{} calls a CPU kernel", call.name),
            None => Ok(()),
        }
    }

    pub fn check_exact_products(&self) -> Result<()> {
        for instruction in self.f32_products() {
            let is_exact = instruction.attributes.to_lowercase().contains("highest");
            ensure!(is_exact, "{} may use TF32", instruction.name);
        }
        ensure!(!self.ptx.contains("tf32"), "a kernel uses TF32");
        Ok(())
    }

    /// Such a product leaves the tensor cores idle.
    pub fn check_no_f32_product(&self) -> Result<()> {
        match self.f32_products().next() {
            Some(product) => bail!("{} multiplies in f32", product.name),
            None => Ok(()),
        }
    }

    /// The whole call is one CUDA graph. So XLA waits nowhere, and the caller waits once, at the end.
    pub fn check_call_is_one_graph(&self) -> Result<()> {
        let kinds = Vec::from_iter(self.thunks.iter().map(|it| &*it.kind));
        ensure!(kinds == ["CommandBuffer"], "a call is not one graph, but {kinds:?}");
        Ok(())
    }

    /// Those of kernels' CUDA bodies.
    pub fn own_launches(&self) -> usize {
        self.hlo.instructions().filter(|it| it.calls("__gpu$xla.gpu.ptx")).count()
    }

    /// How many kernels and copies the graph has from one launch of ours to the same in the second
    /// layer, if a layer has this many of ours.
    pub fn launches_in_layer(&self, own: usize) -> Option<usize> {
        let graph = &self.thunks.first()?.inner;
        let places = Vec::from_iter((0..graph.len()).filter(|&place| graph[place].is_own));
        Some(places.get(2 * own - 1)? - places[own - 1])
    }

    /// The results lie where the accumulator did, and nothing makes new memory of a large one of
    /// these tensors. `share` is the part of each that a step reads: less than 1 in a pool that is not full.
    pub fn check_no_copy(
        &self,
        accumulator: &[Typespec],
        others: &[Typespec],
        share: f64,
    ) -> Result<()> {
        let aliased = self.executable.memory_plan()?.aliased_bytes;
        let bytes: usize = accumulator.iter().map(Typespec::byte_size).sum();
        ensure!(
            aliased >= bytes,
            "only {aliased} of the accumulator's {bytes} bytes stay in place"
        );
        for (tensors, share) in [(accumulator, share), (others, 1.0)] {
            for spec in tensors {
                let mut remade = self.made_from(spec, share);
                if let Some((copy, _)) = remade.find(|(_, made)| is_of_type(made, spec)) {
                    bail!("{} copies {spec}", copy.name);
                }
            }
        }
        Ok(())
    }

    pub fn check_no_widened(&self, weights: &[Typespec]) -> Result<()> {
        for spec in weights {
            let mut remade = self.made_from(spec, 1.0);
            if let Some((convert, made)) = remade.find(|(_, made)| !is_of_type(made, spec)) {
                bail!("{} widens {spec} to {}", convert.name, made.element);
            }
        }
        Ok(())
    }

    /// A round of the loop fetches the input, launches one CUDA graph, and hands the output over.
    pub fn check_one_graph(&self) -> Result<()> {
        let mut round: Vec<_> =
            Thunk::the_loop(&self.thunks)?.inner.iter().map(|it| &*it.kind).collect();
        // XLA may move a counter once the output has left. Large copies have a rule of their own.
        while round.pop_if(|kind| *kind == "Copy").is_some() {}
        ensure!(
            round == ["CustomCall", "CommandBuffer", "CustomCall"],
            "a step is not one graph, but {round:?}"
        );
        Ok(())
    }

    pub fn check_waits(&self, expected: Waits) -> Result<()> {
        let found = Thunk::the_loop(&self.thunks)?.waits()?;
        ensure!(found == expected, "XLA makes {found:?}, not {expected:?}");
        Ok(())
    }

    fn f32_products(&self) -> impl Iterator<Item = &Instruction> {
        self.hlo.instructions().filter(|instruction| {
            let is_product = matches!(&*instruction.opcode, "dot" | "convolution")
                || (instruction.calls("__cublas$")
                    && !instruction.calls("__cublas$triangularSolve"))
                || instruction.calls("__cudnn$conv");
            let first = instruction.operands.first();
            is_product && first.is_some_and(|it| matches!(&*it.element, "f32" | "c64"))
        })
    }

    /// The new arrays that are made from such a tensor, and are as large as this share of it.
    fn made_from(
        &self,
        spec: &Typespec,
        share: f64,
    ) -> impl Iterator<Item = (&Instruction, &Array)> {
        let count = spec.element_count();
        let least = (count as f64 * share) as usize;
        let is_tensor = move |array: &Array| array.count() == count && is_of_type(array, spec);
        let rearranges = move |instruction: &&Instruction| {
            least >= LARGE
                && instruction.operands.iter().any(is_tensor)
                && !VIEWS.contains(&&*instruction.opcode)
                && !self.hlo.does_any(instruction, &WORK)
        };
        let makers = self.hlo.outside_fusions().filter(rearranges);
        makers
            .flat_map(|maker| maker.results.iter().map(move |made| (maker, made)))
            .filter(move |(_, made)| made.count() >= least)
    }
}

fn is_of_type(array: &Array, spec: &Typespec) -> bool {
    array.element == spec.element().to_string()
}
