//! Says which cores a thread runs on, for a moment: to move it, or to size the CPU plugin's pools.
//!
//! The plugin has no option for that size, and its environment variable would be the whole process's.
//! It counts the cores that the creating thread may use. So that thread is confined to some cores
//! for a moment, and the new threads, which inherit that, are then set free.

use std::collections::BTreeSet;
use std::io;

use libc::{cpu_set_t, pid_t};

const THIS_THREAD: pid_t = 0;

/// Runs `start` as if the machine had at most `count` cores.
pub(super) fn with_at_most<T>(count: usize, start: impl FnOnce() -> T) -> io::Result<T> {
    let all = cores_of(THIS_THREAD)?;
    let few = first(count, all);
    // SAFETY: this only compares two sets.
    if unsafe { libc::CPU_EQUAL(&few, &all) } {
        return Ok(start());
    }
    let earlier_threads = threads()?;
    set_cores(THIS_THREAD, &few)?;
    let started = start();
    set_cores(THIS_THREAD, &all)?;
    for &thread in threads()?.difference(&earlier_threads) {
        // SAFETY: this only compares two sets.
        let is_confined = cores_of(thread).is_ok_and(|its| unsafe { libc::CPU_EQUAL(&its, &few) });
        if is_confined {
            // This fails only if the thread has just ended.
            let _ = set_cores(thread, &all);
        }
    }
    Ok(started)
}

/// The core that this thread is running on, if the system says.
#[inline]
pub fn current_core() -> Option<usize> {
    // SAFETY: the call has no inputs.
    usize::try_from(unsafe { libc::sched_getcpu() }).ok()
}

/// Moves this thread off a core if it is on it, and may use another. It is free to come back.
pub fn leave_core(core: usize) -> io::Result<()> {
    if current_core() != Some(core) || core >= libc::CPU_SETSIZE as usize {
        return Ok(());
    }
    let all = cores_of(THIS_THREAD)?;
    let mut others = all;
    // SAFETY: the number is below the size of a set.
    unsafe { libc::CPU_CLR(core, &mut others) };
    set_cores(THIS_THREAD, &others)?;
    set_cores(THIS_THREAD, &all)
}

fn first(count: usize, mut cores: cpu_set_t) -> cpu_set_t {
    // SAFETY: each number is below the size of a set.
    let is_member = move |core: &usize| unsafe { libc::CPU_ISSET(*core, &cores) };
    for core in (0..libc::CPU_SETSIZE as usize).filter(is_member).skip(count) {
        // SAFETY: as above.
        unsafe { libc::CPU_CLR(core, &mut cores) };
    }
    cores
}

fn threads() -> io::Result<BTreeSet<pid_t>> {
    let entries = std::fs::read_dir("/proc/self/task")?.flatten();
    Ok(entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect())
}

fn cores_of(thread: pid_t) -> io::Result<cpu_set_t> {
    // SAFETY: zeros are an empty set, and the call writes no more than its size.
    unsafe {
        let mut cores = std::mem::zeroed();
        check(libc::sched_getaffinity(thread, size_of::<cpu_set_t>(), &raw mut cores))?;
        Ok(cores)
    }
}

fn set_cores(thread: pid_t, cores: &cpu_set_t) -> io::Result<()> {
    // SAFETY: the call reads no more than the set's size.
    check(unsafe { libc::sched_setaffinity(thread, size_of::<cpu_set_t>(), cores) })
}

fn check(status: i32) -> io::Result<()> {
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
