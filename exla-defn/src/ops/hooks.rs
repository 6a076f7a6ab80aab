//! Calls from the running program to Rust closures.

use std::sync::Arc;

use exla_core::container::{Flat, Flatten};
use exla_core::{Container, Typespec};
use exla_hooks::{Callback, HookOutcome, WithHooks};

use super::control::rebuilt;
use crate::Expr;
use crate::graph::Op;
use crate::trace::{self, push_node, try_op};

/// Shows a container to the callback of this name when the program gets here, and returns it.
///
/// Hooks fire in program order, also if nothing uses their value. One that has no callback, and no
/// default, is compiled out.
#[track_caller]
pub fn hook<C: Flatten<Expr>>(name: &str, payload: C) -> C {
    try_op("hook", || {
        let flat = Flat::of(&payload);
        push_node(Op::Hook(Arc::new((name.into(), flat.structure))), &flat.leaves, [], [])
    });
    payload
}

/// Like [`hook`], with a default callback for this name. Of several, the last one traced counts.
#[track_caller]
pub fn hook_with<C: Flatten<Expr>, M, R: HookOutcome>(
    name: &str,
    payload: C,
    default: impl Callback<M, R> + 'static,
) -> C {
    try_op("hook", || {
        // Added outside the trace's borrow, because that may drop an earlier closure of the user's.
        let defaults =
            trace::with(|trace| Ok(std::mem::take(&mut trace.defaults)))?.with_hook(name, default);
        trace::with(|trace| Ok(std::mem::replace(&mut trace.defaults, defaults)))
    });
    hook(name, payload)
}

/// Shows a container to the callback of this name, which answers with tensors like `results`. The
/// callback comes from `with_host_call`. A host call is never compiled out, and has no gradient.
#[track_caller]
pub fn host_call<T: Container<Typespec>>(
    name: &str,
    payload: impl Flatten<Expr>,
    results: T,
) -> T::With<Expr> {
    let answer = try_op("host_call", || {
        let (flat, results) = (Flat::of(&payload), Flat::of(&results));
        let op = Op::HostCall(Arc::new((name.into(), flat.structure)));
        rebuilt(&results, &push_node(op, &flat.leaves, [], results.leaves.clone())?)
    });
    answer.unwrap_or_else(|| results.map_leaves(|_| Expr::PLACEHOLDER))
}

impl Expr {
    /// [`hook`] for one tensor: `let loss = loss.hook("loss");`.
    #[track_caller]
    pub fn hook(self, name: &str) -> Self {
        hook(name, self)
    }

    /// [`hook_with`] for one tensor.
    #[track_caller]
    pub fn hook_with<M, R: HookOutcome>(
        self,
        name: &str,
        default: impl Callback<M, R> + 'static,
    ) -> Self {
        hook_with(name, self, default)
    }

    /// This value, with a hook on the gradient that flows back through what is returned.
    #[track_caller]
    pub fn hook_gradient(self, name: &str) -> Self {
        crate::custom_gradient(self, |x| x, |_, _, gradient: Self| gradient.hook(name))
    }
}
