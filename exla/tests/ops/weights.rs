//! Converting, quantizing, joining and transposing weights on the host.

use exla::files::TensorFile;
use exla::nn::{Linear, WeightFormat};
use exla::prelude::*;
use rand::SeedableRng;
use rand::rngs::StdRng;

use crate::common::programs::seed;
use crate::common::{Outcome, assert_error};
use crate::layers::{exact_weight, noise};
use crate::reference::*;

fn layer(dims: &[usize]) -> Linear<Tensor> {
    Linear::new(noise(&mut StdRng::seed_from_u64(seed() + dims[0] as u64), F32, dims))
}

#[test]
fn each_format_is_as_near_as_its_bits_allow() -> Outcome {
    for dims in [[67, 45], [1, 32], [0, 3], [3, 0]] {
        let original = layer(&dims);
        assert_eq!(
            original.clone().stored_as(WeightFormat::Bf16)?.weight,
            cast(&original.weight, Bf16)
        );

        let quantized = original.clone().stored_as(WeightFormat::Int8)?;
        let restored = quantized.clone().stored_as(WeightFormat::F32)?;
        assert_eq!(restored, Linear::new(exact_weight(&quantized)));
        let errors = zip(&restored.weight, &original.weight, |a, b| (a - b).abs());
        assert!(values(&errors).iter().all(|error| *error <= 0.505 / 127.0));
    }
    Ok(())
}

#[test]
fn a_quantized_layer_is_saved_and_loaded_whole() -> Outcome {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("layer.safetensors");
    let saved = layer(&[5, 70]).with_bias(sample(F32, &[5], 0)).stored_as(WeightFormat::Int8)?;
    exla::files::save(&path, &saved)?;
    assert_eq!(TensorFile::open(path)?.load::<Linear<Tensor>>()?, saved);
    Ok(())
}

#[test]
fn layers_are_joined_and_transposed() -> Outcome {
    let [a, b] = [2, 3].map(|outputs| layer(&[outputs, 40]).with_bias(sample(F32, &[outputs], 0)));
    let [a, b] = [a.stored_as(WeightFormat::Int8)?, b.stored_as(WeightFormat::Int8)?];
    let both = Linear::concatenate(&[a.clone(), b.clone()])?;
    assert_eq!(exact_weight(&both), joined(&exact_weight(&a), &exact_weight(&b), 0));
    assert_eq!(both.bias, Some(joined(&a.bias.unwrap(), &b.bias.unwrap(), 0)));

    for element in [F32, Bf16] {
        let matrix = cast(&layer(&[37, 70]).weight, element);
        assert_eq!(Linear::from_transposed(&matrix)?.weight, transposed(&matrix, &[1, 0]));
    }
    Ok(())
}

#[test]
fn weights_that_cannot_be_converted_or_joined_are_refused() {
    let infinite = Linear::new(tensor(F32, &[2, 1], [1.0, INF]));
    assert_error(infinite.stored_as(WeightFormat::Int8), &["row 1", "infinite"]);
    assert_error(layer(&[4]).stored_as(WeightFormat::F32), &["[outputs, inputs]", "f32[4]"]);
    assert_error(Linear::concatenate(&[layer(&[2, 3]), layer(&[2, 4])]), &["f32[2,3]", "f32[2,4]"]);
    let biased = layer(&[2, 3]).with_bias(floats([0.0; 2]));
    assert_error(Linear::concatenate(&[layer(&[2, 3]), biased]), &["only some"]);
    assert_error(Linear::concatenate(&[]), &["no linear layers"]);
    assert_error("q4".parse::<WeightFormat>(), &["f32, bf16, int8, q8_0 or int4", "q4"]);
}
