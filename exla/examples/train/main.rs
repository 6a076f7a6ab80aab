//! Trains a small transformer as one stream: batches go in, the parameters and the optimizer's
//! state stay on the device, and a background hook reports the loss.
//!
//! ```sh
//! cargo run --release --example train -- --text book.txt --checkpoint book.safetensors
//! ```

mod model;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use exla::files::{self, TensorFile};
use exla::optim::{Adam, AdamState};
use exla::prelude::*;
use indicatif::{ProgressBar, ProgressStyle};

use crate::model::{CONTEXT, Model};

const BATCH: usize = 16;
const RATE: f64 = 5e-3;
const WARM_UP_STEPS: f64 = 30.0;
const STEPS_PER_CHECKPOINT: usize = 500;

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

#[derive(Parser)]
struct Options {
    /// The text to learn from
    #[arg(long, value_name = "FILE")]
    text: PathBuf,
    /// The step to train up to, counting those in the checkpoint
    #[arg(long, default_value_t = 1000)]
    steps: usize,
    /// A .safetensors file to resume from if it exists, and to save to, also on Ctrl-C
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
}

#[derive(Container)]
struct Training<T> {
    model: Model<T>,
    optimizer: AdamState<Model<T>, T>,
}

fn main() -> ExitCode {
    run(&Options::parse()).map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn run(options: &Options) -> Result<()> {
    let text = std::fs::read(&options.text).with_context(|| options.text.display().to_string())?;
    ensure!(
        text.len() > CONTEXT,
        "{} has {} bytes, and needs more than {CONTEXT}",
        options.text.display(),
        text.len()
    );
    let client = Client::from_env()?;
    let model = client.jit(Model::random).call(random::key(0))?.to_host()?;
    let mut state = Training { optimizer: Adam::init(&model)?, model };
    if let Some(path) = options.checkpoint.as_ref().filter(|path| path.exists()) {
        state =
            TensorFile::open(path)?.load_like(&state.map_leaves(|tensor| tensor.spec().clone()))?;
    }
    let first = state.optimizer.steps.scalar::<i32>()? as usize;
    ensure!(first < options.steps, "training is at step {first} already; give more --steps");
    let save = |state: &Training<Tensor>| {
        options.checkpoint.as_ref().map_or(Ok(()), |path| files::save(path, state))
    };
    ctrlc::set_handler(|| INTERRUPTED.store(true, Relaxed))?;
    // If the checkpoint cannot be written, say so now and not after the work.
    save(&state)?;

    let bar = ProgressBar::new(options.steps as u64).with_position(first as u64);
    bar.set_style(ProgressStyle::with_template("{bar:40} {pos}/{len}  loss {msg}  {eta} left")?);
    let (record, losses) = mpsc::channel();
    let shown = bar.clone();
    let report = StreamOptions::new().with_background_hook("loss", move |loss: Tensor| {
        let loss = loss.scalar::<f32>()?;
        shown.set_message(format!("{loss:.3}"));
        shown.inc(1);
        Ok(record.send(loss)?)
    });
    let mut stream =
        client.step(train_step, batch(&text, 0)?, &state, ())?.open_with(state, (), report)?;
    for step in first..options.steps {
        stream.send(batch(&text, step)?)?;
        // One batch runs while the next is made.
        if stream.pending() > 1 {
            stream.recv()?;
        }
        if INTERRUPTED.load(Relaxed) {
            break;
        }
        if (step + 1) % STEPS_PER_CHECKPOINT == 0 {
            save(&stream.snapshot()?)?;
        }
    }
    let state = stream.snapshot()?;
    save(&state)?;
    bar.finish_and_clear();

    let first_loss = losses.recv()?;
    let mut out = std::io::stdout();
    writeln!(out, "loss {first_loss:.4} -> {:.4}", losses.try_iter().last().unwrap_or(first_loss))?;
    Ok(writeln!(out, "{}", sample(&client, &state.model, &text[..CONTEXT])?)?)
}

fn train_step(
    text: Expr,
    Training { model, optimizer }: Training<Expr>,
    (): (),
) -> ((), Training<Expr>) {
    let gradients = grad(&model, |model| model.loss(text).hook("loss"));
    let rate = RATE * ((optimizer.steps + 1).convert::<f32>() / WARM_UP_STEPS).minimum(1);
    let (model, optimizer) = Adam::default().update(rate, &model, &gradients, &optimizer);
    ((), Training { model, optimizer })
}

/// It depends on the step's number alone, so a resumed run sees what an unbroken one would.
fn batch(text: &[u8], step: usize) -> exla::Result<Tensor> {
    use rand::{Rng, SeedableRng};
    let mut random = rand::rngs::StdRng::seed_from_u64(step as u64);
    let rows =
        (0..BATCH).flat_map(|_| &text[random.random_range(0..text.len() - CONTEXT)..][..=CONTEXT]);
    Tensor::new([BATCH, CONTEXT + 1], &rows.copied().collect::<Vec<u8>>())
}

fn sample(client: &Client, model: &Model<Tensor>, start: &[u8]) -> Result<String> {
    let generate = client.jit(|(model, start, key): (Model<Expr>, Expr, Expr)| {
        let next = |window: Expr, round: Expr| {
            let logits = model.logits(window.expand_dims(0)).squeeze(0).take(0, -1);
            let character =
                random::categorical(random::fold_in(key, round), logits / 0.7).convert::<u8>();
            (concatenate([window.slice(0, 1..), character.expand_dims(0)], 0), character)
        };
        scan(start, arange(300), next).1
    });
    let characters = generate.call((model, Tensor::from(start), random::key(1)))?.to_host()?;
    Ok(String::from_utf8_lossy(characters.bytes())
        .replace(|c: char| c.is_control() && c != '\n', " "))
}
