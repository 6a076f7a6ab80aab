//! Says where the time of programs goes. A profiled program reads the clock after each operation.

mod marks;
mod report;

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

pub(crate) use self::marks::{MARK, add_marks, inline_kernels};
pub use self::report::{OperationTime, Profile};

/// A trace keeps the first operations that ran. The sums count all.
const MOST_EVENTS: usize = 200_000;

/// Times every operation of the programs that a [client with it](crate::Client::with_profiler)
/// compiles. Clones share it.
#[derive(Clone)]
pub struct Profiler(Arc<Mutex<Recording>>);

struct Recording {
    began: Instant,
    /// Those of all its programs, also those that have not run.
    operations: Vec<OperationTime>,
    events: Vec<Event>,
}

/// One run of one operation.
#[derive(Clone, Copy, Debug)]
struct Event {
    operation: usize,
    device: usize,
    start: Duration,
    time: Duration,
}

/// Turns the marks of one run into times.
pub(crate) struct Clock<'a> {
    profiler: &'a Profiler,
    device: usize,
    last_mark: Mutex<Instant>,
}

impl Profiler {
    /// One that has timed nothing yet.
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(Recording {
            began: Instant::now(),
            operations: Vec::new(),
            events: Vec::new(),
        })))
    }

    /// What has run since the last time that this was called. Call it once after warming up, too.
    pub fn take(&self) -> Profile {
        let mut recording = self.0.lock();
        let operations = recording.operations.clone();
        for operation in &mut recording.operations {
            operation.runs = 0;
            operation.time = Duration::ZERO;
        }
        Profile::new(operations, std::mem::take(&mut recording.events))
    }

    /// Gives the number that the operation's mark must have.
    fn add(&self, operation: OperationTime) -> usize {
        let operations = &mut self.0.lock().operations;
        operations.push(operation);
        operations.len() - 1
    }

    pub(crate) fn clock(&self, device: usize) -> Clock<'_> {
        Clock { profiler: self, device, last_mark: Mutex::new(Instant::now()) }
    }
}

impl Clock<'_> {
    /// The time since the last mark is that of the operation with this number, or without one, nobody's.
    pub fn mark(&self, number: Option<usize>) {
        let now = Instant::now();
        let start = std::mem::replace(&mut *self.last_mark.lock(), now);
        let Recording { began, operations, events } = &mut *self.profiler.0.lock();
        let Some(operation) = number.filter(|&number| number < operations.len()) else { return };
        let time = now - start;
        operations[operation].runs += 1;
        operations[operation].time += time;
        if events.len() < MOST_EVENTS {
            events.push(Event { operation, device: self.device, start: start - *began, time });
        }
    }
}

impl Default for Profiler {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Profiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Profiler").finish_non_exhaustive()
    }
}
