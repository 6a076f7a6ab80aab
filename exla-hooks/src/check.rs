//! Finds out whether XLA's optimizations change a program's results by more than rounding.

use exla_core::internal::{ArgumentData, ArgumentParts, Describe, unoptimized};
use exla_core::{
    Argument, Complex64, Delivery, ElementType, Error, Executable, Result, Scalar, Tensor,
};

use crate::Hooks;
use crate::whole::run_whole;

/// How far two results may differ, as a share of their size, if the program computes in this type.
/// The coarsest comes first.
const TOLERANCES: [(ElementType, f64); 7] = [
    (ElementType::F8E5M2, 0.5),
    (ElementType::F8E4M3Fn, 0.25),
    (ElementType::Bf16, 0.05),
    (ElementType::F16, 0.01),
    (ElementType::F32, 1e-3),
    (ElementType::C64, 1e-3),
    (ElementType::F64, 1e-9),
];

pub(crate) fn run_checked(
    executable: &Executable,
    arguments: &[Argument],
    hooks: Hooks<'_>,
) -> Result<Vec<Tensor>> {
    let arguments = fetched(executable, arguments)?;
    let results = run_whole(executable, &arguments, hooks.clone())?;
    let plain = run_whole(&unoptimized(executable)?, &arguments, hooks.only_host_calls())?;

    let tolerance = tolerance(executable);
    let floor = noise_floor(&arguments);
    for (index, (ours, plain)) in results.iter().zip(&plain).enumerate() {
        // An element may be the small difference of numbers as large as its neighbours.
        let usual = usual_size(plain).unwrap_or_default().max(floor);
        let mut pairs = ours.scalars().zip(plain.scalars()).enumerate();
        if let Some((position, (a, b))) = pairs.find(|(_, (a, b))| !agree(*a, *b, tolerance, usual))
        {
            let at = coordinates(position, ours.spec().dims());
            return Err(Error::Disagreement(format!(
                "result {index} ({}) differs at {at:?}: it is {a}, but {b} with XLA's optimizations off",
                ours.spec()
            )));
        }
    }
    Ok(results)
}

/// Both runs get the same tensors, so a lazy closure is called once.
fn fetched(executable: &Executable, arguments: &[Argument]) -> Result<Vec<Argument>> {
    let parameters = &executable.signature().parameters;
    let mut fetched = arguments.to_vec();
    // The parameters repeat for each replica.
    for (index, (argument, parameter)) in
        fetched.iter_mut().zip(parameters.iter().cycle()).enumerate()
    {
        if parameter.delivery != Delivery::Unused {
            *argument = argument.fetch(&|| parameter.describe("argument", index))?.into();
        }
    }
    Ok(fetched)
}

/// That of the coarsest float that the program is known to use. Bytecode shows only its signature,
/// so it is taken to use `f32`.
fn tolerance(executable: &Executable) -> f64 {
    let signature = executable.signature();
    let is_used = |element: ElementType| match executable.program().text() {
        Some(text) => {
            ["x", "<"].iter().any(|before| text.contains(&format!("{before}{}>", element.mlir())))
        }
        None => {
            let mut specs =
                signature.parameters.iter().map(|it| &it.spec).chain(&signature.results);
            element == ElementType::F32 || specs.any(|spec| spec.element() == element)
        }
    };
    let coarsest = TOLERANCES.iter().find(|(element, _)| is_used(*element));
    coarsest.unwrap_or(&TOLERANCES[TOLERANCES.len() - 1]).1
}

/// A whole result may be rounding noise, as a residual is. That is measured against the inputs.
fn noise_floor(arguments: &[Argument]) -> f64 {
    let sizes = arguments.iter().filter_map(|argument| match argument.data() {
        ArgumentData::Host(tensor) => usual_size(tensor),
        _ => None,
    });
    sizes.reduce(f64::max).unwrap_or(1.0) / 100.0
}

/// The median magnitude of some of the floats that are finite and not 0.
fn usual_size(tensor: &Tensor) -> Option<f64> {
    const SAMPLES: usize = 4096;
    let samples = tensor.scalars().step_by(tensor.spec().element_count() / SAMPLES + 1);
    let mut sizes: Vec<f64> = samples.filter_map(inexact).map(Complex64::norm).collect();
    sizes.retain(|size| size.is_finite() && *size > 0.0);
    sizes.sort_unstable_by(f64::total_cmp);
    sizes.get(sizes.len() / 2).copied()
}

fn agree(a: Scalar, b: Scalar, tolerance: f64, usual: f64) -> bool {
    let (Some(a), Some(b)) = (inexact(a), inexact(b)) else { return a == b };
    let is_near =
        a.is_finite() && b.is_finite() && (a - b).norm() <= tolerance * (b.norm() + usual);
    is_near || a == b || (a.is_nan() && b.is_nan())
}

fn inexact(scalar: Scalar) -> Option<Complex64> {
    match scalar {
        Scalar::Float(real) => Some(real.into()),
        Scalar::Complex(number) => Some(number),
        Scalar::Bool(_) | Scalar::Int(_) => None,
    }
}

fn coordinates(mut position: usize, dims: &[usize]) -> Vec<usize> {
    let mut at = dims.to_vec();
    for size in at.iter_mut().rev() {
        (position, *size) = (position / *size, position % *size);
    }
    at
}
