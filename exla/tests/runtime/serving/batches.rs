//! Which calls run together. A hook holds the device, so the batches do not depend on timing.

use std::pin::pin;
use std::task::{Context, Waker};
use std::time::Duration;

use exla::prelude::*;
use exla::{Error, Pending, Serving, ServingOptions, block_on};
use exla_core::internal::Execute;
use rand::prelude::*;

use super::{Gate, HOLD, POISON, gated, wait_until};
use crate::common::programs::{Diverged, seed};
use crate::common::{Outcome, each_cpu_plugin, each_plugin};

fn start(serving: &Serving<Tensor>, rows: &[i32]) -> Pending<Tensor> {
    serving.try_call(Tensor::from(rows)).unwrap()
}

fn finish(call: Pending<Tensor>) -> Vec<i32> {
    block_on(call).unwrap().to_vec().unwrap()
}

/// Keeps the device busy until the gate opens.
fn occupy(serving: &Serving<Tensor>, gate: &Gate) -> Pending<Tensor> {
    let call = start(serving, &[HOLD]);
    assert_eq!(gate.next_batch()[0], HOLD);
    call
}

#[test]
fn a_lone_call_starts_at_once_and_the_next_ones_share_a_batch() {
    each_plugin(|client| {
        let (serving, gate) = gated(client, &[1, 8], ServingOptions::new())?;
        let first = occupy(&serving, &gate);
        let calls = [&[1, 2][..], &[3], &[4, 5, 6, 7]].map(|rows| start(&serving, rows));
        assert_eq!(serving.stats().waiting_calls, 3);
        gate.open();
        assert_eq!(calls.map(finish), [vec![2, 4], vec![6], vec![8, 10, 12, 14]]);
        assert_eq!(finish(first), [-2]);
        assert_eq!(gate.batches_so_far(), [[1, 2, 3, 4, 5, 6, 7, 7]]);
        let counts =
            serving.stats().buckets.into_iter().map(|it| (it.runs, it.rows, it.padding_rows));
        assert_eq!(Vec::from_iter(counts), [(1, 1, 0), (1, 7, 1)]);
        Ok(())
    });
}

#[test]
fn a_call_with_many_rows_is_split_and_lets_later_ones_through() {
    each_plugin(|client| {
        let (serving, gate) = gated(client, &[2], ServingOptions::new())?;
        let _first = occupy(&serving, &gate);
        let calls = [&[1, 2, 3, 4, 5][..], &[9]].map(|rows| start(&serving, rows));
        gate.open();
        assert_eq!(calls.map(finish), [vec![2, 4, 6, 8, 10], vec![18]]);
        assert_eq!(gate.batches_so_far(), [[1, 2], [9, 3], [4, 5]]);
        assert_eq!(finish(start(&serving, &[])), [0; 0]);
        Ok(())
    });
}

#[test]
fn a_caller_that_goes_away_costs_nothing_further() {
    each_plugin(|client| {
        let (serving, gate) = gated(client, &[2], ServingOptions::new().capacity(2))?;
        let half_done = start(&serving, &[HOLD, 1, 2, 3]);
        gate.next_batch();
        let waiting = start(&serving, &[4, 5]);
        drop((half_done, waiting));
        assert_eq!(serving.stats().waiting_calls, 0);
        let calls = [[6], [7]].map(|rows| start(&serving, &rows));
        gate.open();
        assert_eq!(calls.map(finish), [[12], [14]]);
        assert_eq!(gate.batches_so_far(), [[6, 7]]);
        Ok(())
    });
}

#[test]
fn a_full_queue_refuses_one_caller_and_lets_another_wait() {
    each_plugin(|client| {
        let (serving, gate) = gated(client, &[1], ServingOptions::new().capacity(1))?;
        let first = occupy(&serving, &gate);
        assert!(matches!(serving.try_call(Tensor::from([1])), Err(Error::Full(_))));
        let mut patient = serving.call(Tensor::from([2]));
        assert!(pin!(&mut patient).poll(&mut Context::from_waker(Waker::noop())).is_pending());
        assert_eq!(serving.stats().waiting_calls, 0);
        gate.open();
        assert_eq!([finish(first), finish(patient)], [[-2], [4]]);
        Ok(())
    });
}

#[test]
fn a_call_that_fails_its_batch_fails_alone() {
    each_plugin(|client| {
        let (serving, gate) = gated(client, &[8], ServingOptions::new())?;
        let _first = occupy(&serving, &gate);
        let calls: Vec<_> = (10..17).map(|row| (row, start(&serving, &[row]))).collect();
        gate.open();
        for (row, call) in calls {
            match row {
                POISON => assert!(block_on(call).unwrap_err().downcast_ref::<Diverged>().is_some()),
                _ => assert_eq!(finish(call), [2 * row]),
            }
        }
        Ok(())
    });
}

#[test]
fn a_second_device_works_while_the_first_is_busy() {
    each_cpu_plugin(|client| {
        let client = client.on_device(1)?;
        let buckets = [Typespec::of::<i32>([1])];
        let options = ServingOptions::new().devices(2);
        let serving = Serving::trace(&client, |x: Expr, k: Expr| x * k, buckets, 3, options)?;
        let blocker = client.jit(|x: Expr| x.hook("hold"));
        let (began, has_begun) = std::sync::mpsc::channel();
        let (release, released) = std::sync::mpsc::channel::<()>();
        let hold = Hooks::new().with_hook("hold", move |_: TensorView| {
            began.send(()).unwrap();
            let _ = released.recv();
        });
        std::thread::scope(|scope| {
            scope.spawn(|| blocker.with_hooks(hold).call(0).unwrap());
            has_begun.recv().unwrap();
            let stuck = start(&serving, &[1]);
            wait_until(|| serving.stats().waiting_calls == 0);
            assert_eq!(finish(start(&serving, &[2, 3])), [6, 9]);
            drop(release);
            assert_eq!(finish(stuck), [3]);
        });
        Ok(())
    });
}

/// The length that a row is padded to shows in its result, so company that changed it would too.
#[test]
fn no_answer_depends_on_its_company() {
    const WIDTHS: [usize; 2] = [3, 8];
    let count_up = |x: Expr, ()| (x + 1).sum(1);
    each_plugin(|client| {
        let buckets = WIDTHS
            .into_iter()
            .flat_map(|width| [1, 4, 16].map(|rows| Typespec::of::<i32>([rows, width])));
        let options =
            ServingOptions::new().pad(1).capacity(5).devices(client.devices().len().min(2));
        let serving = Serving::trace(client, count_up, buckets, (), options)?;
        let caller = |number: u64| -> Outcome {
            let mut random = StdRng::seed_from_u64(seed() + number);
            for _ in 0..150 {
                let rows = random.random_range(0..20);
                let length = random.random_range(0..=8);
                let values: Vec<i32> =
                    (0..rows * length).map(|_| random.random_range(0..1000)).collect();
                let mut call = serving.call(Tensor::new([rows, length], &values)?);
                if random.random_ratio(1, 5) {
                    let _ = pin!(&mut call).poll(&mut Context::from_waker(Waker::noop()));
                    continue;
                }
                let width = WIDTHS[usize::from(length > WIDTHS[0])] as i32;
                let of_row = |row| values[row * length..][..length].iter().sum::<i32>() + width;
                assert_eq!(finish(call), Vec::from_iter((0..rows).map(of_row)));
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            for number in 0..8 {
                scope.spawn(move || caller(number).unwrap());
            }
        });
        assert_eq!(serving.stats().waiting_calls, 0);
        Ok(())
    });
}

/// After these, the serving knows that its runs are brief, and that its calls come alone.
fn call_slowly(serving: &Serving<Tensor>, x: i32, expected: i32) {
    for _ in 0..30 {
        assert_eq!(finish(start(serving, &[x])), [expected]);
        std::thread::sleep(Duration::from_millis(2));
    }
}

#[test]
fn a_brief_call_does_not_block_its_caller_while_another_run_has_the_device() {
    each_cpu_plugin(|client| {
        let buckets = [Typespec::of::<i32>([1])];
        let brief = Serving::trace(client, |x: Expr, ()| -x, buckets, (), ServingOptions::new())?;
        call_slowly(&brief, 1, -1);
        let (other, gate) = gated(client, &[1], ServingOptions::new())?;
        let held = occupy(&other, &gate);
        let waiting = start(&brief, &[5]);
        gate.open();
        assert_eq!([finish(held), finish(waiting)], [[-2], [-5]]);
        Ok(())
    });
}

#[test]
fn only_programs_without_loops_and_branches_may_run_on_a_callers_thread() {
    each_cpu_plugin(|client| {
        let is_steady = |function: fn(Expr) -> Expr| -> Outcome<bool> {
            Ok(client.jit(function).lower(0)?.compile()?.has_steady_time())
        };
        assert!(is_steady(|x| -x)?);
        assert!(!is_steady(|x| while_loop(x, |x| x.less(9), |x| x + 1))?);
        assert!(!is_steady(|x| cond(x.less(9), || x, || -x))?);
        Ok(())
    });
}

#[test]
fn a_call_that_could_take_long_does_not_block_its_caller_however_brief_the_last_were() {
    each_cpu_plugin(|client| {
        let (serving, gate) = gated(client, &[1], ServingOptions::new())?;
        call_slowly(&serving, 1, 2);
        let held = start(&serving, &[HOLD]);
        gate.open();
        assert_eq!(finish(held), [-2]);
        Ok(())
    });
}
