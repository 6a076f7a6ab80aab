//! Turns a Rust closure into a program, with no client and no plugin.

use exla_core::container::Flat;
use exla_core::internal::{ArgumentParts, Origin};
use exla_core::{Arguments, Container, Delivery, Platform, Program, Result};

use crate::function::{Function, UnusedArguments, parameters_for};
use crate::topology::Topology;
use crate::{Expr, Returned};

/// No client says how many there are, and the text of a collective operation lists them all.
const MOST_DEVICES: usize = 1 << 16;

/// Traces functions to StableHLO without loading a plugin: to read the text, to test it, or to
/// compile it elsewhere. To run a function here, use [`jit`](crate::Tracing::jit).
///
/// ```
/// # use exla_defn::internal::examples::*;
/// let slope = |x: Expr| grad(&x, |x| x.sin().sum(..));
/// let program = Tracer::new().trace(slope, Typespec::of::<f32>([3]))?;
/// assert!(program.to_string().contains("stablehlo.cosine"));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Tracer {
    topology: Topology,
}

impl Default for Tracer {
    fn default() -> Self {
        let topology = Topology {
            replicas: 1,
            processes: 1,
            mesh: Vec::new(),
            platform: Platform::Cpu,
            uses_kernels: true,
            reader: Default::default(),
        };
        Self { topology }
    }
}

impl Tracer {
    /// Traces for one CPU device. The programs run on any other too.
    pub fn new() -> Self {
        Self::default()
    }

    /// Chooses the forms of operations as a client of this platform does.
    pub fn platform(self, platform: Platform) -> Self {
        Self { topology: Topology { platform, ..self.topology } }
    }

    /// As [`Jit::replicas`](crate::Jit::replicas).
    pub fn replicas(self, replicas: usize) -> Self {
        Self { topology: Topology { replicas, ..self.topology } }
    }

    /// As [`Jit::mesh`](crate::Jit::mesh).
    pub fn mesh(self, axes: impl IntoIterator<Item = (impl Into<String>, usize)>) -> Self {
        Self { topology: self.topology.with_mesh(axes) }
    }

    /// Traces a function for these arguments or typespecs, which may be wrapped in `Donate` or
    /// `Lazy`. The program takes and gives flat lists of leaves, and keeps all its hooks.
    ///
    /// # Errors
    /// [`Error::Trace`](exla_core::Error::Trace) gives the line of a mistake in the function.
    #[track_caller]
    pub fn trace<In: Container<Expr>, Out: Returned>(
        &self,
        function: impl FnOnce(In) -> Out,
        arguments: impl Arguments<With<Expr> = In>,
    ) -> Result<Program> {
        let origin = Origin::caller("trace");
        self.topology.check(MOST_DEVICES, "a tracer's")?;
        let flat = Flat::of(&arguments);
        let mut parameters = parameters_for(&arguments);
        for (parameter, leaf) in parameters.iter_mut().zip(&flat.leaves) {
            parameter.donatable = leaf.is_donated();
            if leaf.is_lazy() && !leaf.is_donated() && self.topology.mesh.is_empty() {
                parameter.delivery = Delivery::Lazy;
            }
        }
        let (traced, _) =
            Function::trace(origin, &self.topology, parameters, &flat.structure, function)?;
        Ok(traced.emit(&traced.hook_names, UnusedArguments::Dropped)?.program)
    }
}
