//! Gives the worker a turn that was left to a caller who has not come for it.
//!
//! One thread for each device looks at the drivers that leave turns, for as long as any does.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};
use std::time::Duration;

use exla_core::internal::{Task, Worker};
use parking_lot::Mutex;

use super::{Driver, Workload, drop_guarded};

/// A turn that nobody takes starts after one or two of these.
const INTERVAL: Duration = Duration::from_micros(500);

#[derive(Default)]
pub(super) struct Watcher {
    /// Those that the thread has not seen yet. Nothing, while it does not run.
    newcomers: Mutex<Option<Vec<Weak<dyn Workload>>>>,
    thread: Arc<Worker<Watch>>,
}

struct Watch(Arc<Watcher>);

impl Driver {
    /// For a sender that has just left a turn to the caller.
    #[inline]
    pub(super) fn start_watching(&self) {
        if self.is_watched.load(SeqCst) || self.is_watched.swap(true, SeqCst) {
            return;
        }
        if !self.scheduler.watcher.add(self.workload.clone()) {
            self.stop_watching();
        }
    }

    /// A sender leaves a turn and then reads `is_watched`. This clears that and then looks for a
    /// turn, so one of the two sees the other.
    fn stop_watching(&self) {
        self.is_watched.store(false, SeqCst);
        if self.is_left_to_caller.load(SeqCst) {
            self.return_turns_to_worker();
        }
    }
}

impl Watcher {
    /// Fails if the system gives no thread.
    fn add(self: &Arc<Self>, workload: Weak<dyn Workload>) -> bool {
        let mut newcomers = self.newcomers.lock();
        if newcomers.is_none() && self.thread.push(Watch(self.clone())).is_err() {
            return false;
        }
        newcomers.get_or_insert_default().push(workload);
        true
    }
}

impl Task for Watch {
    const THREAD: &'static str = "exla-watcher";

    fn run(self) {
        // Each comes with its count of turns, as that was at the last look.
        let mut watched = Vec::new();
        loop {
            let mut newcomers = self.0.newcomers.lock();
            let added = newcomers.iter_mut().flat_map(std::mem::take);
            watched.extend(added.map(|workload| (workload, None)));
            if watched.is_empty() {
                *newcomers = None;
                return;
            }
            drop(newcomers);
            watched.retain_mut(|(workload, last_count)| keeps_leaving_turns(workload, last_count));
            std::thread::sleep(INTERVAL);
        }
    }
}

/// If a driver has left no new turn since the last look, one that is still there goes to the worker.
fn keeps_leaving_turns(workload: &Weak<dyn Workload>, last_count: &mut Option<u32>) -> bool {
    let Some(workload) = workload.upgrade() else { return false };
    let count = Some(workload.driver().caller_turns.turns_left());
    let has_changed = std::mem::replace(last_count, count) != count;
    if !has_changed {
        workload.driver().stop_watching();
    }
    drop_guarded(workload);
    has_changed
}
