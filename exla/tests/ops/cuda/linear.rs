//! Linear layers on rows of `bf16`.

use exla::nn::{BlockFormat, Linear, WeightFormat};
use exla::prelude::*;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::{Both, EXACT, REORDERED, ROUNDED, Tolerance, check_close, on_gpus};
use crate::common::programs::seed;
use crate::common::{Outcome, each_plain_cpu};
use crate::layers::noise;
use crate::reference::*;

/// Random bytes, but for factors that are near 1/100.
fn in_blocks(random: &mut StdRng, format: BlockFormat, dims: [usize; 2]) -> Linear<Tensor> {
    let dims = [dims[0], dims[1] / format.weights(), format.bytes()];
    let mut bytes = Vec::from_iter((0..dims.iter().product()).map(|_| random.random::<u8>()));
    for block in bytes.chunks_mut(format.bytes()) {
        for top in [1, 3, block.len() - 1] {
            block[top] = block[top] & 0x83 | 0x20;
        }
    }
    Linear::new(Tensor::new(dims, &bytes).unwrap())
}

/// Three layers in one launch, and one with a residual and another that keeps its sums.
pub fn check_plain_weights(both: &Both, [rows, inputs]: [usize; 2]) -> Outcome {
    let mut random = StdRng::seed_from_u64(seed() + inputs as u64);
    let [first, second, third] = [1..16, 17..32, 33..40].map(|range| random.random_range(range));
    let mut some = |element, dims: &[usize]| noise(&mut random, element, dims);
    let layers = [
        Linear::new(some(Bf16, &[first, inputs])).with_bias(some(F32, &[first])),
        Linear::new(some(F16, &[second, inputs])),
        Linear::new(some(F32, &[third, inputs])).stored_as(WeightFormat::Int8)?,
    ];
    let arguments = (some(Bf16, &[rows, inputs]), layers, some(Bf16, &[rows, first]));
    let apply = |(x, [a, b, c], residual): (Expr, [Linear<Expr>; 3], Expr)| {
        let more = [x.linear_plus(&a, residual), x.linear_to_f32(&c)];
        [&x.linear_each([&a, &b, &c])[..], &more].concat()
    };
    let kernel = if rows <= 16 && inputs % 8 == 0 { "exla.linears" } else { "" };
    both.compare(kernel, arguments, &[ROUNDED, ROUNDED, ROUNDED, ROUNDED, REORDERED], apply)
}

/// The weights are also compared one by one, so that a wrong bit cannot hide in a sum.
pub fn check_blocks(both: &Both, format: BlockFormat, rows: usize) -> Outcome {
    let mut random = StdRng::seed_from_u64(seed() + format.bytes() as u64);
    let inputs = format.weights() * random.random_range(2..=2560 / format.weights());
    let outputs = random.random_range(1..40);
    let layer = in_blocks(&mut random, format, [outputs, inputs]);
    let x = noise(&mut random, Bf16, &[rows, inputs]);
    let apply = |(x, layer): (Expr, Linear<Expr>)| {
        vec![x.linear_to_f32(&layer), layer.rows(arange(layer.weight.dim(0)))]
    };
    let kernel = if rows <= 16 { "exla.linears" } else { "exla.dequantize" };
    both.compare(kernel, (x, layer), &[REORDERED, EXACT], apply)
}

#[test]
fn floats_and_bytes_are_read_as_they_are_stored() {
    on_gpus(|both| {
        let mut random = StdRng::seed_from_u64(seed());
        let drawn = [random.random_range(2..16), 8 * random.random_range(33..99)];
        // Less than a run; more rounds than warps; and two that are left to the definition.
        let shapes = [[1, 8], drawn, [16, 2344], [3, 44], [17, 64]];
        shapes.into_iter().try_for_each(|shape| check_plain_weights(both, shape))
    });
}

#[test]
fn every_format_of_blocks_is_read_as_it_is_stored() {
    on_gpus(|both| {
        let mut random = StdRng::seed_from_u64(seed());
        for &format in BlockFormat::ALL {
            check_blocks(both, format, random.random_range(1..=16))?;
        }
        check_blocks(both, BlockFormat::Q6_K, 19)
    });
}

#[test]
fn a_dump_from_a_gpu_runs_on_the_cpu() {
    each_plain_cpu(|cpu| {
        let gpu = Both::emulated(crate::common::emulator().strict(false))?.with_kernels;
        let mut random = StdRng::seed_from_u64(seed());
        let weights = Linear::new(noise(&mut random, Bf16, &[32, 32]));
        let blocks = in_blocks(&mut random, BlockFormat::Q4_0, [32, 32]);
        let layers = |(x, weights, blocks): (Expr, Linear<Expr>, Linear<Expr>)| {
            let mixed = super::attention::among_themselves(x.linear(&weights));
            mixed.linear_plus(&blocks, x)
        };
        for rows in [3, 20] {
            let arguments = (noise(&mut random, Bf16, &[rows, 32]), &weights, &blocks);
            let there = gpu.jit(layers).lower(&arguments)?.compile()?;
            let here = cpu.load(&there.dump()?)?;
            assert!(here.target().kernels.iter().any(|name| name == "exla.linears"));
            let [expected, found] = [there, here].map(|it| it.run(&arguments)?[0].to_host());
            check_close(&found?, &expected?, Tolerance { of_itself: 0.0, of_largest: 0.02 })?;
        }
        Ok(())
    });
}
