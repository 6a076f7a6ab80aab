//! Loops and branches that run on the device. Their closures are traced once, and may use
//! expressions from outside.

use exla_core::container::{Flat, Flatten};
use exla_core::internal::invalid;
use exla_core::{Container, Error, Result, Typespec};

use super::arange;
use super::create::check_countable;
use crate::Expr;
use crate::axes::{spec_of, stacked, unstacked};
use crate::graph::Op;
use crate::trace::{self, Exprs, Region, push_node, region, try_op, user};

/// Applies `body` to `state` for as long as `condition` gives a true scalar. It has no gradient;
/// [`scan`] and [`fori_loop`] have.
#[doc = example!("while_loop(constant(1), |x| x.less(100), |x| x * 2)" => "128")]
#[track_caller]
pub fn while_loop<C: Container<Expr>>(
    state: C,
    condition: impl FnOnce(C) -> Expr,
    body: impl FnOnce(C) -> C,
) -> C {
    let last = try_op("while_loop", || {
        let flat = Flat::of(&state);
        let specs = flat.map(|leaf| leaf.spec());
        let condition = region(&specs.leaves, |leaves| {
            let current = rebuilt(&flat, &leaves)?;
            let answer = user(|| condition(current));
            Typespec::scalar::<bool>().expect(&answer.checked()?, || "the condition".into())?;
            Ok(vec![answer])
        })?;
        let body = region(&specs.leaves, |leaves| {
            let current = rebuilt(&flat, &leaves)?;
            let next = Flat::of(&user(|| body(current)));
            check_like("the next state", &specs, &next, &state).map(|()| next.leaves.into_vec())
        })?;
        rebuilt(&flat, &push_node(Op::While, &flat.leaves, [condition, body], specs.leaves)?)
    });
    last.unwrap_or_else(|| placeholders(&state))
}

/// Runs one of two branches, by a scalar `pred`. Both must give the same typespecs.
#[doc = example!("let x = constant(-3);", "cond(x.less(0), || -x, || x)" => "3")]
#[track_caller]
pub fn cond<C: Container<Expr>>(
    condition: Expr,
    on_true: impl FnOnce() -> C,
    on_false: impl FnOnce() -> C,
) -> C {
    let mut branches = (Some(on_true), Some(on_false));
    let index = trace::op("cond", || {
        Typespec::scalar::<bool>().expect(&condition.checked()?, || "the condition".into())?;
        Ok((!condition).convert::<i32>())
    });
    branch("cond", index, 2, |_| match branches.0.take() {
        Some(on_true) => on_true(),
        None => branches.1.take().expect("each branch is traced once")(),
    })
}

/// Runs one of `count` branches, by an `s32` scalar; out of range, the last. `branch` is called
/// once with each number. There must be at least one.
#[doc = example!("switch(constant(1), 3, |number| constant(10) * number)" => "10")]
#[track_caller]
pub fn switch<C: Container<Expr>>(index: Expr, count: usize, branch: impl FnMut(usize) -> C) -> C {
    self::branch("switch", index, count, branch)
}

#[track_caller]
fn branch<C: Container<Expr>>(
    operation: &'static str,
    index: Expr,
    count: usize,
    mut trace_branch: impl FnMut(usize) -> C,
) -> C {
    let mut first: Option<(C, Flat<Typespec>)> = None;
    let mut returned = None;
    let chosen = try_op(operation, || {
        Typespec::scalar::<i32>().expect(&index.checked()?, || "the index".into())?;
        let branches = (0..count).map(|number| {
            region(&[], |_| {
                let result = returned.insert(user(|| trace_branch(number)));
                let flat = Flat::of(result);
                let (container, specs) = first
                    .get_or_insert_with(|| (placeholders(result), flat.map(|leaf| leaf.spec())));
                check_like(&format!("the result of branch {number}"), specs, &flat, container)
                    .map(|()| flat.leaves.into_vec())
            })
        });
        let branches = branches.collect::<Result<Vec<_>>>()?;
        let Some((_, specs)) = &first else { invalid!("there are no branches") };
        rebuilt(specs, &push_node(Op::Case, &[index], branches, specs.leaves.clone())?)
    });
    // After a mistake, only a branch can make a container of the right structure.
    chosen.or(returned).unwrap_or_else(|| trace_branch(0))
}

/// Loops over the first axis of `inputs` with a carry, and stacks the outputs: `body` is
/// `(carry, input) -> (carry, output)`.
#[doc = example!(
    "scan(constant(0), constant([1, 2, 3]), |sum, x| (sum + x, sum))"
    => "6 and [0, 1, 3]"
)]
#[track_caller]
pub fn scan<C: Container<Expr>, X: Container<Expr>, Y: Container<Expr>>(
    carry: C,
    inputs: X,
    body: impl FnOnce(C, X) -> (C, Y),
) -> (C, Y) {
    scan_in_direction("scan", false, carry, inputs, body)
}

/// Like [`scan`], from the last entry to the first. Each output keeps its input's position.
#[doc = example!(
    "scan_reverse(constant(0), constant([1, 2, 3]), |sum, x| (sum + x, sum))"
    => "6 and [5, 3, 0]"
)]
#[track_caller]
pub fn scan_reverse<C: Container<Expr>, X: Container<Expr>, Y: Container<Expr>>(
    carry: C,
    inputs: X,
    body: impl FnOnce(C, X) -> (C, Y),
) -> (C, Y) {
    scan_in_direction("scan_reverse", true, carry, inputs, body)
}

/// Applies `body` to `state` `count` times. It gets the `s32` number of the round too.
#[doc = example!("fori_loop(4, constant(0), |round, sum| sum + round)" => "6")]
#[track_caller]
pub fn fori_loop<C: Container<Expr>>(count: usize, state: C, body: impl FnOnce(Expr, C) -> C) -> C {
    // The inputs are empty, so that a long loop needs no memory for them.
    let rounds = trace::op("fori_loop", || {
        check_countable(count).map(|()| arange(0).broadcast_to([count, 0]))
    });
    let step = |(round, state): (Expr, C), _: Expr| ((round + 1, body(round, state)), ());
    scan_in_direction("fori_loop", false, (super::constant(0), state), rounds, step).0.1
}

#[track_caller]
fn scan_in_direction<C: Container<Expr>, X: Container<Expr>, Y: Container<Expr>>(
    operation: &'static str,
    reverse: bool,
    carry: C,
    inputs: X,
    body: impl FnOnce(C, X) -> (C, Y),
) -> (C, Y) {
    let mut body = Some(body);
    let mut returned = None;
    let mut call = |carry, input| body.take().expect("the body is traced once")(carry, input);
    let scanned = try_op(operation, || {
        let carries = Flat::of(&carry);
        let entries = Flat::of(&inputs);
        let specs = carries.map(|leaf| leaf.spec());
        let (last, outputs) =
            scan_leaves(&carries.leaves, &entries.leaves, reverse, |current, entry| {
                let current = rebuilt(&carries, current)?;
                let entry = rebuilt(&entries, entry)?;
                let (next, output) = returned.insert(user(|| call(current, entry)));
                let next = Flat::of(next);
                check_like("the next carry", &specs, &next, &carry)?;
                Ok([&next.leaves[..], &Flat::of(output).leaves].concat())
            })?;
        let output = Flat::of(&returned.as_ref().expect("the body has been traced").1);
        Ok((rebuilt(&carries, &last)?, rebuilt(&output, &outputs)?))
    });
    scanned.or(returned).unwrap_or_else(|| call(carry, inputs))
}

/// `body` gives the next carries and then the outputs. Returns the last carries and the stacks.
pub(crate) fn scan_leaves(
    carries: &[Expr],
    inputs: &[Expr],
    reverse: bool,
    body: impl FnOnce(&[Expr], &[Expr]) -> Result<Vec<Expr>>,
) -> Result<(Vec<Expr>, Vec<Expr>)> {
    let Some(first) = inputs.first() else {
        invalid!("there is no input to loop over; use `fori_loop`")
    };
    let carried: Vec<_> = carries.iter().map(|carry| carry.spec()).collect();
    let length = first.dim(0);
    let mut parameters = carried.clone();
    for spec in inputs.iter().map(|input| input.spec()) {
        if spec.dims().first() != Some(&length) {
            invalid!(
                "cannot loop over {} and {spec}; their first axes must be equal",
                first.spec()
            );
        }
        parameters.push(unstacked(&spec));
    }
    let body =
        region(&parameters, |values| body(&values[..carries.len()], &values[carries.len()..]))?;
    let output_specs = body.graph.result_specs().skip(carries.len());
    if length == 0 {
        let empty = output_specs.map(|spec| Expr::zeros_of(&stacked(spec, 0)));
        return Ok((carries.into(), empty.collect()));
    }
    let output_count = output_specs.count();
    let results = scan_with_history(carries, inputs, reverse, body)?;
    Ok((results[..carries.len()].into(), results[carries.len()..][..output_count].into()))
}

/// Adds the node of a scan of at least one round, and gives all its outputs.
pub(crate) fn scan_with_history(
    carries: &[Expr],
    inputs: &[Expr],
    reverse: bool,
    body: Region,
) -> Result<Exprs> {
    let length = inputs[0].dim(0);
    let carried: Vec<_> = carries.iter().map(|carry| carry.spec()).collect();
    let outputs: Vec<_> =
        body.graph.result_specs().skip(carries.len()).map(|spec| stacked(spec, length)).collect();
    // Only a gradient reads the history, so only a gradient may fail because it is too large.
    let history = carried.iter().map(|spec| match stacked(spec, length) {
        history if history.validate().is_ok() => history,
        _ => spec_of(spec.element(), [(0, "history too large to keep")]),
    });
    let specs = carried.iter().chain(&outputs).cloned().chain(history);
    let op = Op::Scan { carries: carries.len(), length, reverse };
    push_node(op, &[carries, inputs].concat(), [body], specs)
}

/// Whether two typespecs are the same, but for names that only one has.
pub(super) fn agree(a: &Typespec, b: &Typespec) -> Result<bool> {
    let same_shape = a.element() == b.element() && a.dims() == b.dims();
    Ok(a.accepts(b) || same_shape && trace::with(|trace| Ok(trace.ignores_names))?)
}

/// Checks that `found` has the structure and typespecs of `expected`. `container` names the leaves.
pub(crate) fn check_like(
    what: &str,
    expected: &Flat<Typespec>,
    found: &Flat<Expr>,
    container: &impl Flatten<Expr>,
) -> Result<()> {
    if expected.structure != found.structure || expected.leaves.len() != found.leaves.len() {
        invalid!(
            "{what} has other list lengths, map keys, options or kept fields than it must have"
        );
    }
    for (index, (spec, leaf)) in expected.leaves.iter().zip(&found.leaves).enumerate() {
        let found = leaf.checked()?;
        if !agree(spec, &found)? {
            let path = Flat::paths_of(container).swap_remove(index).to_string();
            let what = if path.is_empty() { what.into() } else { format!("{what} at {path}") };
            return Err(Error::Mismatch {
                what,
                expected: spec.clone().into(),
                found: found.into(),
            });
        }
    }
    Ok(())
}

/// Traces a user's closure as a region without parameters. `returned` gets what it returns, which
/// after a mistake is the only container of the right structure.
pub(crate) fn traced_once<C: Container<Expr>>(
    body: impl FnOnce() -> C,
    returned: &mut Option<C>,
) -> Result<(Region, Flat<Expr>)> {
    let mut made = Flat::of(&());
    let function = region(&[], |_| {
        made = Flat::of(returned.insert(user(body)));
        Ok(made.leaves.to_vec())
    })?;
    Ok((function, made))
}

/// A container with the structure of `like` and these leaves.
pub(crate) fn rebuilt<C: Container<Expr>, L>(like: &Flat<L>, leaves: &[Expr]) -> Result<C> {
    like.structure.rebuild(leaves.iter().copied())
}

/// What an operation on a container returns after a mistake.
pub(crate) fn placeholders<C: Container<Expr>>(like: &C) -> C {
    Flat::of(like).map(|_| Expr::PLACEHOLDER).rebuild().expect("a container fits its own structure")
}
