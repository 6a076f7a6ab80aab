//! The one set of threads that the kernels of a process share.
//!
//! The caller always works on its own job, and helpers join it if they are free, so no job waits
//! for another. A language model makes hundreds of calls of a few microseconds each, so a helper
//! stays awake for a moment after a job, giving way to any thread that wants its core. Then it
//! sleeps, and at last it ends.

use std::any::Any;
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::LazyLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use crossbeam::utils::CachePadded;
use parking_lot::{Condvar, Mutex};

use crate::float_mode::FloatMode;

/// How long a thread looks for news before it sleeps. It outlasts the work between two kernels.
const WAKEFUL: Duration = Duration::from_micros(400);
const IDLE_LIFE: Duration = Duration::from_secs(2);
/// Users' kernels run on this stack, so it is as large as a main thread's.
const STACK_BYTES: usize = 8 << 20;

static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZeroUsize::get));

static BOARD: Mutex<Board> = Mutex::new(Board { jobs: Vec::new(), helpers: 0 });
/// Counts the jobs that were put on the board. It changes under the board's lock.
static POSTED: CachePadded<AtomicUsize> = CachePadded::new(AtomicUsize::new(0));
static WAKE_UP: Condvar = Condvar::new();

/// How many threads a kernel may use, and the way to use them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Threads(usize);

impl Threads {
    /// One thread for each core that the process may use.
    pub fn all() -> Self {
        Self(*CORES)
    }

    /// At most this many, the caller's included. More than [`all`](Self::all) would only be slower.
    pub fn at_most(count: usize) -> Self {
        Self(count.clamp(1, *CORES))
    }

    /// How many there are.
    pub fn count(self) -> usize {
        self.0
    }

    /// Calls `task` once with each number below `tasks`, and returns when all have ended. A panic
    /// in one is passed on to the caller.
    pub fn for_each(self, tasks: usize, task: impl Fn(usize) + Sync) {
        let seats = self.0.min(tasks);
        if seats <= 1 {
            return (0..tasks).for_each(task);
        }
        let job = SharedWork::new(tasks, seats, &task);
        let posting = Posting::new(&job);
        job.work(0);
        drop(posting);
        if let Some(panic) = job.panic.into_inner() {
            resume_unwind(panic);
        }
    }

    /// Cuts `values` into chunks of `size`, and calls `task` with the number of each and the chunk.
    ///
    /// # Panics
    /// If `size` is 0.
    pub fn for_each_chunk<T: Send>(
        self,
        values: &mut [T],
        size: usize,
        task: impl Fn(usize, &mut [T]) + Sync,
    ) {
        let chunks: Vec<_> = values.chunks_mut(size).map(Mutex::new).collect();
        self.for_each(chunks.len(), |number| task(number, &mut chunks[number].lock()));
    }
}

struct SharedWork<'a> {
    task: &'a (dyn Fn(usize) + Sync),
    /// One for each seat. A thread that takes neighbouring tasks reads neighbouring memory.
    shares: Vec<CachePadded<Share>>,
    /// The caller's, so that no result depends on who computes it.
    float_mode: FloatMode,
    helpers_at_work: AtomicUsize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

struct Share {
    next: AtomicUsize,
    end: usize,
}

impl<'a> SharedWork<'a> {
    fn new(tasks: usize, seats: usize, task: &'a (dyn Fn(usize) + Sync)) -> Self {
        let start = |seat: usize| seat * (tasks / seats) + seat.min(tasks % seats);
        let share = |seat| Share { next: start(seat).into(), end: start(seat + 1) };
        Self {
            task,
            shares: (0..seats).map(|seat| share(seat).into()).collect(),
            float_mode: FloatMode::of_this_thread(),
            helpers_at_work: AtomicUsize::new(0),
            panic: Mutex::new(None),
        }
    }

    /// Does this seat's share, and then what is left of the others'. It never unwinds.
    fn work(&self, seat: usize) {
        let (earlier, ours_and_later) = self.shares.split_at(seat);
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            for share in ours_and_later.iter().chain(earlier) {
                while let Some(number) = share.take() {
                    (self.task)(number);
                }
            }
        }));
        if let Err(panic) = outcome {
            // Dropping a second payload could panic again.
            std::mem::forget(self.panic.lock().replace(panic));
        }
    }
}

impl Share {
    fn take(&self) -> Option<usize> {
        let advance = |next| (next < self.end).then_some(next + 1);
        self.next.fetch_update(Relaxed, Relaxed, advance).ok()
    }
}

struct Board {
    jobs: Vec<Notice>,
    helpers: usize,
}

struct Notice {
    /// Valid while the notice is on the board, and then while `helpers_at_work` is not 0.
    job: &'static SharedWork<'static>,
    seats_taken: usize,
}

/// Keeps a job on the board. Dropping it waits for the helpers to leave.
struct Posting<'a>(&'a SharedWork<'a>);

impl<'a> Posting<'a> {
    fn new(job: &'a SharedWork<'a>) -> Self {
        let wanted = job.shares.len() - 1;
        let posting = Self(job);
        // SAFETY: the posting borrows the job, and is never leaked. Its destructor takes the notice
        // down, and waits for every helper that got the reference from it.
        let job =
            unsafe { std::mem::transmute::<&'a SharedWork<'a>, &'static SharedWork<'static>>(job) };
        let mut board = BOARD.lock();
        board.jobs.push(Notice { job, seats_taken: 1 });
        POSTED.fetch_add(1, Relaxed);
        // Where the system gives no thread, the caller does the work alone.
        while board.helpers < wanted && spawn_helper().is_ok() {
            board.helpers += 1;
        }
        drop(board);
        for _ in 0..wanted {
            WAKE_UP.notify_one();
        }
        posting
    }
}

impl Drop for Posting<'_> {
    fn drop(&mut self) {
        BOARD.lock().jobs.retain(|notice| !std::ptr::addr_eq(notice.job, self.0));
        let all_have_left = || self.0.helpers_at_work.load(Acquire) == 0;
        if !watch(all_have_left) {
            while !all_have_left() {
                std::thread::sleep(WAKEFUL / 8);
            }
        }
    }
}

fn spawn_helper() -> std::io::Result<()> {
    let builder = std::thread::Builder::new().name("exla-kernel".into()).stack_size(STACK_BYTES);
    builder.spawn(help).map(drop)
}

fn help() {
    loop {
        let mut board = BOARD.lock();
        let seen = POSTED.load(Relaxed);
        let vacant = |notice: &&mut Notice| notice.seats_taken < notice.job.shares.len();
        if let Some(notice) = board.jobs.iter_mut().find(vacant) {
            let job = notice.job;
            let seat = notice.seats_taken;
            notice.seats_taken += 1;
            job.helpers_at_work.fetch_add(1, Relaxed);
            let has_other_jobs = board.jobs.len() > 1;
            drop(board);
            job.float_mode.adopt();
            job.work(seat);
            // The job may be gone right after this.
            job.helpers_at_work.fetch_sub(1, Release);
            if has_other_jobs {
                continue;
            }
        } else {
            drop(board);
        }
        if !wait_for_job(seen) {
            return;
        }
    }
}

/// Whether a job was posted after the first `seen`. If not, this helper has been counted out.
fn wait_for_job(seen: usize) -> bool {
    let has_news = || POSTED.load(Relaxed) != seen;
    if watch(has_news) {
        return true;
    }
    let mut board = BOARD.lock();
    if has_news() || !WAKE_UP.wait_for(&mut board, IDLE_LIFE).timed_out() || has_news() {
        return true;
    }
    board.helpers -= 1;
    false
}

/// Whether `happened` comes to hold soon.
fn watch(happened: impl Fn() -> bool) -> bool {
    const POLLS_PER_YIELD: usize = 256;
    let mut start = None;
    loop {
        for _ in 0..POLLS_PER_YIELD {
            if happened() {
                return true;
            }
            std::hint::spin_loop();
        }
        if start.get_or_insert_with(Instant::now).elapsed() > WAKEFUL {
            return false;
        }
        std::thread::yield_now();
    }
}
