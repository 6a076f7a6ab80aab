//! The operations of an engine's step. `exla-kernels` compares their bodies with formulas, and these
//! tests compare the bodies with the definitions.

use exla::nn::{
    BlockFormat, Causal, Linear, PageTables, PagedCache, RmsNorm, Rotary, Sampler, WeightFormat,
    packed_attention,
};
use exla::prelude::*;
use exla::{Tracer, vmap};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::common::programs::seed;
use crate::common::{Outcome, assert_error, each_plugin};
use crate::layers::noise;
use crate::reference::*;

/// Runs a function with kernels and without, and gives the results that both agree on.
fn agreed<In: Container<Expr>>(
    client: &Client,
    arguments: impl Arguments<With<Expr> = In>,
    tolerance: f64,
    function: impl Fn(In) -> Vec<Expr> + Send + Sync,
) -> Outcome<Vec<Tensor>> {
    let plain = Client::builder(client.plugin()).kernels(false).build()?;
    let found = client.jit(&function).call(&arguments)?.to_host()?;
    let defined = plain.jit(&function).call(&arguments)?.to_host()?;
    for (number, (found, defined)) in found.iter().zip(&defined).enumerate() {
        let size = values(defined).iter().fold(1.0, |size: f64, value| size.max(value.abs()));
        for (a, b) in values(found).into_iter().zip(values(defined)) {
            assert!(
                (a - b).abs() <= tolerance * size || (a.is_nan() && b.is_nan()),
                "result {number}: {a} is not {b}"
            );
        }
    }
    Ok(found)
}

#[test]
fn weights_in_blocks_are_read_as_the_host_reads_them() {
    each_plugin(|client| {
        let mut random = StdRng::seed_from_u64(seed());
        // These lose nothing when they are rounded to 8 bits.
        let x = table(F32, &[3, 256], |at| {
            if at[1] % 32 == 0 { 127.0 } else { (at[0] + at[1] * 7) as f64 % 99.0 - 49.0 }
        });
        for format in BlockFormat::ALL {
            let dims = [5, 256 / format.weights(), format.bytes()];
            let mut bytes =
                Vec::from_iter((0..dims.iter().product()).map(|_| random.random::<u8>()));
            // No factor may be NaN.
            for block in bytes.chunks_mut(format.bytes()) {
                [1, 3, block.len() - 1].into_iter().for_each(|top| block[top] &= 0xaf);
            }
            let layer = Linear::new(Tensor::new(dims, &bytes)?);
            let apply =
                |(x, layer): (Expr, Linear<Expr>)| vec![layer.rows(arange(5)), x.linear(&layer)];
            let [rows, _] = &agreed(client, (&x, &layer), 1e-5, apply)?[..] else { unreachable!() };
            assert!(
                crate::cases::close(rows, &layer.stored_as(WeightFormat::F32)?.weight),
                "{format:?}"
            );
        }
        Ok(())
    });
}

#[test]
fn the_fused_layers_are_their_parts() {
    each_plugin(|client| {
        let mut random = StdRng::seed_from_u64(seed());
        let mut some = |dims: &[usize]| noise(&mut random, F32, dims);
        let biased = Linear::new(some(&[40, 40])).with_bias(some(&[40]));
        let small = Linear::new(some(&[40, 40])).stored_as(WeightFormat::Int8)?;
        let arguments = (some(&[2, 3, 40]), [biased, small], RmsNorm::new(some(&[10])));
        let found = agreed(
            client,
            arguments,
            1e-5,
            |(x, [a, b], norm): (Expr, [Linear<Expr>; 2], RmsNorm<Expr>)| {
                let in_heads = |x: Expr| x.reshape([3, 4, 10]);
                let rotation = Rotary::new(10, 100.0).at(arange(3));
                let fused = vmap(x, |x| {
                    let [p, q] = x.linear_each([&a, &b]);
                    let sum = p.swiglu(q).linear_plus(&a, p.geglu(q));
                    norm.apply(in_heads(sum), 0.1).rotate(rotation)
                });
                let [p, q] = [x.linear(&a), x.linear(&b)];
                let sum = (p.silu() * q).linear(&a) + p.gelu() * q;
                let apart =
                    (sum.reshape([2, 3, 4, 10]).rms_norm(0.1) * norm.weight).rotate(rotation);
                vec![(fused - apart).abs().max(..), fused]
            },
        )?;
        assert!(found[0].scalar::<f32>()? < 1e-4);
        Ok(())
    });
}

#[test]
fn paged_attention_reads_and_writes_its_own_slots_alone() {
    each_plugin(|client| {
        let mut random = StdRng::seed_from_u64(seed());
        // Twenty tokens of one sequence, two of another, padding, and two that have no pages.
        let tables = PageTables {
            positions: Tensor::from(Vec::from_iter((0..20).chain([0, 1, 0, 0, 32]))),
            sequences: Tensor::from([[0; 20].as_slice(), &[1, 1, -1, 2, 0]].concat()),
            pages: Tensor::new([3, 2], &[3, 0, 2, -1, 4, 1])?,
        };
        let heads = [6, 2, 2].map(|heads| noise(&mut random, F32, &[25, heads, 4]));
        for (element, window) in [(F32, None), (F16, Some(5)), (Bf16, Some(17))] {
            let pages = PagedCache::new(table(element, &[4, 2, 2, 2, 64], |_| f64::NAN));
            let attend = |(mut cache, heads, tables): (PagedCache<Expr>, _, _)| {
                vec![
                    cache.attend(1, heads, &tables, Causal { window, scale: Some(0.7) }),
                    cache.pages,
                ]
            };
            let found = agreed(client, (pages, &heads, &tables), 1e-5, attend)?;
            let numbers = |tensor| values(tensor).iter().filter(|value| !value.is_nan()).count();
            assert_eq!([numbers(&found[0]), numbers(&found[1])], [23 * 6 * 4, 22 * 2 * 2 * 4]);
        }
        Ok(())
    });
}

#[test]
fn packed_attention_keeps_sequences_apart() {
    each_plugin(|client| {
        let mut random = StdRng::seed_from_u64(seed());
        let heads = [4, 2, 2].map(|heads| noise(&mut random, F32, &[9, heads, 3]));
        let arguments =
            (heads, Tensor::from([0, 0, 1, 2, 3, 4, 5, 0, 1]), noise(&mut random, F32, &[4, 5]));
        let attend = |(heads, positions, bias)| {
            Vec::from([None, Some(bias)].map(|it| packed_attention(heads, positions, it)))
        };
        agreed(client, arguments, 1e-5, attend).map(drop)
    });
}

#[test]
fn each_row_is_drawn_by_its_own_settings() {
    each_plugin(|client| {
        const ROWS: usize = 200;
        let mut random = StdRng::seed_from_u64(seed());
        let mut logits = Vec::from_iter((0..ROWS * 30).map(|_| random.random_range(-3.0..3.0f32)));
        logits[7] = f32::NAN;
        let mut among = |choices: [f32; 3]| {
            Tensor::from([(); ROWS].map(|()| choices[random.random_range(0..3)]))
        };
        let sampler = Sampler {
            temperature: among([0.0, 0.7, 3.0]),
            top_k: cast(&among([0.0, 5.0, 99.0]), S32),
            top_p: among([1.0, 0.8, 0.1]),
            min_p: among([0.0, 0.0, 0.2]),
            uniform: among([0.0, 0.4, 0.93]),
        };
        let draw =
            |(sampler, logits): (Sampler<Expr>, Expr)| vec![sampler.draw(logits), logits.argmax(1)];
        let found = agreed(client, (sampler, Tensor::new([ROWS, 30], &logits)?), 0.0, draw)?;
        let [drawn, likeliest] = [0, 1].map(|number| values(&found[number]));
        assert!(
            drawn[0] == -1.0
                && drawn.iter().zip(likeliest).filter(|(a, b)| *a != b).count() > ROWS / 8
        );
        Ok(())
    });
}

#[test]
fn operands_that_do_not_fit_are_refused() {
    let refused =
        |build: fn() -> Expr, part| assert_error(Tracer::new().trace(|()| build(), ()), &[part]);
    fn attend(layer: usize, width: usize, window: Option<usize>) -> Expr {
        let tables =
            PageTables { positions: arange(1), sequences: arange(1), pages: zeros::<i32>([1, 1]) };
        PagedCache::empty(F32, [1, 2, 1, 4]).attend(
            layer,
            [ones::<f32>([1, 1, width]); 3],
            &tables,
            Causal { window, scale: None },
        )
    }
    refused(|| attend(2, 4, None), "more than 2 layers");
    refused(|| attend(0, 5, None), "[1, 2, 80]");
    refused(|| attend(0, 4, Some(0)), "a window must hold");
    refused(|| ones::<f32>([32]).linear(&Linear::new(zeros::<u8>([1, 1, 19]))), "any known format");
    refused(
        || ones::<f32>([2]).linear_plus(&Linear::new(eye::<f32>(2)), ones::<f32>([3])),
        "the residual",
    );
    refused(|| packed_attention([ones::<f32>([2, 1, 1]); 3], arange(3), None), "the positions");
}
