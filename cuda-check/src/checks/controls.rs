//! For each rule, a program that breaks it, so that none passes because it cannot fail.

use exla::nn::Linear;
use exla::prelude::*;

use super::loops::{ASKING, check_copies_nothing, check_is_one_quick_graph, journal};
use super::{Check, compiled, compiled_text, expect_failure, f32s};

pub fn all() -> Vec<Check> {
    vec![
        Check::new("control: a copied accumulator is found", |client| {
            // The old table is read after the new one is written.
            let step = |row: Expr, table: Expr, ()| {
                let next = optimization_barrier(table.dynamic_update_along(0, 3, row));
                (next.matmul(table.t()).sum(..), next)
            };
            let the_loop = compiled(client, |client| {
                client.step(step, f32s([1, 256]), f32s([100, 256]), ())?.executable(Hooks::new())
            })?;
            expect_failure(check_copies_nothing(&the_loop, 1.0), "copies f32[100,256]")
        }),
        Check::new("control: an accumulator that moves is found", |client| {
            let add =
                compiled(client, |client| client.jit(|x: Expr| x + 1).lower(f32s([9]))?.compile())?;
            expect_failure(add.check_no_copy(&[f32s([9])], &[], 1.0), "stay in place")
        }),
        Check::new("control: copied constants are found", |client| {
            let step = |x: Expr, (), weights: Expr| (weights.dynamic_update_along(0, 3, x), ());
            let the_loop = compiled(client, |client| {
                client.step(step, f32s([1, 256]), (), f32s([200, 256]))?.executable(Hooks::new())
            })?;
            expect_failure(check_copies_nothing(&the_loop, 1.0), "copies f32[200,256]")
        }),
        Check::new("control: widened weights are found", |client| {
            let weights = Typespec::of::<exla::bf16>([256, 256]);
            let layer = |(x, weights): (Expr, Expr)| {
                x.matmul(optimization_barrier(weights.convert::<f32>()))
            };
            let product = compiled(client, |client| {
                client.jit(layer).lower((f32s([4, 256]), &weights))?.compile()
            })?;
            expect_failure(product.check_no_widened(&[weights]), "widens bf16[256,256] to f32")
        }),
        Check::new("control: a column-major transfer is found", |client| {
            // exla gives layouts to a hook that has none, but not to this call.
            let text = r#"func.func @main(%x: tensor<3x5xf32>) {
              %turned = stablehlo.transpose %x, dims = [1, 0] : (tensor<3x5xf32>) -> tensor<5x3xf32>
              stablehlo.custom_call @exla_transfer(%turned) {api_version = 4 : i32, has_side_effect = true,
                backend_config = {flag = 1 : ui16}} : (tensor<5x3xf32>) -> ()
              return
            }"#;
            expect_failure(compiled_text(client, text), "not row-major")
        }),
        Check::new("control: a CPU kernel is found", |_| {
            let layer = |(x, weights): (Expr, Expr)| x.linear(&Linear::new(weights));
            let compile = |client: &Client| {
                client.jit(layer).lower((f32s([1, 64]), f32s([64, 64])))?.compile()
            };
            expect_failure(compiled(&Client::cpu()?, compile), "calls a CPU kernel")
        }),
        Check::new("control: a step that is no graph is found, with its wait", |client| {
            let without_graphs = client.with_xla_option("xla_gpu_graph_min_graph_size", 1000);
            let gated = journal(client)?.executable(Hooks::new())?;
            let the_loop = compiled(&without_graphs, |client| client.compile(gated.program()))?;
            expect_failure(check_is_one_quick_graph(&the_loop), "not one graph")?;
            expect_failure(
                the_loop.check_waits(ASKING),
                "makes Waits { between_send_and_receive: 1, after_receive: 1 }",
            )
        }),
    ]
}
