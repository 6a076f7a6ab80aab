//! Trains a small transformer as one stream: batches go in, the parameters and the optimizer's
//! state stay on the device, and a background hook reports the loss.
//!
//! ```sh
//! cargo run --release --example train -- --text book.txt --checkpoint book.safetensors
//! ```
//!
//! `--devices N` splits each batch over N devices. Built with `--features mpi`, it also splits it
//! over the processes of `mpiexec`, of which the first prints and saves.

mod model;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use exla::files::{self, TensorFile};
use exla::optim::{Adam, AdamState};
use exla::prelude::*;
use exla::{DiskCache, Plugin, World};
use indicatif::{ProgressBar, ProgressStyle};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::model::{CONTEXT, Model};

const BATCH: usize = 16;
const RATE: f64 = 5e-3;
const WARM_UP_STEPS: f64 = 30.0;
const STEPS_PER_CHECKPOINT: usize = 500;

#[derive(Parser)]
struct Options {
    /// The text to learn from
    #[arg(long, value_name = "FILE")]
    text: PathBuf,
    /// The step to train up to, counting those in the checkpoint
    #[arg(long, default_value_t = 1000)]
    steps: usize,
    /// A .safetensors file to resume from if it exists, and to save to, also on Ctrl-C or SIGTERM
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// How many devices of each process share a batch
    #[arg(long, value_name = "N", default_value_t = 1)]
    devices: usize,
}

#[derive(Container)]
struct Training<T> {
    model: Model<T>,
    optimizer: AdamState<Model<T>, T>,
}

fn main() -> ExitCode {
    let options = Options::parse();
    // The error is printed while the world lives: once one process has exited, the others are killed.
    let world = World::join();
    let outcome = match &world {
        Ok(world) => run(&options, world),
        Err(error) => Err(error.clone().into()),
    };
    if let Err(error) = &outcome {
        eprintln!("error: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn run(options: &Options, world: &World) -> Result<()> {
    let text = std::fs::read(&options.text).with_context(|| options.text.display().to_string())?;
    ensure!(
        text.len() > CONTEXT,
        "{} has {} bytes, and needs more than {CONTEXT}",
        options.text.display(),
        text.len()
    );
    let replicas = options.devices.saturating_mul(world.count());
    ensure!(
        BATCH.is_multiple_of(replicas),
        "a batch of {BATCH} cannot be split over {} devices in each of {} processes",
        options.devices,
        world.count()
    );
    let is_first = world.rank() == 0;
    let client = Client::builder(Plugin::from_env()?)
        .cpu_devices(options.devices)
        .processes(world)
        .disk_cache(DiskCache::from_env()?)
        .build()?;
    let model = client.jit(Model::random).call(random::key(0))?.to_host()?;
    let mut state = Training { optimizer: Adam::init(&model)?, model };
    if let Some(path) = options.checkpoint.as_ref().filter(|path| path.exists()) {
        state =
            TensorFile::open(path)?.load_like(&state.map_leaves(|tensor| tensor.spec().clone()))?;
    }
    let first = state.optimizer.steps.scalar::<i32>()? as usize;
    ensure!(first < options.steps, "training is at step {first} already; give more --steps");
    check_same_start(&client, &state.optimizer.steps)?;
    let checkpoint = options.checkpoint.as_ref().filter(|_| is_first);
    let save =
        |state: &Training<Tensor>| checkpoint.map_or(Ok(()), |path| files::save(path, state));
    // Open MPI, Slurm and Kubernetes send the second one.
    let interrupted = Arc::<AtomicBool>::default();
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, interrupted.clone())?;
    }
    // If the checkpoint cannot be written, say so now and not after the work.
    save(&state)?;

    let bar = if is_first { ProgressBar::new(options.steps as u64) } else { ProgressBar::hidden() };
    bar.set_position(first as u64);
    bar.set_style(ProgressStyle::with_template("{bar:40} {pos}/{len}  loss {msg}  {eta} left")?);
    let (record, losses) = mpsc::channel();
    let shown = bar.clone();
    let report = move |loss: Tensor, call: HookCall| {
        let loss = loss.scalar::<f32>()?;
        if call.replica == 0 {
            shown.set_message(format!("{loss:.3}"));
            shown.inc(1);
            record.send(loss)?;
        }
        Ok(())
    };

    let own_replicas = world.rank() * options.devices..(world.rank() + 1) * options.devices;
    let inputs = |step: usize| -> exla::Result<Vec<_>> {
        let input =
            |replica| Ok((batch(&text, step, replica, replicas)?, interrupted.load(Relaxed)));
        own_replicas.clone().map(input).collect()
    };
    let step =
        client.jit(train_step).replicas(options.devices).step_each(&inputs(0)?[0], &state, ())?;
    let mut stream = step
        .with_options(StreamOptions::new().with_background_hook("loss", report))
        .open(state, ())?;
    for step in first..options.steps {
        stream.send(inputs(step)?)?;
        // One batch runs while the next is made.
        if stream.pending() > 1 && stream.recv()?[0].scalar::<bool>()? {
            break;
        }
        if (step + 1) % STEPS_PER_CHECKPOINT == 0 {
            save(&stream.snapshot()?)?;
        }
    }
    let state = stream.snapshot()?;
    save(&state)?;
    bar.finish_and_clear();
    if !is_first {
        return Ok(());
    }

    let first_loss = losses.recv()?;
    let mut out = std::io::stdout();
    writeln!(out, "loss {first_loss:.4} -> {:.4}", losses.try_iter().last().unwrap_or(first_loss))?;
    Ok(writeln!(out, "{}", sample(&client, &state.model, &text[..CONTEXT])?)?)
}

fn check_same_start(client: &Client, steps: &Tensor) -> Result<()> {
    let agree = client.jit(|steps: Expr| steps.all_reduce_min().equal(steps.all_reduce_max()));
    ensure!(
        agree.call(steps)?.to_host()?.scalar::<bool>()?,
        "the processes are at different steps; all must be able to read the checkpoint"
    );
    Ok(())
}

/// One replica's step. Its output says whether any process was interrupted, so that all stop together.
fn train_step(
    ((text, interrupted), Training { model, optimizer }, ()): ((Expr, Expr), Training<Expr>, ()),
) -> (Expr, Training<Expr>) {
    let (loss, gradients) = value_and_grad(&model, |model| model.loss(text));
    let _ = loss.all_reduce_mean().hook("loss");
    let gradients = gradients.map_leaves(Expr::all_reduce_mean);
    let rate = RATE * ((optimizer.steps + 1).convert::<f32>() / WARM_UP_STEPS).minimum(1);
    let (model, optimizer) = Adam::default().update(rate, &model, &gradients, &optimizer);
    let stops = interrupted.convert::<f32>().all_reduce_sum().greater(0);
    (stops, Training { model, optimizer })
}

/// One replica's rows of a batch. That depends on the step's number alone, so a resumed run sees
/// what an unbroken one would, on any number of replicas.
fn batch(text: &[u8], step: usize, replica: usize, replicas: usize) -> exla::Result<Tensor> {
    use rand::{Rng, SeedableRng};
    let mut random = rand::rngs::StdRng::seed_from_u64(step as u64);
    let starts: Vec<_> = (0..BATCH).map(|_| random.random_range(0..text.len() - CONTEXT)).collect();
    let count = BATCH / replicas;
    let rows =
        starts[replica * count..][..count].iter().flat_map(|&start| &text[start..][..=CONTEXT]);
    Tensor::new([count, CONTEXT + 1], &rows.copied().collect::<Vec<u8>>())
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
