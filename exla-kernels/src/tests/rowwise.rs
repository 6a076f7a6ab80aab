use rand::seq::IndexedRandom;

use super::{every_set, numbers, seeded};
use crate::{Threads, add_bias, gelu, layer_norm};

/// The normal distribution's function, by Simpson's rule from far out in its tail.
fn chance_below(x: f64) -> f64 {
    const STEPS: usize = 4000;
    let step = 10.0 / STEPS as f64;
    let density = |at: usize| (-(x.abs() + at as f64 * step).powi(2) / 2.0).exp();
    let pair = |at| density(at) + 4.0 * density(at + 1) + density(at + 2);
    let area: f64 = (0..STEPS).step_by(2).map(pair).sum();
    let beyond = area * step / 3.0 / std::f64::consts::TAU.sqrt();
    if x < 0.0 { beyond } else { 1.0 - beyond }
}

#[test]
fn gelu_is_exact_to_the_last_few_bits_far_into_both_tails() {
    let x: Vec<f32> = (-1201..=1200).map(|step| step as f32 / 100.0).collect();
    let expected: Vec<f64> = x.iter().map(|&x| f64::from(x) * chance_below(x.into())).collect();
    for instructions in every_set() {
        let mut y = x.clone();
        gelu(&mut y, instructions, Threads::all());
        for ((x, &y), expected) in x.iter().zip(&y).zip(&expected) {
            // Rounding the square of a large number costs its exponential some bits.
            let allowed = f64::from(8e-7 + 6e-8 * x * x) * expected.abs();
            assert!((f64::from(y) - expected).abs() <= allowed, "{x}: {y}, and not {expected}");
        }

        let mut edges = [f32::MAX, f32::INFINITY, f32::MIN, -20.0, f32::NAN];
        gelu(&mut edges, instructions, Threads::all());
        assert_eq!(edges[..4], [f32::MAX, f32::INFINITY, 0.0, 0.0]);
        assert!(edges[4].is_nan());
    }
}

#[test]
fn rows_are_normalized_and_get_their_bias() {
    let mut random = seeded();
    for _ in 0..40 {
        let rows = *[0, 1, 3, 700].choose(&mut random).unwrap();
        let width = *[0, 1, 7, 16, 45, 384].choose(&mut random).unwrap();
        // A mean that dwarfs the spread shows a variance that was taken in one pass.
        let x: Vec<f32> = numbers(&mut random, rows * width).iter().map(|x| x + 100.0).collect();
        let [scale, bias] = [(); 2].map(|()| numbers(&mut random, width));

        let mut expected = Vec::new();
        for row in x.chunks(width.max(1)) {
            let mean = row.iter().map(|&x| f64::from(x)).sum::<f64>() / width as f64;
            let centred = row.iter().map(|&x| f64::from(x) - mean);
            let variance = centred.clone().map(|x| x * x).sum::<f64>() / width as f64;
            let normal = centred.map(|x| (x / (variance + 0.25).sqrt()) as f32);
            expected.extend(normal.enumerate().map(|(at, x)| x * scale[at] + bias[at]));
        }
        for instructions in every_set() {
            let mut y = vec![f32::NAN; x.len()];
            layer_norm(&x, [&scale, &bias], 0.25, &mut y, instructions, Threads::all());
            assert!(y.iter().zip(&expected).all(|(y, expected)| (y - expected).abs() < 1e-4));
        }

        let mut y = x.clone();
        add_bias(&mut y, &bias, Threads::all());
        assert_eq!(y, Vec::from_iter(x.iter().zip(bias.iter().cycle()).map(|(x, bias)| x + bias)));
    }
}
