//! Serves a call once, though each of several devices makes it.
//!
//! All make the same calls in the same order. Whichever comes first is served, and the others
//! find the answer. So none waits for a device that may never come.

use std::collections::VecDeque;

use exla_core::Result;
use exla_core::internal::invalid;
use parking_lot::Mutex;

use crate::exchange::Answer;

#[derive(Default)]
pub(crate) struct OnceForAll(Mutex<State>);

#[derive(Default)]
struct State {
    /// For each device, the flags of the calls that it has yet to make, with their answers.
    waiting: Vec<VecDeque<(Option<u16>, Result<Answer>)>>,
}

impl OnceForAll {
    pub fn answer(
        &self,
        device: usize,
        devices: usize,
        flag: Option<u16>,
        serve: impl FnOnce() -> Result<Answer>,
    ) -> Result<Answer> {
        let mut state = self.0.lock();
        state.waiting.resize_with(devices, VecDeque::new);
        match state.waiting[device].pop_front() {
            Some((earlier, known)) if earlier == flag => return known,
            Some(_) => invalid!("the devices have come to different collective operations"),
            None => {}
        }
        let answer = serve();
        for (_, queue) in state.waiting.iter_mut().enumerate().filter(|(other, _)| *other != device)
        {
            queue.push_back((flag, answer.clone()));
        }
        answer
    }
}
