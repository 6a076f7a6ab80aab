//! Collective operations between processes, and processes that part.

use exla::prelude::*;
use exla::{Complex32, Error, World};

use crate::common::assert_error;
use crate::common::programs::{Diverged, int, next, s32};
use crate::common::talk::{brought, heard, talk};
use crate::launch::{all_text, in_processes, in_processes_then};

fn rank_of(client: &Client) -> i32 {
    client.processes().rank() as i32
}

fn talk_on(processes: usize, replicas: usize) {
    in_processes(processes, |client| {
        let first = client.processes().rank() * replicas;
        let ours = first..first + replicas;
        let results = client.jit(talk).replicas(replicas).call_each(ours.clone().map(brought))?;
        for (found, number) in results.to_host()?.iter().zip(ours) {
            found.iter().zip(heard(number)).for_each(|(found, heard)| assert_eq!(*found, heard));
        }
        Ok(())
    });
}

#[test]
fn every_operation_reaches_four_processes() {
    talk_on(4, 1);
}

#[test]
fn every_operation_reaches_two_replicas_in_each_of_two() {
    talk_on(2, 2);
}

#[test]
fn sums_of_any_type_and_size_travel_as_one_message() {
    in_processes(2, |client| {
        let sum_all = client.jit(|(x, many): (Expr, Vec<Expr>)| {
            let large = (arange(1 << 19).convert::<f32>() + x.convert::<f32>()).all_reduce_sum();
            let small =
                [(x * 100 + 100).convert::<i8>(), x.convert::<Complex32>(), x.convert::<f64>()];
            (
                large.take(0, -1),
                small.map(Expr::all_reduce_sum),
                many.map_leaves(Expr::all_reduce_mean),
            )
        });
        let many = Vec::from_iter((0..600).map(|number| (number + rank_of(client)) as f32));
        let twice =
            client.jit(|x: Expr| [x, x.all_reduce_sum(), x.all_reduce_sum(), x.all_reduce_max()]);
        assert_eq!(twice.call(5)?.to_host()?, [5, 10, 10, 5].map(Tensor::from));
        let arguments = (rank_of(client), many);
        assert_eq!(sum_all.lower(&arguments)?.to_string().matches("exla_transfer").count(), 1);

        let (large, [wrapped, complex, double], means) = sum_all.call(&arguments)?.to_host()?;
        assert_eq!(large.scalar::<f32>()?, (1 << 20) as f32 - 1.0);
        assert_eq!((wrapped.scalar::<i8>()?, double.scalar::<f64>()?), (44, 1.0));
        assert_eq!(complex.scalar::<Complex32>()?, 1.0.into());
        assert_eq!(means, Vec::from_iter((0..600).map(|number| Tensor::from(number as f32 + 0.5))));
        Ok(())
    });
}

#[test]
fn long_sums_of_narrow_integers_wrap_around() {
    in_processes(2, |client| {
        assert_eq!(client.processes().local_rank(), client.processes().rank());
        let sums = client.jit(|x: Expr| {
            let many = x.broadcast_to([300_000]);
            let narrow = [
                many.convert::<i8>(),
                many.convert::<u8>(),
                many.convert::<i16>(),
                many.convert::<u16>(),
            ];
            narrow.map(|each| each.all_reduce_sum().equal(4).all(0))
        });
        let are_right = sums.call([-1, 5][client.processes().rank()])?.to_host()?;
        assert_eq!(are_right, [true; 4].map(Tensor::from));
        Ok(())
    });
}

#[test]
fn streams_talk_though_only_one_process_has_a_hook() {
    in_processes(2, |client| {
        let add = |(x, total, ()): (Expr, Expr, ())| {
            let _ = x.all_reduce_max().hook("largest");
            let total = total.shard(["x"]) + x.all_reduce_sum().hook("sum").all_reduce_sum();
            (total.sum(..), total)
        };
        let zeros = Tensor::from([0; 2]);
        for devices in [1, 2] {
            let step = client.jit(add).mesh([("x", devices)]).step(s32(), &zeros, ())?;
            let check = |largest: TensorView| assert_eq!(largest.to_string(), "2");
            let options = match rank_of(client) {
                0 => StreamOptions::new().with_hook("largest", check),
                _ => StreamOptions::new(),
            };
            let mut stream = step.with_options(options).open(&zeros, ())?;
            for round in 1..=20 {
                stream.send(rank_of(client) + 1)?;
                assert_eq!(next(&mut stream)?, 12 * round);
            }
        }
        Ok(())
    });
}

#[test]
fn processes_that_would_do_different_things_are_told_so() {
    in_processes(2, |client| {
        let sum = client.jit(Expr::all_reduce_sum);
        assert_eq!(int(&sum.call(1)?), 2);
        // The same number of bytes.
        let error = if rank_of(client) == 0 { sum.call(1) } else { sum.call(1f32) }.unwrap_err();
        assert!(matches!(error, Error::Processes(_)), "{error}");
        assert_error(sum.call(1), &["different collective operations"]);

        let dump = sum.lower(1)?.compile()?.dump()?;
        let alone = Client::builder(client.plugin()).build()?;
        assert_error(alone.load(&dump)?.run(1), &["traced for 2 processes", "has 1"]);
        assert_error(World::join(), &["once only"]);
        Ok(())
    });
}

#[test]
fn the_messages_of_two_streams_are_never_mixed() {
    in_processes(2, |client| {
        let step = client.step(|x: Expr, (), ()| (x.all_reduce_sum(), ()), s32(), (), ())?;
        let mut streams = [step.open((), ())?, step.open((), ())?];
        let ours = &mut streams[client.processes().rank()];
        ours.send(1)?;
        assert_error(ours.recv(), &["different collective operations"]);
        Ok(())
    });
}

#[test]
fn a_process_that_ends_is_not_waited_for_and_sends_nothing_made_up() {
    in_processes(2, |client| {
        let sum = client.jit(|x: Expr| host_call("ask", x, s32()).all_reduce_sum()).replicas(2);
        let is_first = rank_of(client) == 0;
        let ask = |_: TensorView| if is_first { Ok(1) } else { Err(Diverged(1).into()) };
        let outcome = sum.with_host_call("ask", ask).call_each([0, 0]);
        assert_error(outcome, &[if is_first { "process 1 has ended" } else { "diverged" }]);
        Ok(())
    });
}

#[test]
fn a_panic_in_one_process_ends_all() {
    let body = |client: &Client| {
        assert_eq!(rank_of(client), 0, "on purpose");
        // Only the watchdog, which says so, could end this otherwise.
        loop {
            std::thread::park();
        }
    };
    in_processes_then(2, body, |output| {
        let text = all_text(&output);
        assert!(
            !output.status.success() && text.contains("on purpose") && !text.contains("hangs"),
            "{text}"
        );
    });
}

#[test]
fn operations_that_make_the_same_message_are_told_apart() {
    in_processes(2, |client| {
        let to = client.processes().rank();
        assert_error(
            client.jit(|x: Expr| x.collective_permute([(0, to)])).call(1),
            &["different collective"],
        );
        Ok(())
    });
}

#[test]
fn the_largest_is_not_taken_for_the_smallest() {
    in_processes(2, |client| {
        let extreme =
            if rank_of(client) == 0 { Expr::all_reduce_max } else { Expr::all_reduce_min };
        assert_error(client.jit(extreme).call(1), &["different collective operations"]);
        Ok(())
    });
}

#[test]
fn what_only_one_of_them_does_sends_no_message() {
    in_processes(2, |client| {
        let alone = |x: Expr| cond(x.equal(0), || replica_id() + 10, || x).all_reduce_sum();
        let first = 2 * rank_of(client);
        assert_eq!(int(&client.jit(alone).replicas(2).call_each([first, first + 1])?[1]), 16);

        let slope = client.jit(|x: Expr| {
            let _ = grad(&x, |w| exla::checkpoint(|| w * x.all_reduce_sum())).hook("slope");
            x.all_reduce_sum()
        });
        let mut seen = Vec::new();
        let sum = match rank_of(client) {
            0 => slope
                .with_hook("slope", |x: TensorView| seen.push(x.to_string()))
                .call(Lazy(1f32))?,
            _ => slope.call(2f32)?,
        };
        assert_eq!(sum.to_host()?.scalar::<f32>()?, 3.0);
        assert_eq!(seen, vec!["3.0"; 1 - client.processes().rank()]);
        Ok(())
    });
}
