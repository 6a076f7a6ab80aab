//! The executables of one traced function: one for each set of hooks that it is run with.

use std::sync::Arc;

use exla_core::internal::{Evictable, footprint};
use exla_core::{Client, Executable, Result};
use exla_hooks::internal::HooksInternals;
use exla_hooks::{Hooks, WithHooks};

use super::recent::Recent;
use crate::function::{Emitted, Function, UnusedArguments};

/// How many sets of hooks, beside the default one, keep their executables at hand.
const HOOK_SETS: usize = 8;

pub(super) struct Executables {
    pub function: Function,
    /// The callbacks for a run that brings none.
    defaults: Hooks<'static>,
    for_defaults: Evictable<Executable>,
    /// By the sorted names of the hooks that have callbacks.
    for_other_hooks: Recent<(Arc<[String]>, Evictable<Executable>)>,
}

impl Executables {
    /// `defaults` override those that the function itself gave.
    pub fn new(function: Function, defaults: Hooks<'static>) -> Self {
        let defaults = function.default_hooks.clone().with_hooks(defaults);
        Self {
            defaults: defaults.only(&function.hook_names),
            function,
            for_defaults: Evictable::default(),
            for_other_hooks: Recent::new(HOOK_SETS),
        }
    }

    /// All the callbacks for one run: those that it brings, and the defaults for the other hooks.
    #[inline]
    pub fn callbacks<'a>(&self, brought: Hooks<'a>) -> Result<Hooks<'a>> {
        if self.defaults.is_empty() && brought.is_empty() {
            return Ok(brought);
        }
        brought.check_names(&self.function.hook_names)?;
        let defaults: Hooks<'a> = self.defaults.clone();
        Ok(defaults.with_hooks(brought))
    }

    /// The program that has the hooks of these callbacks.
    pub fn emit(&self, callbacks: &Hooks<'_>, unused: UnusedArguments) -> Result<Emitted> {
        let active_hooks: Vec<_> = callbacks.names().map(String::from).collect();
        self.function.emit(&active_hooks, unused)
    }

    /// The executable of a plain call with these callbacks.
    #[inline]
    pub fn for_call(&self, client: &Client, callbacks: &Hooks<'_>) -> Result<Executable> {
        self.get(callbacks, || {
            client.compile(&self.emit(callbacks, UnusedArguments::Dropped)?.program)
        })
    }

    /// The executable for these callbacks, from `compile` if it is not at hand.
    #[inline]
    pub fn get(
        &self,
        callbacks: &Hooks<'_>,
        compile: impl FnOnce() -> Result<Executable>,
    ) -> Result<Executable> {
        if self.are_defaults(callbacks) {
            return get_or_compile(&self.for_defaults, compile);
        }
        get_or_compile(&self.place_for(callbacks)?, compile)
    }

    /// The executable for these callbacks, if it needs no compile.
    pub fn at_hand(&self, callbacks: &Hooks<'_>) -> Option<Executable> {
        if self.are_defaults(callbacks) {
            return self.for_defaults.get();
        }
        self.place_for(callbacks).ok()?.get()
    }

    #[inline]
    fn are_defaults(&self, callbacks: &Hooks<'_>) -> bool {
        callbacks.names().eq(self.defaults.names())
    }

    fn place_for(&self, callbacks: &Hooks<'_>) -> Result<Evictable<Executable>> {
        let (_, place) = self.for_other_hooks.find_or_make(
            |(names, _)| callbacks.names().eq(names.iter()),
            || Ok((callbacks.names().map(String::from).collect(), Evictable::default())),
        )?;
        Ok(place)
    }
}

/// Threads that get here together all call `compile`, and the client's cache then compiles once.
#[inline]
fn get_or_compile(
    place: &Evictable<Executable>,
    compile: impl FnOnce() -> Result<Executable>,
) -> Result<Executable> {
    if let Some(executable) = place.get() {
        return Ok(executable);
    }
    let executable = compile()?;
    place.set(executable.clone(), footprint(&executable));
    Ok(executable)
}
