//! Checks the arguments of a run, and decides which of them are donated.

use easy_ext::ext;
use smallvec::SmallVec;

use super::Executable;
use crate::data::callback::ensure_may_wait;
use crate::data::container::argument::{ArgumentData, ArgumentParts};
use crate::data::interface::{Delivery, Describe, check_range};
use crate::data::{Argument, Buffer, Error, Platform, Result, check_count, invalid};
use crate::runtime::device::Device;

/// The arguments for one device.
pub type ArgumentList = SmallVec<[Argument; 2]>;

/// Gets arguments ready for a run.
#[ext(Prepare)]
pub impl Executable {
    /// Checks one list of arguments per device against the signature, and brings to the host what
    /// the devices cannot take as it is.
    #[inline]
    fn prepare(&self, lists: &mut [ArgumentList]) -> Result<()> {
        ensure_may_wait("run a program")?;
        if let [list] = lists
            && self.devices().len() > 1
        {
            return self.prepare_spread(list);
        }
        let what = "argument lists, one for each replica or partition";
        check_count(what, self.devices().len(), lists.len())?;
        for (list, device) in lists.iter_mut().zip(self.devices()) {
            check_count("arguments", self.signature().parameters.len(), list.len())?;
            for (index, argument) in list.iter_mut().enumerate() {
                self.prepare_one(index, argument, device)?;
            }
        }
        Ok(())
    }

    /// Donates the buffers that the program can write over, and that nobody else holds.
    /// `arguments` are those from position `first` on.
    #[inline]
    fn donate_what_is_unshared(&self, arguments: &mut [Argument], first: usize) {
        let parameters = self.signature().parameters.iter().skip(first);
        for (argument, parameter) in arguments.iter_mut().zip(parameters) {
            let is_unshared =
                matches!(&argument.data, ArgumentData::Device(buffer) if !buffer.is_shared());
            argument.donated = parameter.donatable && is_unshared;
        }
    }

    /// Divides a value among all the devices, as the program takes the argument at `index`.
    fn divide(&self, index: usize, value: &Argument, what: &dyn Fn() -> String) -> Result<Buffer> {
        self.check_copies(value)?;
        self.device().divide(value, &self.spread_sharding(index), what)
    }
}

impl Executable {
    #[inline]
    fn prepare_one(&self, index: usize, argument: &mut Argument, device: &Device) -> Result<()> {
        let parameter = &self.signature().parameters[index];
        let what = || parameter.describe("argument", index);
        // The CPU plugin itself compares byte sizes only.
        self.0.arguments[index].shard().expect(argument.spec(), what)?;
        if argument.donated && !parameter.donatable {
            self.warn_of_wasted_donation(&what);
        }
        let can_stay = match (&argument.data, parameter.delivery) {
            (_, Delivery::Unused) | (ArgumentData::Host(_), _) => true,
            (ArgumentData::Deferred(_), delivery) => delivery == Delivery::Lazy,
            // Reading a GPU's buffer waits for that GPU, which a running program must not.
            (ArgumentData::Device(buffer), Delivery::Lazy) => {
                buffer.device().plugin_platform() == Platform::Cpu
            }
            (ArgumentData::Device(buffer), _) => {
                is_operand(buffer, argument.donated, device, &what)?
            }
            (ArgumentData::Absent(_), _) => false,
        };
        if !can_stay {
            argument.data = ArgumentData::Host(argument.fetch(&what)?);
        }
        check_range(parameter, argument, &what)
    }

    #[cold]
    pub(super) fn warn_of_wasted_donation(&self, what: &dyn Fn() -> String) {
        self.0.warning.call_once(|| {
            tracing::warn!(
                "{} is donated, but no result can reuse its memory: the program must return a tensor of its type and shape, and an exported one must mark it as donated",
                what()
            );
        });
    }
}

/// Whether the device can take the buffer as it is. That of another client, and a sharded one, go
/// through the host.
#[inline]
fn is_operand(
    buffer: &Buffer,
    is_donated: bool,
    device: &Device,
    what: &dyn Fn() -> String,
) -> Result<bool> {
    let holder = buffer.device();
    if !holder.shares_client_with(device) || buffer.sharding().is_some() {
        return Ok(false);
    }
    if holder.id != device.id {
        return Err(Error::WrongDevice { what: what(), expected: device.id, found: holder.id });
    }
    check_donation(buffer, is_donated, what)?;
    Ok(true)
}

#[inline]
pub(super) fn check_donation(
    buffer: &Buffer,
    is_donated: bool,
    what: &dyn Fn() -> String,
) -> Result<()> {
    if is_donated && buffer.is_shared() {
        invalid!(
            "{} is donated, but the buffer is still held elsewhere: as a clone, through a reference, or as another argument",
            what()
        );
    }
    Ok(())
}
