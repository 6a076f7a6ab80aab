//! A process that is short of memory, of memory mappings or of threads.

use exla::prelude::*;
use exla::{Error, Platform, PoolOptions};

use crate::child::alone;
use crate::common::programs::*;
use crate::common::{Outcome, assert_error, skipped};

fn mappings() -> Outcome<usize> {
    Ok(std::fs::read_to_string("/proc/self/maps")?.lines().count())
}

/// Makes mappings until the process has this many.
fn map_up_to(count: usize) -> Outcome {
    let pages = count.saturating_sub(mappings()?);
    // SAFETY: this changes only the rights of fresh memory, which nothing uses.
    unsafe {
        let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let start = libc::mmap(std::ptr::null_mut(), pages * page, libc::PROT_NONE, flags, -1, 0);
        for at in (0..pages).step_by(2) {
            assert_eq!(libc::mprotect(start.byte_add(at * page), page, libc::PROT_READ), 0);
        }
    }
    Ok(())
}

/// Lets the process have only this much more address space.
fn limit_memory_to(more: u64) -> Outcome {
    let pages: u64 =
        std::fs::read_to_string("/proc/self/statm")?.split(' ').next().unwrap().parse()?;
    // SAFETY: these only read a setting and set a limit.
    unsafe {
        let bytes = pages * libc::sysconf(libc::_SC_PAGESIZE) as u64 + more;
        let limit = libc::rlimit { rlim_cur: bytes, rlim_max: libc::RLIM_INFINITY };
        assert_eq!(libc::setrlimit(libc::RLIMIT_AS, &raw const limit), 0);
    }
    Ok(())
}

#[test]
fn caches_give_up_their_mappings_and_held_executables_get_an_error() {
    alone(|client| {
        let most: usize = std::fs::read_to_string("/proc/sys/vm/max_map_count")?.trim().parse()?;
        if client.platform() != Platform::Cpu || most > 100_000 {
            skipped("running out of mappings", "this needs the CPU, and Linux's usual limit");
            return Ok(());
        }
        // One `Jit` and the client's cache both keep each of these.
        let function = client.jit(|x: Expr| x.sort(0).cumsum(0).max(0));
        let run = |length: i32| function.call(Tensor::from(vec![1; length as usize]));
        run(1)?;
        map_up_to(most / 2 - 40)?;
        (2..40).try_for_each(|length| run(length).map(|sum| assert_eq!(int(&sum), length)))?;
        assert!(mappings()? < most / 2 + 40, "{} of {most}", mappings()?);
        let compiles = client.compile_stats().compiles;
        assert_eq!([int(&run(39)?), int(&run(2)?)], [39, 2]);
        assert_eq!(client.compile_stats().compiles, compiles + 1);

        map_up_to(most - most / 8 - 10)?;
        let hold = |length| function.lower(Typespec::of::<i32>([length]))?.compile();
        let held: Result<Vec<_>, _> = (40..140).map(hold).collect();
        assert_error(held, &["memory mappings", "vm.max_map_count"]);
        assert_eq!(int(&run(3)?), 3);
        Ok(())
    });
}

#[test]
fn what_is_too_large_for_memory_is_an_error() {
    alone(|client| {
        let [past_the_limit, large] =
            [600 << 20, 200 << 20].map(|bytes| Tensor::zeros(Typespec::of::<u8>([bytes])).unwrap());
        let trace = |table: &Tensor| client.jit(|x: Expr| constant(table.clone()) + x).lower(1u8);
        assert_error(trace(&past_the_limit), &["pass large tensors as arguments", "limit"]);
        limit_memory_to(100 << 20)?;
        assert!(matches!(trace(&large), Err(Error::OutOfMemory(_))));
        assert!(matches!(large.to_vec::<u8>(), Err(Error::OutOfMemory(_))));
        Ok(())
    });
}

#[test]
fn a_turn_without_memory_for_its_scratch_keeps_the_accumulator() {
    alone(|client| {
        if client.platform() != Platform::Cpu {
            return Ok(());
        }
        // A sort needs its operand in memory, though only one branch would touch it.
        let step = |x: Expr, total: Expr| {
            let roomy = || (arange(100 << 20) * x).sort(0).take(0, x);
            sum(cond(x.less(0), roomy, || x), total)
        };
        let mut stream = client.stream(step, s32(), 10)?;
        let mut total = 10;
        // The plugin may free a turn's scratch only after the limit is set, which leaves room for another.
        let error = loop {
            stream.send(1)?;
            match stream.snapshot() {
                Ok(_) => total += stream.recv().map(|_| 1)?,
                Err(error) => break error,
            }
            limit_memory_to(100 << 20)?;
        };
        assert!(matches!(error.root(), Error::OutOfMemory(_)), "{error}");
        assert_eq!((int(&error.accumulator()?), total > 10), (total, true));
        Ok(())
    });
}

/// From now on, this thread alone can start no other.
fn refuse_new_threads() {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};
    let step = |code: u32, jt, k| libc::sock_filter { code: code as u16, jt, jf: 0, k };
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, 2, libc::SYS_clone as u32),
        step(BPF_JMP | BPF_JEQ | BPF_K, 1, libc::SYS_clone3 as u32),
        step(BPF_RET | BPF_K, 0, libc::SECCOMP_RET_ALLOW),
        step(BPF_RET | BPF_K, 0, libc::SECCOMP_RET_ERRNO | libc::EAGAIN as u32),
    ];
    let filter = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // SAFETY: the filter outlives the call, which copies it.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
        assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &filter), 0);
    }
}

#[test]
fn a_pool_that_once_got_no_thread_serves_new_streams() {
    alone(|client| {
        let step = client.step(|x, total, ()| sum(x, total), s32(), 0, ())?;
        let pool = step.pool((), PoolOptions::new().slots(2))?;
        let mut unlucky = pool.open(0)?;
        // The device's worker ends when it has been idle for two seconds.
        std::thread::sleep(std::time::Duration::from_secs(3));
        let without_threads = move || {
            refuse_new_threads();
            unlucky.send(1).is_err() || unlucky.recv().is_err()
        };
        assert!(std::thread::spawn(without_threads).join().unwrap());

        let mut later = pool.open(7)?;
        later.send(1)?;
        assert_eq!(next(&mut later)?, 7);
        Ok(())
    });
}
