//! Loops with any stride, scans and branches.

use exla::prelude::*;

use super::blocks::updated;
use super::graph::{Draw, Graph, wrap};
use crate::reference::*;

pub const DRAWS: &[Draw] = &[strided_loop, strided_loop, running_sum, branch];

pub type Comparison = (&'static str, fn(Expr, Expr) -> Expr, fn(f64, f64) -> bool);

pub const COMPARISONS: [Comparison; 6] = [
    ("==", |a, b| a.equal(b), |a, b| a == b),
    ("<", |a, b| a.less(b), |a, b| a < b),
    ("<=", |a, b| a.less_equal(b), |a, b| a <= b),
    (">", |a, b| a.greater(b), |a, b| a > b),
    (">=", |a, b| a.greater_equal(b), |a, b| a >= b),
    ("!=", |a, b| a.not_equal(b), |a, b| a != b),
];

/// Each round moves a block to where the counter points, or adds the counter. The last is added too.
fn strided_loop(graph: &mut Graph) -> Option<usize> {
    let (a, mut value, element) = graph.operand();
    let counting = graph.choose(&[S32, S32, S64, S8, U8]);
    // A narrow counter may wrap around on its way.
    let offset = if counting.size() == 1 && graph.chance(3) { 124 } else { 0 };
    let [first, limit] = [(); 2].map(|()| graph.numbers(counting, &[], offset - 3..=offset + 7));
    let stride = graph.numbers(counting, &[], -3..=4);
    let (name, traced, plain) = graph.choose(&COMPARISONS);
    let moved_axis =
        graph.axis_of(&value).filter(|&axis| dims(&value)[axis] > 1 && graph.chance(2));

    let mut counter = values(&first)[0];
    let mut rounds = 0;
    while plain(counter, values(&limit)[0]) {
        value = match moved_axis {
            None => map(&value, |x| x + counter),
            Some(axis) => {
                let block = sliced(&value, axis, 0..dims(&value)[axis] - 1);
                let corner = with(&vec![0; dims(&value).len()], axis, usize::from(counter > 0.0));
                updated(&value, &block, &corner)
            }
        };
        counter = wrap(counter + values(&stride)[0], counting);
        rounds += 1;
        (rounds < 12).then_some(())?;
    }
    let text = format!(
        "loop on v{a} from {first:?} by {stride} while {name} {limit}, moving {moved_axis:?}"
    );
    graph.counters.push(graph.inputs.len());
    let first = graph.given(first);
    graph.add(text, (map(&value, |x| x + counter), element), move |x| {
        let goes_on = |(counter, _)| traced(counter, constant(limit.clone()));
        let round = |(counter, value): (Expr, Expr)| {
            let value = match moved_axis {
                None => value + counter.convert_to(element),
                Some(axis) => value.dynamic_update_along(
                    axis,
                    counter,
                    value.slice(axis, ..value.dim(axis) - 1),
                ),
            };
            (counter + constant(stride.clone()), value)
        };
        let (counter, value) = while_loop((x[first], x[a]), goes_on, round);
        value + counter.convert_to(element)
    })
}

/// A scan whose outputs are the carries from before each step.
fn running_sum(graph: &mut Graph) -> Option<usize> {
    let (a, value, element) = graph.summand();
    let first = graph.shaped(element, dims(&value).split_first()?.1)?;
    let is_reversed = graph.chance(2);
    let sums =
        lanes(&value, 0, |lane, at| sum(if is_reversed { &lane[at + 1..] } else { &lane[..at] }));
    let result = zip(&sums, &graph.wide(first), |a, b| a + b);
    graph.add(
        format!("scan v{a} from v{first}, reversed: {is_reversed}"),
        (result, element),
        move |x| {
            let step = |carry: Expr, entry: Expr| (carry + entry, carry);
            if is_reversed {
                scan_reverse(x[first], x[a], step).1
            } else {
                scan(x[first], x[a], step).1
            }
        },
    )
}

fn branch(graph: &mut Graph) -> Option<usize> {
    let (a, value, element) = graph.operand();
    let b = graph.shaped(element, dims(&value))?;
    let number = graph.numbers(S32, &[], -1..=3);
    let result = match values(&number)[0] as i32 {
        0 => value,
        1 => graph.wide(b),
        _ => zip(&value, &graph.wide(b), |a, b| a - b),
    };
    let index = graph.given(number);
    graph.add(format!("switch by v{index} on v{a}, v{b}"), (result, element), move |x| {
        switch(x[index], 3, |number| if number < 2 { x[[a, b][number]] } else { x[a] - x[b] })
    })
}
