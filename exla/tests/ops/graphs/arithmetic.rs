//! Element-wise operations, reductions and products.

use exla::prelude::*;

use super::graph::{Draw, ELEMENTS, Graph, SPECIALS};
use crate::reference::*;

pub const DRAWS: &[Draw] =
    &[binary, binary, with_number, unary, power, convert, select, reduce, order, matmul];

type Binary = (&'static str, fn(Expr, Expr) -> Expr, fn(f64, f64) -> f64);

const FOR_ALL: [Binary; 5] = [
    ("+", |a, b| a + b, |a, b| a + b),
    ("-", |a, b| a - b, |a, b| a - b),
    ("*", |a, b| a * b, |a, b| a * b),
    ("max", |a, b| a.maximum(b), larger),
    ("min", |a, b| a.minimum(b), |a, b| -larger(-a, -b)),
];

/// As IEEE 754's `maximum`: NaN wins, and 0 beats -0.
pub fn larger(a: f64, b: f64) -> f64 {
    if a.is_nan() || b.is_nan() { NAN } else { std::cmp::max_by(a, b, f64::total_cmp) }
}

/// The right side is positive.
const FOR_INTEGERS: [Binary; 6] = [
    ("/", |a, b| a / b, |a, b| (a / b).trunc()),
    ("%", |a, b| a % b, |a, b| a % b),
    ("&", |a, b| a & b, |a, b| (a as i64 & b as i64) as f64),
    ("^", |a, b| a ^ b, |a, b| (a as i64 ^ b as i64) as f64),
    ("<<", |a, b| a << b, |a, b| ((a as i64) << b as i64) as f64),
    (">>", |a, b| a >> b, |a, b| (a as i64 >> b as i64) as f64),
];

fn binary(graph: &mut Graph) -> Option<usize> {
    let (a, value, element) = graph.operand();
    let trailing =
        &dims(&value)[if graph.chance(3) { graph.size(0..=dims(&value).len()) } else { 0 }..];
    let b = graph.shaped(element, trailing)?;
    let (name, traced, plain) = graph.choose(&FOR_ALL);
    let result = zip(&value, &graph.wide(b), plain);
    graph.add(format!("v{a} {name} v{b}"), (result, element), move |x| traced(x[a], x[b]))
}

/// The compiler has many rules for constants.
fn with_number(graph: &mut Graph) -> Option<usize> {
    let (a, value, element) = graph.operand();
    let (number, (name, traced, plain)) = match element.is_integer() && graph.chance(2) {
        true => (graph.number(1..=7) as f64, graph.choose(&FOR_INTEGERS)),
        false if element.is_float() && graph.chance(2) => {
            (graph.choose(&SPECIALS), graph.choose(&FOR_ALL))
        }
        false => (graph.choose(&[0, 1, 2, 3, 13, 100, 127]).into(), graph.choose(&FOR_ALL)),
    };
    let result = map(&value, |a| plain(a, number));
    let number = tensor(element, &[], [number]);
    graph.add(format!("v{a} {name} {number}"), (result, element), move |x| {
        traced(x[a], constant(number.clone()))
    })
}

fn unary(graph: &mut Graph) -> Option<usize> {
    type Unary = (&'static str, fn(Expr) -> Expr, fn(f64) -> f64);
    const KINDS: [Unary; 5] = [
        ("abs", Expr::abs, f64::abs),
        ("neg", |x| -x, |x| -x),
        ("square", Expr::square, |x| x * x),
        ("relu", Expr::relu, |x| larger(x, 0.0)),
        ("clamp", |x| x.clamp(1, 3), |x| x.clamp(1.0, 3.0)),
    ];
    let (a, value, element) = graph.operand();
    let (name, traced, plain) = graph.choose(&KINDS);
    graph.add(format!("{name} v{a}"), (map(&value, plain), element), move |x| traced(x[a]))
}

fn power(graph: &mut Graph) -> Option<usize> {
    let (a, value, element) = graph.operand();
    element.is_integer().then_some(())?;
    let exponent = graph.choose(&[0, 1, 2, 3, 5, 63, 64, 65, 127]);
    let b = graph.given(tensor(element, &[], [exponent]));
    let unused_bits = 64 - 8 * element.size() as u32;
    let result =
        map(&value, |a| ((a as i64).wrapping_pow(exponent) << unused_bits >> unused_bits) as f64);
    graph.add(format!("v{a} pow v{b}"), (result, element), move |x| x[a].pow(x[b]))
}

fn convert(graph: &mut Graph) -> Option<usize> {
    let (a, value, from) = graph.operand();
    let to = graph.choose(&ELEMENTS);
    // Only integers wrap around.
    (from.is_integer() || values(&value).iter().all(|&x| super::graph::wrap(x, to) == x))
        .then_some(())?;
    graph.add(format!("convert v{a}"), (value, to), move |x| x[a].convert_to(to))
}

fn select(graph: &mut Graph) -> Option<usize> {
    let (a, value, element) = graph.operand();
    let b = graph.shaped(element, dims(&value))?;
    let limit = graph.number(0..=3);
    let result = zip(&value, &graph.wide(b), |a, b| if a < limit as f64 { b } else { a });
    graph.add(format!("v{b} where v{a} < {limit}"), (result, element), move |x| {
        x[a].less(limit).select(x[b], x[a])
    })
}

fn reduce(graph: &mut Graph) -> Option<usize> {
    let (a, value, element) = graph.summand();
    let axis = graph.axis_of(&value)?;
    if dims(&value)[axis] > 0 && graph.chance(2) {
        let result = fold_keeping(&value, &[axis], max);
        return graph.add(format!("max v{a} along {axis}"), (result, element), move |x| {
            x[a].max(KeepDims(axis))
        });
    }
    graph.add(format!("sum v{a} along {axis}"), (fold(&value, &[axis], sum), element), move |x| {
        x[a].sum(axis)
    })
}

fn order(graph: &mut Graph) -> Option<usize> {
    let (a, value, element) = graph.operand();
    let axis = graph.axis_of(&value)?;
    if dims(&value)[axis] > 0 && graph.chance(2) {
        let first_largest =
            |lane: &[f64]| lane.iter().position(|&x| x == max(lane) || x.is_nan()).unwrap() as f64;
        let result = fold(&value, &[axis], first_largest);
        return graph
            .add(format!("argmax v{a} along {axis}"), (result, S32), move |x| x[a].argmax(axis));
    }
    let sorted = lanes(&value, axis, |lane, rank| {
        let mut lane = lane.to_vec();
        lane.sort_by(|a, b| a.partial_cmp(b).unwrap_or(a.is_nan().cmp(&b.is_nan())));
        lane[rank]
    });
    graph.add(format!("sort v{a} along {axis}"), (sorted, element), move |x| x[a].sort(axis))
}

fn matmul(graph: &mut Graph) -> Option<usize> {
    let (a, value, element) = graph.summand();
    let (&inner, outer) = dims(&value).split_last()?;
    let columns = graph.size(1..=4);
    let b = graph.shaped(element, &[inner, columns])?;
    let leading = &"abcd"[..outer.len()];
    let result = contracted(&format!("{leading}k,kj->{leading}j"), &[&value, &graph.wide(b)]);
    graph.add(format!("v{a} matmul v{b}"), (result, element), move |x| x[a].matmul(x[b]))
}
