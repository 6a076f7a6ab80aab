use half::f16;
use rand::Rng;
use rand::rngs::SmallRng;

use super::{every_set, numbers, seeded};
use crate::BlockFormat::{self, *};
use crate::{
    BLOCK, Instructions, Layer, NotFinite, Threads, Weights, apply_layers, dequantize, quantize,
};

/// Any bytes, but for scales that are finite.
fn random_blocks(random: &mut SmallRng, format: BlockFormat, weights: usize) -> Vec<u8> {
    let mut bytes = vec![0; weights / format.weights() * format.bytes()];
    random.fill(&mut bytes[..]);
    let scales: &[usize] = match format {
        Q6_K => &[208],
        Q4_0 | Q5_0 | Q8_0 => &[0],
        _ => &[0, 2],
    };
    for block in bytes.chunks_mut(format.bytes()) {
        for &at in scales {
            let scale = f16::from_f32(random.random_range(-0.01..0.01));
            block[at..at + 2].copy_from_slice(&scale.to_le_bytes());
        }
    }
    bytes
}

/// Rows that lose nothing when they are rounded to 8 bits.
fn exact_rows(random: &mut SmallRng, length: usize) -> Vec<f32> {
    let mut x = vec![0.0; length];
    for block in x.chunks_mut(BLOCK) {
        let scale = 0.5f32.powi(random.random_range(0..6));
        block.fill_with(|| random.random_range(-127..=127) as f32 * scale);
        block[random.random_range(0..BLOCK)] = -127.0 * scale;
    }
    x
}

fn product(
    x: &[f32],
    rows: usize,
    weights: Weights<'_>,
    outputs: usize,
    set: Instructions,
) -> Vec<f32> {
    let mut y = vec![f32::NAN; rows * outputs];
    apply_layers(
        x,
        rows,
        [Layer { weights, bias: &[], residual: &[], y: &mut y }],
        set,
        Threads::all(),
    );
    y
}

#[test]
fn products_with_blocks_match_their_sums_and_a_row_is_the_same_alone() {
    let mut random = seeded();
    for &format in BlockFormat::ALL {
        for [rows, blocks, outputs] in [[1, 1, 1], [3, 2, 33], [9, 11, 70], [133, 3, 17]] {
            let inputs = blocks * format.weights();
            let bytes = random_blocks(&mut random, format, inputs * outputs);
            let mut exact = vec![0.0; inputs * outputs];
            dequantize(format, &bytes, &mut exact);
            let x = exact_rows(&mut random, rows * inputs);
            let weights = Weights::Blocks(format, &bytes);
            for set in every_set() {
                let y = product(&x, rows, weights, outputs, set);
                for (at, &found) in y.iter().enumerate() {
                    let pairs = x[at / outputs * inputs..]
                        .iter()
                        .zip(&exact[at % outputs * inputs..][..inputs]);
                    let terms = pairs.map(|(&x, &weight)| f64::from(x) * f64::from(weight));
                    let bound = 3e-6 * terms.clone().map(f64::abs).sum::<f64>();
                    let error = f64::from(found) - terms.sum::<f64>();
                    assert!(error.abs() <= bound, "{format:?} {rows} {inputs} {}", set.name());
                }
                assert_eq!(product(&x[..inputs], 1, weights, outputs, set), y[..outputs]);
            }
        }
    }
}

#[test]
fn the_largest_integers_do_not_overflow() {
    for (format, byte, weight) in [(Q4_0, 0xff, 7.0), (Q5_0, 0xff, 15.0), (Q8_0, 0x80, -128.0)] {
        let mut block = vec![byte; format.bytes()];
        block[..2].copy_from_slice(&f16::ONE.to_le_bytes());
        for (set, x) in every_set().into_iter().flat_map(|set| [(set, 127.0), (set, -127.0)]) {
            let y = product(&[x; BLOCK], 1, Weights::Blocks(format, &block), 1, set);
            assert_eq!(y, [32.0 * x * weight], "{format:?} {}", set.name());
        }
    }
}

#[test]
fn layers_of_any_formats_share_their_rows_and_add_a_bias_and_a_residual() {
    let mut random = seeded();
    let set = Instructions::best();
    for rows in [1, 20, 140] {
        let x = numbers(&mut random, rows * 256);
        let blocks = random_blocks(&mut random, Q4_K, 256 * 50);
        let floats = numbers(&mut random, 256 * 70);
        let bias = numbers(&mut random, 50);
        let residual = numbers(&mut random, rows * 70);
        let weights = [Weights::Blocks(Q4_K, &blocks), Weights::F32(&floats)];
        let [mut first, mut second] = [50, 70].map(|outputs| vec![f32::NAN; rows * outputs]);
        let layers = [
            Layer { weights: weights[0], bias: &bias, residual: &[], y: &mut first },
            Layer { weights: weights[1], bias: &[], residual: &residual, y: &mut second },
        ];
        apply_layers(&x, rows, layers, set, Threads::all());

        let plus = |y: Vec<f32>, more: &[f32]| {
            Vec::from_iter(y.iter().zip(more.iter().cycle()).map(|(y, more)| y + more))
        };
        assert_eq!(first, plus(product(&x, rows, weights[0], 50, set), &bias));
        assert_eq!(second, plus(product(&x, rows, weights[1], 70, set), &residual));
    }
}

#[test]
fn a_number_that_is_not_finite_spoils_its_own_row_only() {
    let mut random = seeded();
    let bytes = random_blocks(&mut random, Q4_0, 64 * 3);
    for (set, bad) in
        every_set().into_iter().flat_map(|set| [(set, f32::NAN), (set, f32::INFINITY)])
    {
        let mut x = numbers(&mut random, 5 * 64);
        x[64 + 40] = bad;
        let y = product(&x, 5, Weights::Blocks(Q4_0, &bytes), 3, set);
        assert!(y.iter().enumerate().all(|(at, y)| y.is_finite() != (at / 3 == 1)));
    }
}

#[test]
fn quantizing_stays_within_a_step() {
    let mut random = seeded();
    for (format, error) in [(Q8_0, 0.57 / 127.0), (Q4_0, 1.01 / 8.0)] {
        for size in [0.0, 0.02, 300.0] {
            let weights =
                Vec::from_iter(numbers(&mut random, 96).iter().map(|weight| weight * size));
            let mut bytes = vec![0; 3 * format.bytes()];
            quantize(format, &weights, &mut bytes).unwrap();
            let mut back = [f32::NAN; 96];
            dequantize(format, &bytes, &mut back);
            assert!(weights.iter().zip(back).all(|(a, b)| (a - b).abs() <= error * size));
        }
        for bad in [f32::NAN, f32::NEG_INFINITY, 1e30] {
            assert_eq!(quantize(format, &[bad; 32], &mut vec![0; format.bytes()]), Err(NotFinite));
        }
    }
}
