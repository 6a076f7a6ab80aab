//! The examples' models. The language models have the widths of SmolLM2-135M and of GPT-2, and two
//! layers, since further ones compile to the same.

#[allow(dead_code, reason = "no text is sampled here")]
#[path = "../../../exla/examples/train/model.rs"]
mod trained;

use anyhow::Result;
use exla::Donate;
use exla::nn::WeightFormat;
use exla::optim::Adam;
use exla::prelude::*;

use super::loops::{check_copies_nothing, check_is_one_quick_graph, pool_loop};
use super::{Check, compiled};
use crate::models::conversation::{self, Decoder, Sampler, Sizes, State};
use crate::shapes::{DISTILGPT2, SMOLLM2, gpt2, llama};

const LAYERS: usize = 2;
const CAPACITY: usize = 512;
const SLOTS: usize = 16;

pub fn all() -> Vec<Check> {
    let mut checks = vec![Check::new("train, on two devices", train)];
    for format in [WeightFormat::F32, WeightFormat::Bf16, WeightFormat::Int8] {
        checks.extend(of_model(
            &format!("Llama in {format}"),
            move || llama(format, LAYERS),
            SMOLLM2,
        ));
        checks.extend(of_model(
            &format!("GPT-2 in {format}"),
            move || gpt2(format, LAYERS),
            DISTILGPT2,
        ));
    }
    checks.push(Check::new("Llama with sampling", |client| {
        let sampler = Sampler {
            key: random::key(0),
            temperature: 1f32.into(),
            top_p: Some(0.9f32.into()),
            top_k: Some(40),
        };
        let state = State::new(Sizes { layers: LAYERS, ..SMOLLM2 }, CAPACITY, Some(sampler))?;
        let step = |client: &Client| {
            client.step(conversation::step, (), &state, llama(WeightFormat::Bf16, LAYERS))
        };
        let the_loop = compiled(client, |client| step(client)?.executable(Hooks::new()))?;
        check_is_one_quick_graph(&the_loop)
    }));
    checks
}

fn of_model<W, M>(
    name: &str,
    weights: impl Fn() -> W + Copy + Sync + 'static,
    sizes: Sizes,
) -> Vec<Check>
where
    W: Arguments<With<Expr> = M> + Container<Typespec>,
    M: Decoder,
{
    let state = move || State::new(Sizes { layers: LAYERS, ..sizes }, CAPACITY, None);
    // Without a number of rows, the stream is alone.
    let decode = move |client: &Client, rows: Option<usize>| {
        let state = state()?;
        let the_loop = compiled(client, |client| {
            let step = client.step(conversation::step, (), &state, weights())?;
            rows.map_or_else(
                || step.executable(Hooks::new()),
                |rows| pool_loop(&step, SLOTS, rows, &[]),
            )
        })?;
        the_loop.check_no_widened(&weights().leaves())?;
        check_copies_nothing(&the_loop, rows.map_or(1.0, |rows| rows as f64 / SLOTS as f64))?;
        check_is_one_quick_graph(&the_loop)
    };
    let prompt = move |client: &Client| {
        let index = Typespec::scalar::<i32>();
        let input = [Typespec::of::<i32>([16]), index.clone(), index];
        let arguments = (input, Donate(state()?), weights());
        let prefill = compiled(client, |client| {
            conversation::prefill::<M>(client).lower(arguments)?.compile()
        })?;
        prefill.check_no_widened(&weights().leaves())?;
        check_copies_nothing(&prefill, 1.0)
    };
    vec![
        Check::new(format!("{name}, alone"), move |client| decode(client, None)),
        Check::new(format!("{name}, in a full pool"), move |client| decode(client, Some(SLOTS))),
        Check::new(format!("{name}, in a pool that is a quarter full"), move |client| {
            decode(client, Some(SLOTS / 4))
        }),
        Check::new(format!("{name}, reading a prompt"), prompt),
    ]
}

fn train(client: &Client) -> Result<()> {
    let model = Client::cpu()?.jit(trained::Model::random).call(random::key(0))?.to_host()?;
    let state = (Adam::init(&model)?, model);
    let text = Typespec::of::<u8>([8, trained::CONTEXT + 1]);
    let step = |(text, (optimizer, model), ()): (Expr, (_, trained::Model<Expr>), ())| {
        let (loss, gradients) = value_and_grad(&model, |model| model.loss(text));
        let gradients = gradients.map_leaves(Expr::all_reduce_mean);
        let (model, optimizer) = Adam::default().update(1e-3, &model, &gradients, &optimizer);
        (loss.hook("loss"), (optimizer, model))
    };
    let hooks = Hooks::new().with_hook("loss", |_: TensorView| ());
    compiled(client, |client| {
        client.jit(step).replicas(2).step_each(text, &state, ())?.executable(hooks)
    })
    .map(drop)
}
