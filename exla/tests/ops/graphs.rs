//! Random graphs, evaluated by the plugin and by naive loops.

use exla::prelude::*;
use rand::prelude::*;

use crate::cases::check;
use crate::reference::*;

/// Computes one value from the earlier ones, any of which may be used many times.
type Step = Box<dyn Fn(&[Expr]) -> Expr + Send + Sync>;

fn step(
    value: Tensor,
    build: impl Fn(&[Expr]) -> Expr + Send + Sync + 'static,
) -> Option<(Tensor, Step)> {
    Some((value, Box::new(build)))
}

/// A random operation and its value, unless it does not fit the operands that were drawn.
fn draw(rng: &mut StdRng, known: &[Tensor]) -> Option<(Tensor, Step)> {
    let i = rng.random_range(known.len().saturating_sub(3)..known.len());
    let [j, k] = [(); 2].map(|()| rng.random_range(0..known.len()));
    let (a, b) = (&known[i], &known[j]);
    let (rank, other) = (dims(a).len(), cast(b, element(a)));
    let operand = move |x: &[Expr]| x[j].convert_to(x[i].element());
    let axis = rng.random_range(0..rank.max(1));
    match rng.random_range(0..12) {
        0 | 1 => {
            broadcast(dims(a), dims(b))?;
            match rng.random_range(0..4) {
                0 => step(zip(a, &other, |a, b| a + b), move |x| x[i] + operand(x)),
                1 => step(zip(a, &other, |a, b| a - b), move |x| x[i] - operand(x)),
                2 => step(zip(a, &other, |a, b| a * b), move |x| x[i] * operand(x)),
                _ => step(zip(a, &other, f64::max), move |x| x[i].maximum(operand(x))),
            }
        }
        2 => step(map(a, |a| 3.0 - a.abs()), move |x| 3 - x[i].abs()),
        3 => {
            let element = *[S32, S64, F32, F64].choose(rng)?;
            step(cast(a, element), move |x| x[i].convert_to(element))
        }
        4 => {
            let shape = broadcast(&broadcast(dims(a), dims(b))?, dims(&known[k]))?;
            let chosen = |p: &[usize]| at(if at(&known[k], p) > 0.0 { a } else { &other }, p);
            step(table(element(a), &shape, chosen), move |x| {
                x[k].greater(0).select(x[i], operand(x))
            })
        }
        5 => {
            let (count, rows) = (a.spec().element_count(), rng.random_range(1..4));
            let value = a.clone().reshape([rows, count / rows]).ok()?;
            step(value, move |x| x[i].reshape([rows, INFER]))
        }
        6 => {
            let mut order: Vec<_> = (0..rank).collect();
            order.shuffle(rng);
            step(transposed(a, &order), move |x| x[i].transpose(&order[..]))
        }
        7 => {
            let size = *dims(a).get(axis)?;
            let range = rng.random_range(0..=size / 2)..rng.random_range(size.div_ceil(2)..=size);
            let stride = rng.random_range(1..3);
            let value = sliced(a, axis, range.clone().step_by(stride));
            step(value, move |x| x[i].slice_step(axis, range.clone(), stride))
        }
        8 => {
            let fits = rank > 0 && dims(b).len() == rank;
            (fits && with(dims(a), axis, 0) == with(dims(b), axis, 0)).then_some(())?;
            step(joined(a, &other, axis), move |x| concatenate([x[i], operand(x)], axis))
        }
        9 => {
            let edge = |&size: &usize| {
                let before = rng.random_range(-i64::from(size > 0)..2);
                (before, rng.random_range(0..2), rng.random_range(0..2))
            };
            let padding: Vec<_> = dims(a).iter().map(edge).collect();
            step(padded(a, &padding, 2.0), move |x| x[i].pad_between(&padding, 2))
        }
        10 if *dims(a).get(axis)? > 0 && rng.random() => {
            step(fold_keeping(a, &[axis], max), move |x| x[i].max(KeepDims(axis)))
        }
        10 => step(fold(a, &[axis], sum), move |x| x[i].sum(axis as i32 - rank as i32)),
        _ => {
            (rank > 0 && dims(b).len() == 2 && dims(a)[rank - 1] == dims(b)[0]).then_some(())?;
            let leading = &"abc"[..rank - 1];
            let value = contracted(&format!("{leading}k,kj->{leading}j"), &[a, &other]);
            step(value, move |x| x[i].matmul(operand(x)))
        }
    }
}

#[test]
fn random_graphs_match_naive_evaluation() {
    check(|c| {
        for seed in 0..40 {
            let mut rng = StdRng::seed_from_u64(seed);
            // Small whole numbers keep every type exact, whatever the order of a sum.
            let inputs = [(F32, 2), (S32, 3), (F64, 2)].map(|(element, rank)| {
                let shape: Vec<_> = (0..rank).map(|_| rng.random_range(1..4)).collect();
                cast(&sample(S32, &shape, rng.random_range(0..23)), element)
            });
            let (mut known, mut steps) = (inputs.to_vec(), Vec::new());
            while steps.len() < 14 {
                let is_small = |(value, _): &(Tensor, Step)| {
                    value.spec().element_count() <= 120
                        && values(value).iter().all(|value| value.abs() < 300.0)
                };
                if let Some((value, step)) = draw(&mut rng, &known).filter(is_small) {
                    steps.push((value.spec().clone(), step));
                    known.push(value);
                }
            }
            let results = [7, 11, 14, 15, 16];
            let expected: Vec<_> = results.iter().flat_map(|&k| values(&known[k])).collect();
            let build = move |inputs: [Expr; 3]| {
                let mut x = inputs.to_vec();
                for (spec, step) in &steps {
                    let value = step(&x);
                    assert_eq!(&value.spec(), spec, "value {} with seed {seed}", x.len());
                    x.push(value);
                }
                concatenate(results.map(|k| x[k].convert::<f64>().reshape([INFER])), 0)
            };
            c.add(inputs.each_ref(), build, expected);
        }
    });
}
