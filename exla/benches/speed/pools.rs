//! The rows about pools of light steps: Kalman filters that each track a point in a plane.

use anyhow::{Result, ensure};
use exla::PoolOptions;
use exla::prelude::*;

use crate::habits::LINEAR;
use crate::harness::{Bench, time};

/// The position and the velocity, and their covariance.
type Belief<T> = (T, T);
type Filter = Stream<Tensor, Belief<Buffer>>;

/// Takes a measured position, and gives the estimated one.
fn kalman(measured: Expr, (mean, covariance): Belief<Expr>, motion: Expr) -> (Expr, Belief<Expr>) {
    let mean = motion.matmul(mean);
    let covariance = motion.matmul(covariance).matmul(motion.t()) + eye::<f32>(4) * 0.01;

    let seen = covariance.slice(1, ..2);
    let spread = seen.slice(0, ..2) + eye::<f32>(2) * 0.1;
    let [a, b, c, d] = spread.reshape([4]).split(0);
    let inverse = (concatenate([d, -b, -c, a], 0) / (a * d - b * c)).reshape([2, 2]);
    let gain = seen.matmul(inverse);

    let mean = mean + gain.matmul(measured - mean.slice(0, ..2));
    (mean.slice(0, ..2), (mean, covariance - gain.matmul(covariance.slice(0, ..2))))
}

/// Filters that each watch a point at rest, at a place of its own.
struct Fleet {
    filters: Vec<(Filter, Tensor)>,
}

impl Fleet {
    fn new(client: &Client, count: usize, is_pooled: bool) -> Result<Self> {
        let moves = |()| eye::<f32>(4) + eye::<f32>(2).pad([(0, 2), (2, 0)], 0);
        let motion = client.jit(moves).call(())?;
        let unsure = client.jit(|()| eye::<f32>(4)).call(())?.to_host()?;
        let step = client.step(
            kalman,
            Typespec::of::<f32>([2]),
            (Typespec::of::<f32>([4]), &unsure),
            &motion,
        )?;
        let pool =
            is_pooled.then(|| step.pool(&motion, PoolOptions::new().slots(count))).transpose()?;

        let mut filters = Vec::new();
        for place in (0..count).map(|number| number as f32) {
            let belief = (Tensor::from([place + 1.0, -place, 0.0, 0.0]), &unsure);
            let filter = match &pool {
                Some(pool) => pool.open(belief)?,
                None => step.open(belief, &motion)?,
            };
            filters.push((filter, Tensor::from([place, -place])));
        }
        Ok(Self { filters })
    }

    /// The microseconds for each step of one filter, when all have an input waiting.
    fn all_at_once(&mut self) -> Result<f64> {
        self.time_rounds(|filters| {
            for (filter, place) in filters.iter_mut() {
                filter.send(&*place)?;
            }
            filters.iter_mut().try_for_each(|(filter, place)| check_near(&filter.recv()?, place))
        })
    }

    fn one_by_one(&mut self) -> Result<f64> {
        self.time_rounds(|filters| {
            filters.iter_mut().try_for_each(|(filter, place)| {
                filter.send(&*place)?;
                check_near(&filter.recv()?, place)
            })
        })
    }

    fn time_rounds(
        &mut self,
        round: impl Fn(&mut [(Filter, Tensor)]) -> Result<()>,
    ) -> Result<f64> {
        const STEPS: usize = 50_000;
        let count = self.filters.len();
        Ok(time(STEPS / count, || round(&mut self.filters))? / count as f64)
    }
}

/// Neighbours' places are 1 apart, so an estimate from another filter's input would show.
fn check_near(estimate: &Tensor, place: &Tensor) -> Result<()> {
    let error = estimate.as_slice::<f32>()?[0] - place.as_slice::<f32>()?[0];
    ensure!(error.abs() < 0.4, "a filter at {place} estimates {estimate}");
    Ok(())
}

pub fn filters(bench: &mut Bench) -> Result<()> {
    const FILTERS: usize = 1000;
    let mut pooled = Fleet::new(&bench.client, FILTERS, true)?;
    let mut plain = Fleet::new(&bench.client, FILTERS, false)?;
    let mut in_turn = Fleet::new(&bench.client, FILTERS, false)?;
    let contenders = &mut [
        ("exla", &mut (|| pooled.all_at_once()) as _),
        ("plain_streams", &mut (|| plain.all_at_once()) as _),
        ("plain_in_turn", &mut (|| in_turn.one_by_one()) as _),
    ];
    bench
        .race("pool_filters", contenders, &[])?
        .faster(10.0, "plain_streams")
        .faster(10.0, "plain_in_turn");
    Ok(())
}

/// The time and the memory for each stream, at ten times the slots.
pub fn scaling(bench: &mut Bench) -> Result<()> {
    let mut fleets = Vec::new();
    let mut bytes = Vec::new();
    // The first makes the allocator and the plugin take what they need anyway.
    for slots in [100, 1000, 10_000] {
        let before = heap_in_use();
        let mut fleet = Fleet::new(&bench.client, slots, true)?;
        fleet.all_at_once()?;
        bytes.push((heap_in_use() - before) / slots as f64);
        fleets.push(fleet);
    }
    let [_, few, many] = &mut fleets[..] else { unreachable!("there are three") };
    let contenders = &mut [
        ("exla", &mut (|| many.all_at_once()) as _),
        ("a_tenth", &mut (|| few.all_at_once()) as _),
    ];
    bench.race("per_slot", contenders, &[])?.at_most(LINEAR, "a_tenth");
    bench
        .record("bytes_per_slot", [("exla", bytes[2]), ("a_tenth", bytes[1])])
        .at_most(LINEAR, "a_tenth");
    Ok(())
}

fn heap_in_use() -> f64 {
    // SAFETY: the call only reads the allocator's counters.
    let heap = unsafe { libc::mallinfo2() };
    (heap.uordblks + heap.hblkhd) as f64
}
