//! Calls an exported program inside a trace. The plugin reads it, whatever its form, and each
//! instruction of that HLO becomes operations of ours, to which every transformation applies.

mod blocks;
mod calls;
mod computation;
mod control;
mod elementwise;
mod products;
mod reductions;
mod refusals;
mod stacks;

use std::sync::Arc;

use exla_core::container::{Flat, Flatten};
use exla_core::internal::hlo::{Module, Shape};
use exla_core::internal::{Describe, ProgramInterface, check_count, invalid};
use exla_core::{Delivery, Dims, Parameter, Program, Result, Typespec};

use self::computation::{Importer, Value};
use crate::Expr;
use crate::ops::check;
use crate::trace::{self, try_op};

/// Makes a [`Program`] a traced function.
pub trait CallInTrace {
    /// Adds its operations to this trace, so that gradients, `vmap` and pools apply to them. It takes
    /// the leaves of any container as its arguments, and gives its results in order.
    ///
    /// Its `exla_hook` calls, checks and kernels stay what they are, and the range of an argument becomes a check. If it has
    /// operations that tracing lacks, the mistake lists them all.
    #[doc = example!(
        "let square = Program::from_text(",
        "    \"func.func @main(%x: tensor<f32>) -> tensor<f32> {",
        "       %y = stablehlo.multiply %x, %x : tensor<f32>",
        "       return %y : tensor<f32>",
        "     }\",",
        ").unwrap();",
        "grad(&constant(3f32), |x| square.call(x)[0])"
        => "6.0"
    )]
    fn call(&self, arguments: impl Flatten<Expr>) -> Vec<Expr>;
}

impl CallInTrace for Program {
    #[track_caller]
    fn call(&self, arguments: impl Flatten<Expr>) -> Vec<Expr> {
        /// For bytecode that could not be read, so that indexing its results does not panic.
        const UNKNOWN_COUNT: usize = 256;
        let results = try_op("a program's call", || {
            let arguments = Flat::of(&arguments).leaves;
            let results = import(self, &arguments)?;
            let parameters =
                self.signature().into_iter().flat_map(|signature| &signature.parameters);
            for (index, (parameter, &argument)) in parameters.zip(&arguments).enumerate() {
                check_range(index, parameter, argument);
            }
            Ok(results)
        });
        let count = self.signature().map_or(UNKNOWN_COUNT, |signature| signature.results.len());
        results.unwrap_or_else(|| vec![Expr::PLACEHOLDER; count])
    }
}

/// Like [`CallInTrace::call`], and leaves the ranges to the caller.
pub(crate) fn import(program: &Program, arguments: &[Expr]) -> Result<Vec<Expr>> {
    let module = read(program)?;
    refusals::check(&module)?;
    let importer = Importer::new(&module, program);
    let parameters = match (program.signature(), &module.shape) {
        (Some(signature), _) => signature.parameters.clone(),
        (None, Some(shape)) => {
            let unnamed = |shape| Ok(Parameter::new(None, spec_of(shape)?));
            shape.parameters.iter().map(unnamed).collect::<Result<_>>()?
        }
        (None, None) => invalid!("the plugin does not say which arguments the program has"),
    };
    check_count("arguments of the program", parameters.len(), arguments.len())?;
    let mut operands = Vec::new();
    for (index, (parameter, argument)) in parameters.iter().zip(arguments).enumerate() {
        let spec = parameter.spec.unnamed();
        spec.expect(&argument.checked()?.unnamed(), || parameter.describe("argument", index))?;
        if parameter.delivery == Delivery::Operand {
            operands.push(Value::Tensor(argument.reshape_like(spec)?));
        }
    }

    let mut results = importer.run(module.entry_id, operands)?.leaves();
    if program.main().is_some_and(|main| main.status.is_some()) {
        let status = results.pop().expect("the status is the last result");
        for (number, message) in (1..).zip(program.check_messages()) {
            check(status.not_equal(number), &message);
        }
    }
    Ok(results)
}

/// A trace reads each program once, however often it calls it.
fn read(program: &Program) -> Result<Arc<Module>> {
    let (known, reader) = trace::with(|trace| {
        let is_same = |(other, _): &&(Program, _)| std::ptr::eq(other.code(), program.code());
        let known = trace.programs.iter().find(is_same).map(|(_, module)| Arc::clone(module));
        Ok((known, trace.topology.reader.clone()))
    })?;
    if let Some(module) = known {
        return Ok(module);
    }
    let module = Arc::new(reader.read(program)?);
    trace::with(|trace| {
        trace.programs.push((program.clone(), module.clone()));
        Ok(module)
    })
}

fn check_range(index: usize, parameter: &Parameter, argument: Expr) {
    let Some(range) = &parameter.range else { return };
    let wide = argument.convert::<i64>();
    let what = parameter.describe("argument", index);
    let message = format!("{what} must hold numbers from {} to {}", range.start, range.end - 1);
    check(wide.greater_equal(range.start) & wide.less(range.end), &message);
}

fn spec_of(shape: &Shape) -> Result<Typespec> {
    let Some(element) = shape.element() else { invalid!("a tuple stands where a tensor must") };
    Ok(Typespec::new(element, sizes(&shape.dims)))
}

/// HLO has its axes and sizes as signed numbers.
fn sizes(numbers: &[i64]) -> Dims {
    numbers.iter().map(|&number| number as usize).collect()
}
