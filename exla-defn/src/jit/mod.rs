//! `jit`: traces a closure for each signature that it is called with, and runs what that compiles to.

mod call;
mod call_async;
mod check_example;
mod executables;
mod exported;
mod lowered;
mod pool;
mod pooled;
mod recent;
mod spread;
mod step;
mod tracing;
mod update;

use std::fmt;
use std::sync::Arc;

use exla_core::container::{Flat, Structure};
use exla_core::internal::{ArgumentData, ArgumentParts, Origin, ProgramReader};
use exla_core::{Argument, Arguments, Buffer, Client, Container, Delivery, Parameter, Result};
use exla_hooks::{Hooks, WithHooks};
use exla_stream::internal::UpdateInSlot;

pub use self::call::JitCall;
pub use self::call_async::{CompiledCall, compile_call};
pub use self::check_example::check_example;
use self::executables::Executables;
pub use self::lowered::Lowered;
use self::recent::Recent;
pub use self::tracing::Tracing;
use crate::Expr;
use crate::function::{Function, parameters_for};
use crate::topology::Topology;

/// Signatures whose traces one `Jit` keeps. The least recently used goes first.
const SIGNATURES: usize = 64;
/// How many sizes of pool one trace keeps its updates for.
const POOL_SIZES: usize = 4;

/// Which arguments the running program fetches when it needs them, instead of having them all on
/// the device first. A buffer that is on the device already is never fetched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum LazyTransfers {
    /// None.
    Never,
    /// Those inside [`Lazy`](exla_core::Lazy).
    #[default]
    OptIn,
    /// All.
    Always,
}

/// A function that compiles itself for the arguments that it gets. Any number of threads may call it.
///
/// It is traced again when a type, shape, axis name, list length, map key or kept field differs,
/// or an argument is donated or lazy that was not.
#[must_use]
pub struct Jit<'f, In, Out> {
    client: Client,
    function: Box<dyn Fn(In) -> Result<Out> + Send + Sync + 'f>,
    origin: Origin,
    lazy: LazyTransfers,
    topology: Topology,
    defaults: Hooks<'static>,
    traces: Recent<Arc<Specialization>>,
}

/// The function as traced for one signature.
struct Specialization {
    input: Structure,
    output: Structure,
    executables: Executables,
    /// The same function, as it updates a stream of a pool.
    in_slots: Recent<(UpdateInSlot, Arc<Executables>)>,
}

impl<In: Container<Expr>, Out: Container<Expr>> Jit<'_, In, Out> {
    /// Chooses which arguments are lazy.
    pub fn lazy_transfers(self, lazy: LazyTransfers) -> Self {
        Self { lazy, traces: Recent::new(SIGNATURES), ..self }
    }

    /// Runs this many copies at once, each on its own device. Call it with [`call_each`](Self::call_each).
    pub fn replicas(self, replicas: usize) -> Self {
        Self {
            topology: Topology { replicas, ..self.topology },
            traces: Recent::new(SIGNATURES),
            ..self
        }
    }

    /// Spreads one computation over a grid of devices with named axes, which [`Expr::shard`]
    /// refers to. [`call`](Self::call) then takes and gives sharded buffers.
    pub fn mesh(self, axes: impl IntoIterator<Item = (impl Into<String>, usize)>) -> Self {
        Self { topology: self.topology.with_mesh(axes), traces: Recent::new(SIGNATURES), ..self }
    }

    /// Gives hooks and host calls default callbacks, which serve every call that brings none.
    pub fn defaults(self, hooks: Hooks<'static>) -> Self {
        Self { defaults: self.defaults.with_hooks(hooks), traces: Recent::new(SIGNATURES), ..self }
    }

    /// Runs the function, and blocks until it and its callbacks have finished. The results stay on
    /// the device.
    ///
    /// # Errors
    /// [`Error::Trace`](exla_core::Error::Trace) gives the line of a mistake in the function. After a failure before the
    /// program starts, [`into_arguments`](exla_core::Error::into_arguments) gives donated buffers back.
    #[inline]
    pub fn call(&self, arguments: impl Arguments<With<Expr> = In>) -> Result<Out::With<Buffer>> {
        self.with_hooks(Hooks::new()).call(arguments)
    }

    /// Runs with one set of arguments for each replica, and returns one set of results for each.
    pub fn call_each(
        &self,
        arguments: impl IntoIterator<Item: Arguments<With<Expr> = In>>,
    ) -> Result<Vec<Out::With<Buffer>>> {
        self.with_hooks(Hooks::new()).call_each(arguments)
    }

    /// Traces the function for these arguments or typespecs, without compiling it.
    pub fn lower(&self, arguments: impl Arguments<With<Expr> = In>) -> Result<Lowered> {
        self.with_hooks(Hooks::new()).lower(arguments)
    }

    /// `flat` is `arguments`, flattened.
    #[inline]
    fn specialization(
        &self,
        arguments: &impl Arguments,
        flat: &Flat<Argument>,
    ) -> Result<Arc<Specialization>> {
        let is_as_traced = |(parameter, leaf): (&Parameter, &Argument)| {
            parameter.spec == *leaf.spec()
                && parameter.donatable == leaf.is_donated()
                && parameter.delivery == self.delivery(leaf)
        };
        let fits = |traced: &Arc<Specialization>| {
            let parameters = &traced.executables.function.parameters;
            parameters.len() == flat.leaves.len()
                && parameters.iter().zip(&flat.leaves).all(is_as_traced)
                && traced.input == flat.structure
        };
        self.traces.find_or_make(fits, || self.trace(arguments, flat).map(Arc::new))
    }

    #[inline]
    fn delivery(&self, leaf: &Argument) -> Delivery {
        let is_wanted = match self.lazy {
            LazyTransfers::Never => false,
            LazyTransfers::OptIn => leaf.is_lazy(),
            LazyTransfers::Always => true,
        };
        if !is_wanted || leaf.is_donated() || !self.topology.mesh.is_empty() {
            return Delivery::Operand;
        }
        match leaf.data() {
            ArgumentData::Device(buffer) if buffer.is_on(self.client.device()) => Delivery::Operand,
            _ => Delivery::Lazy,
        }
    }

    #[cold]
    fn trace(&self, arguments: &impl Arguments, flat: &Flat<Argument>) -> Result<Specialization> {
        self.topology.check(self.client.devices().len(), "the client's")?;
        let mut parameters = parameters_for(arguments);
        for (parameter, leaf) in parameters.iter_mut().zip(&flat.leaves) {
            parameter.donatable = leaf.is_donated();
            parameter.delivery = self.delivery(leaf);
        }
        let input = flat.structure.clone();
        let (function, output) =
            Function::trace(self.origin, &self.topology, parameters, &input, &self.function)?;
        let executables = Executables::new(function, self.defaults.clone());
        Ok(Specialization { input, output, executables, in_slots: Recent::new(POOL_SIZES) })
    }
}

/// One of the client's devices.
fn topology_of(client: &Client) -> Topology {
    Topology {
        replicas: 1,
        processes: client.processes().count(),
        mesh: Vec::new(),
        platform: client.platform(),
        uses_kernels: client.uses_kernels(),
        reader: ProgramReader(Some(client.clone())),
    }
}

impl<In, Out> fmt::Debug for Jit<'_, In, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Jit from {}", self.origin.at)
    }
}
