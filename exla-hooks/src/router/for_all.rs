//! The calls that are served once for all the devices: hooks on whole values, and messages.

use exla_core::internal::{
    DeviceAccess, HookSite, Message, MessagePart, Messaging, ProgramInterface, invalid,
};
use exla_core::{Executable, Result, TensorView};

use super::Router;
use crate::exchange::{Answer, Exchange};
use crate::{HookCall, messages};

impl Router<'_> {
    pub(super) fn serve_whole(&self, exchange: &Exchange<'_>, hook: &HookSite) -> Result<()> {
        self.serve_once(exchange, || match self.is_cut_off() {
            true => exchange.zeros(),
            false => self.call_hook(exchange, hook.into(), HookCall { replica: 0, partition: 0 }),
        })
    }

    /// The replicas of this process all come with the same tensors.
    pub(super) fn serve_message(&self, exchange: &Exchange<'_>, message: &Message) -> Result<()> {
        let Exchange { copier, frame, .. } = exchange;
        let specs: Vec<_> =
            message.parts.iter().filter_map(MessagePart::operand).cloned().collect();
        let processes = self.executable.device().processes();
        let compute = |operands: &[TensorView<'_>], results: &mut [&mut [u8]]| {
            if self.has_made_up() || self.is_cut_off() {
                invalid!("what rests on a failed answer is not sent to the other processes");
            }
            messages::exchange(processes, self.number, message, operands, results)
        };
        match self.executable.devices() {
            [_] => copier.transform(frame, &specs, message.sums(), compute),
            _ => self
                .serve_once(exchange, || copier.results_of(frame, &specs, message.sums(), compute)),
        }
    }

    fn serve_once(
        &self,
        exchange: &Exchange<'_>,
        serve: impl FnOnce() -> Result<Answer>,
    ) -> Result<()> {
        let devices = self.executable.devices().len();
        let flag = exchange.frame.flag();
        exchange.write_results(&self.once.answer(exchange.device_index, devices, flag, serve)?)
    }
}

/// Also checks that the program was traced for as many processes as the client has.
pub(super) fn number_among_processes(executable: &Executable) -> Result<u64> {
    let Some(message) = executable.program().flags().messages().next() else { return Ok(0) };
    let processes = executable.device().processes();
    if message.processes != processes.count() {
        invalid!(
            "the program was traced for {} processes, but its client has {}",
            message.processes,
            processes.count()
        );
    }
    Ok(processes.next_run())
}
