//! Compiles each use in the catalogue, and its gradient, in every element type that tracing accepts.

use anyhow::{Result, ensure};
use exla::prelude::*;
use exla::{Platform, Tracer};

use super::catalogue::{N, ON_ONE_DEVICE, ON_TWO_REPLICAS, Operands, Use};
use super::{Check, Report};
use crate::compiled::Compiled;

/// What is made of a use.
type Form = fn(Use, Operands) -> Vec<Expr>;

#[derive(Clone, Copy)]
struct Setting {
    element: ElementType,
    replicas: usize,
    form: Form,
}

pub fn all() -> Vec<Check> {
    let mut checks = Vec::new();
    for (group, uses, replicas) in
        [("operations", ON_ONE_DEVICE, 1), ("collectives", ON_TWO_REPLICAS, 2)]
    {
        for &element in ElementType::ALL {
            let setting = Setting { element, replicas, form: value };
            checks.push(Check::of_many(format!("{group} in {element}"), move |client| {
                setting.compile_accepted(client, uses)
            }));
            if element.is_float() || element.is_complex() {
                let setting = Setting { form: gradient, ..setting };
                let name = format!("gradients of {group} in {element}");
                checks.push(Check::of_many(name, move |client| {
                    setting.compile_accepted(client, uses)
                }));
            }
        }
        checks.push(Check::new(format!("each of the {group} takes some type"), move |_| {
            each_is_accepted(uses, replicas)
        }));
    }
    checks
}

fn value(one: Use, operands: Operands) -> Vec<Expr> {
    vec![(one.build)(operands)]
}

/// Only floats have gradients, so a complex operand is made of two.
fn gradient(one: Use, operands: Operands) -> Vec<Expr> {
    let is_complex = operands.x.element().is_complex();
    let loss = |[x, y]: [Expr; 2]| {
        let [x, y] = if is_complex { [x.complex(y), y.complex(x)] } else { [x, y] };
        let made = (one.build)(Operands { x, y, ..operands });
        let real = if made.element().is_complex() { made.abs() } else { made };
        real.square().sum(..)
    };
    let point = [operands.x, operands.y].map(|it| if is_complex { it.real() } else { it });
    grad(&point, loss).into()
}

/// A use whose shapes are wrong would be left out in every type, and so prove nothing.
fn each_is_accepted(uses: &[Use], replicas: usize) -> Result<()> {
    let is_accepted = |one: Use| {
        let mut settings =
            ElementType::ALL.iter().map(|&element| Setting { element, replicas, form: value });
        settings.any(|setting| setting.trace(&[one]).is_ok())
    };
    let refused: Vec<_> =
        uses.iter().filter(|&&one| !is_accepted(one)).map(|one| one.text).collect();
    ensure!(refused.is_empty(), "no type is accepted in {refused:?}");
    Ok(())
}

impl Setting {
    fn compile_accepted(self, client: &Client, uses: &[Use]) -> Report {
        let accepted: Vec<_> =
            uses.iter().copied().filter(|&one| self.trace(&[one]).is_ok()).collect();
        let mut report = Report::default();
        self.compile(client, &accepted, &mut report);
        report
    }

    /// One program for all is far quicker. If that fails, each half is tried.
    fn compile(self, client: &Client, uses: &[Use], report: &mut Report) {
        match (self.compile_together(client, uses), uses) {
            (Ok(()), _) => report.passed += uses.len(),
            (Err(error), [one]) => report.failures.push(format!("{}: {error:#}", one.text)),
            (Err(error), _) => {
                let before = report.failures.len();
                for half in uses.chunks(uses.len().div_ceil(2).max(1)) {
                    self.compile(client, half, report);
                }
                if report.failures.len() == before {
                    report.failures.push(format!("{} uses fail together: {error:#}", uses.len()));
                }
            }
        }
    }

    fn compile_together(self, client: &Client, uses: &[Use]) -> Result<()> {
        // No rule here reads the machine code, and optimizing that takes a quarter of the time.
        let client = client
            .with_xla_option("xla_backend_optimization_level", 0)
            .with_xla_option("xla_gpu_disable_gpuasm_optimizations", true);
        let compiled = Compiled::of(&client, |client| client.compile(&self.trace(uses)?))?;
        // XLA widens some products of narrow floats to `f32`, and TF32 holds all their bits.
        let is_narrow_float = self.element.widened() != self.element;
        if is_narrow_float { compiled.check_custom_calls() } else { compiled.check_basics() }
    }

    fn trace(self, uses: &[Use]) -> exla::Result<Program> {
        let matrix = Typespec::new(self.element, [N, N]);
        let key = random::key(0).spec().clone();
        let specs =
            [matrix.clone(), matrix, Typespec::of::<i32>([N]), Typespec::scalar::<i32>(), key];
        let all = |[x, y, at, i, key]: [Expr; 5]| -> Vec<_> {
            uses.iter().flat_map(|&one| (self.form)(one, Operands { x, y, at, i, key })).collect()
        };
        Tracer::new().platform(Platform::Cuda).replicas(self.replicas).trace(all, specs)
    }
}
