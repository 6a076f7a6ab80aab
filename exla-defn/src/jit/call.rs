//! One call of a `Jit`, with the callbacks that it brings.

use std::fmt;

use exla_core::container::Flat;
use exla_core::internal::{ArgumentList, ResultList, RunFailure, check_count, invalid};
use exla_core::{Arguments, Buffer, Container, Executable, Result};
use exla_hooks::internal::run_lists;
use exla_hooks::{Hooks, Run, WithHooks};

use super::{Jit, Lowered, Specialization};
use crate::Expr;
use crate::function::UnusedArguments;

/// A [`Jit`] with the callbacks for one call, from [`WithHooks`].
#[must_use]
pub struct JitCall<'j, 'a, In, Out> {
    pub(super) jit: &'j Jit<'j, In, Out>,
    pub(super) hooks: Hooks<'a>,
}

impl<'a, In: Container<Expr>, Out: Container<Expr>> JitCall<'_, 'a, In, Out> {
    /// As [`Jit::call`].
    #[inline]
    pub fn call(self, arguments: impl Arguments<With<Expr> = In>) -> Result<Out::With<Buffer>> {
        let mut flat = Flat::of(&arguments);
        let traced = self.jit.specialization(&arguments, &flat);
        drop(arguments);
        let traced = match traced {
            Ok(traced) => traced,
            Err(error) => return Err(RunFailure::from(error).handing_back(flat)),
        };
        match self.run_list(&traced, &mut flat.leaves) {
            Ok(results) => traced.output.rebuild(results),
            Err(failure) => Err(failure.handing_back(flat)),
        }
    }

    /// As [`Jit::call_each`].
    pub fn call_each(
        self,
        arguments: impl IntoIterator<Item: Arguments<With<Expr> = In>>,
    ) -> Result<Vec<Out::With<Buffer>>> {
        let arguments: Vec<_> = arguments.into_iter().collect();
        let flats: Vec<_> = arguments.iter().map(Flat::of).collect();
        check_count(
            "sets of arguments, one for each replica",
            self.jit.topology.replicas.max(1),
            flats.len(),
        )?;
        if flats.iter().any(|flat| flat.structure != flats[0].structure) {
            invalid!(
                "the replicas' arguments differ in list lengths, map keys, options or kept fields"
            );
        }
        let traced = self.jit.specialization(&arguments[0], &flats[0])?;
        drop(arguments);
        let lists = flats.into_iter().map(|flat| ArgumentList::into_vec(flat.leaves));
        let (executable, callbacks) = self.compiled(&traced)?;
        let results = executable.with_hooks(callbacks).run_each(lists)?;
        results.into_iter().map(|results| traced.output.rebuild(results)).collect()
    }

    /// As [`Jit::lower`]. The program keeps the hooks that have a default or a callback here.
    pub fn lower(self, arguments: impl Arguments<With<Expr> = In>) -> Result<Lowered> {
        let traced = self.jit.specialization(&arguments, &Flat::of(&arguments))?;
        let callbacks = traced.executables.callbacks(self.hooks)?;
        let emitted = traced.executables.emit(&callbacks, UnusedArguments::Dropped)?;
        Ok(Lowered { client: self.jit.client.clone(), emitted })
    }

    #[inline]
    fn run_list(
        self,
        traced: &Specialization,
        list: &mut ArgumentList,
    ) -> Result<ResultList, RunFailure> {
        let (executable, callbacks) = self.compiled(traced)?;
        run_lists(&executable, std::slice::from_mut(list), callbacks)
    }

    /// The executable for this call, and all of its callbacks.
    #[inline]
    pub(super) fn compiled(self, traced: &Specialization) -> Result<(Executable, Hooks<'a>)> {
        let callbacks = traced.executables.callbacks(self.hooks)?;
        Ok((traced.executables.for_call(&self.jit.client, &callbacks)?, callbacks))
    }
}

impl<'a, 'j, 'f: 'j, In, Out> WithHooks<'a> for &'j Jit<'f, In, Out> {
    type Output = JitCall<'j, 'a, In, Out>;

    #[inline]
    fn with_hooks(self, hooks: Hooks<'a>) -> Self::Output {
        JitCall { jit: self, hooks }
    }
}

impl<'a, In, Out> WithHooks<'a> for JitCall<'_, 'a, In, Out> {
    type Output = Self;

    fn with_hooks(self, hooks: Hooks<'a>) -> Self {
        Self { hooks: self.hooks.with_hooks(hooks), ..self }
    }
}

impl<In, Out> fmt::Debug for JitCall<'_, '_, In, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} with {:?}", self.jit, self.hooks)
    }
}
