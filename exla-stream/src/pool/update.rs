//! Runs another function on the accumulator of a pool's stream, on the owner's thread, between two
//! of the pool's turns. The other streams wait for it, as for any run on their device.

use exla_core::container::Flat;
use exla_core::internal::{
    ArgumentData, ArgumentList, ArgumentParts, Describe, DeviceAccess, ResultList, RunFailure,
};
use exla_core::{Argument, Container, Delivery, Executable, Result, Tensor};
use exla_hooks::internal::{OnFailure, Router};

use super::Member;
use super::member::with_answer_to_is_alive;
use super::stores::{HostCalls, slot_argument};
use crate::update::{CompileUpdate, UpdateInSlot, on_host, run_update};

impl Member {
    /// The stream must have settled.
    pub fn update<O: Container<Tensor>>(
        &self,
        function: impl CompileUpdate,
        input: Flat<Argument>,
    ) -> Result<O> {
        let pool = &self.pool;
        // Or a row of updates would pass the inputs that this thread has sent to other streams.
        pool.driver.run_turn_left_to_caller();
        let state = &pool.signature.accumulator;
        let specs = state.iter().map(|parameter| Argument::from(parameter.spec.clone()));
        let kept: Vec<_> = specs.chain(pool.constants.iter().cloned()).collect();
        let tuple = self.channel.whole_tuple(input.clone(), &kept, state.len());
        let accumulator = input.leaves.len()..input.leaves.len() + state.len();
        let mut update = function
            .compile_update(tuple, Some(UpdateInSlot { slots: pool.slots, accumulator }))?;
        update.hooks = with_answer_to_is_alive(update.hooks, &update.executable);
        self.channel.check_update(&update, std::slice::from_ref(&self.channel.device), state)?;

        let executable = &update.executable;
        let on_failure =
            if update.is_in_slot { OnFailure::CutOff } else { OnFailure::AbortIfUnanswered };
        let router = Router::new(executable, update.hooks, on_failure)?;
        let outcome = match update.is_in_slot {
            true => self.update_in_slot(executable, &router, input.leaves),
            false => self.update_a_copy(executable, &router, input.leaves),
        };
        router.drain();
        let (cause, accumulator) = match (outcome, router.failure()) {
            (Ok(output), None) => return on_host(&update.output, &output),
            (Err(RunFailure { error, started: false }), _) => return Err(error),
            (Ok(_), Some(cause)) if !router.is_cut_off() => {
                (cause.clone(), pool.take(self.slot).ok())
            }
            (Ok(_), Some(cause)) => (cause.clone(), None),
            (Err(failure), cause) => (cause.cloned().unwrap_or(failure.error), None),
        };
        Err(self.fail(cause, accumulator.map(|leaves| self.channel.nested(leaves))))
    }

    fn update_in_slot(
        &self,
        executable: &Executable,
        router: &Router<'_>,
        mut input: ArgumentList,
    ) -> Result<ResultList, RunFailure> {
        let pool = &self.pool;
        // Fetching may run the user's code or wait for a device, so it comes before the lock.
        for (index, (leaf, parameter)) in
            input.iter_mut().zip(&executable.signature().parameters).enumerate()
        {
            let must_fetch = match leaf.data() {
                ArgumentData::Device(buffer) => !buffer.is_on(pool.device()),
                _ => parameter.delivery == Delivery::Operand,
            };
            if must_fetch && parameter.delivery != Delivery::Unused {
                *leaf = leaf.fetch(&|| parameter.describe("argument", index))?.into();
            }
        }
        let rest = pool.constants.iter().cloned().chain([slot_argument(self.slot)]);
        let _guard = pool.device().lock().acquire();
        let outcome = pool.stores.run(executable, input, rest, HostCalls::Update(router));
        if let Err(RunFailure { error, started: true }) = &outcome {
            pool.fail_all(error);
        }
        outcome
    }

    /// An exported function knows nothing of slots.
    fn update_a_copy(
        &self,
        executable: &Executable,
        router: &Router<'_>,
        input: ArgumentList,
    ) -> Result<ResultList, RunFailure> {
        let pool = &self.pool;
        let mut kept: ArgumentList =
            pool.take(self.slot)?.into_iter().map(Argument::from).collect();
        let state_length = kept.len();
        kept.extend(pool.constants.iter().cloned());
        let output = run_update(executable, router, input, &mut kept, state_length)?;
        kept.truncate(state_length);
        pool.put(self.slot, kept).map_err(|error| RunFailure { error, started: true })?;
        Ok(output)
    }
}
