//! Linear layers, attention and rotary embeddings: each kernel and its definition, against plain Rust.

use exla::nn::{KvCache, Linear, Rotary, WeightFormat};
use exla::prelude::*;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::cases::{check, close};
use crate::common::programs::seed;
use crate::common::{Outcome, assert_error, each_plain_cpu, each_plugin};
use crate::reference::*;

pub fn with_and_without_kernels(body: impl Fn(&Client) -> Outcome) {
    each_plugin(|client| {
        body(client)?;
        body(&Client::builder(client.plugin()).kernels(false).build()?)
    });
}

pub fn noise(random: &mut StdRng, element: ElementType, dims: &[usize]) -> Tensor {
    tensor(element, dims, positions(dims).map(|_| random.random_range(-1.0..1.0)))
}

/// The numbers that a layer's weight stands for.
pub fn exact_weight(layer: &Linear<Tensor>) -> Tensor {
    table(F32, dims(&layer.weight), |index| {
        let scale = layer.scales.as_ref().map(|scales| at(scales, &[index[0], index[1] / 32]));
        at(&layer.weight, index) * scale.unwrap_or(1.0)
    })
}

#[test]
fn a_linear_layer_multiplies_by_what_its_weights_stand_for() {
    with_and_without_kernels(|client| {
        let mut random = StdRng::seed_from_u64(seed());
        for (rows, format) in
            [1, 5, 14].into_iter().flat_map(|rows| FORMATS.map(|format| (rows, format)))
        {
            let [inputs, outputs] = [(); 2].map(|()| random.random_range(1..100));
            let x = noise(&mut random, F32, &[rows, 1, inputs]);
            let bias = noise(&mut random, Bf16, &[outputs]);
            let mut layer =
                Linear::new(noise(&mut random, F16, &[outputs, inputs])).with_bias(bias.clone());
            if let Some(format) = format {
                layer = layer.stored_as(format)?;
            }
            let apply = |(x, layer): (Expr, Linear<Expr>)| {
                (x.linear(&layer), layer.rows(constant([0, outputs as i32 - 1])))
            };
            let (y, ends) = client.jit(apply).call((&x, &layer))?;
            let weight = exact_weight(&layer);
            let expected =
                zip(&contracted("abi,oi->abo", &[&x, &weight]), &bias, |y, bias| y + bias);
            assert!(close(&y.to_host()?, &expected), "{format:?}, {rows} x {inputs} x {outputs}");
            assert_eq!(ends.to_host()?, sliced(&weight, 0, [0, outputs - 1]));

            let rounded = cast(&x, Bf16);
            let unrounded = |(x, layer): (Expr, Linear<Expr>)| x.linear_to_f32(&layer);
            let narrow = client.jit(unrounded).call((&rounded, &layer))?;
            if client.platform() == exla::Platform::Cuda && format != Some(WeightFormat::F32) {
                layer = Linear::new(cast(&weight, Bf16)).with_bias(bias);
            }
            let wide = client.jit(unrounded).call((cast(&rounded, F32), &layer))?;
            assert!(close(&narrow.to_host()?, &wide.to_host()?), "{format:?}, {rows} rows in bf16");
        }
        Ok(())
    });
}

const FORMATS: [Option<WeightFormat>; 4] =
    [None, Some(WeightFormat::F32), Some(WeightFormat::Bf16), Some(WeightFormat::Int8)];

#[test]
fn layers_that_do_not_fit_are_refused() -> Outcome {
    let client = Client::from_env()?;
    let spec = |element, dims: &[usize]| Typespec::new(element, dims);
    let apply = |x: Typespec, layer: Linear<Typespec>| {
        client.jit(|(x, layer): (Expr, Linear<Expr>)| x.linear(&layer)).lower((x, layer))
    };
    let layer = |element| Linear::new(spec(element, &[3, 40]));
    assert_error(apply(spec(F32, &[3]), layer(F32)), &["linear at", "f32[3]", "40 inputs"]);
    assert_error(apply(spec(F64, &[40]), layer(F32)), &["adds in f32"]);
    assert_error(apply(spec(F32, &[40]), layer(S8)), &["s8[3,40] without"]);
    assert_error(apply(spec(F32, &[40]), layer(F32).with_bias(spec(F32, &[40]))), &["3 floats"]);
    let mut scaled = layer(S8);
    scaled.scales = Some(spec(Bf16, &[3, 1]));
    assert_error(apply(spec(F32, &[40]), scaled), &["scales", "bf16[3,2]", "bf16[3,1]"]);

    let attend = |queries: &[usize], keys: &[usize]| {
        let cache = KvCache::new(spec(F32, &[2, 8, 4]), spec(F32, &[2, 8, 4]));
        let function =
            client.jit(|(cache, q, k): (KvCache<Expr>, Expr, Expr)| cache.attend(q, k, k, 0));
        function.lower((cache, spec(F32, queries), spec(F32, keys)))
    };
    assert_error(
        attend(&[1, 3, 4], &[1, 2, 4]),
        &["attend at", "a multiple of 2 heads", "f32[1,3,4]"],
    );
    assert_error(attend(&[1, 4, 4], &[2, 2, 4]), &["[1, 2, 4]", "f32[2,2,4]"]);
    Ok(())
}

/// The result for `[tokens, heads, width]` queries, from a cache that holds their keys already.
fn attended(queries: &Tensor, cache: &KvCache<Tensor>, position: i32) -> Tensor {
    let &[_, heads, width] = dims(queries) else { panic!() };
    let &[key_heads, _, _] = dims(&cache.keys) else { panic!() };
    table(F32, dims(queries), |index| {
        let last = position as usize + index[0];
        let head = index[1] / (heads / key_heads);
        let score = |key: usize| {
            let term =
                |i: usize| at(queries, &[index[0], index[1], i]) * at(&cache.keys, &[head, key, i]);
            ((0..width).map(term).sum::<f64>() / (width as f64).sqrt()).exp()
        };
        let mixed: f64 =
            (0..=last).map(|key| score(key) * at(&cache.values, &[head, key, index[2]])).sum();
        mixed / (0..=last).map(score).sum::<f64>()
    })
}

#[test]
fn attention_remembers_its_tokens_and_sees_no_later_ones() {
    const CAPACITY: usize = 19;
    with_and_without_kernels(|client| {
        let mut random = StdRng::seed_from_u64(seed());
        let attend =
            client.jit(|(cache, [q, k, v], position): (KvCache<Expr>, [Expr; 3], Expr)| {
                cache.attend(q, k, v, position)
            });
        for (element, tokens, group) in [(F32, 1, 3), (F32, 7, 1), (Bf16, 5, 4)] {
            let width = random.random_range(1..20);
            for position in [0, 9, 14, 18, 19, -1, i32::MAX] {
                let [keys, values] =
                    [(); 2].map(|()| noise(&mut random, element, &[2, CAPACITY, width]));
                let new =
                    [2 * group, 2, 2].map(|heads| noise(&mut random, F32, &[tokens, heads, width]));
                let written = |old: &Tensor, new: &Tensor| {
                    table(element, dims(old), |index| {
                        match index[1].checked_sub(position as usize) {
                            Some(token) if token < tokens => at(new, &[token, index[0], index[2]]),
                            _ => at(old, index),
                        }
                    })
                };
                let expected = KvCache::new(written(&keys, &new[1]), written(&values, &new[2]));

                let before = client.upload(KvCache::new(&keys, &values))?;
                let outcome = attend.call((&before, &new, position));
                if !(0..=(CAPACITY - tokens) as i32).contains(&position) {
                    assert_error(outcome, &["attend at", "the attention cache"]);
                    continue;
                }
                let (y, after) = outcome?;
                assert_eq!(after.keys.to_host()?, expected.keys, "at {position}");
                assert_eq!(after.values.to_host()?, expected.values, "at {position}");
                assert!(
                    close(&y.to_host()?, &attended(&new[0], &expected, position)),
                    "at {position}"
                );
                assert_eq!(before.keys.to_host()?, keys, "a cache that is not donated stays");
            }
        }
        Ok(())
    });
}

#[test]
fn a_stream_copies_neither_its_cache_nor_its_weights() {
    each_plain_cpu(|client| {
        let table = Linear::new(Tensor::zeros(Typespec::new(Bf16, [4096, 256]))?);
        let layers = [table.clone(), table.stored_as(WeightFormat::Int8)?];
        let step = |token: Expr, mut cache: KvCache<Expr>, layers: [Linear<Expr>; 2]| {
            let mut token = token;
            for layer in &layers {
                let x = layer.rows(token).reshape([1, 4, 64]);
                let y;
                (y, cache) = cache.attend(x, x, x, token);
                token = y.reshape([256]).linear(layer).argmax(0);
            }
            (token, cache)
        };
        let cache = KvCache::empty::<f32>(4, 4096, 64)?;
        let plan =
            client.step(step, 0, &cache, &layers)?.executable(Hooks::new())?.memory_plan()?;
        assert_eq!(plan.aliased_bytes, 2 * cache.keys.bytes().len());
        assert!(plan.scratch_bytes < 100_000, "{plan:?}");
        Ok(())
    });
}

#[test]
fn a_rotation_turns_each_pair_by_its_frequency() {
    // With width 6 and base 1000, the frequencies are 1, 0.1 and 0.01. In a context of 100, those
    // make 15.9, 1.59 and 0.159 turns.
    let blend = (10.0 / std::f64::consts::TAU - 1.0) / 3.0;
    let plain = Rotary::new(6, 1000.0);
    let kinds = [
        (plain.clone(), [1.0, 0.1, 0.01]),
        (plain.clone().stretched(4.0), [0.25, 0.025, 0.0025]),
        (
            plain.llama3(8.0, [1.0, 4.0], 100),
            [1.0, 0.1 * (blend + (1.0 - blend) / 8.0), 0.01 / 8.0],
        ),
    ];
    let x = sample(F32, &[2, 3, 6], 0);
    let places = Tensor::from([0, 17]);
    check(|cases| {
        for (rotary, frequencies) in kinds {
            let expected = table(F32, dims(&x), |index| {
                let pair = index[2] % 3;
                let (sin, cos) = (at(&places, &index[..1]) * frequencies[pair]).sin_cos();
                let [a, b] = [pair, pair + 3].map(|last| at(&x, &with(index, 2, last)));
                if index[2] < 3 { a * cos - b * sin } else { b * cos + a * sin }
            });
            cases.add([&x, &places], move |[x, places]| x.rotate(rotary.at(places)), expected);
        }
    });
}
