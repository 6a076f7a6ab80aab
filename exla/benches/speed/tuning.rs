//! A step of LoRA beside PEFT's, a decode step's profile, and a pool of an exported step.

use anyhow::{Context, Result, ensure};
use exla::optim::{AdamState, AdamW};
use exla::prelude::*;
use exla::{PoolOptions, Profiler, Tracer};
use exla_models::families::Llama;
use exla_models::{Adapter, Cache, Checkpoint, Decoder, LoadOptions, Lora, Sampling, TextModel};

use crate::harness::{Bench, take_turns, time};
use crate::language::ids;
use crate::vision::start_torch;

const ROUNDS: usize = 7;
const TEXTS: usize = 4;
const LENGTH: usize = 64;

type State = (Adapter<Expr>, AdamState<Adapter<Expr>, Expr>);

fn smollm2(bench: &Bench) -> Option<String> {
    bench.options.llama.as_ref().map(|folder| folder.display().to_string())
}

/// Rank 8 on the queries and the values, which is PEFT's default.
pub fn lora(bench: &mut Bench) -> Result<()> {
    let (Some(folder), Some(mut torch)) = (smollm2(bench), start_torch(bench)?) else {
        return Ok(());
    };
    let first_loss: f32 = torch.ask(&format!("prepare lora {folder}"))?.parse()?;
    let checkpoint = Checkpoint::open(&folder, &LoadOptions::new())?;
    let (model, adapter) =
        Lora::new(8).targets(["q_proj", "v_proj"]).load::<Llama<Expr>>(checkpoint)?;
    let learn = |tokens: Expr, (adapter, optimizer): State, model: Llama<Expr>| {
        let (loss, gradients) = value_and_grad(&adapter, |it| loss(&it.applied_to(&model), tokens));
        (loss, AdamW::new().update(1e-3, &adapter, &gradients, &optimizer))
    };
    let tokens =
        Tensor::from(Vec::from_iter((0..(TEXTS * LENGTH) as i32).map(|it| it * 7919 % 40_000)));
    let state = (adapter.clone(), AdamW::init(&adapter)?);
    let mut training = bench.client.step(learn, &tokens, &state, &model)?.open(state, model)?;
    let mut step = || -> Result<f32> {
        training.send(&tokens)?;
        Ok(training.recv()?.scalar()?)
    };
    let ours = step()?;
    ensure!((ours - first_loss).abs() < 1e-3, "the first loss is {ours}, and PEFT's {first_loss}");
    let samples = take_turns(ROUNDS, 2, |turn| match turn {
        0 => Ok(vec![("exla", time(1, || step().map(drop))?)]),
        _ => Ok(vec![("torch", torch.ask("time lora channels_first 1")?.parse()?)]),
    })?;
    ensure!(step()? < ours, "the loss has not fallen");
    bench.record_samples("llama_lora", samples).at_most(0.8, "torch");
    Ok(())
}

fn loss(model: &Llama<Expr>, tokens: Expr) -> Expr {
    let positions = arange(TEXTS * LENGTH) % LENGTH;
    let logits =
        model.logits(model.hidden(tokens, positions, &mut Cache::in_rows(positions, TEXTS)));
    let next = concatenate([tokens.slice(0, 1..), tokens.slice(0, ..1)], 0);
    let chosen = logits.log_softmax(1).take_along(1, next.expand_dims(1)).squeeze(1);
    -positions.less(LENGTH - 1).select(chosen, 0).sum(..) / (TEXTS * (LENGTH - 1))
}

pub fn decode_profile(bench: &mut Bench) -> Result<()> {
    const TOKENS: usize = 32;
    let Some(folder) = smollm2(bench).filter(|_| bench.is_cpu()) else { return Ok(()) };
    let profiler = Profiler::new();
    let load = |client: &Client| TextModel::load(client, &folder, &LoadOptions::new());
    let models = [load(&bench.client)?, load(&bench.client.with_profiler(&profiler))?];
    let samples = take_turns(ROUNDS, 2, |turn| {
        let answer = || {
            ids(&mut models[turn].engine().submit(vec![1], Sampling::new().max_tokens(TOKENS))?)
        };
        let each = time(1, || answer().map(drop))? / TOKENS as f64;
        let total = profiler.take().total().as_secs_f64() * 1e6 / TOKENS as f64;
        Ok(vec![[("plain", each), ("exla", total)][turn]])
    })?;
    bench.record_samples("llama_profile", samples).at_most(1.2, "plain");
    Ok(())
}

/// A GRU of 256 numbers, as text. Without a pool, each sequence has a loop of its own.
pub fn exported_pool(bench: &mut Bench) -> Result<()> {
    const SEQUENCES: usize = 64;
    const WIDTH: usize = 256;
    let gru = |[x, h, of_x, of_h]: [Expr; 4]| {
        let ([xr, xz, xn], [hr, hz, hn]) = (x.matmul(of_x).split(0), h.matmul(of_h).split(0));
        let keep = (xz + hz).sigmoid();
        let h = (1 - keep) * (xn + (xr + hr).sigmoid() * hn).tanh() + keep * h;
        (h, h)
    };
    let wave = |dims: &[usize]| {
        let numbers = (0..dims.iter().product()).map(|it: usize| (it as f32).sin() / 16.0);
        Tensor::new(dims, &Vec::from_iter(numbers))
    };
    let (x, weights) = (wave(&[WIDTH])?, wave(&[WIDTH, 3 * WIDTH])?);
    let text = Tracer::new()
        .platform(exla::Platform::Other)
        .trace(gru, [&x, &x, &weights, &weights])?
        .to_string();
    let step = Step::compile(&bench.client, &Program::from_text(&text)?, 1, 1)?;
    let weights = bench.client.upload([&weights, &weights])?;
    let pool = step.pool(&weights, PoolOptions::new().slots(SEQUENCES))?;
    let mut streams = [Vec::new(), Vec::new()];
    for _ in 0..SEQUENCES {
        streams[0].push(pool.open(&x)?);
        streams[1].push(step.open(&x, &weights)?);
    }

    let mut last = [None, None];
    let samples = take_turns(ROUNDS, 2, |turn| {
        let round = || {
            streams[turn].iter_mut().try_for_each(|stream| stream.send(&x))?;
            for stream in &mut streams[turn] {
                last[turn] = stream.recv()?.pop();
            }
            Ok(())
        };
        Ok(vec![(["exla", "turns"][turn], time(50, round)?)])
    })?;
    let [pooled, lone] = last
        .map(|output| Ok::<_, anyhow::Error>(output.context("no output came")?.to_vec::<f32>()?));
    ensure!(
        pooled?.iter().zip(lone?).all(|(a, b)| (a - b).abs() < 1e-4),
        "the pool gives other outputs"
    );
    bench.record_samples("pool_exported", samples).faster(5.0, "turns");
    Ok(())
}
