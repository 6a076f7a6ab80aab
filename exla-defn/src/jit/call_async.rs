//! Calls of a `Jit` that do not block, and the same preparation for those who run it themselves.

use std::sync::Arc;

use exla_core::container::{Flat, Structure};
use exla_core::internal::{pending, run_on_server, unblock};
use exla_core::{Arguments, Buffer, Client, Container, Executable, Pending, Result};
use exla_hooks::{Hooks, WithHooks};

use super::{Jit, JitCall, Specialization};
use crate::Expr;

impl<In: Container<Expr>, Out: Container<Expr>> Jit<'_, In, Out> {
    /// Like [`call`](Self::call), without blocking the thread: the device's compute server runs it.
    ///
    /// A new signature is traced here and now. It is compiled on a thread of its own.
    pub fn call_async(
        &self,
        arguments: impl Arguments<With<Expr> = In>,
    ) -> Pending<Out::With<Buffer>>
    where
        Out::With<Buffer>: 'static,
    {
        self.with_hooks(Hooks::new()).call_async(arguments)
    }
}

impl<In: Container<Expr>, Out: Container<Expr>> JitCall<'_, 'static, In, Out> {
    /// As [`Jit::call_async`]. The callbacks may outlive the caller, and so can borrow nothing.
    pub fn call_async(
        self,
        arguments: impl Arguments<With<Expr> = In>,
    ) -> Pending<Out::With<Buffer>>
    where
        Out::With<Buffer>: 'static,
    {
        let Self { jit, hooks } = self;
        let flat = Flat::of(&arguments);
        let traced = jit.specialization(&arguments, &flat);
        let client = jit.client.clone();
        pending(async move {
            let traced = traced?;
            let callbacks = traced.executables.callbacks(hooks)?;
            let executable = executable_for(client, traced.clone(), callbacks.clone()).await?;
            let results = run_on_server(executable.with_hooks(callbacks), flat.leaves).await?;
            traced.output.rebuild(results)
        })
    }
}

async fn executable_for(
    client: Client,
    traced: Arc<Specialization>,
    callbacks: Hooks<'static>,
) -> Result<Executable> {
    match traced.executables.at_hand(&callbacks) {
        Some(executable) => Ok(executable),
        None => unblock(move || traced.executables.for_call(&client, &callbacks)).await,
    }
}

/// A traced function, compiled for one signature.
pub struct CompiledCall {
    /// Takes and gives flat lists.
    pub executable: Executable,
    /// Those that were brought, and the defaults.
    pub callbacks: Hooks<'static>,
    /// The container of the results.
    pub output: Structure,
}

/// Does all that a call would do before its run.
pub fn compile_call<In: Container<Expr>, Out: Container<Expr>>(
    jit: &Jit<'_, In, Out>,
    arguments: &impl Arguments,
    hooks: Hooks<'static>,
) -> Result<CompiledCall> {
    let traced = jit.specialization(arguments, &Flat::of(arguments))?;
    let callbacks = traced.executables.callbacks(hooks)?;
    let executable = traced.executables.for_call(&jit.client, &callbacks)?;
    Ok(CompiledCall { executable, callbacks, output: traced.output.clone() })
}
