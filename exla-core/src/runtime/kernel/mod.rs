//! Kernels: pure Rust functions that a program calls on the CPU.
//!
//! A program holds each kernel as an ordinary function, its *definition*, marked with the kernel's
//! name. So it runs anywhere. Where a kernel of that name is registered and the device is a CPU,
//! the compiler is given a custom call in place of that function's body.

mod blocks;
pub mod builtin;
mod invoke;
mod layers;
mod substitute;

use std::collections::BTreeMap;
use std::fmt;

pub use exla_kernels::Threads;
use parking_lot::Mutex;

pub(crate) use self::invoke::KernelRun;
pub(crate) use self::substitute::{for_program, substituted};
use crate::data::{BoxError, Result, TensorView, TensorViewMut, invalid};

const RESERVED_PREFIX: &str = "exla.";

static REGISTERED: Mutex<BTreeMap<&'static str, &'static Kernel>> = Mutex::new(BTreeMap::new());

/// A pure function that a program calls on the CPU, under a name. Keep it in a `static`.
///
/// XLA may reorder its calls, merge equal ones, and drop those that are unused. An error or a panic
/// fails that run alone. Dumps and caches refer to it by its name, so a kernel that takes or gives
/// something else needs a new one.
pub struct Kernel {
    name: &'static str,
    function: fn(KernelCall<'_, '_>) -> Result<(), BoxError>,
    in_place: usize,
}

/// What a [`Kernel`] works on. The tensors lie in the running program's own memory.
#[non_exhaustive]
pub struct KernelCall<'call, 'memory> {
    /// The leaves of the arguments, without those that are updated in place.
    pub operands: &'call [TensorView<'memory>],
    /// The leaves of the results. Those that update an argument in place start with its values.
    /// The others hold anything, and must be written in full.
    pub results: &'call mut [TensorViewMut<'memory>],
    /// The client's threads, to share the work among.
    pub threads: Threads,
}

impl Kernel {
    /// Names a function. Names that begin with `exla.` are reserved.
    pub const fn new(
        name: &'static str,
        function: fn(KernelCall<'_, '_>) -> Result<(), BoxError>,
    ) -> Self {
        Self { name, function, in_place: 0 }
    }

    /// Makes the first `count` results updates of the first `count` arguments. An argument is then
    /// copied only if something else still needs its old values.
    pub const fn in_place(self, count: usize) -> Self {
        Self { in_place: count, ..self }
    }

    /// Its name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// How many arguments it updates in place.
    pub fn updated_in_place(&self) -> usize {
        self.in_place
    }

    /// Makes programs that are compiled or loaded from now on use this kernel, in place of its
    /// definition. Tracing a call does this, so only a process that loads dumps has to.
    ///
    /// # Errors
    /// If another kernel has this name.
    pub fn register(&'static self) -> Result<()> {
        let name = self.name;
        let holder = match builtin::named(name) {
            Some(builtin) => builtin,
            None if name.starts_with(RESERVED_PREFIX) => {
                invalid!(
                    "the kernel name {name:?} is reserved, as it begins with {RESERVED_PREFIX:?}"
                )
            }
            None => *REGISTERED.lock().entry(name).or_insert(self),
        };
        if !std::ptr::eq(holder, self) {
            invalid!("another kernel has the name {name:?}; keep each kernel in one `static`");
        }
        Ok(())
    }

    /// Whether it is one of those that come with exla.
    pub fn is_built_in(&self) -> bool {
        self.name.starts_with(RESERVED_PREFIX)
    }

    fn named(name: &str) -> Option<&'static Self> {
        builtin::named(name).or_else(|| REGISTERED.lock().get(name).copied())
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Kernel").field(&self.name).finish()
    }
}

impl fmt::Debug for KernelCall<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let operands: Vec<_> = self.operands.iter().map(|operand| operand.spec()).collect();
        let results: Vec<_> = self.results.iter().map(TensorViewMut::spec).collect();
        write!(f, "KernelCall {operands:?} -> {results:?}")
    }
}
