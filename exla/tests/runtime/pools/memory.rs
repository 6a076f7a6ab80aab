//! Large accumulators are used where they lie, and give the same results there.

use exla::prelude::*;
use exla::{DiskCache, MemoryPlan, bf16};
use rand::prelude::*;

use super::slots;
use super::steps::{KINDS, Kind, LENGTH, State, WIDTH, first_state};
use crate::common::programs::*;
use crate::common::{Outcome, each_plain_cpu, each_plugin};

const TABLE_BYTES: usize = LENGTH * WIDTH * 4;
const SLOTS: usize = 4;

fn step_of(client: &Client, kind: &Kind) -> exla::Result<Step<Tensor, State<Buffer>>> {
    client.step(|x, state, ()| (kind.step)(x, state), s32(), first_state(0), ())
}

/// Streams step in random company, and now and then through an update, beside their lone twins.
fn compare_with_lone_streams(client: &Client, kind: &Kind, count: usize) -> Outcome {
    let step = step_of(client, kind)?;
    let pool = step.pool((), slots(count))?;
    let update = client.jit(|(x, state, ())| (kind.step)(x, state));
    let open = |number| {
        Ok::<_, exla::Error>([pool.open(first_state(number))?, step.open(first_state(number), ())?])
    };
    let mut twins = (0..count).map(open).collect::<Result<Vec<_>, _>>()?;
    let agree = |[pooled, lone]: [Tensor; 2]| {
        let [pooled, lone] = [pooled, lone].map(|output| output.scalar::<f32>().unwrap());
        assert!(
            (pooled - lone).abs() <= 1e-4 * lone.abs().max(1.0),
            "{}: {pooled}, not {lone}",
            kind.name
        );
    };

    let mut random = StdRng::seed_from_u64(seed());
    for _ in 0..12 {
        let company = random.random_range(1..=count);
        twins.shuffle(&mut random);
        let inputs: Vec<i32> = (0..company).map(|_| random.random_range(0..9)).collect();
        for side in 0..2 {
            twins.iter_mut().zip(&inputs).try_for_each(|(twin, &x)| twin[side].send(x))?;
        }
        twins[..company]
            .iter_mut()
            .for_each(|twin| agree(twin.each_mut().map(|one| one.recv().unwrap())));
        agree(twins[count - 1].each_mut().map(|one| one.update(&update, inputs[0]).unwrap()));
    }
    for [mut pooled, mut lone] in twins {
        assert!(pooled.snapshot()? == lone.snapshot()?, "{}", kind.name);
    }
    Ok(())
}

#[test]
fn every_kind_of_step_gives_what_a_lone_stream_does() {
    each_plugin(|client| {
        KINDS.iter().try_for_each(|kind| compare_with_lone_streams(client, kind, 3))
    });
}

#[test]
fn so_it_does_without_kernels_as_on_a_gpu() -> Outcome {
    let _turn = crate::common::share_the_gpu();
    let _watchdog = crate::common::watchdog(crate::common::patience());
    let client = Client::builder(crate::common::PLUGINS[0]).kernels(false).build()?;
    KINDS.iter().try_for_each(|kind| compare_with_lone_streams(&client, kind, 3))
}

fn assert_works_in_place(kind: &Kind, plan: &MemoryPlan) {
    assert!(plan.aliased_bytes >= 2 * SLOTS * TABLE_BYTES, "{}: {plan:?}", kind.name);
    // The kinds that are not sparse show that a copy would be seen.
    assert_eq!(plan.scratch_bytes < TABLE_BYTES / 4, kind.is_sparse, "{}: {plan:?}", kind.name);
}

#[test]
fn no_step_copies_an_accumulator() {
    each_plain_cpu(|client| {
        for kind in &KINDS {
            let plan = step_of(client, kind)?.pool((), slots(SLOTS))?.memory_plan()?;
            assert_works_in_place(kind, &plan);
        }

        let narrow = Typespec::of::<bf16>([LENGTH, WIDTH]);
        let step = |at: Expr, table: Expr, ()| {
            (table.take(0, at), table.dynamic_update_along(0, at, ones::<bf16>([WIDTH])))
        };
        let plan = client.step(step, s32(), narrow, ())?.pool((), slots(SLOTS))?.memory_plan()?;
        assert!(plan.scratch_bytes < TABLE_BYTES / 4, "{plan:?}");
        Ok(())
    });
}

#[test]
fn no_update_copies_an_accumulator() {
    each_plugin(|client| {
        // The pool keeps an update's executable to itself, but the cache shows it.
        let folder = tempfile::tempdir()?;
        let cache = DiskCache::new(folder.path());
        let client = Client::builder(client.plugin()).disk_cache(cache.clone()).build()?;
        for kind in &KINDS {
            let pool = step_of(&client, kind)?.pool((), slots(SLOTS))?;
            let mut stream = pool.open(first_state(0))?;
            cache.clear()?;
            stream.update(&client.jit(|(x, state, ())| (kind.step)(x, state)), 1)?;

            let entries = Vec::from_iter(std::fs::read_dir(folder.path())?.flatten());
            assert_eq!(entries.len(), 1, "{}", kind.name);
            assert_works_in_place(kind, &client.load_file(entries[0].path())?.memory_plan()?);
        }
        Ok(())
    });
}

#[test]
fn a_slot_holds_nothing_of_its_last_stream() {
    each_plugin(|client| {
        let kind = KINDS.iter().find(|kind| kind.name == "attention").unwrap();
        let step = step_of(client, kind)?;
        let pool = step.pool((), slots(1))?;
        let spoiled = Tensor::new([LENGTH, WIDTH], &[f32::NAN; LENGTH * WIDTH])?;
        let mut first = pool.open((77, [&spoiled, &spoiled]))?;
        first.send(1)?;
        assert!(first.recv()?.scalar::<f32>()?.is_nan());
        first.send(1)?;
        drop(first);

        let mut second = pool.open(first_state(1))?;
        assert!(second.snapshot()? == first_state(1));
        let mut lone = step.open(first_state(1), ())?;
        second.send(5)?;
        lone.send(5)?;
        assert!((second.recv()?.scalar::<f32>()? - lone.recv()?.scalar::<f32>()?).abs() < 1e-4);
        Ok(())
    });
}
