//! Proves at load that no row's answer depends on the batch that it runs in.
//!
//! The program's graph decides where it can. Where it leaves a doubt, runs on made-up rows do.

mod axes;
mod flow;
mod loops;
mod numbers;
mod probe;

use exla_core::internal::hlo::{Module, Sources};
use exla_core::internal::{hlo_of, invalid};
use exla_core::{Delivery, Error, Result, Tensor};

use self::flow::Finding;
use self::probe::Probe;
use super::batcher::Loaded;
use super::shapes::{Bucket, Shapes};

pub(super) fn prove_independent(shapes: &Shapes, loaded: &Loaded) -> Result<()> {
    for family in &shapes.families {
        let mut first: Option<(&Bucket, Vec<Tensor>)> = None;
        for &number in family {
            let bucket = &shapes.buckets[number];
            if bucket.rows == 1 && family.len() == 1 {
                continue;
            }
            let (executable, hooks) = &loaded.programs[number];
            let module = hlo_of(executable)?;
            let may_not_end =
                module.as_ref().is_some_and(|it| !it.uncounted_conditions().is_empty());
            let probe =
                Probe { executable, hooks, bucket, constants: &loaded.constants, may_not_end };
            if bucket.rows > 1 {
                prove_bucket(&probe, module.as_ref())?;
            }

            if family.len() > 1
                && !may_not_end
                && let Some(answer) = probe.first_row()?
            {
                let (other, expected) = first.get_or_insert((bucket, answer.clone()));
                check_one_function((other, expected), (bucket, &answer))?;
            }
        }
    }
    Ok(())
}

fn prove_bucket(probe: &Probe<'_>, module: Option<&Module>) -> Result<()> {
    let Some(module) = module else {
        return probe.witness()?.map_or(Ok(()), |witness| Err(mixed(&witness)));
    };
    let inputs = probe.inputs().iter().filter(|input| input.delivery == Delivery::Operand).count();
    let Some(finding) = flow::finding(module, probe.bucket, inputs) else { return Ok(()) };
    let culprit = describe(module, finding);
    if finding.is_certain {
        return Err(mixed(&format!("{culprit} works across the first axis")));
    }
    tracing::debug!("{culprit} may mix rows, so the bucket is tried on made-up ones");
    match probe.witness()? {
        Some(witness) => Err(mixed(&format!("{witness}, probably through {culprit}"))),
        None => Ok(()),
    }
}

fn mixed(how: &str) -> Error {
    Error::Invalid(format!(
        "rows are mixed: {how}. One caller's answer would depend on other calls, so treat each row by itself, or serve a single bucket of one row"
    ))
}

fn describe(module: &Module, Finding { instruction, .. }: Finding<'_>) -> String {
    let name = instruction.source_name().unwrap_or_else(|| instruction.opcode.clone());
    let Some(place) = Sources::of(module).line_of(instruction) else { return name };
    // The plugin calls a program's own text `-`.
    match &*place.file {
        "-" => format!("{name} at line {}", place.line),
        _ => format!("{name} at {place}"),
    }
}

/// Each is a bucket, with its answer for one and the same row.
fn check_one_function(ours: (&Bucket, &[Tensor]), theirs: (&Bucket, &[Tensor])) -> Result<()> {
    if let Some(output) = ours.1.iter().zip(theirs.1).position(|(a, b)| probe::are_far_apart(a, b))
    {
        invalid!(
            "the buckets are not one function: for the same row, output {output} differs between those of {} and {} rows",
            ours.0.rows,
            theirs.0.rows
        );
    }
    Ok(())
}
