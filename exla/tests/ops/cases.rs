//! Cases as data. All those of one test share one program, because compiling takes the time.

use std::panic::Location;

use exla::prelude::*;
use exla::{Complex64, Scalar};

use crate::common::{Outcome, each_plugin};

type Build = Box<dyn Fn(&[Expr]) -> Expr + Send + Sync>;

#[derive(Default)]
pub struct Cases(Vec<Case>);

struct Case {
    at: &'static Location<'static>,
    inputs: Vec<Tensor>,
    build: Build,
    expected: Tensor,
}

impl Cases {
    /// The inputs are passed as arguments, so that the compiler cannot fold the operation away.
    #[track_caller]
    pub fn add<const N: usize>(
        &mut self,
        inputs: [&Tensor; N],
        build: impl Fn([Expr; N]) -> Expr + Send + Sync + 'static,
        expected: impl Into<Tensor>,
    ) {
        self.0.push(Case {
            at: Location::caller(),
            inputs: inputs.map(Tensor::clone).into(),
            build: Box::new(move |inputs| build(inputs.try_into().unwrap())),
            expected: expected.into(),
        });
    }
}

/// Compares the inferred typespec and the computed values of each case with what it expects.
pub fn check(fill: impl FnOnce(&mut Cases)) {
    let mut cases = Cases::default();
    fill(&mut cases);
    let Cases(cases) = cases;
    each_plugin(|client| {
        let all = client.jit(|inputs: Vec<Vec<Expr>>| {
            let trace = |(case, inputs): (&Case, &Vec<Expr>)| {
                let result = (case.build)(inputs);
                assert_eq!(&result.spec(), case.expected.spec(), "at {}", case.at);
                result
            };
            cases.iter().zip(&inputs).map(trace).collect::<Vec<_>>()
        });
        let results = all.call(cases.iter().map(|case| &case.inputs).collect::<Vec<_>>())?;
        let mut failures = Vec::new();
        for (Case { at, inputs, expected, .. }, result) in cases.iter().zip(results) {
            let found = result.to_host()?;
            if !close(&found, expected) {
                failures.push(format!("{at}: {inputs:?}\n  gave {found:?}\n  not  {expected:?}"));
            }
        }
        assert!(failures.is_empty(), "{}", failures.join("\n"));
        Ok(())
    });
}

/// Runs a function of a list of tensors, and brings its results to the host.
pub fn run(
    client: &Client,
    inputs: &[Tensor],
    function: impl Fn(Vec<Expr>) -> Vec<Expr> + Send + Sync,
) -> Outcome<Vec<Tensor>> {
    let results = client.jit(function).call(inputs)?;
    Ok(results.iter().map(Buffer::to_host).collect::<Result<_, _>>()?)
}

/// Whether two tensors have one typespec and, but for rounding, the same values.
pub fn close(found: &Tensor, expected: &Tensor) -> bool {
    let tolerance = match expected.spec().element().real() {
        ElementType::F64 => 1e-10,
        ElementType::F32 => 2e-5,
        ElementType::F16 => 1e-3,
        ElementType::Bf16 => 8e-3,
        _ => 0.0,
    };
    let near = |a: f64, b: f64| {
        a == b
            || (a.is_nan() && b.is_nan())
            || (b.is_finite() && (a - b).abs() <= tolerance * b.abs().max(1.0))
    };
    found.spec() == expected.spec()
        && found.scalars().zip(expected.scalars()).all(|pair| match pair {
            (Scalar::Float(a), Scalar::Float(b)) => near(a, b),
            (Scalar::Complex(Complex64 { re, im }), Scalar::Complex(b)) => {
                near(re, b.re) && near(im, b.im)
            }
            (a, b) => a == b,
        })
}
