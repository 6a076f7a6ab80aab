//! What the server can execute.

use std::any::Any;

use crate::data::program::ProgramInterface;
use crate::data::{Result, invalid};
use crate::runtime::executable::{ArgumentList, Executable, Execute, Prepare, ResultList};

/// What the server can execute: an [`Executable`], alone or with its hooks.
pub trait Job: Any + Send + RunJob {
    /// The program.
    fn executable(&self) -> &Executable;
}

/// The part of a [`Job`] that only the server calls.
pub trait RunJob {
    /// Runs on one device, and waits for the results.
    fn run_job(self: Box<Self>, arguments: ArgumentList) -> Result<ResultList>;
}

impl Job for Executable {
    fn executable(&self) -> &Executable {
        self
    }
}

impl RunJob for Executable {
    fn run_job(self: Box<Self>, arguments: ArgumentList) -> Result<ResultList> {
        if self.program().calls_host() {
            invalid!(
                "the program has hooks or lazy arguments; execute `executable.with_hooks(hooks)`, even with none"
            );
        }
        let mut lists = [arguments];
        self.prepare(&mut lists)?;
        // SAFETY: the list was just prepared, and is dropped here.
        Ok(unsafe { self.execute(&lists, None) }?)
    }
}
