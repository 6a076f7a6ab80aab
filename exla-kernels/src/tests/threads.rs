use std::panic::catch_unwind;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use crate::Threads;

const PATIENCE: Duration = Duration::from_secs(120);

fn with_watchdog(body: fn()) {
    let (done, watch) = mpsc::channel();
    std::thread::spawn(move || {
        body();
        done.send(())
    });
    watch.recv_timeout(PATIENCE).expect("the test hangs or has failed");
}

#[test]
fn each_task_runs_once_for_callers_side_by_side_and_nested() {
    let caller = || {
        for length in (0..3000).map(|round| round % 50) {
            let mut values = vec![0; length];
            Threads::all().for_each_chunk(&mut values, 7, |outer, chunk| {
                Threads::all()
                    .for_each_chunk(chunk, 1, |inner, one| one[0] += outer * 7 + inner + 1);
            });
            assert!(values.into_iter().eq(1..=length));
        }
    };
    let callers = [(); 3].map(|()| std::thread::spawn(move || with_watchdog(caller)));
    callers.into_iter().for_each(|caller| caller.join().unwrap());
}

#[test]
fn all_threads_take_part_and_a_helpers_panic_reaches_the_caller() {
    with_watchdog(|| {
        let threads = Threads::all();
        // The second round finds the helpers asleep, and the third finds them gone.
        for pause in [0, 50, 2200] {
            std::thread::sleep(Duration::from_millis(pause));
            let arrived = AtomicUsize::new(0);
            let deadline = Instant::now() + PATIENCE;
            let outcome = catch_unwind(|| {
                threads.for_each(threads.count(), |number| {
                    arrived.fetch_add(1, SeqCst);
                    while arrived.load(SeqCst) < threads.count() && Instant::now() < deadline {
                        std::thread::yield_now();
                    }
                    assert!(number + 1 < threads.count(), "on purpose");
                });
            });
            assert_eq!(outcome.unwrap_err().downcast_ref(), Some(&"on purpose"));
        }
    });
}
