//! A step with its loop, from which streams are opened.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use exla_core::container::{Flat, Structure};
use exla_core::internal::ensure_may_wait;
use exla_core::{Arguments, Buffer, Client, Container, Executable, Program, Result, Tensor};
use exla_hooks::Hooks;

use crate::exported::step_of_loop;
use crate::lone::LoneStream;
use crate::pool::source::PoolSource;
use crate::wrap::compile_loop;
use crate::{Pool, PoolOptions, Stream, StreamOptions, StreamSignature};

/// A step `(input, accumulator, constants) -> (output, next accumulator)`, ready to be opened any
/// number of times. Its streams share one compiled loop, give outputs `O` and end with an `A`.
pub struct Step<O = Vec<Tensor>, A = Vec<Buffer>> {
    pub(crate) source: Arc<dyn LoopSource>,
    pub(crate) structures: Arc<Structures>,
    pub(crate) options: StreamOptions,
    types: PhantomData<fn() -> (O, A)>,
}

/// Where a step's loop comes from. A traced step has one for each set of hooks.
pub trait LoopSource: Send + Sync {
    /// Gives the compiled loop for a set of callbacks, and adds the default ones to that set.
    fn executable(&self, hooks: &mut Hooks<'static>) -> Result<Executable>;

    /// The step as a pool needs it, if it can be mapped over rows.
    fn for_pool(self: Arc<Self>) -> Option<Arc<dyn PoolSource>>;

    /// Whether a pool whose batch cannot be made lets its streams take turns, and does not fail.
    fn runs_without_a_batch(&self) -> bool {
        false
    }
}

/// The containers of a traced step. An exported one has flat lists, and any container fits those.
#[derive(Default)]
pub struct Structures {
    /// Of what is sent.
    pub input: Option<Structure>,
    /// Of what is received.
    pub output: Structure,
    /// Of the state.
    pub accumulator: Option<Structure>,
    /// Of the constants.
    pub constants: Option<Structure>,
}

/// A step whose loop is compiled when it is opened.
pub fn step_from_source<O, A>(source: Arc<dyn LoopSource>, structures: Structures) -> Step<O, A> {
    Step {
        source,
        structures: Arc::new(structures),
        options: StreamOptions::new(),
        types: PhantomData,
    }
}

/// The step as a pool needs it, if it can be mapped over rows.
pub fn pool_source<O, A>(step: &Step<O, A>) -> Option<Arc<dyn PoolSource>> {
    step.source.clone().for_pool()
}

impl Step {
    /// Compiles the loop around a step that was exported as StableHLO text.
    ///
    /// Its arguments are `inputs` inputs, then the state, then the constants. Its results are
    /// `outputs` outputs, then the next state.
    pub fn compile(client: &Client, step: &Program, inputs: usize, outputs: usize) -> Result<Self> {
        step_of_loop(Some(client), compile_loop(client, step, inputs, outputs)?)
    }

    /// Takes a loop that [`Step::executable`] gave, perhaps by way of a dump or a store. A pool of
    /// it compiles its own loops, and no cache keeps those.
    pub fn from_executable(executable: Executable) -> Result<Self> {
        step_of_loop(None, executable)
    }
}

impl<O: Container<Tensor>, A: Container<Buffer>> Step<O, A> {
    /// The same step, whose streams get these options and callbacks.
    #[must_use]
    pub fn with_options(&self, options: StreamOptions) -> Self {
        Self { options, ..self.clone() }
    }

    /// Opens a stream. Pass `()` where there are no constants.
    ///
    /// Buffers among the constants are shared, not copied. A buffer in the accumulator is taken
    /// over if nobody else holds it, and left as it is otherwise.
    pub fn open(
        &self,
        accumulator: impl Arguments,
        constants: impl Arguments,
    ) -> Result<Stream<O, A>> {
        ensure_may_wait("open a stream")?;
        let mut options = self.options.clone();
        let executable = self.source.executable(&mut options.hooks)?;
        let flat_accumulator = Flat::of(&accumulator);
        let flat_constants = Flat::of(&constants);
        // The containers hold clones of the buffers, which would keep those from being donated.
        drop((accumulator, constants));
        let structures = self.structures.clone();
        LoneStream::open(executable, structures, flat_accumulator, flat_constants, options)
            .map(Stream::new)
    }

    /// Makes a pool, whose streams share these constants and are stepped together.
    ///
    /// It compiles a loop for each power of two below the number of slots, and one for all of them.
    /// An exported step is traced for that. If it cannot be, its streams take turns, with a warning.
    pub fn pool(&self, constants: impl Arguments, options: PoolOptions) -> Result<Pool<O, A>> {
        Pool::new(self, Flat::of(&constants), options)
    }

    /// The compiled loop, to dump or publish. Its signature is `(state, constants) -> state`. A
    /// traced step keeps the hooks that have a default or a callback in `hooks`.
    pub fn executable(&self, mut hooks: Hooks<'static>) -> Result<Executable> {
        self.source.executable(&mut hooks)
    }

    /// The leaves of one input and of one output.
    pub fn signature(&self) -> Result<StreamSignature> {
        StreamSignature::of_loop(self.executable(Hooks::new())?.program())
    }
}

impl<O, A> Clone for Step<O, A> {
    fn clone(&self) -> Self {
        Self {
            source: self.source.clone(),
            structures: self.structures.clone(),
            options: self.options.clone(),
            types: PhantomData,
        }
    }
}

impl<O, A> fmt::Debug for Step<O, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Step").finish_non_exhaustive()
    }
}
