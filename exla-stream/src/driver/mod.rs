//! The driver of a loop. A lone stream has one, and the streams of a pool share one.
//!
//! A *turn* is one launch of the compiled loop: it takes the device, makes some steps, and leaves
//! with the accumulator in buffers, which the next turn donates. The driver decides when a turn
//! starts, on which thread, and when it ends. What is stepped is the business of its [`Workload`].
//!
//! 1. A sender queues an input, and calls [`Driver::announce_input`].
//! 2. If no turn is under way or due ([`schedule`]), one is started. It goes to the device's worker
//!    thread ([`scheduler`]), or is left for the caller's own `recv` ([`caller_turns`]).
//! 3. The workload launches the loop, which calls the host between steps ([`turn`]).
//! 4. The turn ends. If an input is waiting by then, the next turn goes to the worker.

mod barrier;
mod caller_turns;
mod schedule;
mod scheduler;
mod turn;
mod watcher;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use crossbeam::atomic::AtomicCell;
use exla_core::internal::{Signal, Spinner, current_core, leave_core};
use exla_core::{Device, Error};

use self::caller_turns::CallerTurns;
pub(crate) use self::caller_turns::Loss;
pub(crate) use self::schedule::Schedule;
use self::scheduler::WorkerTask;
pub(crate) use self::scheduler::{Scheduler, drop_guarded};
pub(crate) use self::turn::{InputWriter, Steps, Turn};

/// A waiting loop may sit on a thread of the plugin's pool, which work that we cannot see may
/// need. So that this is never a hang, a loop that has been idle for this long leaves the device.
pub(crate) const IDLE_LIMIT: Duration = Duration::from_secs(1);

/// What a driver runs turns of: a lone stream, or a pool. It owns that driver.
pub(crate) trait Workload: Send + Sync {
    fn driver(&self) -> &Driver;

    /// Whether a turn would find anything to do.
    fn has_work(&self) -> bool;

    /// Takes the devices, runs the loop with a [`Turn`] as its handler, and reports any failure to
    /// the streams.
    fn launch(&self, thread: TurnThread);

    /// The turn is over, and the driver has decided about the next.
    fn after_turn(&self) {}

    /// The system gives no thread to run a turn on. Afterwards, there is no work.
    fn fail_to_start(&self, cause: &Error);
}

/// The thread that launches a turn, and is busy until it ends.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TurnThread {
    /// The device's own. The loop goes on for any number of steps, and waits for inputs between them.
    Worker,
    /// One that waits for an output. The loop takes one step at most.
    Caller,
}

/// How a loop behaves on its device.
pub(crate) struct Policy {
    /// How long it goes on stepping while others wait for the device.
    pub time_slice: Duration,
    /// How it spins for an input before it sleeps.
    pub spinner: Spinner,
    /// How long it sleeps before it leaves. Without a limit, it stays until it is asked to go.
    pub idle_limit: Option<Duration>,
    pub worker_loses: Loss,
}

pub(crate) struct Driver {
    pub scheduler: Arc<Scheduler>,
    workload: Weak<dyn Workload>,
    policy: Policy,
    schedule: Schedule,
    caller_turns: CallerTurns,
    /// A turn is due, and was not given to the worker. Whoever clears this has to see to it.
    is_left_to_caller: AtomicBool,
    /// The [`watcher`] has this driver on its list.
    is_watched: AtomicBool,
    /// The loop is on the device, and has stopped spinning for an input.
    is_asleep: AtomicBool,
    turn_ended: Signal,
    /// The core of a sender that will wait for the turn that it has started.
    senders_core: AtomicCell<Option<u32>>,
}

impl Driver {
    pub fn new(workload: Weak<dyn Workload>, device: &Device, policy: Policy) -> Self {
        Self {
            scheduler: Scheduler::of(device),
            workload,
            caller_turns: CallerTurns::new(policy.worker_loses),
            policy,
            schedule: Schedule::default(),
            is_left_to_caller: false.into(),
            is_watched: false.into(),
            is_asleep: false.into(),
            turn_ended: Signal::default(),
            senders_core: AtomicCell::new(None),
        }
    }

    /// Whether a turn is due or under way.
    #[inline]
    pub fn is_scheduled(&self) -> bool {
        self.schedule.is_scheduled()
    }

    /// Whether an input that is sent now would have to wake the worker.
    #[inline]
    pub fn must_wake_worker(&self) -> bool {
        let is_awake = self.is_scheduled() && !self.is_asleep.load(SeqCst);
        !is_awake && !self.caller_turns.are_granted()
    }

    /// Makes sure that an input which was just queued gets its step. `sender_may_wait` says that
    /// the sender's next call may well be a blocking `recv` of that step's output.
    #[inline]
    pub fn announce_input(&self, sender_may_wait: bool) {
        let is_new_turn = self.schedule.announce_input(&self.scheduler.wakeup);
        if !sender_may_wait {
            self.return_turns_to_worker();
        }
        if !is_new_turn {
            return;
        }
        if sender_may_wait && self.caller_turns.take_one() {
            self.is_left_to_caller.store(true, SeqCst);
            self.start_watching();
        } else {
            let core = sender_may_wait.then(current_core).flatten();
            self.senders_core.store(core.map(|core| core as u32));
            self.give_turn_to_worker();
        }
    }

    /// For a caller that would otherwise block: runs the turn that was left to it, if there is one.
    #[inline]
    pub fn run_turn_left_to_caller(&self) -> bool {
        let is_ours = self.claim_left_turn();
        if is_ours && let Some(workload) = self.workload.upgrade() {
            self.run_turn(&*workload, TurnThread::Caller);
        }
        is_ours
    }

    /// For a caller that wants steps to be made, and will not make them itself.
    #[inline]
    pub fn return_turns_to_worker(&self) {
        self.caller_turns.revoke();
        if self.claim_left_turn() {
            self.give_turn_to_worker();
        }
    }

    /// For a `recv` that has its output, and did not run the turn: applies the rule in
    /// [`caller_turns`]. If that grants the next turns, it waits for a lone loop to leave, and says so.
    #[inline]
    pub fn end_exchange(&self, first_wakeup: Option<Instant>) -> bool {
        /// The loop leaves at once, unless its thread is held up by something else.
        const PATIENCE: Duration = Duration::from_millis(10);
        if !self.caller_turns.note_exchange(first_wakeup.map(|then| then.elapsed())) {
            return false;
        }
        self.scheduler.wakeup.notify();
        // A quick sender would feed the loop before it had left, and so keep it for ever. A pool's
        // loop may have others to serve.
        if self.policy.worker_loses == Loss::WakeupForLightStep {
            self.turn_ended.wait(Some(Instant::now() + PATIENCE), || !self.is_scheduled());
        }
        true
    }

    #[inline]
    fn claim_left_turn(&self) -> bool {
        self.is_left_to_caller.load(SeqCst) && self.is_left_to_caller.swap(false, SeqCst)
    }

    fn give_turn_to_worker(&self) {
        let Some(workload) = self.workload.upgrade() else { return };
        if let Err(cause) = self.scheduler.submit(WorkerTask::Turn(workload.clone())) {
            // That fails the streams which have an input. A pool may get new ones.
            workload.fail_to_start(&cause);
            while self.schedule.end_turn(|| workload.has_work()) {
                workload.fail_to_start(&cause);
            }
        }
    }

    /// The turn is due, and no other thread has it.
    #[inline]
    fn run_turn(&self, workload: &dyn Workload, thread: TurnThread) {
        // The system likes to wake a thread on its waker's core, where the two cannot both spin.
        if thread == TurnThread::Worker
            && let Some(core) = self.senders_core.take()
        {
            // This fails if there is no other core.
            let _ = leave_core(core as usize);
        }
        if workload.has_work() {
            workload.launch(thread);
        }
        if self.schedule.end_turn(|| workload.has_work()) {
            self.give_turn_to_worker();
        }
        self.turn_ended.notify();
        workload.after_turn();
    }
}
