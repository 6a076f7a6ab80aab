//! What a stream asks of a GPU's driver. These run on CUDA, and on a CPU that rehearses its part.

use std::time::Duration;

use exla::PoolOptions;
use exla::prelude::*;
use exla_core::internal::{DeviceAccess, DriverCalls};

use crate::common::programs::*;
use crate::common::{Outcome, each_driver};

const STEPS: usize = 50;

/// What [`STEPS`] steps ask for, once the loop runs.
fn calls_during(client: &Client, mut step: impl FnMut() -> Outcome) -> Outcome<DriverCalls> {
    let copier = client.device().copier();
    step()?;
    let before = copier.driver_calls();
    (0..STEPS).try_for_each(|_| step())?;
    let after = copier.driver_calls();
    Ok(DriverCalls {
        uploads: after.uploads - before.uploads,
        downloads: after.downloads - before.downloads,
        synchronizations: after.synchronizations - before.synchronizations,
        staged_bytes: after.staged_bytes - before.staged_bytes,
    })
}

/// Uploads, downloads and synchronizations.
fn counts(calls: DriverCalls) -> [usize; 3] {
    [calls.uploads, calls.downloads, calls.synchronizations]
}

fn reserved() -> StreamOptions {
    StreamOptions::new().reserve(true)
}

#[test]
fn a_step_makes_one_copy_each_way_and_one_synchronization() {
    each_driver(|client| {
        let step = |[a, b, c]: [Expr; 3], total, ()| sum(a + b + c, total);
        let step = client.step(step, [s32(), s32(), s32()], s32(), ())?;
        let mut stream = step.with_options(reserved()).open(0, ())?;
        let calls = calls_during(client, || {
            stream.send([1, 2, 3])?;
            Ok(stream.recv().map(drop)?)
        })?;
        assert_eq!(counts(calls), [STEPS; 3]);
        assert_eq!(int(&stream.done()?), 6 * (STEPS as i32 + 1));
        Ok(())
    });
}

#[test]
fn a_step_with_a_hook_asks_first_and_waits_for_the_hook_too() {
    each_driver(|client| {
        let step = client.step(|x: Expr, total, ()| sum(x.hook("x"), total), s32(), s32(), ())?;
        let mut stream =
            step.with_options(reserved().with_hook("x", |_: TensorView| ())).open(0, ())?;
        let calls = calls_during(client, || {
            stream.send(1)?;
            Ok(stream.recv().map(drop)?)
        })?;
        assert_eq!(counts(calls), [2 * STEPS; 3]);
        Ok(())
    });
}

#[test]
fn a_pools_step_makes_one_synchronization_for_all_its_outputs() {
    each_driver(|client| {
        let step =
            client.step(|x: Expr, total: Expr, ()| ([x, total], x + total), s32(), s32(), ())?;
        let pool =
            step.pool((), PoolOptions::new().slots(1).time_slice(Duration::from_secs(60)))?;
        let mut stream = pool.open(0)?;
        let calls = calls_during(client, || {
            stream.send(1)?;
            Ok(stream.recv().map(drop)?)
        })?;
        // A loop that stops because this thread was held up makes one more of each.
        let stops = calls.uploads - STEPS;
        assert_eq!(calls.downloads, 2 * STEPS);
        assert!((STEPS..=STEPS + stops).contains(&calls.synchronizations), "{calls:?}");
        Ok(())
    });
}

#[test]
fn large_tensors_are_not_copied_on_the_host() {
    const PACKET: usize = 16;
    each_driver(|client| {
        let large = Tensor::from(&Vec::from_iter(0..1 << 19)[..]);
        let step = client.step(|x: Expr, (), ()| (!!x, ()), large.spec(), (), ())?;
        let mut stream = step.with_options(reserved()).open((), ())?;
        let calls = calls_during(client, || {
            stream.send(large.clone())?;
            assert!(stream.recv()? == large);
            Ok(())
        })?;
        assert_eq!(calls.staged_bytes, STEPS * PACKET);
        assert_eq!(counts(calls), [2 * STEPS, STEPS, STEPS]);
        Ok(())
    });
}

#[test]
fn inputs_of_every_type_and_size_arrive_whole() {
    // The last shape fills the packet, so that later ones travel on their own.
    let shapes: [&[usize]; 4] = [&[], &[0], &[3, 5], &[40, 50]];
    let mut inputs = Vec::new();
    for (&element, dims) in ElementType::ALL.iter().flat_map(|it| shapes.map(|dims| (it, dims))) {
        let spec = Typespec::new(element, dims);
        // No byte makes a NaN, which a device need not keep bit for bit.
        let limit = if element == ElementType::Pred { 2 } else { 100 };
        let bytes =
            Vec::from_iter((inputs.len()..).map(|at| (at % limit) as u8).take(spec.byte_size()));
        inputs.push(Tensor::from_bytes(spec, &bytes).unwrap());
    }
    each_driver(|client| {
        let mut stream = client.stream(|inputs: Vec<Expr>, ()| (inputs, ()), &inputs, ())?;
        stream.send(inputs.clone())?;
        assert!(stream.recv()? == inputs);
        Ok(())
    });
}
