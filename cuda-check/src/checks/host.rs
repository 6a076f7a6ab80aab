//! Hooks, host calls and lazy transfers. Their tensors are transposed, which tempts the compiler to
//! pass them in another order.

use anyhow::{Result, ensure};
use exla::Platform;
use exla::prelude::*;

use super::{Check, compiled, compiled_text, f32s};
use crate::compiled::Compiled;

pub fn all() -> Vec<Check> {
    vec![
        Check::new("hooks, host calls and lazy arguments of every type", every_type),
        Check::new("hooks in loops, branches, gradients and vmap", nested),
        Check::new("hooks on a mesh of two", on_a_mesh),
        Check::new("exported hooks without layouts", exported),
    ]
}

fn expect_transfers(compiled: &Compiled, count: usize) -> Result<()> {
    let found = compiled.hlo.instructions().filter(|it| it.calls("exla_")).count();
    ensure!(found == count, "there are {found} transfers, not {count}");
    Ok(())
}

/// A tracer keeps all the hooks.
fn traced<In: Container<Expr>, Out: Container<Expr>>(
    client: &Client,
    tracer: exla::Tracer,
    function: impl FnOnce(In) -> Out,
    arguments: impl Arguments<With<Expr> = In>,
) -> Result<Compiled> {
    let program = tracer.platform(Platform::Cuda).trace(function, arguments)?;
    compiled(client, |client| client.compile(&program))
}

fn every_type(client: &Client) -> Result<()> {
    let matrices: Vec<_> = ElementType::ALL.iter().map(|&it| Typespec::new(it, [3, 5])).collect();
    let visit = |x: Expr| host_call("ask", x.t().hook("show"), x.spec()).t();
    let function = |all: Vec<Expr>| Vec::from_iter(all.into_iter().map(visit));
    expect_transfers(
        &traced(client, exla::Tracer::new(), function, Lazy(&matrices))?,
        3 * matrices.len(),
    )
}

fn nested(client: &Client) -> Result<()> {
    let function = |x: Expr| {
        let looped = fori_loop(3, x, |_, x| x.t().hook("round"));
        let chosen = cond(x.sum(..).greater(0), || x.t().hook("branch"), || x);
        let slope = grad(&x, |x| x.hook_gradient("slope").t().matmul(x).sum(..));
        let pair = hook("both", [x, x.t()]);
        let mapped = exla::vmap(x, |row| row.hook_with("row", |_: TensorView| ()));
        [looped, chosen, slope, pair[1], mapped, x.sin().slice(0, ..2).hook("part")]
    };
    expect_transfers(&traced(client, exla::Tracer::new(), function, f32s([4, 4]))?, 6)
}

fn on_a_mesh(client: &Client) -> Result<()> {
    let function = |x: Expr| {
        let x = x.shard(["data", ""]).t().hook("whole").hook_shards("own", ["", "data"]);
        shard_map(x.shard(["", "data"]), |own| {
            among(["data"], || own.t().hook("inside").all_reduce_sum())
        })
    };
    expect_transfers(
        &traced(client, exla::Tracer::new().mesh([("data", 2)]), function, f32s([4, 6]))?,
        3,
    )
}

fn exported(client: &Client) -> Result<()> {
    let text = r#"func.func @main(%x: tensor<3x5xf32>) -> tensor<3x5xf32> {
      %turned = stablehlo.transpose %x, dims = [1, 0] : (tensor<3x5xf32>) -> tensor<5x3xf32>
      %y = stablehlo.custom_call @exla_hook(%turned) {has_side_effect = true, mhlo.backend_config = {name = "ask"}}
        : (tensor<5x3xf32>) -> tensor<5x3xf32>
      "stablehlo.custom_call"(%turned) <{api_version = 4 : i32, backend_config = {name = "show"},
        call_target_name = "exla_hook", has_side_effect = true}> : (tensor<5x3xf32>) -> ()
      %back = stablehlo.transpose %y, dims = [1, 0] : (tensor<5x3xf32>) -> tensor<3x5xf32>
      return %back : tensor<3x5xf32>
    }"#;
    expect_transfers(&compiled_text(client, text)?, 2)
}
