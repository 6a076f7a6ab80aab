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

static JOBS: Mutex<JobList> = Mutex::new(JobList { jobs: Vec::new(), helpers: 0 });
/// Counts the jobs that were put on the list. It changes under the list's lock.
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
        let workers = self.0.min(tasks);
        if workers <= 1 {
            return (0..tasks).for_each(task);
        }
        let job = SharedWork::new(tasks, workers, &task);
        let posting = Listed::new(&job);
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
        if self.0 == 1 || values.len() <= size {
            return values
                .chunks_mut(size)
                .enumerate()
                .for_each(|(number, chunk)| task(number, chunk));
        }
        let chunks: Vec<_> = values.chunks_mut(size).map(Mutex::new).collect();
        self.for_each(chunks.len(), |number| task(number, &mut chunks[number].lock()));
    }
}

struct SharedWork<'a> {
    task: &'a (dyn Fn(usize) + Sync),
    /// One for each worker. A thread that takes neighbouring tasks reads neighbouring memory.
    shares: Vec<CachePadded<TaskRange>>,
    /// The caller's, so that no result depends on who computes it.
    float_mode: FloatMode,
    helpers_at_work: AtomicUsize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

struct TaskRange {
    next: AtomicUsize,
    end: usize,
}

impl<'a> SharedWork<'a> {
    fn new(tasks: usize, workers: usize, task: &'a (dyn Fn(usize) + Sync)) -> Self {
        let start = |worker: usize| worker * (tasks / workers) + worker.min(tasks % workers);
        let share = |worker| TaskRange { next: start(worker).into(), end: start(worker + 1) };
        Self {
            task,
            shares: (0..workers).map(|worker| share(worker).into()).collect(),
            float_mode: FloatMode::of_this_thread(),
            helpers_at_work: AtomicUsize::new(0),
            panic: Mutex::new(None),
        }
    }

    /// Does this worker's share, and then what is left of the others'. It never unwinds.
    fn work(&self, worker: usize) {
        let (earlier, ours_and_later) = self.shares.split_at(worker);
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

impl TaskRange {
    fn take(&self) -> Option<usize> {
        let advance = |next| (next < self.end).then_some(next + 1);
        self.next.fetch_update(Relaxed, Relaxed, advance).ok()
    }
}

struct JobList {
    jobs: Vec<OpenJob>,
    helpers: usize,
}

struct OpenJob {
    /// Valid while the job is on the list, and then while `helpers_at_work` is not 0.
    job: &'static SharedWork<'static>,
    workers_joined: usize,
}

/// Keeps a job on the list. Dropping it waits for the helpers to leave.
struct Listed<'a>(&'a SharedWork<'a>);

impl<'a> Listed<'a> {
    fn new(job: &'a SharedWork<'a>) -> Self {
        let wanted = job.shares.len() - 1;
        let posting = Self(job);
        // SAFETY: the posting borrows the job, and is never leaked. Its destructor takes the job
        // down, and waits for every helper that got the reference from it.
        let job =
            unsafe { std::mem::transmute::<&'a SharedWork<'a>, &'static SharedWork<'static>>(job) };
        let mut list = JOBS.lock();
        list.jobs.push(OpenJob { job, workers_joined: 1 });
        POSTED.fetch_add(1, Relaxed);
        // Where the system gives no thread, the caller does the work alone.
        while list.helpers < wanted && spawn_helper().is_ok() {
            list.helpers += 1;
        }
        drop(list);
        for _ in 0..wanted {
            WAKE_UP.notify_one();
        }
        posting
    }
}

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        JOBS.lock().jobs.retain(|open| !std::ptr::addr_eq(open.job, self.0));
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
        let mut list = JOBS.lock();
        let seen = POSTED.load(Relaxed);
        let vacant = |open: &&mut OpenJob| open.workers_joined < open.job.shares.len();
        if let Some(open) = list.jobs.iter_mut().find(vacant) {
            let job = open.job;
            let worker = open.workers_joined;
            open.workers_joined += 1;
            job.helpers_at_work.fetch_add(1, Relaxed);
            let has_other_jobs = list.jobs.len() > 1;
            drop(list);
            job.float_mode.adopt();
            job.work(worker);
            // The job may be gone right after this.
            job.helpers_at_work.fetch_sub(1, Release);
            if has_other_jobs {
                continue;
            }
        } else {
            drop(list);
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
    let mut list = JOBS.lock();
    if has_news() || !WAKE_UP.wait_for(&mut list, IDLE_LIFE).timed_out() || has_news() {
        return true;
    }
    list.helpers -= 1;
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
