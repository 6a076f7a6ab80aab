//! A step with its loop, from which streams are opened.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use exla_core::container::{Flat, Structure};
use exla_core::program::Parameter;
use exla_core::{
    Arguments, Buffer, Client, Container, Error, Executable, Program, Result, Tensor, Typespec,
};
use exla_hooks::Hooks;

use crate::resident::Resident;
use crate::{Stream, StreamOptions, wrap_step};

/// A step `(input, accumulator, constants) -> (output, next accumulator)`, ready to be opened any
/// number of times. Its streams share one compiled loop, give outputs `O` and end with an `A`.
pub struct Step<O = Vec<Tensor>, A = Vec<Buffer>> {
    source: Arc<dyn LoopSource>,
    structures: Arc<Structures>,
    types: PhantomData<fn() -> (O, A)>,
}

/// Gives the compiled loop for a set of callbacks, and adds the default ones to that set.
#[doc(hidden)]
pub trait LoopSource: Send + Sync {
    fn executable(&self, hooks: &mut Hooks<'static>) -> Result<Executable>;
}

impl LoopSource for Executable {
    fn executable(&self, _: &mut Hooks<'static>) -> Result<Executable> {
        Ok(self.clone())
    }
}

/// The containers of a traced step. An exported one has flat lists, and any container fits those.
#[doc(hidden)]
#[derive(Default)]
pub struct Structures {
    pub input: Option<Structure>,
    pub output: Structure,
    pub accumulator: Option<Structure>,
    pub constants: Option<Structure>,
}

impl Step {
    /// Compiles the loop around a step that was exported as StableHLO text.
    ///
    /// Its arguments are `inputs` inputs, then the state, then the constants. Its results are
    /// `outputs` outputs, then the next state.
    pub fn compile(client: &Client, step: &Program, inputs: usize, outputs: usize) -> Result<Self> {
        Self::from_executable(client.compile(&wrap_step(step, inputs, outputs)?)?)
    }

    /// Takes a loop that [`Step::executable`] gave, perhaps by way of a dump or a store.
    pub fn from_executable(executable: Executable) -> Result<Self> {
        feeds(&executable)?;
        Ok(Self::from_source(Arc::new(executable), Structures::default()))
    }
}

impl<O: Container<Tensor>, A: Container<Buffer>> Step<O, A> {
    #[doc(hidden)]
    pub fn from_source(source: Arc<dyn LoopSource>, structures: Structures) -> Self {
        Self { source, structures: Arc::new(structures), types: PhantomData }
    }

    /// Opens a stream with the default options. Pass `()` where there are no constants.
    ///
    /// Buffers among the constants are shared, not copied. A buffer in the accumulator is taken
    /// over if nobody else holds it, and left as it is otherwise.
    pub fn open(
        &self,
        accumulator: impl Arguments,
        constants: impl Arguments,
    ) -> Result<Stream<O, A>> {
        self.open_with(accumulator, constants, StreamOptions::new())
    }

    /// Opens a stream with options and callbacks.
    pub fn open_with(
        &self,
        accumulator: impl Arguments,
        constants: impl Arguments,
        mut options: StreamOptions,
    ) -> Result<Stream<O, A>> {
        exla_core::sync::ensure_may_wait("open a stream")?;
        let executable = self.source.executable(&mut options.hooks)?;
        let flat = (Flat::of(&accumulator), Flat::of(&constants));
        drop((accumulator, constants));
        Resident::open(executable, self.structures.clone(), flat.0, flat.1, options)
            .map(Stream::new)
    }

    /// The compiled loop, to dump or publish. Its signature is `(state, constants) -> state`. A
    /// traced step keeps the hooks that have a default or a callback in `hooks`.
    pub fn executable(&self, mut hooks: Hooks<'static>) -> Result<Executable> {
        self.source.executable(&mut hooks)
    }

    /// The leaves of one input.
    pub fn inputs(&self) -> Result<Vec<Parameter>> {
        Ok(feeds(&self.executable(Hooks::new())?)?.0.into())
    }

    /// The leaves of one output.
    pub fn outputs(&self) -> Result<Vec<Typespec>> {
        Ok(feeds(&self.executable(Hooks::new())?)?.1.into())
    }
}

/// The inputs and outputs that a loop's flag table records.
pub(crate) fn feeds(executable: &Executable) -> Result<(&[Parameter], &[Typespec])> {
    executable.program().flags().stream_feeds().ok_or_else(|| {
        Error::Program("this executable is no stream's loop; make one with `exla compile --stream` or `Step::executable`".into())
    })
}

impl<O, A> Clone for Step<O, A> {
    fn clone(&self) -> Self {
        Self {
            source: self.source.clone(),
            structures: self.structures.clone(),
            types: PhantomData,
        }
    }
}

impl<O, A> fmt::Debug for Step<O, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Step").finish_non_exhaustive()
    }
}
