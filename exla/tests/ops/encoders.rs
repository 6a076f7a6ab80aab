//! The layers of an encoder: each kernel and its definition, against plain Rust.

use exla::nn::{LayerNorm, Linear, attention};
use exla::prelude::*;
use exla::vmap;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::common::programs::seed;
use crate::common::{assert_error, each_plugin};
use crate::layers::{noise, with_and_without_kernels};
use crate::reference::*;

#[track_caller]
fn close(found: &Tensor, expected: &Tensor, tolerance: f64) {
    assert_eq!(found.spec(), expected.spec());
    for (a, b) in values(found).into_iter().zip(values(expected)) {
        let is_near = b.is_finite() && (a - b).abs() <= tolerance * b.abs().max(1.0);
        assert!(is_near || a == b || (a.is_nan() && b.is_nan()), "{a} is not {b}");
    }
}

#[test]
fn attention_mixes_the_values_that_a_query_sees() {
    with_and_without_kernels(|client| {
        let mut random = StdRng::seed_from_u64(seed());
        let [queries, keys, width, value_width] = [(); 4].map(|()| random.random_range(2..20));
        let q = noise(&mut random, F32, &[2, queries, 6, width]);
        let k = noise(&mut random, F32, &[2, keys, 2, width]);
        let v = noise(&mut random, F32, &[2, keys, 2, value_width]);
        // The first query sees nothing.
        let sees = |query: usize, key: usize| key < query;
        let mask = table(Pred, &[queries, keys], |index| sees(index[0], index[1]).into());

        let expected = table(F32, &[2, queries, 6, value_width], |index| {
            let &[entry, query, head, column] = index else { unreachable!() };
            let weight = |key: usize| {
                let term =
                    |i| at(&q, &[entry, query, head, i]) * at(&k, &[entry, key, head / 3, i]);
                ((0..width).map(term).sum::<f64>() / (width as f64).sqrt()).exp()
            };
            let seen = || (0..keys).filter(|&key| sees(query, key));
            let total: f64 = seen().map(weight).sum();
            seen().map(|key| weight(key) / total * at(&v, &[entry, key, head / 3, column])).sum()
        });
        let attend = client.jit(|[q, k, v, mask]: [Expr; 4]| attention(q, k, v, Some(mask)));
        close(&attend.call([&q, &k, &v, &mask])?.to_host()?, &expected, 1e-5);
        Ok(())
    });
}

#[test]
fn a_layer_norm_scales_and_shifts() {
    with_and_without_kernels(|client| {
        let mut random = StdRng::seed_from_u64(seed());
        let width = random.random_range(2..70);
        let x = noise(&mut random, F32, &[3, width]);
        let norm =
            LayerNorm::new(noise(&mut random, Bf16, &[width]), noise(&mut random, F32, &[width]));
        let expected = table(F32, &[3, width], |index| {
            let row = || (0..width).map(|column| at(&x, &[index[0], column]));
            let mean = row().sum::<f64>() / width as f64;
            let variance = row().map(|x| (x - mean).powi(2)).sum::<f64>() / width as f64;
            let normal = (at(&x, index) - mean) / (variance + 0.01).sqrt();
            normal * at(&norm.weight, &index[1..]) + at(&norm.bias, &index[1..])
        });
        let apply = client.jit(|(x, norm): (Expr, LayerNorm<Expr>)| norm.apply(x, 0.01));
        close(&apply.call((&x, &norm))?.to_host()?, &expected, 1e-5);
        Ok(())
    });
}

#[test]
fn gelu_is_the_same_on_many_numbers_as_on_few() {
    each_plugin(|client| {
        let mut few: Vec<_> = (-60..60).map(|step| step as f32 / 4.0).collect();
        few.extend([f32::NAN, f32::INFINITY, f32::NEG_INFINITY, f32::MAX, f32::MIN, -0.0]);
        let both =
            |x: Expr| (x.gelu_exact(), x.broadcast_to([64, x.dim(0)]).gelu_exact().take(0, 63));
        let (of_few, of_many) = client.jit(both).call(Tensor::from(few))?.to_host()?;
        close(&of_many, &of_few, 1e-5);
        Ok(())
    });
}

/// One block on `[1, 8, 512]`, with weights made from the key.
fn block(x: Expr, key: Expr) -> Expr {
    let [of_matrix, of_vector] = random::split(key);
    let vector = random::normal(of_vector, &Typespec::of::<f32>([512]));
    let matrix = random::normal(of_matrix, &Typespec::of::<f32>([512, 512])) / 20;
    let normal = LayerNorm::new(vector, vector).apply(x, 1e-5);
    let heads =
        normal.linear(&Linear::new(matrix).with_bias(vector)).gelu_exact().reshape([1, 8, 32, 16]);
    attention(heads, heads, heads, Some(x.slice(2, ..8).greater(-1))).reshape(x.shape())
}

#[test]
fn a_block_is_four_kernels_also_under_vmap_and_has_the_gradient_of_its_definitions() {
    each_plugin(|client| {
        let x = noise(&mut StdRng::seed_from_u64(seed()), F32, &[3, 1, 8, 512]);
        let function = |(x, key): (Expr, Expr)| {
            let mapped = |x| vmap(x, |x| block(x, key));
            let one_by_one = stack([0, 1, 2].map(|row| block(x.take(0, row), key)), 0);
            [mapped(x), one_by_one, grad(&x, |x| mapped(x).sum(..))]
        };
        let arguments = (&x, random::key(1));
        let plain = Client::builder(client.plugin()).kernels(false).build()?;
        let [expected, _, expected_slope] = plain.jit(function).call(&arguments)?.to_host()?;
        let [mapped, one_by_one, slope] = client.jit(function).call(&arguments)?.to_host()?;
        close(&mapped, &expected, 1e-3);
        close(&one_by_one, &expected, 1e-3);
        close(&slope, &expected_slope, 1e-2);

        let text = client
            .jit(|(x, key): (Expr, Expr)| vmap(x, |x| block(x, key)))
            .lower(&arguments)?
            .to_string();
        for name in ["layer_norm", "dense", "gelu", "attend_all"] {
            assert!(text.contains(&format!("\"exla.{name}\"")), "{name}");
        }
        assert!(!text.contains("stablehlo.while"));
        Ok(())
    });
}

#[test]
fn shapes_that_do_not_fit_are_refused() -> exla::Result<()> {
    let client = Client::from_env()?;
    let trace =
        |function: fn(Expr) -> Expr| client.jit(function).lower(Typespec::of::<f32>([1, 2, 3, 4]));
    assert_error(
        trace(|x| attention(x, x.slice(2, ..2), x.slice(2, ..2), None)),
        &["attention at", "f32[1,2,2,4]"],
    );
    assert_error(trace(|x| attention(x, x, x, Some(x))), &["the mask", "[1, 3, 2, 2]"]);
    assert_error(trace(|x| LayerNorm::new(x, x).apply(x, 0.1)), &["as long as the last axis"]);
    Ok(())
}
