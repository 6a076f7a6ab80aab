//! Formulas that a compiler is tempted to simplify, on the values for which it must not.

use exla::prelude::*;

use super::graph::{Draw, Graph};
use super::loops::COMPARISONS;
use crate::reference::*;

pub const DRAWS: &[Draw] =
    &[comparison, comparison, of_floats, of_floats, of_floats, overflowing, overflowing];

/// Of two values. Either may be computed on the spot, from one operand.
fn comparison(graph: &mut Graph) -> Option<usize> {
    type Side = (&'static str, fn(Expr) -> Expr, fn(f64) -> f64);
    const SIDES: [Side; 6] = [
        ("x", |x| x, |x| x),
        ("x", |x| x, |x| x),
        ("abs(x)", Expr::abs, f64::abs),
        ("x * x", |x| x * x, |x| x * x),
        ("x + 1", |x| x + 1, |x| x + 1.0),
        ("0", |x| x.zeros_like(), |_| 0.0),
    ];
    let (a, value, element) = graph.operand();
    let b = if graph.chance(2) { a } else { graph.shaped(element, dims(&value))? };
    let [left, right] = [(); 2].map(|()| graph.choose(&SIDES));
    let (name, traced, plain) = graph.choose(&COMPARISONS);
    let is_negated = graph.chance(3);
    let wrap = |x| super::graph::wrap(x, element);
    let holds = |a, b| plain(wrap(left.2(a)), wrap(right.2(b))) != is_negated;
    let result = zip(&value, &graph.wide(b), |a, b| holds(a, b).into());
    let text = format!("{} of v{a} {name} {} of v{b}, negated: {is_negated}", left.0, right.0);
    graph.add(text, (result, element), move |x| {
        let holds = traced(left.1(x[a]), right.1(x[b]));
        (if is_negated { !holds } else { holds }).convert_to(element)
    })
}

/// A formula's last argument rounds to the type that it is computed in.
type OfFloats = (&'static str, fn(Expr, Expr) -> Expr, fn(f64, f64, fn(f64) -> f64) -> f64);

const OF_FLOATS: [OfFloats; 20] = [
    (
        "log(exp(24 a))",
        |a, _| (24 * a).exp().log(),
        |a, _, round| normal(round((24.0 * a).exp())).ln(),
    ),
    ("exp(log(a))", |a, _| a.log().exp(), |a, _, _| a.ln().exp()),
    ("sqrt(a) * sqrt(a)", |a, _| a.sqrt() * a.sqrt(), |a, _, _| a.sqrt() * a.sqrt()),
    ("sqrt(a * a)", |a, _| (a * a).sqrt(), |a, _, _| a.abs()),
    ("a / b", |a, b| a / b, |a, b, _| a / b),
    ("a / 4", |a, _| a / 4, |a, _, _| a / 4.0),
    ("a / 0.5", |a, _| a / 0.5, |a, _, _| a / 0.5),
    ("a / b * b", |a, b| a / b * b, |a, b, _| a / b * b),
    ("1 / (1 / a)", |a, _| 1 / (1 / a), |a, _, _| 1.0 / (1.0 / a)),
    ("1 / sqrt(a)", |a, _| 1 / a.sqrt(), |a, _, _| 1.0 / a.sqrt()),
    ("a + b - b", |a, b| a + b - b, |a, b, _| a + b - b),
    ("a % b", |a, b| a % b, |a, b, _| a % b),
    ("atan2(a, b)", |a, b| a.atan2(b), |a, b, _| a.atan2(b)),
    ("pow(a, 0)", |a, _| a.pow(0), |_, _, _| 1.0),
    ("pow(a, 0.5)", |a, _| a.pow(0.5), |a, _, _| a.powf(std::hint::black_box(0.5))),
    ("pow(a, 2)", |a, _| a.pow(2), |a, _, _| a * a),
    ("pow(a, 3)", |a, _| a.pow(3), |a, _, _| a * a * a),
    ("pow(a, -1)", |a, _| a.pow(-1), |a, _, _| 1.0 / a),
    ("sign(a)", |a, _| a.sign(), |a, _, _| if a == 0.0 { a } else { a.signum() }),
    ("tanh(a)", |a, _| a.tanh(), |a, _, _| a.tanh()),
];

/// The result is scaled and rounded, to be a whole number again.
fn of_floats(graph: &mut Graph) -> Option<usize> {
    const SCALE: f64 = 1.37;
    let (a, value, element) = graph.operand();
    // Some of these tell the two zeros far apart.
    (element.is_float() && !graph.has_loose_zeros).then_some(())?;
    let b = graph.shaped(element, dims(&value))?;
    let (name, traced, plain) = graph.choose(&OF_FLOATS);
    let round: fn(f64) -> f64 = if element == F32 { |x| f64::from(x as f32) } else { |x| x };
    let scaled = zip(&value, &graph.wide(b), |a, b| SCALE * plain(a, b, round));
    let is_near_a_tie = |x: &f64| (x.fract().abs() - 0.5).abs() < 0.01;
    (!values(&scaled).iter().any(is_near_a_tie)).then_some(())?;
    let text = format!("{name} of v{a} and v{b}");
    graph.add(text, (map(&scaled, f64::round), element), move |x| {
        (SCALE * traced(x[a], x[b])).round()
    })
}

/// The CPU takes a subnormal `f32` for 0, and a GPU does not. A value that is too large drops the draw.
fn normal(x: f64) -> f64 {
    if x > 0.0 && x < f32::MIN_POSITIVE.into() { 1e300 } else { x }
}

/// Takes the operand far enough to wrap around in any type, and keeps the top bits of a formula.
fn overflowing(graph: &mut Graph) -> Option<usize> {
    /// Its last argument wraps around.
    type Formula = (&'static str, fn(Expr) -> Expr, fn(i128, &dyn Fn(i128) -> i128) -> i128);
    const FORMULAS: [Formula; 8] = [
        ("abs(x * x)", |x| (x * x).abs(), |x, wrap| wrap(x * x).abs()),
        ("abs(x) / 2", |x| x.abs() / 2, |x, wrap| wrap(x.abs()) / 2),
        ("max(x * x, 0)", |x| (x * x).maximum(0), |x, wrap| wrap(x * x).max(0)),
        ("x * 4 / 4", |x| x * 4 / 4, |x, wrap| wrap(x * 4) / 4),
        ("-x / 3", |x| -x / 3, |x, wrap| wrap(-x) / 3),
        ("max(x + x, x)", |x| (x + x).maximum(x), |x, wrap| wrap(x + x).max(x)),
        (
            "x where x - 1 < x",
            |x| (x - 1).less(x).select(x, 0),
            |x, wrap| if wrap(x - 1) < x { x } else { 0 },
        ),
        (
            "x where it has leading zeros",
            |x| x.leading_zeros().greater(0).select(x, 0),
            |x, _| x.max(0),
        ),
    ];
    let (a, value, element) = graph.operand();
    element.is_signed().then_some(())?;
    let bits = 8 * element.size() as u32;
    let wrap = |x: i128| x << (128 - bits) >> (128 - bits);
    let factor = graph.choose(&[
        1 << (bits - 2),
        (1 << (bits - 3)) + 1,
        (1 << (bits / 2)) - 1,
        (1 << (bits - 1)) - 1,
    ]);
    let (name, traced, plain) = graph.choose(&FORMULAS);
    let result =
        map(&value, |a| (wrap(plain(wrap(a as i128 * factor), &wrap)) >> (bits - 4)) as f64);
    let text = format!("the top of {name}, where x is {factor} v{a}");
    graph.add(text, (result, element), move |x| traced(x[a] * factor as i64) >> (bits - 4))
}
