//! The parts of a training loop, against their formulas.

use std::f64::consts::PI;

use exla::Batches;
use exla::nn::{BatchNorm, GroupNorm, RunningStats, init};
use exla::optim::{AdamW, Schedule, clip_by_global_norm};
use exla::prelude::*;

use crate::check::{expect_close, numbers};
use crate::common::{Outcome, assert_error, each_plugin};

/// The numbers that a function without arguments gives.
fn evaluated<const N: usize>(
    client: &Client,
    function: impl Fn() -> [Expr; N] + Sync,
) -> Outcome<Vec<f64>> {
    numbers(&client.jit(|()| function().map(Expr::convert::<f64>)).call(())?)
}

#[test]
fn schedules_warm_up_decay_and_stay() {
    each_plugin(|client| {
        let cosine =
            evaluated(client, || [Schedule::new(2.0).warmup(2).cosine(6, 1.0).at(arange(8))])?;
        let wave = |quarters: f64| 1.5 + (quarters * PI / 4.0).cos() / 2.0;
        expect_close(&cosine, &[0.0, 1.0, 2.0, wave(1.0), 1.5, wave(3.0), 1.0, 1.0], 1e-6)?;
        let others = [Schedule::new(1.0).stairs(2, 0.5), Schedule::new(3.0)];
        let rates = evaluated(client, || others.map(|it| it.at(arange(5))))?;
        expect_close(&rates, &[1.0, 1.0, 0.5, 0.5, 0.25, 3.0, 3.0, 3.0, 3.0, 3.0], 1e-6)
    });
}

#[test]
fn clipping_scales_large_gradients_alone_and_sums_narrow_ones_widely() {
    each_plugin(|client| {
        for (size, expected) in [
            (100.0, [3.0, 4.0, 7.0, 500.0]),
            (0.5, [1.5, 2.0, 7.0, 2.5]),
            (0.0, [0.0, 0.0, 7.0, 0.0]),
        ] {
            let clipped = evaluated(client, || {
                let gradients = [
                    constant(3.0 * size).convert::<exla::f16>(),
                    constant(4.0 * size),
                    constant(7),
                ];
                let ([a, b, count], norm) = clip_by_global_norm(&gradients, 5.0);
                [a, b, count, norm]
            })?;
            expect_close(&clipped, &expected, 1e-6)?;
        }
        Ok(())
    });
}

#[test]
fn adamw_decays_all_or_only_matrices() {
    each_plugin(|client| {
        let weights = (Tensor::from([2.0]), Tensor::new([1, 1], &[2.0])?);
        for (optimizer, expected) in [
            (AdamW::new(), [1.49, 1.49]),
            (AdamW::new().weight_decay(0.25).matrices_only(), [1.5, 1.25]),
        ] {
            let step = client.jit(|(weights, state)| {
                optimizer.update::<(Expr, Expr)>(0.5, &weights, &weights, &state).0
            });
            expect_close(
                &numbers(&step.call((&weights, AdamW::init(&weights)?))?)?,
                &expected,
                1e-7,
            )?;
        }
        Ok(())
    });
}

#[test]
fn norms_take_their_own_axes() {
    each_plugin(|client| {
        let found = evaluated(client, || {
            let x = constant([1.0, 10.0, 3.0, 30.0]).reshape([2, 2]);
            let (weight, bias) = (constant([1.0, 2.0]), constant([0.0, 5.0]));
            let stats =
                RunningStats { running_mean: zeros::<f64>([2]), running_var: ones::<f64>([2]) };
            let (y, stats) = BatchNorm::new(weight, bias).train(x, &stats, 0.5, 0.0);
            let evaluation = BatchNorm::new(weight, bias).apply(x.slice(0, ..1), &stats, 2.5);
            let groups = [1, 2]
                .map(|count| GroupNorm::new(weight, bias).apply(x.expand_dims(0), count, 0.0));
            [y, stats.running_mean, stats.running_var, evaluation, groups[1], groups[0].mean(..)]
        })?;
        let by_channel = [-1.0, 3.0, 1.0, 7.0];
        let mean_of_one_group = 2.5 + 4.5 / 131.5f64.sqrt();
        let expected = [
            &by_channel[..],
            &[1.0, 10.0, 1.5, 100.5, 0.0, 5.0],
            &by_channel,
            &[mean_of_one_group],
        ];
        expect_close(&found, &expected.concat(), 1e-9)?;
        let misfit = client.jit(|x: Expr| GroupNorm::new(x, x).apply(x.expand_dims(0), 2, 0.0));
        assert_error(misfit.call(Tensor::from([1f32; 3])), &["2 groups", "3 channels"]);
        Ok(())
    });
}

#[test]
fn initialisers_and_dropout_have_their_moments() {
    each_plugin(|client| {
        let found = evaluated(client, || {
            let (key, spec) = (constant(random::key(7)), &Typespec::of::<f32>([100_000]));
            let cut = init::truncated_normal(key, spec, 2.0);
            let slope = grad(&cut, |x| x.dropout(key, 0.2).sum(..));
            let variances = [
                init::he_normal(key, spec, 4),
                init::glorot_uniform(key, spec, 1, 3),
                init::fan_in_uniform(key, spec, 2),
                cut,
            ];
            [
                stack(variances.map(|it| it.variance(..)), 0),
                cut.abs().max(..),
                slope.equal(0).convert::<f32>().mean(..),
                slope.max(..),
            ]
        })?;
        expect_close(&found, &[0.5, 0.5, 1.0 / 6.0, 4.0 * 0.7737, 4.0, 0.2, 1.25], 0.01)?;
        assert_error(
            client.jit(|(x, key): (Expr, Expr)| x.dropout(key, 1.0)).call((1f32, random::key(0))),
            &["below 1"],
        );
        Ok(())
    });
}

#[test]
fn batches_cover_each_epoch_and_resume_anywhere() -> Outcome {
    let batches = Batches::new(7, 3)?.seed(5).epochs(3);
    let all = Vec::from_iter(batches.clone());
    let orders = Vec::from_iter(
        all.chunks(3).map(|epoch| Vec::from_iter(epoch.iter().flat_map(|it| it.examples.clone()))),
    );
    assert!(orders.iter().all(|order| order.len() == 7 && (0..7).all(|it| order.contains(&it))));
    assert!(orders[0] != orders[1] && all != Vec::from_iter(batches.clone().seed(6)));
    // Checkpoints count on it.
    assert_eq!(orders[0], [3, 5, 6, 4, 2, 0, 1]);
    assert!((0..11).all(|step| batches.clone().resume_at(step).eq(all.iter().skip(step).cloned())));

    let short = &all[2];
    let example = short.examples[0] as i32;
    let data = Tensor::new([7, 2], &Vec::from_iter((0..14).map(|it| it / 2)))?;
    assert_eq!(short.rows(&data)?, Tensor::new([1, 2], &[example; 2])?);
    assert_eq!(
        (short.padded_rows(&data)?, short.weights()),
        (Tensor::new([3, 2], &[example; 6])?, [1f32, 0.0, 0.0].into())
    );
    assert_error(all[0].rows(&[1].into()), &["has no row"]);
    assert_error(Batches::new(0, 3), &["0 examples"]);
    Ok(())
}
