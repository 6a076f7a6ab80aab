//! Derivatives: gradients in reverse mode, and forward mode in `jvp`.
//!
//! For a gradient, the forward pass is traced into the open graph as usual, and the rules then add the backward
//! pass to that same graph, as ordinary operations. So a gradient has a gradient too.

mod checkpoint;
mod control;
mod devices;
mod elementwise;
mod flow;
mod forward;
mod forward_control;
mod indexing;
mod jvp;
mod linear;
mod linearity;
mod marks;
mod reductions;
mod scan;
mod tape;

use exla_core::container::Flat;
use exla_core::internal::invalid;
use exla_core::{Container, Result};

pub use self::checkpoint::checkpoint;
pub use self::jvp::{hessian_vector_product, jacobian, jvp};
use crate::Expr;
use crate::graph::Op;
use crate::ops::{check_like, placeholders, rebuilt};
use crate::replay::{Replay, replay};
use crate::trace::{op, push, push_node, region, try_op, user};

/// The gradient of a scalar function at `at`, for every leaf of that container.
///
/// Integer leaves get zeros. At ties and kinks the result is JAX's; `pow` with an exponent of 0 is
/// flat also at a base of 0, as JAX's is for an integer exponent. An operation with no rule, such as
/// a `while_loop`, a host call or a `bitcast`, is an error that gives its line if the gradient has to
/// pass through it.
///
/// The body of a loop or a branch is computed again for its gradient, but a host call is never
/// repeated. So it is an error too if the gradient needs the answer to one that is made in there.
#[doc = example!("grad(&constant([1.0, 3.0]), |x| x.square().sum(..))" => "[2.0, 6.0]")]
#[track_caller]
pub fn grad<C: Container<Expr>>(at: &C, function: impl FnOnce(C) -> Expr) -> C {
    differentiate("grad", at, |at| (function(at), ())).2
}

/// The value of a scalar function, and its [`grad`].
#[doc = example!("value_and_grad(&constant(3.0), |x| x * x)" => "9.0 and 6.0")]
#[track_caller]
pub fn value_and_grad<C: Container<Expr>>(at: &C, function: impl FnOnce(C) -> Expr) -> (Expr, C) {
    let (value, (), gradient) = differentiate("value_and_grad", at, |at| (function(at), ()));
    (value, gradient)
}

/// Like [`value_and_grad`], for a function that also returns something that is not differentiated.
#[doc = example!(
    "value_and_grad_with_aux(&constant(3.0), |x| (x * x, x.greater(0)))"
    => "9.0 and true and 6.0"
)]
#[track_caller]
pub fn value_and_grad_with_aux<C: Container<Expr>, Aux>(
    at: &C,
    function: impl FnOnce(C) -> (Expr, Aux),
) -> (Expr, Aux, C) {
    differentiate("value_and_grad_with_aux", at, function)
}

#[track_caller]
fn differentiate<C: Container<Expr>, Aux>(
    operation: &'static str,
    at: &C,
    function: impl FnOnce(C) -> (Expr, Aux),
) -> (Expr, Aux, C) {
    let mut function = Some(function);
    let mut returned = None;
    let mut call = |at| function.take().expect("the function is traced once")(at);
    let gradient = try_op(operation, || {
        let flat = Flat::of(at);
        if !flat.leaves.iter().any(|leaf| tape::is_inexact(&leaf.spec())) {
            invalid!("there is no float to differentiate by; `convert` the integers");
        }
        let gradients = tape::gradients_of_floats(&flat.leaves, |leaves| {
            let at = rebuilt(&flat, leaves)?;
            let value = returned.insert(user(|| call(at))).0;
            let spec = value.checked()?;
            if spec.rank() > 0 || !spec.element().is_float() {
                invalid!(
                    "the function must return a float scalar, not {spec}; use `sum` or `mean`"
                );
            }
            Ok(vec![(value, Some(value.full_like(1)))])
        })?;
        rebuilt(&flat, &tape::or_zeros(&gradients, &flat.leaves)?)
    });
    let (value, aux) = returned.unwrap_or_else(|| call(placeholders(at)));
    (value, aux, gradient.unwrap_or_else(|| placeholders(at)))
}

/// Applies `forward`, whose gradient `backward` then gives: it takes the arguments, the results and
/// the gradients of the results, and returns the gradients of the arguments.
///
/// Whatever a gradient must reach has to be among the `arguments`, not captured by the closures.
#[doc = example!(
    "let rounded = |x: Expr| custom_gradient(x, Expr::round, |_, _, gradient| gradient);",
    "value_and_grad(&constant(2.3), rounded)"
    => "2.0 and 1.0"
)]
#[track_caller]
pub fn custom_gradient<A: Container<Expr>, R: Container<Expr>>(
    arguments: A,
    forward: impl FnOnce(A) -> R,
    backward: impl FnOnce(A, R, R) -> A,
) -> R {
    let mut forward = Some(forward);
    let mut returned = None;
    let mut call = |arguments| forward.take().expect("the function is traced once")(arguments);
    let results = try_op("custom_gradient", || {
        let given = Flat::of(&arguments);
        let specs = given.map(|leaf| leaf.spec());
        let mut made = Flat::of(&());
        // Traced apart and then copied in, to learn what it captures.
        let function = region(&specs.leaves, |leaves| {
            let arguments = rebuilt(&given, &leaves)?;
            made = Flat::of(returned.insert(user(|| call(arguments))));
            Ok(made.leaves.to_vec())
        })?;
        let inputs = [&given.leaves[..], &function.captured].concat();
        let results = replay(&function.graph, &inputs, Replay::Faithful)?;
        let result_specs: Vec<_> = function.graph.result_specs().cloned().collect();
        let rule = region(&[&specs.leaves[..], &result_specs, &result_specs].concat(), |leaves| {
            let (at, rest) = leaves.split_at(given.leaves.len());
            let (results, gradients) = rest.split_at(results.len());
            let at = rebuilt(&given, at)?;
            let results = rebuilt(&made, results)?;
            let gradients = rebuilt(&made, gradients)?;
            let flat = Flat::of(&user(|| backward(at, results, gradients)));
            check_like("the custom gradient", &specs, &flat, &arguments)
                .map(|()| flat.leaves.into_vec())
        })?;
        let op = Op::Custom { arguments: given.leaves.len(), has_rule: true };
        rebuilt(&made, &push_node(op, &[results, inputs].concat(), [rule], result_specs)?)
    });
    results.or(returned).unwrap_or_else(|| call(arguments))
}

/// Combines two containers of one structure, leaf by leaf: `zip_leaves(&params, &grads, |p, g| p - 0.1 * g)`.
#[doc = example!(
    "let weights = (constant(1.0), constant([2.0, 3.0]));",
    "zip_leaves(&weights, &weights, |a, b| a - 0.1 * b)"
    => "0.9 and [1.8, 2.7]"
)]
#[track_caller]
pub fn zip_leaves<C: Container<Expr>>(
    a: &C,
    b: &C,
    mut combine: impl FnMut(Expr, Expr) -> Expr,
) -> C {
    let combined = try_op("zip_leaves", || -> Result<C> {
        let ours = Flat::of(a);
        let theirs = Flat::of(b);
        check_like("the second container", &ours.map(|leaf| leaf.spec()), &theirs, a)?;
        let pairs = ours.leaves.iter().zip(theirs.leaves);
        let leaves: Vec<_> = user(|| pairs.map(|(&a, b)| combine(a, b)).collect());
        rebuilt(&ours, &leaves)
    });
    combined.unwrap_or_else(|| placeholders(a))
}

impl Expr {
    /// The same value, as a constant to every gradient.
    #[doc = example!("grad(&constant(3.0), |x| x * x.stop_gradient())" => "3.0")]
    #[track_caller]
    pub fn stop_gradient(self) -> Self {
        op("stop_gradient", || push(Op::StopGradient, &[self], self.checked()?))
    }
}
