//! Lazy transfers, and the analysis of which inputs are used.

use std::sync::{Arc, Mutex};

use exla::Delivery;
use exla::prelude::*;

use crate::common::programs::*;
use crate::common::{assert_error, each_plugin, is_plain_cpu};

/// A tensor whose closure notes its number when it is called.
fn noted(number: usize, tensor: Tensor, order: &Arc<Mutex<Vec<usize>>>) -> Deferred {
    let order = order.clone();
    Deferred::new(tensor.spec().clone(), move || {
        order.lock().unwrap().push(number);
        Ok(tensor.clone())
    })
}

#[test]
fn buffers_of_another_client_are_added_lazily_or_not() {
    each_plugin(|client| {
        let (one, two) = Client::builder(client.plugin()).build()?.upload((1, 2))?;
        use Delivery::{Lazy as Fetched, Operand};
        for (mode, deliveries) in [
            (LazyTransfers::Never, [Operand, Operand]),
            (LazyTransfers::OptIn, [Fetched, Operand]),
            (LazyTransfers::Always, [Fetched, Fetched]),
        ] {
            let add = client.jit(add).lazy_transfers(mode);
            assert_eq!(int(&add.call((Lazy(&one), &two))?), 3);
            let executable = add.lower((Lazy(&one), &two))?.compile()?;
            assert!(
                executable
                    .signature()
                    .parameters
                    .iter()
                    .map(|parameter| parameter.delivery)
                    .eq(deliveries)
            );
        }
        Ok(())
    });
}

#[test]
fn eight_weights_are_fetched_in_order_of_use_into_little_memory() {
    each_plugin(|client| {
        let order = Arc::default();
        let weight = Tensor::new([1024, 1024], &vec![1.0f32 / 512.0; 1 << 20])?;
        let weights: Vec<_> = (0..8).map(|number| noted(number, weight.clone(), &order)).collect();
        // Used from the last to the first, so that the order of the arguments cannot be the reason.
        let layers = |(x, weights): (Expr, Vec<Expr>)| {
            weights.iter().rev().fold(x, |x, weight| x.matmul(*weight).relu())
        };
        let network = client.jit(layers).lazy_transfers(LazyTransfers::Always);
        let x = Tensor::from(vec![1.0f32; 1024]);
        assert_eq!(network.call((&x, &weights))?.to_host()?, Tensor::from(vec![256.0f32; 1024]));
        assert_eq!(*order.lock().unwrap(), [7, 6, 5, 4, 3, 2, 1, 0]);
        let plan = network.lower((&x, &weights))?.compile()?.memory_plan()?;
        assert!(plan.argument_bytes + plan.scratch_bytes <= 12 << 20, "{plan:?}");
        Ok(())
    });
}

#[test]
fn the_deepest_input_is_fetched_first_and_an_unused_one_never() {
    each_plugin(|client| {
        let uneven = |[shallow, _, deep]: [Expr; 3]| {
            let early = -shallow;
            -(deep * deep + 0) + early
        };
        for mode in [LazyTransfers::Always, LazyTransfers::Never] {
            let order = Arc::default();
            let program = client.jit(uneven).lazy_transfers(mode);
            let inputs = [0, 1, 2].map(|number| noted(number, 3.into(), &order));
            assert_eq!(int(&program.call(&inputs)?), -12);
            assert_eq!(
                *order.lock().unwrap(),
                if mode == LazyTransfers::Always { [2, 0] } else { [0, 2] }
            );
            let used: Vec<_> = program
                .lower(&inputs)?
                .used_inputs()
                .iter()
                .map(|input| (input.index, input.depth))
                .collect();
            assert_eq!(used, [(0, 2), (2, 4)]);
        }
        Ok(())
    });
}

#[test]
fn a_lazy_argument_is_fetched_once_for_a_loop_and_may_be_a_result() {
    each_plugin(|client| {
        let order = Arc::default();
        let program =
            client.jit(|(by, kept): (Expr, Expr)| (fori_loop(4, constant(1), |_, x| x * by), kept));
        let (power, kept) = program.call(Lazy((noted(0, 3.into(), &order), 7)))?;
        assert_eq!((int(&power), int(&kept), order.lock().unwrap().len()), (81, 7, 1));
        Ok(())
    });
}

#[test]
fn a_closure_that_fails_or_lies_is_an_error() {
    each_plugin(|client| {
        for mode in [LazyTransfers::Always, LazyTransfers::Never] {
            let add = client.jit(add).lazy_transfers(mode);
            let error =
                add.call((1, Deferred::new(s32(), || Err(Diverged(9).into())))).unwrap_err();
            assert_eq!(error.downcast_ref(), Some(&Diverged(9)));
            assert_error(
                add.call((1, Deferred::new(s32(), || Ok(1.0f32.into())))),
                &["argument 1", "expected s32[], got f32[]"],
            );
            assert_error(add.call((1, s32())), &["argument 1", "only the typespec"]);
        }
        Ok(())
    });
}

#[test]
fn many_hooks_and_lazy_arguments_keep_their_order_and_their_values() {
    const COUNT: i32 = 400;
    // The first argument and the early product are needed again at the very end.
    let function = |all: Vec<Expr>| {
        let early = all[0] * all[1];
        let sum = all.iter().fold(early, |sum, x| sum + x.hook("x"));
        (sum, early + all[0], all[2])
    };
    each_plugin(|client| {
        let numbers: Vec<i32> = (3..3 + COUNT).collect();
        let mut seen = Vec::new();
        let note = |x: TensorView| seen.push(x.scalar::<i32>().unwrap());
        let jit = client.jit(function);
        let (sum, late, passed) = jit.with_hook("x", note).call(Lazy(&numbers))?.to_host()?;
        assert_eq!(seen, numbers);
        assert_eq!(sum.scalar::<i32>()?, 12 + numbers.iter().sum::<i32>());
        assert_eq!((late.scalar::<i32>()?, passed.scalar::<i32>()?), (15, 5));

        // One operation takes them all, so its fetches alone must be cut into stretches.
        let many: Vec<i32> = (0..600).collect();
        let stacked = client.jit(|all: Vec<Expr>| stack(all, 0));
        assert_eq!(stacked.call(Lazy(&many))?.to_host()?.to_vec::<i32>()?, many);
        let stretches = stacked.lower(Lazy(&many))?.to_string().matches("stablehlo.case").count();
        assert_eq!(stretches, if is_plain_cpu(client) { 5 } else { 0 });

        let watch_often = |x: Expr| (0..600).fold(x, |x, _| x.hook("x")) + 1;
        let in_a_loop = |x: Expr, total: Expr| (fori_loop(2, x, |_, x| watch_often(x)), total + x);
        let step = client.step(|x, total, ()| in_a_loop(x, total), 0, 0, ())?;
        let (calls, count) = std::sync::mpsc::channel();
        let options =
            StreamOptions::new().with_hook("x", move |_: TensorView| calls.send(()).unwrap());
        let mut stream = step.with_options(options).open(0, ())?;
        stream.send(5)?;
        assert_eq!(stream.recv()?.scalar::<i32>()?, 7);
        assert_eq!(count.try_iter().count(), 1200);
        Ok(())
    });
}
