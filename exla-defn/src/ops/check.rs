//! Conditions that a program checks as it runs.

use exla_core::ElementType;
use exla_core::internal::invalid;

use crate::Expr;
use crate::graph::Op;
use crate::trace::{self, push_node, try_op};

/// Fails the call, or this stream alone, with [`Error::Check`](exla_core::Error::Check) unless
/// every element of a `pred` is true. The error has this message and your line.
///
/// A program's checks travel in one more result, so they cost no call to the host. It runs to its
/// end, or to that of the step, and only a `while_loop` that has a check in it stops early.
///
/// ```
/// # use exla_defn::internal::examples::*;
/// # let client = Client::cpu()?;
/// let root = client.jit(|x: Expr| {
///     check(x.greater_equal(0), "a root needs a number that is not negative");
///     x.sqrt()
/// });
/// assert_eq!(root.call(4f32)?.to_host()?.scalar::<f32>()?, 2.0);
/// assert!(root.call(-4f32).unwrap_err().to_string().ends_with("not negative"));
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn check(condition: Expr, message: &str) {
    try_op("check", || {
        let spec = condition.checked()?;
        if spec.element() != ElementType::Pred {
            invalid!("the condition must be a pred, not {spec}");
        }
        if trace::with(|trace| Ok(trace.is_scalar_only()))? {
            invalid!("it cannot stand in a reducer or a comparator");
        }
        let holds = if spec.rank() == 0 { condition } else { condition.all(..) };
        push_node(Op::Check(message.into()), &[holds], [], [])
    });
}
