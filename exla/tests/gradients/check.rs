//! Compares gradients and forward mode with central differences, or with given numbers. Each case
//! is also mapped over rows, and compared with a loop over them.

use exla::jvp;
use exla::prelude::*;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::common::{Outcome, each_cpu_plugin, each_plugin, quick_to_compile};
use crate::mapped;

const STEP: f64 = 1e-6;
const TOLERANCE: f64 = 1e-6;
/// Enough for the largest result of any case.
const WEIGHTS: usize = 1024;

pub type Function = Box<dyn Fn(&[Expr]) -> Expr + Send + Sync>;

/// A function of `f64` tensors, which get random values between -1 and 1.
pub struct Case {
    pub name: String,
    pub shapes: Vec<Vec<usize>>,
    /// Whether it is checked under `vmap` too. Gradients are, as part of their own case.
    pub is_mapped: bool,
    pub function: Function,
}

/// A function and the given values of its `f64` vectors, with the gradient of its sum by each.
pub struct Known {
    pub name: String,
    pub values: Vec<Vec<f64>>,
    pub gradients: Vec<Vec<f64>>,
    pub function: Function,
}

macro_rules! function {
    ($($input:ident),+ => $body:expr) => {
        Box::new(move |inputs: &[Expr]| {
            let &[$($input),+] = inputs else { unreachable!("one input for each name") };
            $body
        })
    };
}

/// `case!(x = [2, 3], y = [3] => x * y)` gives each input its shape.
macro_rules! case {
    ($($input:ident = $shape:expr),+ => $body:expr) => {
        $crate::check::Case {
            name: format!("line {}: {}", line!(), stringify!($body)),
            shapes: vec![$(<[usize]>::to_vec(&$shape)),+],
            is_mapped: true,
            function: function!($($input),+ => $body),
        }
    };
}

/// `known!(x = [3.0] => x * x; [6.0])` gives each input its values, and then their gradients.
macro_rules! known {
    ($($input:ident = $values:expr),+ => $body:expr; $($gradient:expr),+) => {
        $crate::check::Known {
            name: format!("line {}: {}", line!(), stringify!($body)),
            values: vec![$($values.to_vec()),+],
            gradients: vec![$($gradient.to_vec()),+],
            function: function!($($input),+ => $body),
        }
    };
}

/// Checks the gradient by every element of every input.
pub fn check(cases: impl IntoIterator<Item = Case>) {
    let cases = Vec::from_iter(cases);
    each_plugin(|client| {
        report(&cases, |case| &case.name, |case| differences(&quick_to_compile(client), case, 1))
    });
}

/// Checks the gradient of each function's gradient.
pub fn check_second_order(cases: impl IntoIterator<Item = Case>) {
    check(cases.into_iter().map(gradient_of));
}

/// Each of four replicas has its own inputs, and gets the gradient of the sum of all their values.
pub fn check_replicated(cases: impl IntoIterator<Item = Case>) {
    let cases = Vec::from_iter(cases);
    each_cpu_plugin(|client| {
        report(&cases, |case| &case.name, |case| differences(&quick_to_compile(client), case, 4))
    });
}

pub fn check_known(cases: impl IntoIterator<Item = Known>) {
    let cases = Vec::from_iter(cases);
    each_plugin(|client| {
        let one = |case: &Known| {
            let jit = client.jit(|x: Vec<Expr>| grad(&x, |x| (case.function)(&x).sum(..)));
            let values = Vec::from_iter(case.values.iter().cloned().map(Tensor::from));
            expect_close(&numbers(&jit.call(values)?)?, &case.gradients.concat(), 1e-12)
        };
        report(&cases, |case| &case.name, one)
    });
}

/// The gradient of a case, as a case. The sine gives linear functions a second derivative.
pub fn gradient_of(case: Case) -> Case {
    let Case { name, shapes, function, .. } = case;
    let gradient = move |x: &[Expr]| {
        let weights = constant(uniform(3, WEIGHTS));
        joined(grad(&x.to_vec(), |x| weighted(function(&x).sin(), weights)))
    };
    Case {
        name: format!("the gradient of {name}"),
        shapes,
        is_mapped: false,
        function: Box::new(gradient),
    }
}

/// Several results as one, so that they share a compile.
pub fn joined(parts: impl IntoIterator<Item = Expr>) -> Expr {
    let flat = |part: Expr| part.reshape([part.spec().element_count()]);
    concatenate(Vec::from_iter(parts.into_iter().map(flat)), 0)
}

pub fn seeded(seed: u64) -> StdRng {
    StdRng::seed_from_u64(seed)
}

/// `N` sizes from 2 to 4.
pub fn sizes<const N: usize>(seed: u64) -> [usize; N] {
    let mut rng = seeded(seed);
    std::array::from_fn(|_| rng.random_range(2..=4))
}

pub fn indices(dims: &[usize], values: &[i32]) -> Expr {
    constant(values).reshape(dims)
}

/// The elements of all the `f64` leaves, in order.
pub fn numbers(results: &impl Container<Buffer>) -> Outcome<Vec<f64>> {
    let leaves = results.leaves().into_iter().map(|leaf| leaf.to_host()?.to_vec());
    Ok(leaves.collect::<exla::Result<Vec<_>>>()?.concat())
}

/// NaNs and infinities must be in the same places.
pub fn expect_close(found: &[f64], expected: &[f64], tolerance: f64) -> Outcome {
    let agree = |(a, b): (&f64, &f64)| match b.is_finite() {
        true => (a - b).abs() <= tolerance * (1.0 + b.abs()),
        false => a == b || a.is_nan() && b.is_nan(),
    };
    if found.len() == expected.len() && found.iter().zip(expected).all(agree) {
        return Ok(());
    }
    Err(format!("found {found:?}, expected {expected:?}").into())
}

fn report<T>(cases: &[T], name: fn(&T) -> &String, run: impl Fn(&T) -> Outcome) -> Outcome {
    let failure = |(number, case)| {
        run(case).err().map(|error| format!("\ncase {number}, {}\n    {error}", name(case)))
    };
    let failures: String = cases.iter().enumerate().filter_map(failure).collect();
    if failures.is_empty() { Ok(()) } else { Err(failures.into()) }
}

fn differences(client: &Client, case: &Case, replicas: usize) -> Outcome {
    // The weights are an argument, or the compiler would fold the backward pass of a linear function.
    let weights = Tensor::from(uniform(2, WEIGHTS));
    let jit = client
        .jit(|(x, weights): (Vec<Expr>, Expr)| {
            value_and_grad(&x, |x| weighted((case.function)(&x), weights))
        })
        .replicas(replicas);
    let run = |point: &[f64]| -> Outcome<_> {
        let inputs = point.chunks(point.len() / replicas).map(|own| (tensors(case, own), &weights));
        Ok(jit.call_each(inputs)?.into_iter().unzip::<_, _, Vec<_>, Vec<_>>())
    };
    let count: usize = case.shapes.iter().map(|shape| shape.iter().product::<usize>()).sum();
    let point = uniform(1, count * replicas);
    let moved = |element: usize, step: f64| -> Outcome<f64> {
        let mut point = point.clone();
        point[element] += step;
        Ok(numbers(&run(&point)?.0)?.iter().sum())
    };
    let slope = |element| Ok((moved(element, STEP)? - moved(element, -STEP)?) / (2.0 * STEP));
    let expected = (0..point.len()).map(slope).collect::<Outcome<Vec<f64>>>()?;
    if expected.iter().any(|slope| !slope.is_finite()) || expected.iter().all(|s| s.abs() < 1e-4) {
        return Err(format!("the slopes {expected:?} would prove nothing").into());
    }
    expect_close(&numbers(&run(&point)?.1)?, &expected, TOLERANCE)?;

    let scalar = |x: &[Expr], weights| weighted((case.function)(x), weights);
    let direction = uniform(4, point.len());
    let of_replica = |replica: usize| {
        let part = replica * count..(replica + 1) * count;
        (tensors(case, &point[part.clone()]), tensors(case, &direction[part]), &weights)
    };
    let forward = client.jit(|(x, direction, weights): (Vec<Expr>, Vec<Expr>, Expr)| {
        jvp(&x, &direction, |x| scalar(&x, weights)).1
    });
    let found: f64 =
        numbers(&forward.replicas(replicas).call_each((0..replicas).map(of_replica))?)?
            .iter()
            .sum();
    let along: f64 = expected.iter().zip(&direction).map(|(slope, step)| slope * step).sum();
    expect_close(&[found], &[along], 10.0 * TOLERANCE)
        .map_err(|error| format!("forward: {error}"))?;

    if case.is_mapped {
        mapped::check(client, case, replicas, &weights, &scalar)
            .map_err(|error| format!("mapped: {error}"))?;
    }
    Ok(())
}

/// One tensor for each input of a case.
pub fn tensors(case: &Case, mut values: &[f64]) -> Vec<Tensor> {
    let next = |shape: &Vec<usize>| {
        let own = values.split_off(..shape.iter().product()).expect("there are enough values");
        Tensor::new(shape, own).expect("the values fit the shape")
    };
    case.shapes.iter().map(next).collect()
}

/// Unequal weights show a gradient that arrives at the wrong element.
fn weighted(output: Expr, weights: Expr) -> Expr {
    let is_complex = output.element().is_complex();
    let flat = if is_complex { joined([output.real(), output.imag()]) } else { joined([output]) };
    (flat * weights.slice(0, ..flat.dim(0))).sum(0)
}

pub fn uniform(seed: u64, count: usize) -> Vec<f64> {
    let mut rng = seeded(seed);
    (0..count).map(|_| rng.random_range(-1.0..1.0)).collect()
}
