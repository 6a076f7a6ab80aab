//! Calls each case's program inside a trace, on the pinned plugin.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use exla::files::load_for;
use exla::prelude::*;
use exla_core::internal::json;

use crate::compare::{compare_lines, compare_tensors, tensors_in};
use crate::program_in;

/// How the error begins that names the operations.
const REFUSAL: &str = "tracing lacks these operations";

/// Prints each case that fails or is refused. More than one refusal in ten counts as failures.
pub fn failures(cases: &[PathBuf], distilgpt2: Option<&Path>) -> usize {
    let (mut failed, mut refused) = (0, 0);
    for case in cases {
        let Err(error) = check(case, distilgpt2) else { continue };
        let is_refusal =
            error.to_string().contains(REFUSAL) && !case.join("gradients.npz").exists();
        let (count, word) =
            if is_refusal { (&mut refused, "refused") } else { (&mut failed, "FAILED") };
        println!("{word} {} inside a trace: {error:#}", case.display());
        *count += 1;
    }
    println!("inside a trace: {} passed, {refused} refused", cases.len() - failed - refused);
    failed + if refused > cases.len().div_ceil(10) { refused } else { 0 }
}

fn check(case: &Path, distilgpt2: Option<&Path>) -> Result<()> {
    let client = &Client::cpu()?;
    match case.join("step.mlir").exists() {
        true => check_step(client, case, distilgpt2.filter(|_| case.ends_with("distilgpt2"))),
        false => check_program(client, case),
    }
}

fn check_program(client: &Client, case: &Path) -> Result<()> {
    let program = Program::from_file(program_in(case))?;
    let signature = match program.signature() {
        Some(signature) => signature.clone(),
        None => client.compile(&program)?.signature().clone(),
    };
    let arguments = load_for(&[case.join("inputs.npz")], &signature.parameters)?;
    let results = client.jit(|arguments: Vec<Expr>| program.call(arguments)).call(&arguments)?;
    compare_tensors(&case.join("expected.npz"), &on_host(&results)?)?;

    for (order, file) in [(1, "gradients.npz"), (2, "second_gradients.npz")] {
        if !case.join(file).exists() {
            break;
        }
        let pull_back = client.jit(|(arguments, cotangents): (Vec<Expr>, Vec<Expr>)| {
            let weighted = |arguments: Vec<Expr>| {
                total(
                    program.call(arguments).iter().zip(&cotangents).map(|(&y, &weight)| y * weight),
                )
            };
            match order {
                1 => by_floats(&arguments, weighted),
                _ => by_floats(&arguments, |arguments| total(by_floats(&arguments, weighted))),
            }
        });
        let gradients = pull_back.call((&arguments, tensors_in(&case.join("cotangents.npz"))?))?;
        compare_tensors(&case.join(file), &on_host(&gradients)?)?;
    }
    Ok(())
}

/// The gradient by those arguments that are floats.
fn by_floats(arguments: &[Expr], function: impl Fn(Vec<Expr>) -> Expr) -> Vec<Expr> {
    let is_float = |argument: &Expr| argument.element().is_float();
    let floats = Vec::from_iter(arguments.iter().copied().filter(is_float));
    grad(&floats, |floats: Vec<Expr>| {
        let mut floats = floats.into_iter();
        let varied =
            |given: &Expr| is_float(given).then(|| floats.next()).flatten().unwrap_or(*given);
        function(arguments.iter().map(varied).collect())
    })
}

fn total(tensors: impl IntoIterator<Item = Expr>) -> Expr {
    tensors.into_iter().fold(constant(0f32), |sum, tensor| sum + tensor.sum(..))
}

/// Each case's step has one input and one output.
fn check_step(client: &Client, case: &Path, weights: Option<&Path>) -> Result<()> {
    let program = Program::from_file(case.join("step.mlir"))?;
    let signature = program.signature().expect("the command line has read it as a step");
    let (of_state, of_constants) = signature.parameters[1..].split_at(signature.results.len() - 1);
    let state = match case.join("state.npz").exists() {
        true => load_for(&[case.join("state.npz")], of_state)?,
        false => {
            of_state.iter().map(|it| Tensor::zeros(it.spec.clone())).collect::<Result<_, _>>()?
        }
    };
    let files = [case.join("const.npz")].into_iter().chain(weights.map(PathBuf::from));
    let constants = load_for(&Vec::from_iter(files.filter(|it| it.exists())), of_constants)?;

    let input = &signature.parameters[0].spec;
    let call = |input: Expr, state: Vec<Expr>, constants: Vec<Expr>| {
        let mut results = program.call((input, state, constants));
        (results.remove(0), results)
    };
    let mut stream = client.step(call, input, &state, &constants)?.open(state, constants)?;
    let mut printed = Vec::new();
    for line in fs::read_to_string(case.join("in.jsonl"))?.lines() {
        stream.send(json::read(line.as_bytes(), input)?)?;
        json::write(&mut printed, stream.recv()?.view())?;
        printed.push(b'\n');
    }
    compare_lines(&case.join("out.jsonl"), &String::from_utf8(printed)?)?;
    match case.join("final_state.npz").exists() {
        true => compare_tensors(&case.join("final_state.npz"), &on_host(&stream.done()?)?),
        false => Ok(()),
    }
}

fn on_host(buffers: &[Buffer]) -> Result<Vec<Tensor>> {
    buffers.iter().map(|buffer| Ok(buffer.to_host()?)).collect()
}
