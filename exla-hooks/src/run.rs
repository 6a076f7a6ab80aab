//! Running an executable, with or without callbacks.

use exla_core::container::Flat;
use exla_core::ffi::{Abort, CallFrame, Handler};
use exla_core::program::Delivery;
use exla_core::server::Job;
use exla_core::{
    ArgumentList, Arguments, Buffer, Error, Executable, Result, ResultList, Tensor, invalid,
};

use crate::{Hooks, OnFailure, Router, WithHooks};

/// An executable with the callbacks for one run, from [`WithHooks`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Call<'a> {
    executable: Executable,
    hooks: Hooks<'a>,
}

/// Runs an [`Executable`] or a [`Call`]. Each method blocks until the devices and every callback
/// have finished.
pub trait Run<'a>: Sized {
    #[doc(hidden)]
    fn with_parts<T>(self, run: impl FnOnce(&Executable, Hooks<'a>) -> T) -> T;

    /// Runs on one device. The leaves of `arguments` are the program's arguments, in order.
    ///
    /// # Errors
    /// If an argument does not fit the signature, the device is reserved, or the run fails.
    #[inline]
    fn run(self, arguments: impl Arguments) -> Result<Vec<Buffer>> {
        let mut lists = [Flat::of(&arguments).leaves];
        drop(arguments);
        self.with_parts(|executable, hooks| run_lists(executable, &mut lists, hooks))
            .map(ResultList::into_vec)
    }

    /// Runs with one list of arguments for each replica or partition, in the order of
    /// [`Executable::devices`], and returns one list of results for each.
    fn run_each(self, lists: impl IntoIterator<Item: Arguments>) -> Result<Vec<Vec<Buffer>>> {
        let mut lists: Vec<_> =
            lists.into_iter().map(|arguments| Flat::of(&arguments).leaves).collect();
        self.with_parts(|executable, hooks| {
            let mut results = run_lists(executable, &mut lists, hooks)?.into_iter();
            let each = executable.signature().results.len();
            Ok(executable.devices().iter().map(|_| results.by_ref().take(each).collect()).collect())
        })
    }

    /// Splits whole tensors among the partitions, runs, and joins the results on the host.
    fn run_sharded(self, arguments: impl Arguments) -> Result<Vec<Tensor>> {
        self.with_parts(|executable, hooks| {
            if executable.program().replicas() > 1 {
                invalid!(
                    "the program has {} replicas, and each needs arguments of its own",
                    executable.program().replicas()
                );
            }
            let (wholes, parameters) =
                (Flat::of(&arguments).leaves, &executable.signature().parameters);
            Error::check_count("arguments", parameters.len(), wholes.len())?;
            let mut lists = vec![ArgumentList::new(); executable.devices().len()];
            for (index, (whole, sharding)) in
                wholes.iter().zip(executable.argument_shardings()).enumerate()
            {
                let what = || parameters[index].describe("argument", index);
                sharding.whole().expect(whole.spec(), what)?;
                if parameters[index].delivery == Delivery::Unused {
                    lists.iter_mut().for_each(|list| list.push(sharding.shard().clone().into()));
                } else {
                    lists
                        .iter_mut()
                        .zip(sharding.split(&whole.fetch(&what)?)?)
                        .for_each(|(list, shard)| list.push(shard.into()));
                }
            }
            let (results, shardings) =
                (run_lists(executable, &mut lists, hooks)?, executable.result_shardings());
            let join = |(index, sharding): (usize, &exla_core::Sharding)| {
                let shards =
                    results.iter().skip(index).step_by(shardings.len()).map(Buffer::to_host);
                let shards = shards.collect::<Result<Vec<_>>>()?;
                if let [whole] = &shards[..] { Ok(whole.clone()) } else { sharding.join(&shards) }
            };
            shardings.iter().enumerate().map(join).collect()
        })
    }
}

impl<'a> Run<'a> for &Executable {
    #[inline]
    fn with_parts<T>(self, run: impl FnOnce(&Executable, Hooks<'a>) -> T) -> T {
        run(self, Hooks::new())
    }
}

impl<'a> Run<'a> for Call<'a> {
    fn with_parts<T>(self, run: impl FnOnce(&Executable, Hooks<'a>) -> T) -> T {
        run(&self.executable, self.hooks)
    }
}

impl<'a> WithHooks<'a> for &Executable {
    type Output = Call<'a>;

    fn with_hooks(self, hooks: Hooks<'a>) -> Call<'a> {
        Call { executable: self.clone(), hooks }
    }
}

impl<'a> WithHooks<'a> for Call<'a> {
    type Output = Self;

    fn with_hooks(self, hooks: Hooks<'a>) -> Self {
        Self { hooks: self.hooks.with_hooks(hooks), ..self }
    }
}

impl Job for Call<'static> {
    fn executable(&self) -> &Executable {
        &self.executable
    }

    fn run_job(self: Box<Self>, arguments: ArgumentList) -> Result<ResultList> {
        run_lists(&self.executable, &mut [arguments], self.hooks)
    }
}

/// Runs with one list per device, which it empties. Returns the results of one device after another.
#[doc(hidden)]
#[inline]
pub fn run_lists(
    executable: &Executable,
    lists: &mut [ArgumentList],
    hooks: Hooks<'_>,
) -> Result<ResultList> {
    let lists = Consumed(lists);
    executable.prepare(lists.0)?;
    if hooks.is_empty() && !executable.calls_host() {
        // SAFETY: the lists are prepared, and `Consumed` drops the donated buffers.
        return unsafe { executable.execute(lists.0, None) };
    }
    let on_failure = if lists.0.len() == 1 { OnFailure::Abort } else { OnFailure::FinishRun };
    let served = Served { router: Router::new(executable, hooks, on_failure)?, lists: lists.0 };
    // SAFETY: as above. The handler reads lazy arguments only, which are never donated.
    let results =
        unsafe { executable.execute(served.lists, executable.calls_host().then_some(&served)) };
    served.router.drain();
    served.router.failure().map_or(results, |failure| Err(failure.clone()))
}

struct Consumed<'a>(&'a mut [ArgumentList]);

impl Drop for Consumed<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.iter_mut().for_each(ArgumentList::clear);
    }
}

struct Served<'a> {
    router: Router<'a>,
    lists: &'a [ArgumentList],
}

impl Handler for Served<'_> {
    fn call(&self, frame: &CallFrame<'_>) -> Result<(), Abort> {
        self.router.serve(frame, self.router.site(frame), self.lists)
    }
}
