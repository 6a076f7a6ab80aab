//! Traces the call of a kernel, with its definition.

use exla_core::container::Flat;
use exla_core::internal::invalid;
use exla_core::{Container, Kernel, Result, Typespec};

use crate::Expr;
use crate::graph::Op;
use crate::ops::rebuilt;
use crate::trace::{Exprs, push_node, region, try_op, user};

/// Calls a kernel on the CPU. `definition` computes the same with ordinary operations.
///
/// The definition gives the results their types and shapes. It is also what runs on other
/// platforms and under a mesh, what a gradient goes through, and what a dump falls back to in a
/// process without the kernel. It may use its arguments only, and no hooks.
#[doc = example!(
    "static DOUBLE: Kernel = Kernel::new(\"double\", |call| {",
    "    let doubled = call.results[0].as_mut_slice::<i32>()?;",
    "    for (y, x) in doubled.iter_mut().zip(call.operands[0].as_slice::<i32>()?) {",
    "        *y = 2 * x;",
    "    }",
    "    Ok(())",
    "});",
    "call_kernel(&DOUBLE, constant([1, 2]), |x| x * 2)"
    => "[2, 4]"
)]
#[track_caller]
pub fn call_kernel<A: Container<Expr>, R: Container<Expr>>(
    kernel: &'static Kernel,
    arguments: A,
    definition: impl FnOnce(A) -> R,
) -> R {
    let mut definition = Some(definition);
    let mut define = |arguments| definition.take().expect("it is traced once")(arguments);
    let mut returned = None;
    let results = try_op("call_kernel", || {
        let given = Flat::of(&arguments);
        let mut made = Flat::of(&());
        let results = push_kernel(kernel, &given.leaves, |leaves| {
            let arguments = rebuilt(&given, leaves)?;
            made = Flat::of(returned.insert(user(|| define(arguments))));
            Ok(made.leaves.to_vec())
        })?;
        rebuilt(&made, &results)
    });
    // After a mistake, only the definition can make a container of the right structure.
    results.or(returned).unwrap_or_else(|| define(arguments))
}

/// The same for flat lists.
pub(crate) fn push_kernel(
    kernel: &'static Kernel,
    operands: &[Expr],
    definition: impl FnOnce(&[Expr]) -> Result<Vec<Expr>>,
) -> Result<Exprs> {
    kernel.register()?;
    let name = kernel.name();
    let specs = operands.iter().map(|operand| operand.checked()).collect::<Result<Vec<_>>>()?;
    let definition = region(&specs, |parameters| definition(&parameters))?;
    if !definition.captured.is_empty() {
        invalid!(
            "the definition of the kernel {name:?} uses an expression from outside it; pass that among the arguments"
        );
    }
    if let Some(hook) = definition.graph.hooks.union(&definition.graph.host_calls).next() {
        invalid!("the hook {hook:?} cannot run inside the definition of the kernel {name:?}");
    }
    let results: Vec<_> = definition.graph.result_specs().cloned().collect();
    check_updates(kernel, &specs, &results)?;
    push_node(Op::Kernel(kernel), operands, [definition], results)
}

fn check_updates(kernel: &Kernel, operands: &[Typespec], results: &[Typespec]) -> Result<()> {
    let name = kernel.name();
    let updated = kernel.updated_in_place();
    if operands.len().min(results.len()) < updated {
        invalid!(
            "the kernel {name:?} updates {updated} tensors in place, but has {} arguments and {} results",
            operands.len(),
            results.len()
        );
    }
    for index in 0..updated {
        let what = || format!("result {index} of the kernel {name:?}, which updates an argument");
        operands[index].expect(&results[index], what)?;
    }
    Ok(())
}
