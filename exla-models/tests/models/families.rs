//! One model's code serves the engine and training.

use exla::Platform;
use exla::nn::WeightFormat;
use exla::optim::Adam;
use exla::prelude::*;
use exla_models::engine::Weights;
use exla_models::families::{Gemma, Gpt2, Llama};
use exla_models::{Cache, Checkpoint, Decoder, Engine, LoadOptions, Sampling, Sizes};
use serde_json::{Value, json};

use crate::{Outcome, all, assert_close, ids, logprobs, small_config, with_client};

const LENGTH: usize = 32;

fn text() -> Vec<u32> {
    Vec::from_iter((0..LENGTH as u32).map(|place| place * place % 47))
}

/// For each token of the text but the last. Another sequence lies before it, and must not be seen.
fn surprises(model: &impl Decoder) -> Expr {
    let tokens = constant([&[9; 5][..], &text()].concat()).convert::<i32>();
    let positions = concatenate([arange(5), arange(LENGTH)], 0);
    let hidden = model.hidden(tokens, positions, &mut Cache::none(positions));
    model.logits(hidden.slice(0, 5..4 + LENGTH)).cross_entropy(tokens.slice(0, 6..))
}

fn scored(client: &Client, weights: Weights) -> Outcome<Vec<f32>> {
    let engine = Engine::new(client, weights, &LoadOptions::new().step_tokens(16))?;
    Ok(logprobs(&all(engine.submit(text(), Sampling::new().max_tokens(0).score_prompt(true))?)?))
}

/// Says what type a model's rows have, by a check in the step.
#[derive(Container)]
struct Typed<T> {
    model: T,
    #[container(keep)]
    rows: ElementType,
}

impl<D: Decoder> Decoder for Typed<D> {
    fn load(_: &mut Checkpoint) -> exla_models::Result<(Self::With<Tensor>, Sizes)> {
        unreachable!("it wraps weights that have been read")
    }

    fn hidden(&self, tokens: Expr, positions: Expr, cache: &mut Cache) -> Expr {
        let hidden = self.model.hidden(tokens, positions, cache);
        check(constant(hidden.element() == self.rows), "the rows have another type");
        hidden
    }

    fn logits(&self, hidden: Expr) -> Expr {
        self.model.logits(hidden)
    }
}

/// Without a cache, a model computes in `f32` on any platform. The text is read in pieces of 16 tokens.
fn check_with_and_without_a_cache<D: Decoder>(client: &Client, config: &Value) -> Outcome
where
    D::With<Tensor>: Arguments<With<Expr> = D>,
{
    let narrow =
        if client.platform() == Platform::Cuda { ElementType::Bf16 } else { ElementType::F32 };
    for (format, rows, tolerance) in
        [(WeightFormat::F32, ElementType::F32, 1e-4), (WeightFormat::Bf16, narrow, 0.1)]
    {
        let options = LoadOptions::new().weights(format);
        let (model, sizes) = D::load(&mut Checkpoint::random(config.clone(), &options))?;
        let expected = client.jit(|model: D| -surprises(&model)).call(&model)?.to_host()?;
        let found = scored(client, Weights::new::<Typed<D>>(Typed { model, rows }, sizes))?;
        assert_close(&found, expected.as_slice()?, tolerance, &format!("{config} in {format}"));
    }
    Ok(())
}

#[test]
fn each_family_gives_through_pages_what_it_gives_without_a_cache() {
    with_client(|client| {
        let [mut qwen, mut gemma] = ["qwen3", "gemma3_text"].map(small_config);
        qwen["layer_types"] = json!(["sliding_attention", "full_attention"]);
        qwen["sliding_window"] = 7.into();
        gemma["sliding_window_pattern"] = 2.into();
        gemma["sliding_window"] = 18.into();
        let gpt2 =
            json!({"vocab_size": 50, "n_embd": 32, "n_layer": 1, "n_head": 2, "n_positions": 64});
        check_with_and_without_a_cache::<Llama<Expr>>(client, &qwen)?;
        check_with_and_without_a_cache::<Gemma<Expr>>(client, &gemma)?;
        check_with_and_without_a_cache::<Gpt2<Expr>>(client, &gpt2)
    });
}

#[test]
fn without_kernels_the_tables_grow_with_the_text() {
    with_client(|client| {
        let plain = Client::builder(client.plugin()).kernels(false).build()?;
        let mut config = small_config("llama");
        config["max_position_embeddings"] = 4096.into();
        let options = LoadOptions::new();
        let [found, expected] = [&plain, client].map(|client| {
            let weights =
                Weights::load::<Llama<Expr>>(&mut Checkpoint::random(config.clone(), &options))?;
            let prompt = text().repeat(8);
            ids(Engine::new(client, weights, &options)?
                .submit(prompt, Sampling::new().max_tokens(8))?)
        });
        assert_eq!(found?, expected?);
        Ok(())
    });
}

#[test]
fn single_tokens_give_what_a_prompt_gives() {
    with_client(|client| {
        let options = LoadOptions::new().weights(WeightFormat::Int4).step_tokens(32);
        let weights =
            Weights::load::<Llama<Expr>>(&mut Checkpoint::random(small_config("llama"), &options))?;
        let engine = Engine::new(client, weights, &options)?;
        let answer = all(engine.submit(vec![3], Sampling::new().max_tokens(20).logprobs(0))?)?;
        let whole = [3].into_iter().chain(answer.iter().map(|token| token.id)).collect();
        let scored = all(engine.submit(whole, Sampling::new().max_tokens(0).score_prompt(true))?)?;
        assert_close(&logprobs(&answer), &logprobs(&scored), 0.03, "the answer");
        Ok(())
    });
}

#[test]
fn smaller_weights_give_nearly_the_same() {
    with_client(|client| {
        let in_format = |format| {
            let mut checkpoint =
                Checkpoint::random(small_config("llama"), &LoadOptions::new().weights(format));
            scored(client, Weights::load::<Llama<Expr>>(&mut checkpoint)?)
        };
        let exact = in_format(WeightFormat::F32)?;
        for (format, tolerance) in
            [(WeightFormat::Bf16, 0.05), (WeightFormat::Int8, 0.08), (WeightFormat::Int4, 1.2)]
        {
            let found = in_format(format)?;
            assert_ne!(found, exact);
            assert_close(&found, &exact, tolerance, &format.to_string());
        }
        Ok(())
    });
}

#[test]
fn a_model_that_was_trained_recites_its_text_in_the_engine() {
    with_client(|client| {
        let mut config = small_config("llama");
        config["num_hidden_layers"] = 1.into();
        let (model, sizes) =
            Llama::<Expr>::load(&mut Checkpoint::random(config, &LoadOptions::new()))?;
        let learn = |(), (optimizer, model): (_, Llama<Expr>)| {
            let gradients = grad(&model, |model| surprises(&model).mean(..));
            let (model, optimizer) = Adam::default().update(1e-2, &model, &gradients, &optimizer);
            ((), (optimizer, model))
        };
        let mut training = client.stream(learn, (), (Adam::init(&model)?, model))?;
        for _ in 0..60 {
            training.send(())?;
            training.recv()?;
        }
        let weights = Weights::new::<Llama<Expr>>(training.done()?.1.to_host()?, sizes);
        let engine = Engine::new(client, weights, &LoadOptions::new())?;
        assert_eq!(
            ids(engine.submit(vec![0], Sampling::new().max_tokens(LENGTH - 1))?)?,
            text()[1..]
        );
        Ok(())
    });
}
