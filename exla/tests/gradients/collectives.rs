//! Operations that span four devices.

use exla::prelude::*;

use crate::check::{check_replicated, expect_close, gradient_of, joined, numbers};
use crate::common::each_cpu_plugin;

#[test]
fn replicas_get_the_gradient_of_their_total() {
    let own = |x: Expr| x * (replica_id() + 1).convert::<f64>();
    check_replicated([
        case!(x = [2] => own(joined([x.all_reduce_sum() * x, x.sin().all_reduce_mean()]))),
        case!(x = [3] => own(joined([x.all_reduce_max(), x.all_reduce_min()]))),
        case!(x = [2, 2] => own(joined([x.all_gather(0), x.all_gather(1)]))),
        case!(x = [2, 4] => own(joined([x.square().reduce_scatter_sum(1), x.sin().all_to_all(1, 0)]))),
        case!(x = [2] => own(x.square().collective_permute([(0, 1), (1, 3), (3, 0)]))),
        case!(x = [2] => fori_loop(2, x, |_, h| own(h.all_reduce_mean().sin()) * x)),
        gradient_of(case!(x = [2] => own(x.all_gather(0)) * x.all_reduce_max().sum(0))),
    ]);
}

#[test]
fn replicas_that_tie_share_the_gradient() {
    each_cpu_plugin(|client| {
        let jit = client.jit(|x: Expr| grad(&x, Expr::all_reduce_max)).replicas(4);
        expect_close(&numbers(&jit.call_each([1.0, 3.0, 3.0, 2.0])?)?, &[0.0, 2.0, 2.0, 0.0], 0.0)
    });
}

#[test]
fn a_gradient_passes_through_sharding() {
    each_cpu_plugin(|client| {
        let jit = client.jit(|x: Expr| grad(&x, |x| x.shard(["data"]).square().sum(0)));
        let found = jit.mesh([("data", 4)]).call(Tensor::from([1.0, 2.0, 3.0, 4.0]))?.to_host()?;
        expect_close(found.as_slice()?, &[2.0, 4.0, 6.0, 8.0], 0.0)
    });
}

/// The same function as code for one device of a 2 × 2 mesh, and as plain array code.
fn layer(x: Expr, w: Expr, is_by_hand: bool) -> Expr {
    let bias = w.sum(..).sin();
    if !is_by_hand {
        let y = (x.matmul(w) + bias).tanh();
        return y.square().sum(..) + y.max(..);
    }
    let blocks = (x.shard(["data", "model"]), w.shard(["model", ""]));
    let (y, largest) = shard_map(blocks, |(x, w)| {
        let y = (among(["model"], || x.matmul(w).all_reduce_sum()) + bias).tanh();
        (y.shard(["data", ""]), among(["data"], || y.max(..).all_reduce_max()))
    });
    y.square().sum(..) + largest
}

#[test]
fn every_transformation_passes_through_a_shard_map() {
    each_cpu_plugin(|client| {
        let transformed = |is_by_hand: bool| {
            let all = move |(): ()| {
                let x = (arange(16).convert::<f64>() * 0.7).sin().reshape([4, 4]);
                let w = (arange(12).convert::<f64>() * 1.3).cos().reshape([4, 3]);
                let f = |(x, w): (Expr, Expr)| layer(x, w, is_by_hand);
                let (value, (by_x, by_w)) = value_and_grad(&(x, w), f);
                let slope = exla::jvp(&(x, w), &(x.cos(), w.sin()), f).1;
                let second = grad(&w, |w| grad(&w, |w| f((x, w))).square().sum(..));
                let rows = exla::vmap(stack([x, x * 2], 0), |x| grad(&x, |x| f((x, w))));
                joined([value, by_x, by_w, slope, second, rows])
            };
            numbers(&client.jit(all).mesh([("data", 2), ("model", 2)]).call(())?)
        };
        expect_close(&transformed(true)?, &transformed(false)?, 1e-12)
    });
}
