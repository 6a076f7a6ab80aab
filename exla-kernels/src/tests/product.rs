use half::{bf16, f16};
use rand::Rng;
use rand::seq::IndexedRandom;

use super::{every_set, numbers, seeded};
use crate::stored::Stored;
use crate::{
    BLOCK, Instructions, Layout, NotFinite, ProductShape, Threads, Weights, multiply,
    multiply_and_add, multiply_bf16, quantize_row,
};

/// `exact` is what the weights stand for.
fn check(x: &[f32], weights: Weights<'_>, exact: &[f32], shape: ProductShape) {
    let ProductShape { rows, inputs, outputs, layout, .. } = shape;
    let weight = |input: usize, output: usize| match layout {
        Layout::OutIn => f64::from(exact[output * inputs + input]),
        Layout::InOut => f64::from(exact[input * outputs + output]),
    };
    let expected: Vec<(f64, f64)> = (0..rows * outputs)
        .map(|at| {
            let x = &x[at / outputs * inputs..][..inputs];
            let terms = (0..inputs).map(|input| f64::from(x[input]) * weight(input, at % outputs));
            (terms.clone().sum(), terms.map(f64::abs).sum())
        })
        .collect();
    for instructions in every_set() {
        let [alone, shared] = [Threads::at_most(1), Threads::all()].map(|threads| {
            let mut y = vec![f32::NAN; rows * outputs];
            multiply(x, weights, &mut y, shape, instructions, threads);
            y
        });
        let context = format!("{shape:?} with {}", instructions.name());
        for (found, (sum, magnitude)) in alone.iter().zip(&expected) {
            assert!((f64::from(*found) - sum).abs() <= 1e-6 * magnitude, "{found} {sum} {context}");
        }
        assert_eq!(alone, shared, "{context}");

        let bias: Vec<f32> = (0..shape.outputs).map(|column| column as f32).collect();
        let mut biased = vec![f32::NAN; alone.len()];
        multiply_and_add(x, weights, &bias, &mut biased, shape, instructions, Threads::all());
        let sums = alone.iter().zip(bias.iter().cycle()).map(|(y, bias)| y + bias);
        assert_eq!(biased, Vec::from_iter(sums), "{context}");
    }
}

fn quantized(weights: &[f32], outputs: usize, inputs: usize) -> (Vec<i8>, Vec<bf16>, Vec<f32>) {
    let blocks = inputs.div_ceil(BLOCK);
    let mut values = vec![0; weights.len()];
    let mut scales = vec![bf16::ZERO; outputs * blocks];
    for row in 0..outputs {
        let at = row * inputs..(row + 1) * inputs;
        let row_scales = &mut scales[row * blocks..][..blocks];
        quantize_row(&weights[at.clone()], &mut values[at], row_scales).unwrap();
    }
    let scale = |at: usize| scales[at / inputs * blocks + at % inputs / BLOCK].to_f32();
    let exact = (0..values.len()).map(|at| f32::from(values[at]) * scale(at)).collect();
    (values, scales, exact)
}

fn check_every_format(x: &[f32], weights: &[f32], shape: ProductShape) {
    fn widened<T: Copy + Into<f32>>(values: &[T]) -> Vec<f32> {
        values.iter().map(|&value| value.into()).collect()
    }
    check(x, Weights::F32(weights), weights, shape);
    let brain: Vec<_> = weights.iter().copied().map(bf16::from_f32).collect();
    check(x, Weights::Bf16(&brain), &widened(&brain), shape);
    let half: Vec<_> = weights.iter().copied().map(f16::from_f32).collect();
    check(x, Weights::F16(&half), &widened(&half), shape);
    let bytes: Vec<_> = weights.iter().map(|weight| (weight * 129.0) as i8).collect();
    check(x, Weights::Int8(&bytes), &widened(&bytes), shape);
    if shape.layout == Layout::OutIn {
        let (values, scales, exact) = quantized(weights, shape.outputs, shape.inputs);
        check(x, Weights::Int8Blocks { values: &values, scales: &scales }, &exact, shape);
    }
}

#[test]
fn products_match_their_sums() {
    let mut random = seeded();
    let mut shapes =
        vec![[0, 5, 3], [2, 0, 3], [14, 0, 3], [2, 5, 0], [519, 37, 70], [13, 1601, 67]];
    for rows in (1..=20).chain([32, 33, 64, 65]) {
        for _ in 0..4 {
            let edges = [1, 3, 16, 31, 32, 33, 64, 96, 129, random.random_range(1..800)];
            let [inputs, outputs] = [(); 2].map(|()| *edges.choose(&mut random).unwrap());
            shapes.push([rows, inputs, outputs]);
        }
    }
    for [rows, inputs, outputs] in shapes {
        let x = numbers(&mut random, rows * inputs);
        // Blocks of unlike sizes, so that a scale from the wrong one shows.
        let mut weights = numbers(&mut random, inputs * outputs);
        for stretch in weights.chunks_mut(45) {
            let size = random.random_range(0.01..1.0);
            stretch.iter_mut().for_each(|weight| *weight *= size);
        }
        for layout in [Layout::OutIn, Layout::InOut] {
            check_every_format(
                &x,
                &weights,
                ProductShape { batch: 1, rows, inputs, outputs, layout },
            );
        }
    }
}

#[test]
fn rows_in_bf16_give_what_they_give_in_f32() {
    let mut random = seeded();
    // Small integers, whose sums are exact in any order.
    let mut integers = |count: usize| -> Vec<bf16> {
        (0..count).map(|_| bf16::from_f32(random.random_range(-9..=9) as f32)).collect()
    };
    let shapes =
        [[1, 64, 5], [13, 2, 1], [14, 37, 70], [19, 38, 65], [521, 66, 17], [15, 802, 129]];
    for [rows, inputs, outputs] in shapes {
        let x = integers(rows * inputs);
        let wide: Vec<f32> = x.iter().map(|x| x.to_f32()).collect();
        let stored = integers(inputs * outputs + 1);
        // At an odd address, neighbours cannot be taken as pairs.
        for (skipped, layout) in [(0, Layout::OutIn), (1, Layout::OutIn), (0, Layout::InOut)] {
            let weights = Weights::Bf16(&stored[skipped..][..inputs * outputs]);
            let shape = ProductShape { batch: 1, rows, inputs, outputs, layout };
            for instructions in every_set() {
                let [mut found, mut expected] = [f32::NAN; 2].map(|y| vec![y; rows * outputs]);
                multiply_bf16(&x, weights, &mut found, shape, instructions, Threads::all());
                multiply(&wide, weights, &mut expected, shape, instructions, Threads::all());
                assert_eq!(found, expected, "{shape:?} with {}", instructions.name());
            }
        }
    }
}

#[test]
fn each_entry_of_a_batch_has_its_own_weights() {
    let mut random = seeded();
    for (batch, layout) in [(2, Layout::OutIn), (9, Layout::OutIn), (3, Layout::InOut)] {
        let one = ProductShape { batch: 1, rows: 2, inputs: 37, outputs: 21, layout };
        let x = numbers(&mut random, batch * 2 * 37);
        let weights = numbers(&mut random, batch * 37 * 21);
        let product = |x: &[f32], weights: &[f32], shape: ProductShape| {
            let mut y = vec![f32::NAN; shape.batch * 2 * 21];
            multiply(x, Weights::F32(weights), &mut y, shape, Instructions::best(), Threads::all());
            y
        };
        let entries = x.chunks(2 * 37).zip(weights.chunks(37 * 21));
        let apart: Vec<_> = entries.flat_map(|(x, weights)| product(x, weights, one)).collect();
        assert_eq!(product(&x, &weights, ProductShape { batch, ..one }), apart);
    }
}

#[test]
fn a_nan_reaches_its_own_row_and_column_only() {
    for (rows, layout) in
        [3, 15, 70].into_iter().flat_map(|n| [(n, Layout::OutIn), (n, Layout::InOut)])
    {
        let shape = ProductShape { batch: 1, rows, inputs: 37, outputs: 37, layout };
        let mut x = vec![1.0; rows * 37];
        let mut weights = vec![1.0; 37 * 37];
        x[37] = f32::NAN;
        weights[37 * 37 - 1] = f32::NAN;
        for instructions in every_set() {
            let mut y = vec![0.0; rows * 37];
            multiply(&x, Weights::F32(&weights), &mut y, shape, instructions, Threads::all());
            for (at, y) in y.into_iter().enumerate() {
                assert!(if at / 37 == 1 || at % 37 == 36 { y.is_nan() } else { y == 37.0 });
            }
        }
    }
}

#[test]
fn every_f16_widens_exactly() {
    for value in (0..=u16::MAX).map(f16::from_bits) {
        let found = value.widen();
        assert!(found.to_bits() == value.to_f32().to_bits() || (found.is_nan() && value.is_nan()));
    }
}

#[test]
fn quantized_weights_are_within_half_a_step_at_any_size() {
    let mut random = seeded();
    for size in [0.0, 1e-30, 1e-3, 1.0, 1e30] {
        let weights: Vec<f32> = numbers(&mut random, 75).iter().map(|x| x * size).collect();
        let (_, _, exact) = quantized(&weights, 1, 75);
        for (block, exact) in weights.chunks(BLOCK).zip(exact.chunks(BLOCK)) {
            let step = block.iter().fold(0f32, |peak, x| peak.max(x.abs())) / 127.0;
            assert!(block.iter().zip(exact).all(|(a, b)| (a - b).abs() <= 0.505 * step));
        }
    }
    for bad in [f32::NAN, f32::NEG_INFINITY] {
        assert_eq!(quantize_row(&[1.0, bad], &mut [0; 2], &mut [bf16::ZERO]), Err(NotFinite));
    }
}
