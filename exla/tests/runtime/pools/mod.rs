//! Pools: their streams give what lone ones do, whatever the others do.

mod failures;
mod joining;
mod memory;
mod model;
mod steps;

use exla::prelude::*;
use exla::{Pool, PoolOptions};

use crate::common::programs::*;

type Sums = Pool<Tensor, Buffer>;

/// A pool of running sums, with the hook `x` on the input.
fn sums(client: &Client, options: PoolOptions) -> exla::Result<Sums> {
    client
        .step(|x: Expr, total: Expr, ()| sum(x.hook("x"), total), s32(), s32(), ())?
        .pool((), options)
}

fn slots(count: usize) -> PoolOptions {
    PoolOptions::new().slots(count)
}
