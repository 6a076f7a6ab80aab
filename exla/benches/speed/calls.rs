//! The rows about single calls.

use std::ptr::null_mut;

use anyhow::{Result, ensure};
use exla::block_on;
use exla::prelude::*;

use crate::bare_loops::{self, Mail};
use crate::harness::{Bench, SIZE, check, filled, time};

const CALLS: usize = 5000;
const TOTALS: usize = 200;

pub fn add((a, b): (Expr, Expr)) -> Expr {
    a + b
}

/// Batches of `add` on device buffers through a cached `jit`. Each call adds to the result of the
/// last, so that one check covers them all.
pub fn dispatcher(client: &Client) -> Result<impl FnMut() -> Result<f64> + use<>> {
    let add = client.jit(add);
    let (a, b) = client.upload((filled(1.0), filled(2.0)))?;
    Ok(move || {
        let mut sum = a.clone();
        let each = time(CALLS, || Ok(add.call((&sum, &b)).map(|next| sum = next)?))?;
        check(sum.to_host()?.as_slice()?, 1.0 + 2.0 * CALLS as f32)?;
        Ok(each)
    })
}

/// Batches of `add` from a host tensor to a host tensor.
pub fn roundtripper(client: &Client) -> Result<impl FnMut() -> Result<f64> + use<>> {
    let add = client.jit(add);
    let a = filled(1.0);
    let b = client.upload(filled(2.0))?;
    Ok(move || time(CALLS, || check(add.call((&a, &b))?.to_host()?.as_slice()?, 3.0)))
}

fn bare_add(bench: &Bench) -> Result<crate::bare::Executable> {
    bench.bare.compile(&bench.client.jit(add).lower((filled(0.0), filled(0.0)))?.to_string())
}

/// Batches of a bare executable that adds up `values`, with its last result in place of the first.
fn bare_dispatcher(
    bench: &Bench,
    executable: crate::bare::Executable,
    values: &[Tensor],
    count: usize,
) -> Result<impl FnMut() -> Result<f64> + use<>> {
    let bare = bench.bare;
    let mut arguments =
        values.iter().map(|value| bare.upload(value)).collect::<Result<Vec<_>>>()?;
    let terms =
        values.iter().map(|value| Ok(value.as_slice::<f32>()?[0])).collect::<Result<Vec<_>>>()?;
    let expected = terms[0] + terms[1..].iter().sum::<f32>() * count as f32;
    let first = values[0].clone();
    Ok(move || {
        let each = time(count, || {
            let mut result = [null_mut()];
            bare.run(executable, &arguments, &mut result)?;
            bare.destroy(&[std::mem::replace(&mut arguments[0], result[0])])
        })?;
        check(&bare.read::<[f32; SIZE]>(arguments[0])?, expected)?;
        bare.destroy(&[std::mem::replace(&mut arguments[0], bare.upload(&first)?)])?;
        Ok(each)
    })
}

pub fn dispatch(bench: &mut Bench) -> Result<()> {
    let mut bare = bare_dispatcher(bench, bare_add(bench)?, &[filled(1.0), filled(2.0)], CALLS)?;
    let mut exla = dispatcher(&bench.client)?;
    bench
        .race("dispatch", &mut [("exla", &mut exla), ("bare", &mut bare)], &[("jax", "dispatch")])?
        .against("bare");
    Ok(())
}

pub fn host_roundtrip(bench: &mut Bench) -> Result<()> {
    let api = bench.bare;
    let add = bare_add(bench)?;
    let a = filled(1.0);
    let b = api.upload(&filled(2.0))?;
    let mut bare = || {
        time(CALLS, || {
            let a = api.upload(&a)?;
            let mut result = [null_mut()];
            api.run(add, &[a, b], &mut result)?;
            check(&api.read::<[f32; SIZE]>(result[0])?, 3.0).and(api.destroy(&[a, result[0]]))
        })
    };
    let mut exla = roundtripper(&bench.client)?;
    let row = bench.race(
        "host_roundtrip",
        &mut [("exla", &mut exla), ("bare", &mut bare)],
        &[("jax", "host_roundtrip")],
    )?;
    row.against("bare").against("jax");
    Ok(())
}

pub fn hook(bench: &mut Bench) -> Result<()> {
    const ROUNDS: usize = 20_000;
    let count =
        bench.client.jit(|first: Expr| fori_loop(ROUNDS, first, |_, sum| (sum + 1).hook("sum")));
    let zeros = bench.client.upload(filled(0.0))?;
    let mut exla = || {
        let mut calls = 0;
        let mut last = [0.0; SIZE];
        let watch = |sum: TensorView| {
            calls += 1;
            last.copy_from_slice(sum.as_slice()?);
            Ok(())
        };
        let mut call = Some(count.with_hook("sum", watch));
        let total =
            time(1, || Ok(call.take().map(|call| call.call(&zeros)).transpose().map(drop)?))?;
        drop(call);
        ensure!(calls == ROUNDS, "{calls} calls");
        check(&last, ROUNDS as f32).map(|()| total / ROUNDS as f64)
    };
    let api = bench.bare;
    let executable = bare_loops::hook_loop(bench.bare, ROUNDS)?;
    let first = api.upload(&filled(0.0))?;
    let mut bare = || {
        let mail = Mail::default();
        let total = time(1, || bare_loops::run(api, executable, first, &mail))?;
        check(&mail.outputs.take(ROUNDS), ROUNDS as f32).map(|()| total / ROUNDS as f64)
    };
    let row =
        bench.race("hook", &mut [("exla", &mut exla), ("bare", &mut bare)], &[("jax", "hook")])?;
    row.against("bare").against("jax");
    Ok(())
}

#[derive(Container)]
pub struct Layer<T> {
    weight: T,
    bias: T,
}

fn total(layers: Vec<Layer<Expr>>) -> Expr {
    layers.iter().fold(zeros::<f32>([SIZE]), |sum, layer| sum + layer.weight + layer.bias)
}

fn layers(leaves: usize) -> Vec<Layer<Tensor>> {
    (0..leaves / 2).map(|_| Layer { weight: filled(1.0), bias: filled(1.0) }).collect()
}

/// Batches of a call that adds up a container with this many leaves, and puts the sum in the first.
pub fn totaller(client: &Client, leaves: usize) -> Result<impl FnMut() -> Result<f64> + use<>> {
    let total = client.jit(total);
    let mut layers = client.upload(layers(leaves))?;
    Ok(move || {
        let first = layers[0].weight.clone();
        let each = time(TOTALS, || Ok(total.call(&layers).map(|sum| layers[0].weight = sum)?))?;
        let sum = std::mem::replace(&mut layers[0].weight, first);
        check(sum.to_host()?.as_slice()?, (1 + (leaves - 1) * TOTALS) as f32)?;
        Ok(each)
    })
}

pub fn many_arguments(bench: &mut Bench) -> Result<()> {
    const LEAVES: usize = 500;
    let executable =
        bench.bare.compile(&bench.client.jit(total).lower(layers(LEAVES))?.to_string())?;
    let mut bare = bare_dispatcher(bench, executable, &layers(LEAVES).leaves(), TOTALS)?;
    let mut exla = totaller(&bench.client, LEAVES)?;
    bench
        .race(
            "many_arguments",
            &mut [("exla", &mut exla), ("bare", &mut bare)],
            &[("jax", "many_arguments")],
        )?
        .against("bare");
    Ok(())
}

/// A chain of additions, each on the result of the last.
pub fn server(bench: &mut Bench) -> Result<()> {
    let add = bench.client.jit(add).lower((filled(0.0), filled(0.0)))?.compile()?;
    let server = bench.client.server()?;
    let chain = async || -> Result<()> {
        let one = server.create(filled(1.0)).await?;
        let mut sum = vec![one.clone()];
        for _ in 1..CALLS {
            sum.push(one.clone());
            sum = server.execute(add.clone(), sum).await?;
        }
        check(server.read(&sum).await?[0].as_slice()?, CALLS as f32)
    };
    let one = bench.client.upload(filled(1.0))?;
    let mut direct = || {
        let mut sum = vec![one.clone()];
        let each = time(CALLS, || Ok(add.run((&sum[0], &one)).map(|next| sum = next)?))?;
        check(sum[0].to_host()?.as_slice()?, CALLS as f32 + 1.0).map(|()| each)
    };
    let mut exla = || Ok(time(1, || block_on(chain()))? / CALLS as f64);
    bench
        .race("server", &mut [("exla", &mut exla), ("direct", &mut direct)], &[])?
        .against("direct");
    Ok(())
}
