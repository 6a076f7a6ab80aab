//! A *spread* run: one list of whole values serves all the devices, and each result is one buffer
//! whose parts stay where they were made. Replicas all get the same values.

use super::arguments::check_donation;
use super::{Executable, ResultList};
use crate::data::container::argument::{ArgumentData, ArgumentParts};
use crate::data::interface::{Delivery, Describe, check_range};
use crate::data::{Argument, Buffer, Result, Sharding, check_count};
use crate::runtime::executable::Prepare;

impl Executable {
    /// How an argument of a spread run is divided among all the devices.
    pub(super) fn spread_sharding(&self, index: usize) -> Sharding {
        self.0.arguments[index].on_replicas(self.program().replicas())
    }

    /// Refuses a value on which replicas disagree, if this program takes it for one.
    pub(super) fn check_copies(&self, argument: &Argument) -> Result<()> {
        match &argument.data {
            ArgumentData::Device(buffer) if self.program().replicas() == 1 => buffer.check_copies(),
            _ => Ok(()),
        }
    }

    /// Checks the arguments, and divides those that do not lie as the program takes them.
    pub(super) fn prepare_spread(&self, list: &mut [Argument]) -> Result<()> {
        let parameters = &self.signature().parameters;
        check_count("arguments", parameters.len(), list.len())?;
        for (index, (parameter, argument)) in parameters.iter().zip(list).enumerate() {
            let what = || parameter.describe("argument", index);
            parameter.spec.expect(argument.spec(), what)?;
            if argument.donated && !parameter.donatable {
                self.warn_of_wasted_donation(&what);
            }
            self.check_copies(argument)?;
            check_range(parameter, argument, &what)?;
            let sharding = self.spread_sharding(index);
            match (&argument.data, parameter.delivery) {
                (_, Delivery::Unused) => {}
                (_, Delivery::Lazy) => argument.data = ArgumentData::Host(argument.fetch(&what)?),
                (ArgumentData::Device(buffer), _)
                    if buffer.is_divided(&sharding, self.device()) =>
                {
                    check_donation(buffer, argument.donated, &what)?;
                }
                (data, _) => {
                    if matches!(data, ArgumentData::Device(buffer) if buffer.sharding().is_some()) {
                        self.warn_of_new_division(&what);
                    }
                    let divided = self.device().divide(argument, &sharding, &what)?;
                    argument.data = ArgumentData::Device(divided);
                    // One of its shards may be the buffer that was passed.
                    self.donate_what_is_unshared(std::slice::from_mut(argument), index);
                }
            }
        }
        Ok(())
    }

    /// `results` are those of one device after another.
    pub(super) fn join_results(&self, results: ResultList) -> ResultList {
        let replicas = self.program().replicas();
        let mut columns = vec![Vec::new(); self.0.results.len()];
        for (position, shard) in results.into_iter().enumerate() {
            columns[position % self.0.results.len()].push(shard);
        }
        let join = |(sharding, shards): (&Sharding, _)| {
            Buffer::joined(sharding.on_replicas(replicas), shards, replicas > 1)
        };
        self.0.results.iter().zip(columns).map(join).collect()
    }

    #[cold]
    fn warn_of_new_division(&self, what: &dyn Fn() -> String) {
        self.0.division_warning.call_once(|| {
            tracing::warn!(
                "{} is divided otherwise than the program takes it, so each call copies it; give it the same `shard` where it is made and where it is used",
                what()
            );
        });
    }
}
