//! A light step on two devices, against a call from the host to the host on the same two.

use anyhow::Result;
use exla::prelude::*;

use crate::harness::{Bench, check, filled, time};

const COUNT: usize = 500;

pub fn light_step(bench: &mut Bench) -> Result<()> {
    if bench.client.devices().len() < 2 {
        println!("a step on two devices is left out: there is one");
        return Ok(());
    }
    let client = bench.client.clone();
    let x = filled(1.0);

    let sum = client.jit(Expr::all_reduce_sum).replicas(2);
    let step = client.jit(|(x, (), ()): (Expr, (), ())| (x.all_reduce_sum(), ())).replicas(2);
    let mut stream = step.step_each(&x, (), ())?.open((), ())?;
    let mut exla = || {
        time(COUNT, || {
            stream.send(vec![x.clone(); 2])?;
            check(stream.recv()?[1].as_slice()?, 2.0)
        })
    };
    let mut call = || time(COUNT, || check(sum.call_each([&x; 2])?.to_host()?[1].as_slice()?, 2.0));
    bench
        .race("step_on_replicas", &mut [("exla", &mut exla), ("call", &mut call)], &[])?
        .against("call");

    let add = |x: Expr, level: Expr| x.shard(["halves"]) + level.shard(["halves"]);
    let function = client.jit(move |(x, level): (Expr, Expr)| add(x, level)).mesh([("halves", 2)]);
    let (_, sharding) = function.shardings((&x, &x))?;
    let level = client.upload_sharded(&x, &sharding)?;
    let step = client.jit(move |(x, (), level): (Expr, (), Expr)| (add(x, level), ()));
    let mut stream = step.mesh([("halves", 2)]).step(&x, (), &level)?.open((), &level)?;
    let mut exla = || {
        time(COUNT, || {
            stream.send(&x)?;
            check(stream.recv()?.as_slice()?, 2.0)
        })
    };
    let mut call =
        || time(COUNT, || check(function.call((&x, &level))?.to_host()?.as_slice()?, 2.0));
    bench
        .race("step_on_mesh", &mut [("exla", &mut exla), ("call", &mut call)], &[])?
        .against("call");
    Ok(())
}
