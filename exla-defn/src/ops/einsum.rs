//! Einstein summation, as a chain of `dot_general`s from left to right.

use std::collections::HashMap;

use exla_core::internal::{check_count, invalid};
use exla_core::{ElementType, Result};

use super::{DotDims, iota};
use crate::{Expr, Product};

/// A letter, or the position from the end of an axis that `...` stands for.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Label {
    Elided(std::cmp::Reverse<usize>),
    Letter(char),
}

struct Term {
    value: Expr,
    labels: Vec<Label>,
    sums_in: ElementType,
}

/// Einstein summation, as in NumPy: `einsum("bqd,bkd->bqk", [q, k])`.
///
/// `...` and repeated letters work, and without `->` the result has the letters that come once,
/// sorted. Axes with one label must have one size.
#[doc = example!(
    "einsum(\"i,j->ij\", [constant([1, 2]), constant([10, 100])])"
    => "[[10, 100], [20, 200]]"
)]
#[track_caller]
pub fn einsum(formula: &str, operands: impl AsRef<[Expr]>) -> Expr {
    Product::new().einsum(formula, operands)
}

pub(crate) fn sum_by_formula(product: Product, formula: &str, operands: &[Expr]) -> Result<Expr> {
    let formula: String = formula.split_whitespace().collect();
    let (inputs, output) = match formula.split_once("->") {
        Some((inputs, output)) => (inputs, Some(output)),
        None => (&*formula, None),
    };
    check_count(&format!("operands for {formula:?}"), inputs.split(',').count(), operands.len())?;

    let mut terms = Vec::new();
    let mut seen = HashMap::new();
    for (written, &value) in inputs.split(',').zip(operands) {
        let spec = value.checked()?;
        let elided = spec.rank().saturating_sub(written.replace("...", "").chars().count());
        let labels = parse(written, elided)?;
        if labels.len() != spec.rank() {
            invalid!("{written:?} does not have one letter for each axis of {spec}");
        }
        for (label, &size) in labels.iter().zip(spec.dims()) {
            let (known, first, count) = seen.entry(*label).or_insert((size, spec.clone(), 0));
            *count += 1;
            if *known != size {
                invalid!(
                    "in {formula:?}, one label has size {known} in {first} and {size} in {spec}"
                );
            }
        }
        terms.push(Term { value, labels, sums_in: product.element_for(&spec)? });
    }
    let is_elided = |label: &Label| matches!(label, Label::Elided(_));
    let output = match output {
        Some(written) => parse(written, seen.keys().filter(|label| is_elided(label)).count())?,
        None => {
            let comes_once = |label: &Label| matches!(seen[label], (_, _, 1));
            let mut labels: Vec<_> = seen.keys().copied().collect();
            labels.retain(|label| is_elided(label) || comes_once(label));
            labels.sort_unstable();
            labels
        }
    };
    for (position, label) in output.iter().enumerate() {
        if !seen.contains_key(label) || output[..position].contains(label) {
            invalid!(
                "each letter in the result of {formula:?} must come once, and be in an operand"
            );
        }
    }

    let mut result = terms.remove(0);
    while !terms.is_empty() {
        let next = terms.remove(0);
        let later = |label: &Label| {
            output.contains(label) || terms.iter().any(|term| term.labels.contains(label))
        };
        let left = result.simplify(|label| later(label) || next.labels.contains(label));
        let right = next.simplify(|label| later(label) || left.labels.contains(label));
        result = left.contract(right, product, later);
    }
    let result = result.simplify(|label| output.contains(label));
    let order: Vec<_> = output.iter().filter_map(|label| result.position(label)).collect();
    Ok(result.value.convert_to(result.sums_in).transpose(order))
}

/// `elided` is the number of axes that `...` stands for, if it is there.
fn parse(written: &str, elided: usize) -> Result<Vec<Label>> {
    let (before, after, elided) = match written.split_once("...") {
        Some((before, after)) => (before, after, elided),
        None => (written, "", 0),
    };
    if let Some(other) = before.chars().chain(after.chars()).find(|letter| !letter.is_alphabetic())
    {
        invalid!("{other:?} in {written:?} is not a letter");
    }
    let middle = (0..elided).rev().map(|from_end| Label::Elided(std::cmp::Reverse(from_end)));
    let mut labels: Vec<_> = before.chars().map(Label::Letter).collect();
    labels.extend(middle);
    labels.extend(after.chars().map(Label::Letter));
    Ok(labels)
}

impl Term {
    fn position(&self, label: &Label) -> Option<usize> {
        self.labels.iter().position(|known| known == label)
    }

    /// Takes the diagonal where a label repeats, and sums over the labels that nothing else needs.
    fn simplify(mut self, needed: impl Fn(&Label) -> bool) -> Self {
        for axis in (0..self.labels.len()).rev() {
            let first = self.position(&self.labels[axis]).unwrap_or(axis);
            if first < axis {
                let counter = self.value.spec().with_element(ElementType::S32);
                self.value =
                    iota(&counter, first).equal(iota(&counter, axis)).select(self.value, 0);
            }
            if first < axis || !needed(&self.labels[axis]) {
                self.value = self.value.convert_to(self.sums_in).sum(axis);
                self.labels.remove(axis);
            }
        }
        self
    }

    fn contract(self, other: Self, product: Product, needed: impl Fn(&Label) -> bool) -> Self {
        let mut dims = DotDims::default();
        for (ours, label) in self.labels.iter().enumerate() {
            match other.position(label) {
                Some(theirs) if needed(label) => dims.batch.push((ours, theirs)),
                Some(theirs) => dims.contracting.push((ours, theirs)),
                None => {}
            }
        }
        // In the order in which `dot_general` gives the axes.
        let mut labels: Vec<_> = dims.batch.iter().map(|&(ours, _)| self.labels[ours]).collect();
        labels.extend(self.labels.iter().filter(|label| !other.labels.contains(label)));
        labels.extend(other.labels.iter().filter(|label| !self.labels.contains(label)));
        // An earlier sum has widened one side.
        let [left, right] = match self.value.element() == other.value.element() {
            true => [self.value, other.value],
            false => [&self, &other].map(|term| term.value.convert_to(term.sums_in)),
        };
        Self { labels, value: product.dot_general(left, right, &dims), sums_in: self.sums_in }
    }
}
