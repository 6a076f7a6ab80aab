//! Kernels: operations with a body of their own for a device, and a definition for everything else.

pub(crate) mod builtin;
mod vmap;

use std::collections::BTreeMap;
use std::fmt;

use exla_core::internal::{KernelBodies, check_count, invalid};
use exla_core::{CpuBody, CudaBody, Platform, Result, Typespec};
use parking_lot::Mutex;

pub use self::vmap::{Vmap, VmapCall};
use crate::Expr;
use crate::graph::{KernelUse, Op};
use crate::trace::{Exprs, push_node, region, try_op, user};

static REGISTERED: Mutex<BTreeMap<&str, &Kernel>> = Mutex::new(BTreeMap::new());

/// Computes a kernel's results from its operands and its attributes, with ordinary operations.
pub type Definition = fn(&[Expr], &[i64]) -> Result<Vec<Expr>>;

/// A pure function under a name, with all that is known of it. Keep it in a `static`.
///
/// XLA may reorder its calls, merge equal ones, and drop those that are unused. An error or a panic
/// in a body fails that run alone. Dumps and caches refer to it by its name, so a kernel that takes
/// or gives something else needs a new one.
pub struct Kernel {
    pub(crate) bodies: KernelBodies,
    pub(crate) definition: Definition,
    pub(crate) vmap: Vmap,
}

impl Kernel {
    /// Names that begin with `exla.` are reserved.
    ///
    /// The definition gives the results their types and shapes, and refuses operands that do not
    /// fit. It is what a gradient goes through, and what runs under a mesh, on a platform without a
    /// body, and from a dump in a process without the kernel. It may use no hooks.
    pub const fn new(name: &'static str, definition: Definition) -> Self {
        let bodies =
            KernelBodies { name, in_place: 0, may_refuse_values: true, cpu: None, cuda: None };
        Self { bodies, definition, vmap: Vmap::EachRow }
    }

    /// Gives it a body for the CPU.
    pub const fn cpu(mut self, body: CpuBody) -> Self {
        self.bodies.cpu = Some(body);
        self
    }

    /// Gives it a body for NVIDIA's GPUs.
    pub const fn cuda(mut self, body: CudaBody) -> Self {
        self.bodies.cuda = Some(body);
        self
    }

    /// Makes the first `count` results updates of the first `count` operands. An operand is then
    /// copied only if something else still needs its old values.
    pub const fn in_place(mut self, count: usize) -> Self {
        self.bodies.in_place = count;
        self
    }

    /// Says what becomes of a call under [`vmap`](crate::vmap()) and in a pool.
    pub const fn vmap(mut self, rule: Vmap) -> Self {
        self.bodies.may_refuse_values = matches!(rule, Vmap::EachRow);
        self.vmap = rule;
        self
    }

    /// Its name.
    pub fn name(&self) -> &'static str {
        self.bodies.name
    }

    /// Makes programs that are compiled or loaded from now on use this kernel's bodies. Tracing a
    /// call does this, so only a process that loads dumps has to.
    ///
    /// # Errors
    /// If another kernel has this name.
    pub fn register(&'static self) -> Result<()> {
        self.bodies.register()?;
        REGISTERED.lock().insert(self.name(), self);
        Ok(())
    }

    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        let built_in = builtin::ALL.iter().find(|kernel| kernel.name() == name);
        built_in.copied().or_else(|| REGISTERED.lock().get(name).copied())
    }

    /// Calls it in a trace. The attributes are numbers that are fixed in the program, and that the
    /// definition and the bodies all get.
    #[doc = example!(
        "static TIMES: Kernel = Kernel::new(\"times\", |x, by| Ok(vec![x[0] * by[0]])).cpu(|call| {",
        "    let products = call.results[0].as_mut_slice::<i64>()?;",
        "    for (y, x) in products.iter_mut().zip(call.operands[0].as_slice::<i64>()?) {",
        "        *y = x * call.attributes[0];",
        "    }",
        "    Ok(())",
        "});",
        "let [tripled] = TIMES.call(&[constant([1i64, 2])], &[3]);",
        "tripled"
        => "[3, 6]"
    )]
    #[track_caller]
    pub fn call<const N: usize>(&'static self, operands: &[Expr], attributes: &[i64]) -> [Expr; N] {
        let results = try_op("a kernel's call", || {
            let define = |operands: &[Expr]| user(|| (self.definition)(operands, attributes));
            let results = self.push_as_defined(operands, attributes, define)?;
            check_count(&format!("results of the kernel {:?}", self.name()), N, results.len())?;
            Ok(std::array::from_fn(|index| results[index]))
        });
        results.unwrap_or([Expr::PLACEHOLDER; N])
    }

    /// Like [`call`](Self::call), inside one of our operations.
    pub(crate) fn push(&'static self, operands: &[Expr], attributes: &[i64]) -> Result<Exprs> {
        self.push_as_defined(operands, attributes, |operands| {
            (self.definition)(operands, attributes)
        })
    }

    pub(crate) fn has_body_for(&self, platform: Platform) -> bool {
        match platform {
            Platform::Cpu => self.bodies.cpu.is_some(),
            Platform::Cuda => self.bodies.cuda.is_some(),
            _ => false,
        }
    }

    pub(crate) fn push_as_defined(
        &'static self,
        operands: &[Expr],
        attributes: &[i64],
        define: impl FnOnce(&[Expr]) -> Result<Vec<Expr>>,
    ) -> Result<Exprs> {
        self.register()?;
        let name = self.name();
        let specs = operands.iter().map(|operand| operand.checked()).collect::<Result<Vec<_>>>()?;
        let definition = region(&specs, |parameters| define(&parameters))?;
        if !definition.captured.is_empty() {
            invalid!(
                "the definition of the kernel {name:?} uses an expression from outside it; pass that among the operands"
            );
        }
        if let Some(hook) = definition.graph.hooks.union(&definition.graph.host_calls).next() {
            invalid!("the hook {hook:?} cannot run inside the definition of the kernel {name:?}");
        }
        let results: Vec<_> = definition.graph.result_specs().cloned().collect();
        self.check_updates(&specs, &results)?;
        let used = KernelUse { kernel: self, attributes: attributes.into() };
        push_node(Op::Kernel(used.into()), operands, [definition], results)
    }

    fn check_updates(&self, operands: &[Typespec], results: &[Typespec]) -> Result<()> {
        let name = self.name();
        let updated = self.bodies.in_place;
        if operands.len().min(results.len()) < updated {
            invalid!(
                "the kernel {name:?} updates {updated} tensors in place, but has {} operands and {} results",
                operands.len(),
                results.len()
            );
        }
        for index in 0..updated {
            let what =
                || format!("result {index} of the kernel {name:?}, which updates an operand");
            operands[index].expect(&results[index], what)?;
        }
        Ok(())
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Kernel").field(&self.name()).finish()
    }
}
