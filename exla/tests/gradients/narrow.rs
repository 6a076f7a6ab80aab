//! Sums, slopes and optimizers in `f16` and `bf16`, whose own range and digits are too few.

use exla::ElementType::{Bf16, F16, F32};
use exla::files::{TensorFile, save};
use exla::optim::{Adam, AdamState, Sgd};
use exla::prelude::*;
use exla::{bf16, f16};

use crate::common::{Outcome, each_plugin};

/// Far past 256, where adding 1 to a `bf16` changes nothing, and past 2,048 for an `f16`.
const MANY: usize = 5000;

fn as_floats(client: &Client, function: impl Fn(Expr) -> Expr + Send + Sync) -> Outcome<Vec<f32>> {
    Ok(client.jit(|one: Expr| function(one).convert::<f32>()).call(1f32)?.to_host()?.to_vec()?)
}

#[track_caller]
fn assert_near(found: &[f32], expected: &[f32]) {
    let is_near = |(a, b): (&f32, &f32)| (a - b).abs() <= 0.01 * b.abs();
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(is_near),
        "{found:?}, not {expected:?}"
    );
}

#[test]
fn long_sums_do_not_stall() {
    type Sum = fn(Expr) -> Expr;
    let sums: [(&str, Sum); 8] = [
        ("take", |w| grad(&w, |w| w.expand_dims(0).take(0, zeros::<i32>([MANY])).sum(..))),
        ("index_add", |w| {
            w.zeros_like().expand_dims(0).index_add(0, zeros::<i32>([MANY]), w).sum(..)
        }),
        ("captured", |w| grad(&w, |w| fori_loop(MANY, w.zeros_like(), |_, total| total + w))),
        ("carried", |w| {
            grad(&w, |w| fori_loop(MANY, [w.zeros_like(), w], |_, [total, w]| [total + w, w])[0])
        }),
        ("unrolled", |w| {
            grad(&w, |w| (0..MANY / 10).fold(w.zeros_like(), |total, _| total + w * 10))
        }),
        ("product", |w| w.broadcast_to([MANY]).matmul(w.broadcast_to([MANY]))),
        ("convolution", |w| {
            w.broadcast_to([1, MANY, 1]).conv(w.broadcast_to([MANY, 1, 1]), &Conv::new()).sum(..)
        }),
        ("running sum", |w| w.broadcast_to([MANY]).cumsum(0).take(0, -1)),
    ];
    each_plugin(|client| {
        for (name, sum) in sums {
            println!("{name}");
            let both = |one: Expr| {
                stack([Bf16, F16].map(|element| sum(one.convert_to(element)).convert::<f32>()), 0)
            };
            assert_near(&as_floats(client, both)?, &[MANY as f32; 2]);
        }
        Ok(())
    });
}

#[test]
fn slopes_survive_where_a_step_on_the_way_would_overflow() {
    each_plugin(|client| {
        for (element, far) in [(F16, 1300.0), (Bf16, 1e30), (F32, 1e30)] {
            let slopes = |one: Expr| {
                grad(&(one * constant([far, -far])).convert_to(element), |x| x.gelu().sum(..))
            };
            assert_eq!(as_floats(client, |one| slopes(one.convert::<f64>()))?, [1.0, 0.0]);
        }
        let angle = |one: Expr| grad(&(one * 300).convert::<f16>(), |y| y.atan2(300));
        assert_near(&as_floats(client, angle)?, &[1.0 / 600.0]);
        let ties =
            |one: Expr| grad(&one.convert::<f16>(), |x| x.broadcast_to([70_000]).max(0) * 100);
        assert_near(&as_floats(client, ties)?, &[100.0]);
        Ok(())
    });
}

#[test]
fn a_label_past_the_classes_is_an_error_and_a_negative_one_gives_nothing() {
    each_plugin(|client| {
        let both = as_floats(client, |one| {
            let logits = one.broadcast_to([2, 3]);
            let labels = constant([-1, 2]);
            let slopes = grad(&logits, |logits| logits.cross_entropy(labels).sum(..));
            concatenate([logits.cross_entropy(labels).expand_dims(1), slopes], 1)
        })?;
        let loss = client.jit(|label: Expr| ones::<f32>([3]).cross_entropy(label));
        crate::common::assert_error(loss.call(3), &["past the last of 3 classes"]);
        assert_near(&both, &[0.0, 0.0, 0.0, 0.0, 3f32.ln(), 1.0 / 3.0, 1.0 / 3.0, -2.0 / 3.0]);
        Ok(())
    });
}

#[test]
fn optimizers_move_f16_weights_by_small_gradients() {
    let weights = Tensor::from([f16::ONE; 3]);
    let gradients = Tensor::from([0.0, 0.001, 0.5].map(f16::from_f32));
    each_plugin(|client| {
        let step = client.jit(
            |(rate, w, g, state, velocity): (Expr, Expr, Expr, AdamState<Expr, Expr>, Expr)| {
                let by_adam = Adam::default().update(rate, &w, &g, &state).0;
                let by_sgd = Sgd::with_momentum(0.9).update(rate, &w, &g, &velocity).0;
                assert_eq!([by_adam.element(), by_sgd.element()], [F16; 2]);
                concatenate([by_adam, by_sgd], 0).convert::<f32>()
            },
        );
        let arguments =
            (f16::from_f32(0.1), &weights, &gradients, Adam::init(&weights)?, Sgd::init(&weights)?);
        assert_near(step.call(arguments)?.to_host()?.as_slice()?, &[1.0, 0.9, 0.9, 1.0, 1.0, 0.95]);
        Ok(())
    });
}

#[test]
fn the_mean_square_of_bf16_weights_decays_also_from_a_narrow_checkpoint() {
    type State<T> = AdamState<T, T>;
    let weight = Tensor::from(bf16::ONE);
    let file = tempfile::NamedTempFile::with_suffix(".safetensors").unwrap();
    let narrow = AdamState {
        steps: Tensor::from(1),
        mean: weight.clone(),
        square: bf16::from_f32(0.1).into(),
    };
    save(file.path(), &(weight.clone(), narrow)).unwrap();
    each_plugin(|client| {
        let fresh = Adam::init(&weight)?;
        let template = (weight.clone(), fresh.clone()).map_leaves(|leaf| leaf.spec().clone());
        let loaded = TensorFile::open(file.path())?.load_like(&template)?;
        assert_eq!(TensorFile::open(file.path())?.load::<(Tensor, State<Tensor>)>()?, loaded);
        assert_eq!(loaded.0, weight);

        let train = client.jit(|(first, w, state): (Expr, Expr, State<Expr>)| {
            let step = |g, state| Adam::default().update(0.1, &w, &g, &state).1;
            fori_loop(MANY, step(first, state), |_, state| step(w.zeros_like(), state)).square
        });
        for (first, state) in [(10.0, fresh), (0.0, loaded.1)] {
            let square = train.call((bf16::from_f32(first), &weight, state))?.to_host()?;
            assert_near(square.as_slice()?, &[0.000_672]);
        }
        Ok(())
    });
}
