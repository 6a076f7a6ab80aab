//! A serving refuses a function whose rows mix, and takes any other.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use exla::kernel::Kernel;
use exla::prelude::*;
use exla::{Serving, ServingOptions, block_on, vmap};

use crate::common::{assert_error, each_plugin};

type OfBatch = fn(Expr) -> Expr;

fn traced(client: &Client, function: OfBatch, sizes: &[usize]) -> exla::Result<Serving<Tensor>> {
    let buckets = sizes.iter().map(|&rows| Typespec::of::<f32>([rows, 4]));
    Serving::trace(client, |x: Expr, ()| function(x), buckets, (), ServingOptions::new())
}

fn rows_of(x: Expr) -> impl Iterator<Item = Expr> {
    (0..x.dim(0)).map(move |row| x.slice(0, row..=row))
}

#[test]
fn rows_that_mix_are_refused_with_the_line() {
    let mixing: [OfBatch; 17] = [
        |x| x - x.mean(..),
        |x| x / x.max(KeepDims(0)),
        // No row that is tried would show this one.
        |x| x.maximum(x.max(..) - 1e9),
        |x| x.cumsum(0),
        |x| x.sort(0),
        |x| x.reverse(0),
        |x| x.t(),
        |x| x.matmul(x.t()).matmul(x),
        |x| x.reshape([2, 8]).softmax(1).reshape([4, 4]),
        |x| x - x.slice(0, 2..3),
        |x| concatenate([x.slice(0, 2..), x.slice(0, ..2)], 0),
        |x| x.take(0, x.argmax(1)),
        |x| vmap((x, x.argmax(1).reverse(0)), |(row, column)| row.take(0, column)),
        |x| x + iota(&x.spec(), 0),
        |x| cond(x.greater(100).any(..), || x.zeros_like(), || x),
        |x| x.is_nan().any(..).select(0, x),
        |x| while_loop(x, |x| x.less(10).any(..), |x| x.greater(0).select(x * 1.01, 10)),
    ];
    each_plugin(|client| {
        for (number, function) in mixing.into_iter().enumerate() {
            println!("function {number}");
            assert_error(traced(client, function, &[4]), &["rows are mixed"]);
        }
        let line = format!("rows.rs:{}", line!() + 1);
        assert_error(traced(client, |x| x - x.mean(..), &[1, 8]), &["mean at", &line]);
        // By itself, one row has nothing to mix with.
        traced(client, mixing[0], &[1])?;
        Ok(())
    });
}

#[test]
fn rows_that_stay_apart_are_served() {
    let independent: [OfBatch; 10] = [
        |x| x.layer_norm(1e-5).softmax(1).cumsum(1).sort(1),
        |x| x.t().reshape([INFER]).exp().reshape([4, INFER]).t(),
        |x| x.reshape([INFER, 2]).matmul(eye::<f32>(2)).reshape([INFER, 4]),
        |x| x.take_along(1, x.argsort(1)).top_k(2).0,
        |x| x.expand_dims(-1).conv(ones::<f32>([2, 1, 3]), &Conv::new()).max(-1),
        |x| concatenate(Vec::from_iter(rows_of(x).map(|row| row - row.mean(..))), 0),
        |x| (x.matmul(x.t()) * eye::<f32>(x.dim(0))).take_along(1, arange(x.dim(0)).expand_dims(1)),
        |x| vmap(x, |row| row.dynamic_update([row.argmax(0)], constant([0f32]))),
        |x| vmap(x, |row| cond(row.sum(0).greater(9), || row.exp(), || -row)),
        // It would never end on a row that is made up.
        |x| vmap(x, |row| while_loop(row, |row| row.max(0).greater(1), |row| row * row.min(0))),
    ];
    let x =
        Tensor::new([3, 4], &Vec::from_iter((0..12).map(|at| (at * 5 % 12) as f32 / 8.0))).unwrap();
    each_plugin(|client| {
        for (number, function) in independent.into_iter().enumerate() {
            println!("function {number}");
            let served = block_on(traced(client, function, &[2, 4])?.call(&x))?;
            assert_eq!(
                format!("{served:.3}"),
                format!("{:.3}", client.jit(function).call(&x)?.to_host()?)
            );
        }
        Ok(())
    });
}

#[test]
fn the_graph_proves_rows_that_name_themselves_without_a_run() {
    static RUNS: AtomicUsize = AtomicUsize::new(0);
    static COUNT: Kernel = Kernel::new("rows.count", |x, _| Ok(x.to_vec())).cpu(|_| {
        RUNS.fetch_add(1, Relaxed);
        Ok(())
    });
    let picks: [OfBatch; 2] =
        [|x| x.take_along(1, x.argsort(1)), |x| vmap(x, |row| row.take(0, row.argmax(0)))];
    each_plugin(|client| {
        for pick in picks {
            let function = |x: Expr, ()| pick(COUNT.call::<1>(&[x], &[])[0]);
            Serving::trace(
                client,
                function,
                [Typespec::of::<f32>([4, 4])],
                (),
                ServingOptions::new(),
            )?;
        }
        assert_eq!(RUNS.load(Relaxed), 0);
        Ok(())
    });
}

#[test]
fn an_exported_function_is_judged_like_a_traced_one() {
    let text = "func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %y = stablehlo.reverse %x, dims = [0] : tensor<4xf32>
      return %y : tensor<4xf32>
    }";
    each_plugin(|client| {
        let dump = client.compile(&Program::from_text(text)?)?.dump()?;
        let serving =
            Serving::from_executables([client.load(&dump)?], 1, (), ServingOptions::new());
        assert_error(serving, &["rows are mixed", "at line 2"]);
        Ok(())
    });
}

#[test]
fn an_answer_may_not_depend_on_the_size_of_its_bucket() {
    each_plugin(|client| {
        assert_error(
            traced(client, |x| x / x.dim(0), &[1, 8]),
            &["not one function", "1 and 8 rows"],
        );
        Ok(())
    });
}

#[test]
fn a_failed_check_fails_its_call_alone() {
    let embed = |tokens: Expr, ()| exla::nn::Linear::new(eye::<f32>(3)).rows(tokens);
    each_plugin(|client| {
        let buckets = [Typespec::of::<i32>([8])];
        let serving = Serving::trace(client, embed, buckets, (), ServingOptions::new())?;
        let calls = [0, 7, 2].map(|token| serving.try_call(Tensor::from([token])));
        let [first, outside, last] = calls.map(|call| block_on(call?));
        assert_eq!(
            [first?.to_string(), last?.to_string()],
            ["[[1.0, 0.0, 0.0]]", "[[0.0, 0.0, 1.0]]"]
        );
        assert_error(outside, &["outside the embedding"]);
        Ok(())
    });
}
