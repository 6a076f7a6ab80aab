//! Containers, padding, and calls that do not fit.

use std::collections::BTreeMap;

use exla::prelude::*;
use exla::{Serving, ServingOptions, block_on};

use crate::common::{assert_error, each_plugin};

#[derive(Container)]
struct Scores<T> {
    total: T,
    each: Vec<T>,
}

#[test]
fn inputs_and_outputs_are_containers_and_the_future_can_be_spawned() {
    each_plugin(|client| {
        let score = |x: BTreeMap<String, Expr>, scale: Expr| Scores {
            total: (x["a"] + x["b"]) * scale,
            each: x.into_values().collect(),
        };
        let map = |keys: [&str; 2], leaves: [Tensor; 2]| {
            BTreeMap::from_iter(keys.map(String::from).into_iter().zip(leaves))
        };
        let buckets = [map(["a", "b"], [[0; 4].into(), [0; 4].into()])];
        let serving =
            Serving::trace(client, score, buckets, client.upload(10i32)?, ServingOptions::new())?;

        let call = serving.call(map(["a", "b"], [[1, 2].into(), [3, 4].into()]));
        let runtime = tokio::runtime::Runtime::new()?;
        let scores = runtime.block_on(runtime.spawn(call))??;
        assert_eq!(
            (scores.total, scores.each),
            ([40, 60].into(), vec![[1, 2].into(), [3, 4].into()])
        );
        let other_keys = map(["a", "c"], [[1].into(), [2].into()]);
        assert_error(block_on(serving.call(other_keys)), &["map keys"]);
        Ok(())
    });
}

#[test]
fn an_inner_axis_is_padded_with_zeros_in_the_inputs_that_have_it() {
    each_plugin(|client| {
        let bucket = (Typespec::of::<i32>([2, 2, 3, 2]), Typespec::of::<bool>([2]));
        let options = ServingOptions::new().pad(2);
        let serving = Serving::trace(client, |both: (Expr, Expr), ()| both, [bucket], (), options)?;
        let short = Tensor::new([1, 2, 1, 2], &[1, 2, 3, 4])?;
        let (padded, flag) = block_on(serving.call((short, Tensor::from([true]))))?;
        assert_eq!(padded, Tensor::new([1, 2, 3, 2], &[1, 2, 0, 0, 0, 0, 3, 4, 0, 0, 0, 0])?);
        assert_eq!(flag, [true].into());
        Ok(())
    });
}

#[test]
fn a_call_that_does_not_fit_is_told_why() {
    each_plugin(|client| {
        let matrix = |dims: [usize; 2]| Tensor::zeros(Typespec::of::<f32>(dims)).unwrap();
        let add = |[x, y]: [Expr; 2], ()| x + y;
        let buckets = [[matrix([2, 3]), matrix([2, 3])]];
        let exact = Serving::trace(client, add, &buckets, (), ServingOptions::new())?;
        let padded = Serving::trace(client, add, &buckets, (), ServingOptions::new().pad(1))?;
        let fine = matrix([1, 3]);
        assert_error(exact.try_call(&fine), &["number of inputs", "expected 2, got 1"]);
        assert_error(
            exact.try_call((&fine, Tensor::new([1, 3], &[0; 3])?)),
            &["input 1", "s32[1,3]", "f32[2,3]"],
        );
        assert_error(exact.try_call((1f32, &fine)), &["input 0", "f32[]"]);
        assert_error(exact.try_call((&fine, matrix([2, 3]))), &["input 1", "as many rows"]);
        assert_error(exact.try_call((&fine, matrix([1, 2]))), &["f32[1,2]", "fits no bucket"]);
        assert_error(
            padded.try_call([matrix([1, 4]), matrix([1, 4])]),
            &["f32[1,4]", "axis 1 may be shorter"],
        );
        assert_error(padded.try_call((&fine, matrix([1, 2]))), &["f32[1,2]", "as long as input 0"]);
        assert_error(exact.try_call((&fine, fine.spec())), &["input 1", "only the typespec"]);
        assert_eq!(block_on(exact.call((&fine, client.upload(&fine)?)))?, fine);
        Ok(())
    });
}
