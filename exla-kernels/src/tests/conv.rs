use rand::Rng;
use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, SliceRandom};

use super::{every_set, numbers, seeded};
use crate::{ConvAxis, Convolution, Threads};

const CHANNELS_LAST: [usize; 5] = [0, 3, 4, 1, 2];

fn axis(random: &mut SmallRng) -> ConvAxis {
    let mut mostly_one = || *[1, 1, 1, 2, 3].choose(random).unwrap();
    let [stride, dilation, spread] = [mostly_one(), mostly_one(), mostly_one()];
    let input: usize = *[1, 3, 7, 18, 41].choose(random).unwrap();
    let [before, after] = [random.random_range(0..3), random.random_range(0..3)];
    let padded = before + (input - 1) * spread + 1 + after;
    let taps = random.random_range(1..=padded.div_ceil(dilation).min(3));
    let output = (padded - (taps - 1) * dilation - 1) / stride + 1;
    ConvAxis { input, taps, output, stride, dilation, spread, before }
}

/// Channels first, channels last, or any order.
fn strides(random: &mut SmallRng, dims: [usize; 5]) -> [usize; 5] {
    let mut any = [0, 1, 2, 3, 4];
    any.shuffle(random);
    strides_in_order(dims, *[[0, 1, 2, 3, 4], CHANNELS_LAST, any].choose(random).unwrap())
}

fn strides_in_order(dims: [usize; 5], order: [usize; 5]) -> [usize; 5] {
    let (mut strides, mut count) = ([0; 5], 1);
    for axis in order.into_iter().rev() {
        strides[axis] = count;
        count *= dims[axis];
    }
    strides
}

fn places(dims: [usize; 5]) -> impl Iterator<Item = [usize; 5]> {
    (0..dims.iter().product()).map(move |number: usize| {
        std::array::from_fn(|axis| number / dims[axis + 1..].iter().product::<usize>() % dims[axis])
    })
}

fn by_formula(conv: &Convolution, x: &[f32], weights: &[f32], length: usize) -> Vec<f64> {
    let at = |place: [usize; 5], strides: [usize; 5]| {
        (0..5).map(|it| place[it] * strides[it]).sum::<usize>()
    };
    let source = |axis: ConvAxis, place: usize, tap: usize| {
        let spread = (place * axis.stride + tap * axis.dilation).checked_sub(axis.before)?;
        Some(spread / axis.spread).filter(|&index| spread % axis.spread == 0 && index < axis.input)
    };
    let [down, across] = conv.axes;
    let terms = Vec::from_iter(places([1, 1, conv.inputs, down.taps, across.taps]));
    let mut y = vec![0.0; length];
    for place @ [image, group, output, row, column] in places(conv.dims()[2]) {
        for &[_, _, input, i, j] in &terms {
            let Some((row, column)) = source(down, row, i).zip(source(across, column, j)) else {
                continue;
            };
            let weight = weights[at([group, output, input, i, j], conv.weight_strides)];
            y[at(place, conv.y_strides)] +=
                f64::from(weight * x[at([image, group, input, row, column], conv.x_strides)]);
        }
    }
    y
}

fn check(random: &mut SmallRng, conv: &Convolution) {
    let [x, weights, y] = conv.dims().map(|dims| numbers(random, dims.iter().product()));
    let expected = by_formula(conv, &x, &weights, y.len());
    for instructions in every_set() {
        let [alone, shared] = [Threads::at_most(1), Threads::all()].map(|threads| {
            let mut y = vec![f32::NAN; y.len()];
            conv.run(&x, &weights, &mut y, instructions, threads);
            y
        });
        let is_near = alone.iter().zip(&expected).all(|(&a, b)| (f64::from(a) - b).abs() < 1e-4);
        assert!(is_near && alone == shared, "{conv:?} with {}", instructions.name());
    }
}

#[test]
fn any_order_of_axes_gives_the_formula_on_any_number_of_threads() {
    let random = &mut seeded();
    for _ in 0..120 {
        let sizes =
            [[16, 1, 1], [35, 1, 2], [9, 3, 1], [32, 2, 1], [1, 3, 13], [2, 45, 7], [8, 2, 9]];
        let [groups, inputs, outputs] = *sizes.choose(random).unwrap();
        let (batch, axes) = (random.random_range(1..3), [axis(random), axis(random)]);
        let mut conv =
            Convolution { batch, groups, inputs, outputs, axes, ..bytemuck::Zeroable::zeroed() };
        [conv.x_strides, conv.weight_strides, conv.y_strides] =
            conv.dims().map(|dims| strides(random, dims));
        check(random, &conv);
    }
}

#[test]
fn depthwise_with_the_channels_last_gives_the_formula() {
    let random = &mut seeded();
    for _ in 0..60 {
        let groups = *[32, 39, 64].choose(random).unwrap();
        let axes = [(); 2].map(|()| {
            std::iter::repeat_with(|| axis(random)).find(|axis| axis.spread == 1).unwrap()
        });
        let [batch, inputs, outputs] = [2, 1, 1];
        let mut conv =
            Convolution { batch, groups, inputs, outputs, axes, ..bytemuck::Zeroable::zeroed() };
        let [x_dims, weight_dims, y_dims] = conv.dims();
        conv.x_strides = strides_in_order(x_dims, CHANNELS_LAST);
        conv.weight_strides = strides_in_order(weight_dims, [3, 4, 2, 0, 1]);
        conv.y_strides = strides_in_order(y_dims, CHANNELS_LAST);
        check(random, &conv);
    }
}

#[test]
fn strides_that_overlap_do_not_fit() {
    let axis =
        ConvAxis { input: 2, taps: 1, output: 2, stride: 1, dilation: 1, spread: 1, before: 0 };
    let [x_strides, weight_strides] = [[4, 4, 4, 2, 1], [1; 5]];
    let conv = Convolution {
        batch: 1,
        groups: 1,
        inputs: 1,
        outputs: 1,
        axes: [axis; 2],
        x_strides,
        weight_strides,
        y_strides: x_strides,
    };
    assert!(conv.fits([4, 1, 4]) && !conv.fits([4, 1, 5]));
    assert!(!Convolution { y_strides: [1; 5], ..conv }.fits([4, 1, 4]));
}
