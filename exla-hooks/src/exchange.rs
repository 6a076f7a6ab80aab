//! Moves the tensors of one call to the host: its operands out of the program, and its results in.

use exla_core::internal::{
    ArgumentList, ArgumentParts, CallFrame, Copier, DeviceAccess, Execute, Storage, invalid,
    run_callback,
};
use exla_core::{Error, Executable, Result, Tensor, TensorView, Typespec};

/// What goes back into the program. A hook has none, and would pay for moving room for inline tensors.
pub(crate) type Answer = Vec<Tensor>;

pub(crate) struct Exchange<'a> {
    /// Which of the executable's devices calls.
    pub device_index: usize,
    pub frame: &'a CallFrame<'a>,
    pub copier: &'a Copier,
}

impl<'a> Exchange<'a> {
    /// Gives nothing if the plugin does not say which of several devices calls.
    #[inline]
    pub fn new(executable: &'a Executable, frame: &'a CallFrame<'a>) -> Option<Self> {
        let device_index = executable.calling_device(frame)?;
        Some(Self { device_index, frame, copier: executable.devices()[device_index].copier() })
    }

    /// Whether the program waits for tensors from the host.
    #[inline]
    pub fn needs_answer(&self) -> bool {
        self.frame.results().next().is_some()
    }

    #[inline]
    pub fn show_operands<T>(
        &self,
        specs: &[Typespec],
        reader: impl FnOnce(&[TensorView<'_>]) -> Result<T>,
    ) -> Result<T> {
        self.copier.read(self.frame, specs, reader)
    }

    pub fn copy_operands(&self, specs: &[Typespec]) -> Result<Vec<Tensor>> {
        self.copier.copy_from(self.frame, 0, specs)
    }

    #[inline]
    pub fn write_results(&self, tensors: &[Tensor]) -> Result<()> {
        self.copier.write(self.frame, tensors.iter().map(Storage::of))
    }

    /// Checks what a callback returned, and brings it to the host. `what` names the callback in errors.
    pub fn checked(&self, answer: &ArgumentList, what: &dyn Fn() -> String) -> Result<Answer> {
        if answer.is_empty() {
            invalid!("{} got no answer; its callback must come from `with_host_call`", what());
        }
        let expected = self.frame.results().count();
        if answer.len() != expected {
            let what = format!("results of {}", what());
            return Err(Error::Count { what, expected, found: answer.len() });
        }
        let mut tensors = Answer::new();
        for (index, (result, leaf)) in self.frame.results().zip(answer).enumerate() {
            let what = || format!("result {index} of {}", what());
            result.spec().expect(leaf.spec(), what)?;
            // The device still waits for us. Inside a callback, reading a buffer from a GPU fails,
            // where it would otherwise hang.
            let fetched = run_callback(what, || Ok(leaf.fetch(&what)))?;
            tensors.push(fetched?);
        }
        Ok(tensors)
    }

    pub fn answer_zeros(&self) -> Result<()> {
        self.write_results(&self.zeros()?)
    }

    pub fn zeros(&self) -> Result<Answer> {
        self.frame.results().map(|result| Tensor::zeros(result.spec())).collect()
    }
}
