//! Eight threads use one pool at random, and a model in plain Rust checks every value.

use std::collections::VecDeque;

use exla::prelude::*;
use exla::{Error, Pool, block_on};
use rand::prelude::*;

use super::slots;
use crate::common::programs::*;
use crate::common::{Outcome, each_plugin};

const HISTORY: usize = 400;
/// The input at which the hook fails.
const POISON: i32 = 13;

/// The count of steps, every input so far, and a level that a NaN spoils for good.
type State<T> = (T, T, T);
type Pair<T> = (T, T);

fn step(
    (x, reading): Pair<Expr>,
    (count, history, level): State<Expr>,
    rate: Expr,
) -> (Pair<Expr>, State<Expr>) {
    let history = history.index_set(0, count % HISTORY, x.hook("x"));
    let halvings =
        while_loop((x, constant(0)), |(x, _)| x.greater(0), |(x, halvings)| (x / 2, halvings + 1))
            .1;
    let level = level + rate * (reading - level);
    ((history.take(0, (count / 2) % HISTORY) + 100 * halvings, level), (count + 1, history, level))
}

struct Model {
    stream: Stream<Pair<Tensor>, State<Buffer>>,
    count: usize,
    history: Vec<i32>,
    level: f32,
    due: VecDeque<(i32, f32)>,
}

fn is_near(found: &Tensor, expected: f32) -> bool {
    let found = found.scalar::<f32>().unwrap();
    (found - expected).abs() < 1e-4 || (found.is_nan() && expected.is_nan())
}

impl Model {
    fn open(
        pool: &Pool<Pair<Tensor>, State<Buffer>>,
        random: &mut StdRng,
    ) -> Outcome<Option<Self>> {
        let history = vec![random.random_range(0..50); HISTORY];
        let refuse = |x: TensorView| {
            if x.scalar::<i32>()? == POISON { Err(Diverged(POISON).into()) } else { Ok(()) }
        };
        let options =
            StreamOptions::new().capacity(random.random_range(1..6)).with_hook("x", refuse);
        match pool.with_options(options).open((0, Tensor::from(&history[..]), 0f32)) {
            Ok(stream) => {
                Ok(Some(Self { stream, count: 0, history, level: 0.0, due: VecDeque::new() }))
            }
            Err(Error::Full(_)) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    fn step(&mut self, (x, reading): (i32, f32)) -> (i32, f32) {
        self.history[self.count % HISTORY] = x;
        self.level += 0.25 * (reading - self.level);
        let output = self.history[self.count / 2 % HISTORY] + 100 * (32 - x.leading_zeros() as i32);
        self.count += 1;
        (output, self.level)
    }

    fn check_state(&self, (count, history, level): State<Tensor>) -> Outcome {
        assert_eq!(
            (count.scalar::<i32>()? as usize, history.as_slice::<i32>()?),
            (self.count, &self.history[..])
        );
        assert!(is_near(&level, self.level));
        Ok(())
    }

    /// Gives the model back, unless its stream has ended.
    fn act(mut self, random: &mut StdRng, update: &Update) -> Outcome<Option<Self>> {
        let reading = if random.random_ratio(1, 40) { f32::NAN } else { random.random() };
        let input = (random.random_range(0..POISON), reading);
        let check = |(number, level): Pair<Tensor>, expected: (i32, f32)| {
            assert!(
                number == expected.0.into() && is_near(&level, expected.1),
                "{number} {level} {expected:?}"
            );
        };
        match random.random_range(0..100) {
            0..45 => match self.stream.send(input) {
                Ok(()) => {
                    let output = self.step(input);
                    self.due.push_back(output);
                }
                Err(refused) => assert!(matches!(refused.error, Error::Full(_)), "{refused}"),
            },
            45..85 => match self.due.pop_front() {
                Some(due) if random.random_ratio(1, 4) => {
                    check(block_on(self.stream.recv_async())?, due)
                }
                Some(due) => check(self.stream.recv()?, due),
                None => assert!(matches!(self.stream.recv(), Err(Error::NothingSent))),
            },
            85..90 => check(self.stream.update(update, input)?, self.step(input)),
            90..95 => {
                let state = self.stream.snapshot()?;
                self.check_state(state)?;
            }
            95..98 if self.stream.send((POISON, 0f32)).is_ok() => {
                self.step((POISON, 0.0));
                let error = self.stream.snapshot().unwrap_err();
                assert_eq!(error.downcast_ref(), Some(&Diverged(POISON)));
                return self
                    .check_state(error.accumulator::<State<Buffer>>()?.to_host()?)
                    .map(|()| None);
            }
            _ => return Ok(None),
        }
        Ok(Some(self))
    }
}

type Update = Jit<'static, (Pair<Expr>, State<Expr>, Expr), (Pair<Expr>, State<Expr>)>;

#[test]
fn whoever_joins_leaves_idles_fails_or_sends_nans() {
    each_plugin(|client| {
        let state = (0, Typespec::of::<i32>([HISTORY]), 0f32);
        let pool = client.step(step, (0, 0f32), state, 0f32)?.pool(0.25f32, slots(12))?;
        let update: Update = client.jit(|(input, state, rate)| step(input, state, rate));
        let work = |thread: u64| -> Outcome {
            let mut random = StdRng::seed_from_u64(seed() * 100 + thread);
            let mut models = Vec::new();
            for _ in 0..3000 {
                if models.is_empty() || (models.len() < 3 && random.random_ratio(1, 10)) {
                    models.extend(Model::open(&pool, &mut random)?);
                    std::thread::yield_now();
                } else {
                    let model: Model = models.swap_remove(random.random_range(0..models.len()));
                    models.extend(model.act(&mut random, &update)?);
                }
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            let threads = Vec::from_iter((0..8).map(|thread| scope.spawn(move || work(thread))));
            threads.into_iter().try_for_each(|thread| thread.join().unwrap())
        })?;
        assert_eq!(pool.free_slots(), 12);
        Ok(())
    });
}
