//! Chooses the bucket for the rows that wait, by what each bucket has been seen to cost.
//!
//! Padding wastes arithmetic, and many small runs waste their overhead. Which is worse depends on
//! the model and on the device, so it is measured.

use std::time::Duration;

/// The first runs of a program are slow, while its memory is touched for the first time.
const RUNS_TO_TRUST: u64 = 3;

/// What is known of the buckets of one family, by their rows.
pub(super) struct Costs(Vec<Record>);

#[derive(Clone, Copy)]
pub(super) struct Record {
    size: usize,
    pub runs: u64,
    /// The rows that were no padding.
    pub rows: u64,
    pub time: Duration,
    /// Other work only ever adds to a time, so the shortest is the truest.
    shortest: Duration,
}

impl Costs {
    /// `sizes` are the buckets' rows, in rising order.
    pub fn new(sizes: impl IntoIterator<Item = usize>) -> Self {
        let unused =
            |size| Record { size, runs: 0, rows: 0, time: Duration::ZERO, shortest: Duration::MAX };
        Self(sizes.into_iter().map(unused).collect())
    }

    pub fn records(&self) -> &[Record] {
        &self.0
    }

    pub fn note_run(&mut self, bucket: usize, rows: usize, time: Duration) {
        let record = &mut self.0[bucket];
        record.runs += 1;
        record.rows += rows as u64;
        record.time += time;
        record.shortest = record.shortest.min(time);
    }

    /// What a run of these rows takes, if one bucket holds them and has been measured.
    pub fn time_of(&self, rows: usize) -> Option<Duration> {
        let bucket = self.0.iter().find(|record| record.size >= rows)?;
        (bucket.runs >= RUNS_TO_TRUST).then_some(bucket.shortest)
    }

    /// How many of the waiting rows the next batch takes, so that all of them are done soonest.
    pub fn next_batch(&self, waiting: usize) -> usize {
        self.plan(waiting).first_batch
    }

    /// Either all rows go into the next larger bucket, or they fill the next smaller one.
    fn plan(&self, rows: usize) -> Plan {
        if rows == 0 {
            return Plan { first_batch: 0, cost: 0.0 };
        }
        let larger = self.0.iter().find(|record| record.size >= rows);
        let padded = larger.map(|record| Plan { first_batch: rows, cost: self.cost(record) });
        let smaller = self.0.iter().rfind(|record| record.size <= rows);
        let filled = smaller.map(|record| {
            let full_runs = (rows / record.size) as f64;
            let cost = full_runs * self.cost(record) + self.plan(rows % record.size).cost;
            Plan { first_batch: record.size, cost }
        });
        let plans = [padded, filled].into_iter().flatten();
        plans.min_by(|a, b| a.cost.total_cmp(&b.cost)).expect("a family has a bucket")
    }

    /// Until a bucket is measured, its cost is scaled from the nearest that is, as if the overhead
    /// of a run were that of one more row.
    fn cost(&self, bucket: &Record) -> f64 {
        let guess = |record: &Record| record.size as f64 + 1.0;
        let measured = self.0.iter().filter(|record| record.runs >= RUNS_TO_TRUST);
        match measured.min_by_key(|record| record.size.abs_diff(bucket.size)) {
            Some(nearest) => nearest.shortest.as_secs_f64() * guess(bucket) / guess(nearest),
            None => guess(bucket),
        }
    }
}

struct Plan {
    first_batch: usize,
    cost: f64,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn measured(micros: [u64; 3]) -> Costs {
        let mut costs = Costs::new([1, 8, 32]);
        for (bucket, micros) in micros.into_iter().enumerate() {
            for factor in [50, 1, 3] {
                costs.note_run(bucket, 1, Duration::from_micros(factor * micros));
            }
        }
        costs
    }

    #[test]
    fn before_any_run_little_is_padded() {
        let costs = Costs::new([1, 8, 32]);
        assert_eq!(
            [1, 2, 7, 9, 31, 33, 100].map(|rows| costs.next_batch(rows)),
            [1, 1, 7, 8, 31, 32, 32]
        );
    }

    #[test]
    fn a_light_model_is_padded_rather_than_run_twice() {
        let costs = measured([10, 11, 12]);
        assert_eq!([1, 2, 9, 33].map(|rows| costs.next_batch(rows)), [1, 2, 9, 32]);
    }

    #[test]
    fn a_model_that_gains_nothing_from_batches_is_never_padded() {
        let costs = measured([1000, 8000, 32_000]);
        assert_eq!([7, 8, 31].map(|rows| costs.next_batch(rows)), [1, 8, 8]);
    }
}
