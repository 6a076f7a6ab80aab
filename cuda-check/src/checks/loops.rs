//! The loops of streams and pools, on one device and on two.

use anyhow::{Context, Result};
use exla::Delivery;
use exla::nn::KvCache;
use exla::prelude::*;
use exla_stream::internal::{PoolSource, SlotMove, pool_source};

use super::{Check, compiled, f32s};
use crate::compiled::{Compiled, Waits};

const SLOTS: usize = 8;
/// A gated loop, whose only wait between send and receive is exla's own, for the output.
const GATED: Waits = Waits { between_send_and_receive: 0, after_receive: 1 };
pub const ASKING: Waits = Waits { between_send_and_receive: 1, after_receive: 0 };

pub fn all() -> Vec<Check> {
    vec![
        Check::new("a light stream", |client| {
            let sum = |client: &Client| {
                client.step(|x, sum: Expr, ()| (sum, sum + x), f32s([16]), f32s([16]), ())
            };
            check_is_one_quick_graph(&compiled(client, |client| {
                sum(client)?.executable(Hooks::new())
            })?)
        }),
        Check::new("a stream with inputs and outputs of every type", every_type),
        Check::new("a stream that writes into a large accumulator", |client| {
            let the_loop = compiled(client, |client| journal(client)?.executable(Hooks::new()))?;
            check_copies_nothing(&the_loop, 1.0)?;
            check_is_one_quick_graph(&the_loop)
        }),
        Check::new("a stream with a hook", |client| {
            let hooks = Hooks::new().with_hook("row", |_: TensorView| ());
            let the_loop = compiled(client, |client| journal(client)?.executable(hooks))?;
            check_copies_nothing(&the_loop, 1.0)?;
            the_loop.check_waits(ASKING)
        }),
        Check::new("a stream with a branch", branching),
        Check::new("a stream with a cache in bf16, and a tensor that it only reads", narrow_cache),
        Check::new("a pool of each width", |client| {
            for rows in [1, 2, SLOTS] {
                let the_loop =
                    compiled(client, |client| pool_loop(&journal(client)?, SLOTS, rows, &[]))?;
                check_copies_nothing(&the_loop, rows as f64 / SLOTS as f64)?;
                check_is_one_quick_graph(&the_loop).with_context(|| format!("with {rows} rows"))?;
            }
            Ok(())
        }),
        Check::new("a pool with a hook", |client| {
            let hooks = ["row".into()];
            check_copies_nothing(
                &compiled(client, |client| pool_loop(&journal(client)?, SLOTS, 2, &hooks))?,
                0.25,
            )
        }),
        Check::new("joining and leaving a pool", |client| {
            for which in [SlotMove::Empty, SlotMove::Take, SlotMove::Put] {
                compiled(client, |client| source(&journal(client)?).slot_move(SLOTS, which))?;
            }
            Ok(())
        }),
        Check::new("a KV cache in a full pool", |client| pooled_cache(client, 16)),
        Check::new("a KV cache in a pool that is a quarter full", |client| pooled_cache(client, 4)),
        Check::new("a stream on two replicas", on_replicas),
        Check::new("a stream on a mesh of two", on_a_mesh),
        Check::new("an exported stream on a mesh of two, for GSPMD", exported_on_a_mesh),
    ]
}

pub fn check_is_one_quick_graph(the_loop: &Compiled) -> Result<()> {
    the_loop.check_one_graph()?;
    the_loop.check_waits(GATED)
}

/// For a program whose donated arguments are its accumulator, and whose others are constants.
pub fn check_copies_nothing(compiled: &Compiled, share: f64) -> Result<()> {
    let executable = &compiled.executable;
    let mut accumulator = Vec::new();
    let mut constants = Vec::new();
    for (parameter, sharding) in
        executable.signature().parameters.iter().zip(executable.argument_shardings())
    {
        match (parameter.delivery, parameter.donatable) {
            (Delivery::Operand, true) => accumulator.push(sharding.shard().clone()),
            _ => constants.push(sharding.shard().clone()),
        }
    }
    compiled.check_no_copy(&accumulator, &constants, share)
}

/// The loop that steps this many of a pool's streams.
pub fn pool_loop<O, A>(
    step: &Step<O, A>,
    slots: usize,
    rows: usize,
    hooks: &[String],
) -> exla::Result<Executable> {
    source(step).mapped_loop(slots, rows, hooks)
}

fn source<O, A>(step: &Step<O, A>) -> std::sync::Arc<dyn PoolSource> {
    pool_source(step).expect("these steps are traced, for one device")
}

/// Writes each input's product with the constants into the next row of a table.
pub fn journal(client: &Client) -> exla::Result<Step<Tensor, (Buffer, Buffer)>> {
    client.step(write_row, f32s([1, 256]), table(), f32s([256, 256]))
}

fn table() -> (Typespec, Typespec) {
    (f32s([1000, 256]), Typespec::scalar::<i32>())
}

fn write_row(x: Expr, (table, position): (Expr, Expr), weights: Expr) -> (Expr, (Expr, Expr)) {
    let row = x.matmul(weights).hook("row");
    (row, (table.dynamic_update_along(0, position, row), position + 1))
}

fn every_type(client: &Client) -> Result<()> {
    let shapes: [&[usize]; 3] = [&[], &[3, 5], &[300, 300]];
    let inputs: Vec<_> = ElementType::ALL
        .iter()
        .flat_map(|&it| shapes.map(|dims| Typespec::new(it, dims)))
        .collect();
    let delay = |inputs: Vec<Expr>, last: Vec<Expr>, ()| {
        (Vec::from_iter(last.iter().map(|&x| if x.rank() == 2 { x.t() } else { x })), inputs)
    };
    check_is_one_quick_graph(&compiled(client, |client| {
        client.step(delay, &inputs, &inputs, ())?.executable(Hooks::new())
    })?)
}

fn branching(client: &Client) -> Result<()> {
    let step = |x: Expr, state: (Expr, Expr), weights| {
        cond(x.sum(..).greater(0), || write_row(x, state, weights), || (x, state))
    };
    let the_loop = compiled(client, |client| {
        client.step(step, f32s([1, 256]), table(), f32s([256, 256]))?.executable(Hooks::new())
    })?;
    check_copies_nothing(&the_loop, 1.0)?;
    check_is_one_quick_graph(&the_loop)
}

fn narrow_cache(client: &Client) -> Result<()> {
    let cache = KvCache::empty::<exla::bf16>(2, 512, 64)?;
    let state = (&cache, f32s([300, 64]), Typespec::scalar::<i32>());
    let step = |x: Expr, (cache, table, position): (KvCache<Expr>, Expr, Expr), ()| {
        let new = x.slice(1, ..2);
        let (y, cache) = cache.attend(x + table.take(0, position), new, new, position);
        (y, (cache, table, position + 1))
    };
    let the_loop = compiled(client, |client| {
        client.step(step, f32s([1, 8, 64]), &state, ())?.executable(Hooks::new())
    })?;
    the_loop.check_no_widened(&[cache.keys.spec().clone()])?;
    check_copies_nothing(&the_loop, 1.0)?;
    check_is_one_quick_graph(&the_loop)
}

fn pooled_cache(client: &Client, rows: usize) -> Result<()> {
    const SLOTS: usize = 16;
    let state = (KvCache::empty::<f32>(3, 512, 64)?, Typespec::scalar::<i32>());
    let step = |x: Expr, (cache, position): (KvCache<Expr>, Expr), weights: [Expr; 2]| {
        let heads = x.matmul(weights[0]).reshape([1, 15, 64]);
        let [keys, values] = heads.slice(1, 9..).split(1);
        let (y, cache) = cache.attend(heads.slice(1, ..9), keys, values, position);
        (y.reshape([1, 576]).matmul(weights[1]), (cache, position + 1))
    };
    let weights = [f32s([576, 960]), f32s([576, 576])];
    let the_loop = compiled(client, |client| {
        pool_loop(&client.step(step, f32s([1, 576]), &state, &weights)?, SLOTS, rows, &[])
    })?;
    check_copies_nothing(&the_loop, rows as f64 / SLOTS as f64)?;
    check_is_one_quick_graph(&the_loop)
}

fn on_replicas(client: &Client) -> Result<()> {
    let step = |(x, state, weights): (Expr, _, _)| write_row(x.all_reduce_sum(), state, weights);
    let the_loop = compiled(client, |client| {
        client
            .jit(step)
            .replicas(2)
            .step_each(f32s([1, 256]), table(), f32s([256, 256]))?
            .executable(Hooks::new())
    })?;
    check_copies_nothing(&the_loop, 1.0)?;
    the_loop.check_waits(ASKING)
}

fn on_a_mesh(client: &Client) -> Result<()> {
    let step = |(x, (table, position), weights): (Expr, (Expr, Expr), Expr)| {
        let by_columns = |matrix: Expr| matrix.shard(["", "model"]);
        let (row, (table, position)) =
            write_row(x, (by_columns(table), position), by_columns(weights));
        (row, (by_columns(table), position))
    };
    let hooks = Hooks::new().with_hook("row", |_: TensorView| ());
    let the_loop = compiled(client, |client| {
        client
            .jit(step)
            .mesh([("model", 2)])
            .step(f32s([1, 256]), table(), f32s([256, 256]))?
            .executable(hooks)
    })?;
    check_copies_nothing(&the_loop, 1.0)?;
    the_loop.check_waits(ASKING)
}

fn exported_on_a_mesh(client: &Client) -> Result<()> {
    let step = Program::from_text(
        r#"module attributes {mhlo.num_partitions = 2 : i32} {
          func.func @main(%x: tensor<4x6xf32>, %sum: tensor<4x6xf32> {mhlo.sharding = "{devices=[2,1]<=[2]}"})
              -> (tensor<4x6xf32>, tensor<4x6xf32>) {
            %next = stablehlo.add %x, %sum : tensor<4x6xf32>
            return %next, %next : tensor<4x6xf32>, tensor<4x6xf32>
          }
        }"#,
    )?;
    compiled(client, |client| Step::compile(client, &step, 1, 1)?.executable(Hooks::new()))?
        .check_waits(ASKING)
}
