//! The loop's three calls to the host, as each of several devices makes them.

use exla_core::Result;
use exla_core::internal::{Abort, CallFrame, Copier, DeviceAccess, Execute};

use super::{Loop, current_step};
use crate::resident::Resident;
use crate::ring::{Packet, release_large};
use crate::sites::answer;
use crate::team::Team;

impl Resident {
    pub(super) fn serve_in_team(&self, team: &Team, frame: &CallFrame<'_>) -> Result<(), Abort> {
        let router = &self.port.router;
        let Some(device) = self.executable.calling_device(frame) else {
            return router.serve(frame, &[]);
        };
        let copier = self.executable.devices()[device].copier();
        let partitions = self.executable.program().partitions();
        let replica = device / partitions;
        let outcome = match frame.flag() {
            Some(flag) if flag == self.flags.go_on => team
                .agree(|| self.decide_for_all())
                .and_then(|goes_on| copier.write(frame, [answer(goes_on)])),
            Some(flag) if flag == self.flags.input => self.give_input_of(replica, copier, frame),
            // Every partition has the whole output.
            Some(flag) if flag == self.flags.output && device % partitions > 0 => Ok(()),
            Some(flag) if flag == self.flags.output => self.take_output_of(replica, copier, frame),
            _ => return router.serve(frame, &[]),
        };
        outcome.map_err(|error| router.fail(error))
    }

    /// All the devices have ended the last step, with its hooks.
    fn decide_for_all(&self) -> bool {
        let looping = &mut *self.looping.lock();
        if let Ok((input, output)) = current_step(&mut looping.stepper, looping.in_step) {
            release_large(input);
            output.clear();
            output.extend(looping.of_replicas.iter_mut().flat_map(|(_, staged)| staged.drain(..)));
        }
        self.go_on(looping)
    }

    fn give_input_of(&self, replica: usize, copier: &Copier, frame: &CallFrame<'_>) -> Result<()> {
        let mut looping = self.looping.lock();
        let Loop { stepper, in_step, of_replicas, .. } = &mut *looping;
        let (input, _) = current_step(stepper, *in_step)?;
        let each = input.len() / of_replicas.len();
        let ours: Packet = input[replica * each..][..each].iter().cloned().collect();
        // The devices copy at the same time.
        drop(looping);
        copier.write(frame, &ours)
    }

    fn take_output_of(&self, replica: usize, copier: &Copier, frame: &CallFrame<'_>) -> Result<()> {
        let mut looping = self.looping.lock();
        let handed_over = looping.handed_over.clone();
        let (mut outbox, mut staged) = std::mem::take(&mut looping.of_replicas[replica]);
        // This waits for the device, which may be waiting for another that needs the lock.
        drop(looping);
        let outcome = outbox.receive(&mut staged, copier, frame, &handed_over);
        if outcome.is_ok() {
            self.note_status(&staged);
        }
        staged.truncate(self.port.signature.outputs.len() / self.executable.program().replicas());
        self.looping.lock().of_replicas[replica] = (outbox, staged);
        outcome
    }
}
