//! Calls of a program's functions. A name may say more than the body does: that the function is a
//! kernel, or what its gradient is, for which StableHLO has no words.

use exla_core::Result;
use exla_core::internal::hlo::{Computation, Id};
use exla_core::internal::invalid;

use super::computation::{Importer, Site};
use super::refusals;
use crate::Expr;
use crate::graph::Op;
use crate::kernel::Kernel;
use crate::trace::{self, push_node, region};

/// How `exla_export` begins the name of a gradient's rule, and of one that it could not export.
const WITH_RULE: &str = "exla_gradient_of_";
const WITHOUT_RULE: &str = "exla_no_gradient_of_";

impl Importer<'_> {
    pub(super) fn call(&self, site: &Site<'_>) -> Result<Vec<Expr>> {
        let callee = site.instruction.called[0];
        let function = self.computations[&callee];
        if let Some(&(kernel, attributes)) = self.kernels.get(name_of(function))
            && let Some(kernel) = Kernel::named(kernel)
        {
            let define = |operands: &[Expr]| self.run_flat(callee, operands);
            return Ok(kernel.push_as_defined(&site.tensors(), attributes, define)?.into_vec());
        }
        if let Some(count) = results_with_rule(function) {
            return self.with_rule(callee, site, count);
        }
        let results = self.run(callee, site.operands.clone())?.leaves();
        Ok(match (stem_of(function), &site.tensors()[..], &results[..]) {
            ("stop_gradient", ..) => results.into_iter().map(Expr::stop_gradient).collect(),
            // For exports that have lost its rule.
            ("relu", &[x], &[y]) if x.shape() == y.shape() && x.element().is_float() => {
                vec![x.equal(0).select(y.stop_gradient(), y)]
            }
            _ => results,
        })
    }

    /// The callee takes `count` results, their gradients, their arguments and whatever else the rule
    /// needs. It gives the results again, and then the gradients of the arguments.
    fn with_rule(&self, callee: Id, site: &Site<'_>, count: usize) -> Result<Vec<Expr>> {
        let (operands, specs) = (site.tensors(), site.specs()?);
        let Some((results, rest)) = operands.split_at_checked(count) else { return malformed() };
        let Some((gradients, others)) = rest.split_at_checked(count) else { return malformed() };
        let Some(arguments) = specs.get(count..).and_then(|it| others.get(..it.len())) else {
            return malformed();
        };
        let specs_of =
            |values: &[Expr]| Vec::from_iter(values.iter().map(|it| it.spec().unnamed()));
        let (of_results, of_arguments) = specs.split_at(count);
        let is_typed_alike = specs_of(results) == of_results
            && specs_of(gradients) == of_results
            && specs_of(arguments) == of_arguments;
        if site.operands.len() != operands.len() || !is_typed_alike {
            return malformed();
        }

        // The program does not use these results.
        let zeros = Vec::from_iter(arguments.iter().map(|argument| argument.zeros_like()));
        // A reducer has no gradient.
        if trace::with(|trace| Ok(trace.is_scalar_only()))? {
            return Ok([results, &zeros].concat());
        }
        let has_rule = !stem_of(self.computations[&callee]).starts_with(WITHOUT_RULE)
            && refusals::lacking_under(callee, &self.computations).is_empty();
        let rule = region(&[of_arguments, of_results, of_results].concat(), |parameters| {
            if !has_rule {
                return Ok(zeros.clone());
            }
            let results_and_gradients = &parameters[arguments.len()..];
            let outputs = self.run_flat(callee, &[results_and_gradients, others].concat())?;
            Ok(outputs[count..].to_vec())
        })?;
        let op = Op::Custom { arguments: arguments.len(), has_rule };
        let passed = push_node(op, &[results, arguments].concat(), [rule], of_results.to_vec())?;
        Ok([&passed[..], &zeros].concat())
    }
}

fn malformed<T>() -> Result<T> {
    invalid!("a function has the name of a gradient's rule, but not its arguments and results")
}

/// The plugin puts a number after a dot.
fn name_of(function: &Computation) -> &str {
    function.name.split('.').next().unwrap_or(&function.name)
}

/// Without the number by which JAX tells functions of one name apart.
fn stem_of(function: &Computation) -> &str {
    name_of(function).trim_end_matches(|it: char| it.is_ascii_digit() || it == '_')
}

/// How many results it passes on, if it is a gradient's rule or stands for a missing one.
pub(super) fn results_with_rule(function: &Computation) -> Option<usize> {
    let stem = stem_of(function);
    let rest = stem.strip_prefix(WITH_RULE).or(stem.strip_prefix(WITHOUT_RULE))?;
    rest.strip_suffix("_results")?.parse().ok()
}
