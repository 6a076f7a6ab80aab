//! Runs a bucket on made-up rows, changes some of them, and compares the answers of the others.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::mpsc;
use std::time::Duration;

use exla_core::internal::{ArgumentList, invalid};
use exla_core::{Argument, Buffer, ElementType, Executable, Parameter, Result, Scalar, Tensor};
use exla_hooks::Hooks;
use exla_hooks::internal::run_without_callbacks;

use crate::batching::shapes::{Bucket, row_bytes, with_rows};

/// How long one run may take, if the program has a loop that made-up rows might keep going.
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct Probe<'a> {
    pub executable: &'a Executable,
    pub hooks: &'a Hooks<'static>,
    pub bucket: &'a Bucket,
    pub constants: &'a [Buffer],
    pub may_not_end: bool,
}

/// What a made-up row holds.
#[derive(Clone, Copy, PartialEq)]
enum Row {
    /// Small positive numbers, from this seed.
    Mild(usize),
    /// This in every element, or the nearest value that its type has.
    All(f64),
}

const EXTREMES: [f64; 4] = [0.0, 3e4, -3e4, f64::NAN];

impl Probe<'_> {
    pub fn inputs(&self) -> &[Parameter] {
        &self.executable.signature().parameters[..self.bucket.inputs.len()]
    }

    /// Describes a row whose answer has changed while it has not, if there is one.
    pub fn witness(&self) -> Result<Option<String>> {
        let count = self.bucket.rows;
        let usual: Vec<_> = (0..count).map(Row::Mild).collect();
        let Some(expected) = self.run(&usual)? else { return Ok(None) };

        for rows in self.variations(&usual) {
            let Some(found) = self.run(&rows)? else { continue };
            for (place, &row) in rows.iter().enumerate() {
                let Some(usual_place) = usual.iter().position(|&usual| usual == row) else {
                    continue;
                };
                for (output, (found, expected)) in found.iter().zip(&expected).enumerate() {
                    if !are_equal(&row_of(found, place)?, &row_of(expected, usual_place)?) {
                        let cause = if place == usual_place {
                            "other rows did"
                        } else {
                            "it moved in the batch"
                        };
                        return Ok(Some(format!(
                            "output {output} of row {usual_place} changed when {cause}"
                        )));
                    }
                }
            }
        }
        Ok(None)
    }

    /// The outputs for one row, which is the same in every bucket.
    pub fn first_row(&self) -> Result<Option<Vec<Tensor>>> {
        let Some(outputs) = self.run(&vec![Row::Mild(0); self.bucket.rows])? else {
            return Ok(None);
        };
        outputs.iter().map(|output| row_of(output, 0)).collect::<Result<_>>().map(Some)
    }

    /// Of any two rows, each stays once while the other changes, since their numbers differ in a bit.
    fn variations(&self, usual: &[Row]) -> Vec<Vec<Row>> {
        let count = usual.len();
        let changing = |bit: u32, side: usize, other: &dyn Fn(usize) -> Row| {
            let row =
                |place: usize| if place >> bit & 1 == side { other(place) } else { usual[place] };
            (0..count).map(row).collect()
        };
        let mut variations: Vec<Vec<Row>> = Vec::new();
        for side in [0, 1] {
            let bits = 0..count.next_power_of_two().ilog2();
            variations
                .extend(bits.map(|bit| changing(bit, side, &|place| Row::Mild(count + place))));
            let extremes = EXTREMES.iter().filter(|_| !self.may_not_end);
            variations.extend(extremes.map(|&value| changing(0, side, &|_| Row::All(value))));
        }
        variations.push([&usual[1..], &usual[..1]].concat());
        variations
    }

    /// Gives nothing if the program refuses these rows.
    fn run(&self, rows: &[Row]) -> Result<Option<Vec<Tensor>>> {
        let mut arguments = ArgumentList::new();
        for (index, input) in self.inputs().iter().enumerate() {
            arguments.push(made_up(input, index, rows)?.into());
        }
        arguments.extend(self.constants.iter().cloned().map(Argument::from));

        let executable = self.executable.clone();
        let hooks = self.hooks.clone();
        let run = move || run_without_callbacks(&executable, hooks, arguments);
        if !self.may_not_end {
            return run();
        }
        let (report, outcome) = mpsc::channel();
        std::thread::Builder::new().name("exla-probe".into()).spawn(move || report.send(run()))?;
        match outcome.recv_timeout(PATIENCE) {
            Ok(outcome) => outcome,
            Err(_) => invalid!(
                "cannot tell whether rows are mixed: a loop looks at several rows, and has not ended on made-up ones in {PATIENCE:?}. Write the function for one row, under `vmap`"
            ),
        }
    }
}

fn made_up(input: &Parameter, index: usize, rows: &[Row]) -> Result<Tensor> {
    let element = input.spec.element();
    let length = row_bytes(&input.spec) / element.size();
    let number = |row: Row, position: usize| match row {
        Row::Mild(seed) => 1.25 + 4.0 * fraction([index, seed, position]),
        Row::All(value) => value,
    };
    let scalar = |number: f64| match element {
        ElementType::Pred => Scalar::Bool(number > 3.0),
        _ if element.is_integer() => {
            let end = if element.size() == 1 { 128 } else { i64::MAX };
            let first = if element.is_signed() { -end } else { 0 };
            let allowed = input.range.clone().unwrap_or(first..end);
            Scalar::Int((number as i64).min(allowed.end - 1).max(allowed.start).into())
        }
        _ => Scalar::Float(number),
    };
    let numbers =
        rows.iter().flat_map(|&row| (0..length).map(move |position| number(row, position)));
    let mut bytes = Vec::new();
    numbers.map(scalar).try_for_each(|scalar| scalar.write(element, &mut bytes))?;
    Tensor::from_bytes(input.spec.clone(), &bytes)
}

/// A number from 0 to 1 that looks random, and is the same in every run.
fn fraction(seed: [usize; 3]) -> f64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(seed) as f64 / u64::MAX as f64
}

fn row_of(batch: &Tensor, row: usize) -> Result<Tensor> {
    let size = row_bytes(batch.spec());
    Tensor::from_bytes(with_rows(batch.spec(), 1), &batch.bytes()[row * size..][..size])
}

/// But for the order of a sum's terms, which may follow a row's place, or on a GPU, chance.
fn are_equal(ours: &Tensor, theirs: &Tensor) -> bool {
    let element = ours.spec().element().real();
    let share = if element.size() < 4 { 0.05 } else { 1e-4 };
    ours.bytes() == theirs.bytes() || element.is_float() && distance(ours, theirs, 1e-6) <= share
}

/// By more than any rounding explains. Integers are not judged, since rounding may decide them.
pub(super) fn are_far_apart(ours: &Tensor, theirs: &Tensor) -> bool {
    distance(ours, theirs, 1e-3) > 0.1
}

/// The largest difference between two floats, as a share of the largest float, or of `floor`.
fn distance(ours: &Tensor, theirs: &Tensor, floor: f64) -> f64 {
    let parts = |scalar| match scalar {
        Scalar::Float(real) => [real, 0.0],
        Scalar::Complex(number) => [number.re, number.im],
        Scalar::Bool(_) | Scalar::Int(_) => [0.0; 2],
    };
    let mut size = floor;
    let mut difference = 0f64;
    for (a, b) in ours.scalars().flat_map(parts).zip(theirs.scalars().flat_map(parts)) {
        if a.is_finite() && b.is_finite() {
            size = size.max(a.abs()).max(b.abs());
            difference = difference.max((a - b).abs());
        } else if a != b && !(a.is_nan() && b.is_nan()) {
            return f64::INFINITY;
        }
    }
    difference / size
}
