//! Running an executable, with or without callbacks.

use exla_core::container::Flat;
use exla_core::internal::{
    Abort, ArgumentList, CallFrame, Execute, Handler, Prepare, ProgramInterface, ResultList,
    RunFailure, RunJob, check_count, pending, run_on_server,
};
use exla_core::server::Job;
use exla_core::{Arguments, Buffer, Error, Executable, Pending, Result, Tensor};

use crate::check::run_checked;
use crate::router::{OnFailure, Router};
use crate::{Hooks, WithHooks};

const LISTS: &str = "argument lists, one for each replica or partition";

/// An executable with the callbacks for one run, from [`WithHooks`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ExecutableWithHooks<'a> {
    executable: Executable,
    hooks: Hooks<'a>,
}

/// Runs an [`Executable`] or a [`ExecutableWithHooks`]. Each method but [`run_async`](Self::run_async) blocks
/// until the devices and every callback have finished.
pub trait Run<'a>: Runnable<'a> {
    /// Runs it. The leaves of `arguments` are the program's arguments, in order. Under a mesh they
    /// are whole values, and each result is one buffer whose shards stay on their devices.
    ///
    /// # Errors
    /// If an argument does not fit the signature, the device is reserved, or the run fails. If it
    /// fails before it starts, [`Error::into_arguments`] gives donated buffers back.
    #[inline]
    fn run(self, arguments: impl Arguments) -> Result<Vec<Buffer>> {
        let mut flat = Flat::of(&arguments);
        drop(arguments);
        let lists = std::slice::from_mut(&mut flat.leaves);
        match self.with_parts(|executable, hooks| run_lists(executable, lists, hooks)) {
            Ok(results) => Ok(results.into_vec()),
            Err(failure) => Err(failure.handing_back(flat)),
        }
    }

    /// Like [`run`](Self::run), without blocking the thread: the device's compute server runs it.
    fn run_async(self, arguments: impl Arguments) -> Pending<Vec<Buffer>>
    where
        'a: 'static,
    {
        let list = Flat::of(&arguments).leaves;
        let call: ExecutableWithHooks<'static> =
            self.with_parts(|executable, hooks| executable.with_hooks(hooks));
        pending(async move { Ok(run_on_server(call, list).await?.into_vec()) })
    }

    /// Runs with one list of arguments for each replica or partition, in the order of
    /// [`Executable::devices`], and returns one list of results for each.
    fn run_each(self, lists: impl IntoIterator<Item: Arguments>) -> Result<Vec<Vec<Buffer>>> {
        let mut lists: Vec<_> =
            lists.into_iter().map(|arguments| Flat::of(&arguments).leaves).collect();
        self.with_parts(|executable, hooks| {
            check_count(LISTS, executable.devices().len(), lists.len())?;
            let mut results = run_lists(executable, &mut lists, hooks)?.into_iter();
            let each = executable.signature().results.len();
            Ok(executable.devices().iter().map(|_| results.by_ref().take(each).collect()).collect())
        })
    }

    /// Runs the program, and then again as compiled with XLA's optimizations off. Returns the first
    /// run's results on the host. It takes and gives whole tensors, for one replica after another.
    ///
    /// Hooks are called in the first run only, and host calls in both.
    ///
    /// # Errors
    /// [`Error::Disagreement`](exla_core::Error::Disagreement) gives the first difference that rounding does not explain.
    fn run_checked(self, arguments: impl Arguments) -> Result<Vec<Tensor>> {
        self.with_parts(|executable, hooks| {
            run_checked(executable, &Flat::of(&arguments).leaves, hooks)
        })
    }
}

impl<'a> Run<'a> for &Executable {}
impl<'a> Run<'a> for ExecutableWithHooks<'a> {}

/// What [`Run`] needs of a type.
pub trait Runnable<'a>: Sized {
    /// Calls `run` with the executable and its callbacks.
    fn with_parts<T>(self, run: impl FnOnce(&Executable, Hooks<'a>) -> T) -> T;
}

impl<'a> Runnable<'a> for &Executable {
    #[inline]
    fn with_parts<T>(self, run: impl FnOnce(&Executable, Hooks<'a>) -> T) -> T {
        run(self, Hooks::new())
    }
}

impl<'a> Runnable<'a> for ExecutableWithHooks<'a> {
    fn with_parts<T>(self, run: impl FnOnce(&Executable, Hooks<'a>) -> T) -> T {
        run(&self.executable, self.hooks)
    }
}

impl<'a> WithHooks<'a> for &Executable {
    type Output = ExecutableWithHooks<'a>;

    fn with_hooks(self, hooks: Hooks<'a>) -> ExecutableWithHooks<'a> {
        ExecutableWithHooks { executable: self.clone(), hooks }
    }
}

impl<'a> WithHooks<'a> for ExecutableWithHooks<'a> {
    type Output = Self;

    fn with_hooks(self, hooks: Hooks<'a>) -> Self {
        Self { hooks: self.hooks.with_hooks(hooks), ..self }
    }
}

impl Job for ExecutableWithHooks<'static> {
    fn executable(&self) -> &Executable {
        &self.executable
    }
}

impl RunJob for ExecutableWithHooks<'static> {
    fn run_job(self: Box<Self>, arguments: ArgumentList) -> Result<ResultList> {
        Ok(run_lists(&self.executable, &mut [arguments], self.hooks)?)
    }
}

/// Runs with one list per device, and returns the results of one device after another. Or, under a
/// mesh, with one list of whole values, and returns such. The lists are emptied, unless the run fails before it starts.
#[inline]
pub fn run_lists(
    executable: &Executable,
    lists: &mut [ArgumentList],
    hooks: Hooks<'_>,
) -> Result<ResultList, RunFailure> {
    let mut lists = Consumed { lists, started: true };
    // SAFETY: `Consumed` drops the donated buffers, also in a panic.
    let outcome = unsafe { run_and_wait(executable, lists.lists, hooks) };
    if let Err(failure) = &outcome {
        lists.started = failure.started;
    }
    outcome
}

/// # Safety
/// Once the run has started, the donated buffers in `lists` are not used again.
#[inline]
unsafe fn run_and_wait(
    executable: &Executable,
    lists: &mut [ArgumentList],
    hooks: Hooks<'_>,
) -> Result<ResultList, RunFailure> {
    if executable.program().replicas() > 1 {
        check_count(LISTS, executable.devices().len(), lists.len())?;
    }
    executable.prepare(lists)?;
    if hooks.is_empty() && !executable.program().calls_host() {
        // SAFETY: the lists are prepared, and the caller vouches for the rest.
        return unsafe { executable.execute(lists, None) };
    }
    let on_failure =
        if executable.devices().len() == 1 { OnFailure::Abort } else { OnFailure::FinishRun };
    let router = Router::new(executable, hooks, on_failure)?;
    let handler = RunHandler { router: &router, lists };
    // SAFETY: as above. The handler reads lazy arguments only, which are never donated.
    let results =
        unsafe { executable.execute(lists, executable.program().calls_host().then_some(&handler)) };
    router.drain();
    match router.failure() {
        None => results,
        Some(error) => Err(RunFailure { error: error.clone(), started: true }),
    }
}

/// Tries a program on one device: no callback is called, host calls get zeros, and checks are
/// overlooked. Gives nothing if a kernel refuses the arguments.
pub fn run_without_callbacks(
    executable: &Executable,
    hooks: Hooks<'_>,
    arguments: ArgumentList,
) -> Result<Option<Vec<Tensor>>> {
    let mut lists = [arguments];
    executable.prepare(&mut lists)?;
    let router = Router::new(executable, hooks, OnFailure::Abort)?;
    router.cut_off();
    let handler = RunHandler { router: &router, lists: &lists };
    // SAFETY: the list is prepared, and is dropped after the run.
    match unsafe { executable.execute(&lists, Some(&handler)) } {
        Ok(results) => results.iter().map(Buffer::to_host).collect::<Result<_>>().map(Some),
        Err(RunFailure { error: Error::Callback { .. } | Error::Panicked { .. }, .. }) => Ok(None),
        Err(failure) => Err(failure.error),
    }
}

/// Empties the lists when it is dropped, if the run has started.
struct Consumed<'a> {
    lists: &'a mut [ArgumentList],
    started: bool,
}

impl Drop for Consumed<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.started {
            self.lists.iter_mut().for_each(ArgumentList::clear);
        }
    }
}

/// Serves a run's hooks, and its lazy arguments from these lists.
pub struct RunHandler<'a> {
    /// The callbacks.
    pub router: &'a Router<'a>,
    /// The arguments of each device.
    pub lists: &'a [ArgumentList],
}

impl Handler for RunHandler<'_> {
    fn call(&self, frame: &CallFrame<'_>) -> Result<(), Abort> {
        self.router.serve(frame, self.lists)
    }

    fn on_failed_kernel(&self, cause: &Error, _row: Option<usize>) -> bool {
        self.router.survives_failed_kernel(cause)
    }

    fn on_failed_check(&self, error: Error) -> Result<()> {
        self.router.fail(error);
        Ok(())
    }
}
