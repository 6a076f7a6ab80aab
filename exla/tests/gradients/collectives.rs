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
        let found = jit.mesh([("data", 4)]).call_sharded(Tensor::from([1.0, 2.0, 3.0, 4.0]))?;
        expect_close(found.as_slice()?, &[2.0, 4.0, 6.0, 8.0], 0.0)
    });
}
