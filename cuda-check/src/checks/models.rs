//! The engine's steps. The models have the widths of SmolLM2-135M and of GPT-2, and two
//! layers, since further ones compile to the same.

use anyhow::{Result, ensure};
use exla::nn::{Linear, PAGE_TOKENS, PageTables, PagedCache, Sampler, WeightFormat};
use exla::optim::Adam;
use exla::prelude::*;
use exla_models::engine::{Packet, StepInput, step};
use exla_models::families::{Gemma, Gpt2, Llama};
use exla_models::{Cache, Checkpoint, Decoder, LoadOptions, Sizes};
use serde_json::{Value, json};

use super::{Check, compiled, expect_failure};
use crate::compiled::Compiled;

/// Nothing that is checked depends on it, and random weights take time.
const VOCABULARY: usize = 2048;

/// Up to here, a step takes our linear kernel.
const FEW_TOKENS: usize = 16;

/// One size of step, with the most launches that a layer may have: all, and those of our own kernels.
#[derive(Clone, Copy)]
struct Case {
    format: WeightFormat,
    tokens: usize,
    launches: usize,
    own_launches: usize,
}

pub fn all() -> Vec<Check> {
    use WeightFormat::{Bf16, F32, Int4};
    let gpt2 = json!({"vocab_size": VOCABULARY, "n_positions": 256});
    let case = |format, tokens, [launches, own_launches]: [usize; 2]| Case {
        format,
        tokens,
        launches,
        own_launches,
    };
    vec![
        Check::new("a Llama trains on two devices", train),
        of_step::<Llama<Expr>>(config("llama"), case(Bf16, 1, [14, 7])),
        of_step::<Llama<Expr>>(config("llama"), case(Bf16, 64, [15, 3])),
        of_step::<Llama<Expr>>(config("llama"), case(Int4, 64, [25, 10])),
        of_step::<Llama<Expr>>(config("qwen3"), case(Int4, 16, [17, 7])),
        of_step::<Gemma<Expr>>(config("gemma3_text"), case(Bf16, 16, [19, 7])),
        of_step::<Gpt2<Expr>>(gpt2.clone(), case(Bf16, 1, [15, 7])),
        of_step::<Gpt2<Expr>>(gpt2, case(F32, 1, [17, 3])),
        Check::new("control: a product in f32 is found, and a call that is no graph", |client| {
            let product = |(x, weights): (Expr, Expr)| x.linear(&Linear::new(weights));
            let arguments =
                (Typespec::of::<f32>([64, 256]), Typespec::of::<exla::bf16>([256, 256]));
            let without_graphs = client.with_xla_option("xla_gpu_graph_min_graph_size", 1000);
            let made = compiled(&without_graphs, |client| {
                client.jit(product).lower(arguments)?.compile()
            })?;
            expect_failure(made.check_no_f32_product(), "multiplies in f32")?;
            expect_failure(made.check_call_is_one_graph(), "not one graph")
        }),
    ]
}

fn config(model_type: &str) -> Value {
    json!({
        "model_type": model_type,
        "vocab_size": VOCABULARY,
        "hidden_size": 576,
        "intermediate_size": 1536,
        "num_hidden_layers": 2,
        "num_attention_heads": 9,
        "num_key_value_heads": 3,
        "head_dim": 64,
    })
}

fn of_step<D: Decoder>(config: Value, case: Case) -> Check
where
    D::With<Tensor>: Arguments<With<Expr> = D>,
{
    let family = config["model_type"].as_str().unwrap_or("gpt2").to_owned();
    let name = format!("a step of {family} in {}, on {} tokens", case.format, case.tokens);
    Check::new(name, move |client| {
        let the_step = compiled_step::<D>(client, config.clone(), 2, case)?;
        check_launches(&the_step, case)?;
        let too_few = Case { launches: case.own_launches, ..case };
        expect_failure(check_launches(&the_step, too_few), "a layer has")?;
        if case.tokens <= FEW_TOKENS || case.format != WeightFormat::Int4 {
            return Ok(());
        }
        // Each layer's weights are widened into the same memory.
        let one_layer = compiled_step::<D>(client, config.clone(), 1, case)?;
        let less = one_layer.executable.memory_plan()?.scratch_bytes;
        let more = the_step.executable.memory_plan()?.scratch_bytes;
        ensure!(
            more < less + (1 << 20),
            "a second layer takes the scratch memory from {less} to {more} bytes"
        );
        Ok(())
    })
}

fn check_launches(the_step: &Compiled, case: Case) -> Result<()> {
    // The embedding and the head may have one each.
    let own = the_step.own_launches();
    let in_layers = 2 * case.own_launches;
    ensure!((in_layers..=in_layers + 2).contains(&own), "{own} launches are ours");
    let launches = the_step.launches_in_layer(case.own_launches).unwrap_or(usize::MAX);
    ensure!(launches <= case.launches, "a layer has {launches} launches");
    Ok(())
}

/// It has passed all rules that need no second step to compare with.
fn compiled_step<D: Decoder>(
    client: &Client,
    mut config: Value,
    layers: usize,
    case: Case,
) -> Result<Compiled>
where
    D::With<Tensor>: Arguments<With<Expr> = D>,
{
    config["num_hidden_layers"] = layers.into();
    config["n_layer"] = layers.into();
    let options = LoadOptions::new().weights(case.format);
    let (weights, sizes) = D::load(&mut Checkpoint::random(config, &options))?;
    let Sizes { key_heads, head_width, .. } = sizes;
    let is_exact = case.format == WeightFormat::F32;
    let element = if is_exact { ElementType::F32 } else { ElementType::Bf16 };
    let pages = Typespec::new(element, [1000, layers, key_heads, 2, PAGE_TOKENS * head_width]);

    let packet = Packet::new(&input(case.tokens)?, client.platform())?;
    ensure!(Container::<Tensor>::leaves(&packet).len() == 1, "the input takes several uploads");
    let arguments = (packet, Donate(PagedCache::new(pages.clone())), &weights);
    let traced = |(packet, pages, model): (Packet<Expr>, _, D)| step(&model, packet.open(), pages);
    let the_step = compiled(client, |client| client.jit(traced).lower(arguments)?.compile())?;

    let leaves = Container::<Tensor>::leaves(&weights);
    let specs = Vec::from_iter(leaves.iter().map(|leaf| leaf.spec().clone()));
    the_step.check_call_is_one_graph()?;
    the_step.check_no_copy(&[pages], &specs, 1.0)?;
    if case.tokens <= FEW_TOKENS || case.format == WeightFormat::Bf16 {
        the_step.check_no_widened(&specs)?;
    }
    if !is_exact {
        the_step.check_no_f32_product()?;
    }
    Ok(the_step)
}

/// A step of many tokens has penalties and log-probabilities too.
fn input(tokens: usize) -> Result<StepInput<Tensor>> {
    let rows = tokens.min(16);
    let for_tokens = Tensor::from(vec![0; tokens]);
    let integers = Tensor::from(vec![0; rows]);
    let [temperature, top_p, min_p, uniform] = [(); 4].map(|()| Tensor::from(vec![0f32; rows]));
    let adjustment = Tensor::new([rows, VOCABULARY], &vec![0f32; rows * VOCABULARY])?;
    Ok(StepInput {
        tokens: for_tokens.clone(),
        tables: PageTables {
            positions: for_tokens.clone(),
            sequences: for_tokens,
            pages: Tensor::new([rows, 512], &vec![0; rows * 512])?,
        },
        rows: integers.clone(),
        sampler: Sampler { temperature, top_k: integers.clone(), top_p, min_p, uniform },
        adjustments: (tokens > FEW_TOKENS).then(|| [adjustment.clone(), adjustment]),
        scored: (tokens > FEW_TOKENS).then_some(integers),
    })
}

fn train(client: &Client) -> Result<()> {
    let (model, _) =
        Llama::<Expr>::load(&mut Checkpoint::random(config("llama"), &LoadOptions::new()))?;
    let state = (Adam::init(&model)?, model);
    let step = |(text, (optimizer, model), ()): (Expr, (_, Llama<Expr>), ())| {
        let positions = arange(text.dim(0) - 1);
        let (loss, gradients) = value_and_grad(&model, |model| {
            let hidden =
                model.hidden(text.take(0, positions), positions, &mut Cache::none(positions));
            model.logits(hidden).cross_entropy(text.slice(0, 1..)).mean(..)
        });
        let gradients = gradients.map_leaves(Expr::all_reduce_mean);
        let (model, optimizer) = Adam::default().update(1e-3, &model, &gradients, &optimizer);
        (loss.hook("loss"), (optimizer, model))
    };
    let hooks = Hooks::new().with_hook("loss", |_: TensorView| ());
    let text = Typespec::of::<i32>([65]);
    compiled(client, |client| {
        client.jit(step).replicas(2).step_each(text, &state, ())?.executable(hooks)
    })
    .map(drop)
}
