//! Runs the bodies of kernels in place of their definitions.
//!
//! A program holds each kernel as an ordinary function, its *definition*, marked with the kernel's
//! name. So it runs anywhere. Where a body for the device is registered under that name, the
//! compiler is given a custom call in place of that function's body.

mod convolution;
mod cuda;
mod invoke;
mod rehearsal;
mod substitute;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;

pub use exla_cuda::{CudaCall, CudaEmulator, CudaLaunch};
pub use exla_kernels::Threads;
use parking_lot::Mutex;

pub(crate) use self::invoke::KernelRun;
pub(crate) use self::substitute::Substitutions;
use crate::data::{BoxError, Result, TensorView, TensorViewMut, Typespec, invalid};

const RESERVED_PREFIX: &str = "exla.";

static REGISTERED: LazyLock<Mutex<BTreeMap<&str, &KernelBodies>>> = LazyLock::new(|| {
    let built_in = inventory::iter::<BuiltIn>.into_iter();
    Mutex::new(built_in.map(|BuiltIn(bodies)| (bodies.name, *bodies)).collect())
});

/// Computes a kernel's results on the CPU.
pub type CpuBody = fn(KernelCall<'_, '_>) -> Result<(), BoxError>;

/// Chooses what a GPU launches for one call of a kernel. With nothing, the definition runs.
pub type CudaBody = fn(&KernelSignature<'_>) -> Option<CudaCall>;

/// The part of a kernel that running it needs. The rest is for tracing.
pub struct KernelBodies {
    /// What programs know it by.
    pub name: &'static str,
    /// How many of the first results are updates of the first operands.
    pub in_place: usize,
    /// Whether it may fail, or take long, over the values that it is given.
    pub may_refuse_values: bool,
    /// For the CPU.
    pub cpu: Option<CpuBody>,
    /// For NVIDIA's GPUs.
    pub cuda: Option<CudaBody>,
}

/// Registers a kernel from the start of the process, so that dumps and exports find it.
pub struct BuiltIn(pub &'static KernelBodies);

inventory::collect!(BuiltIn);

/// What a kernel's body works on, on the CPU. The tensors lie in the running program's own memory.
#[non_exhaustive]
pub struct KernelCall<'call, 'memory> {
    /// The operands, without those that are updated in place.
    pub operands: &'call [TensorView<'memory>],
    /// Those that update an operand in place start with its values. The others hold anything, and
    /// must be written in full.
    pub results: &'call mut [TensorViewMut<'memory>],
    /// The numbers that were fixed when the call was traced.
    pub attributes: &'call [i64],
    /// The client's threads, to share the work among.
    pub threads: Threads,
}

/// All that is known of a kernel's call when its program is compiled.
#[derive(Debug)]
#[non_exhaustive]
pub struct KernelSignature<'a> {
    /// All of them, also those that are updated in place.
    pub operands: &'a [Typespec],
    /// As the definition gives them.
    pub results: &'a [Typespec],
    /// The numbers that were fixed when the call was traced.
    pub attributes: &'a [i64],
}

impl KernelBodies {
    /// Makes programs that are compiled or loaded from now on use these bodies.
    pub fn register(&'static self) -> Result<()> {
        let name = self.name;
        let mut registered = REGISTERED.lock();
        if name.starts_with(RESERVED_PREFIX) && !registered.contains_key(name) {
            invalid!("the kernel name {name:?} is reserved, as it begins with {RESERVED_PREFIX:?}");
        }
        if !std::ptr::eq(*registered.entry(name).or_insert(self), self) {
            invalid!("another kernel has the name {name:?}; keep each kernel in one `static`");
        }
        Ok(())
    }

    fn named(name: &str) -> Option<&'static Self> {
        REGISTERED.lock().get(name).copied()
    }
}

impl fmt::Debug for KernelCall<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let operands: Vec<_> = self.operands.iter().map(|operand| operand.spec()).collect();
        let results: Vec<_> = self.results.iter().map(TensorViewMut::spec).collect();
        write!(f, "KernelCall {operands:?} -> {results:?}")
    }
}
