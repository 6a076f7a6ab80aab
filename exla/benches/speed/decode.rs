//! The rows about distilgpt2, as the `generate` example runs it.

use std::path::Path;
use std::ptr::null_mut;

use anyhow::{Context, Result, ensure};
use exla::DiskCache;
use exla::prelude::*;
use rand::{Rng, SeedableRng};

use crate::gpt2::{Affine, Attention, Block, Cache, Config, Embedding, Gpt2, Mlp};
use crate::harness::{Bench, again, quantile, time};

const CONFIG: Config = Config { n_head: 12, layer_norm_epsilon: 1e-5 };
const PROGRAM: &str = "loop.mlir";
const CACHED: usize = 256;
const TOKENS_PER_BATCH: usize = 8;
const FIRST_TOKEN: i32 = 464;

fn greedy(token: Expr, cache: Cache<Expr>, model: Gpt2<Expr>) -> (Expr, Cache<Expr>) {
    let (logits, cache) = model.decode(&CONFIG, token, cache);
    (logits.argmax(0), cache)
}

fn open(client: &Client, model: &Gpt2<Tensor>) -> Result<Stream<Tensor, Cache<Buffer>>> {
    let cache = model.empty_cache(&CONFIG, CACHED)?;
    Ok(client.step(greedy, FIRST_TOKEN, &cache, model)?.open(cache, model)?)
}

pub fn decode(bench: &mut Bench) -> Result<()> {
    let model = weights(bench)?;
    let (mut stream, mut ours) = (open(&bench.client, &model)?, vec![FIRST_TOKEN]);
    let mut exla = || {
        time(TOKENS_PER_BATCH, || {
            stream.send(ours[ours.len() - 1])?;
            ours.push(stream.recv()?.scalar()?);
            Ok(())
        })
    };

    // The same step, called once per token with its cache donated.
    let (api, cache) = (bench.bare, model.empty_cache(&CONFIG, CACHED)?);
    let step = bench.client.jit(|(token, cache, model)| greedy(token, cache, model));
    let executable =
        api.compile(&step.lower((FIRST_TOKEN, Donate(&cache), &model))?.to_string())?;
    let leaves: Vec<Tensor> = [vec![FIRST_TOKEN.into()], cache.leaves(), model.leaves()].concat();
    let mut arguments = leaves.iter().map(|leaf| api.upload(leaf)).collect::<Result<Vec<_>>>()?;
    let (mut results, mut theirs) =
        (vec![null_mut(); 1 + Container::<Tensor>::leaves(&cache).len()], vec![FIRST_TOKEN]);
    let mut bare = || {
        time(TOKENS_PER_BATCH, || {
            api.run(executable, &arguments, &mut results)?;
            theirs.push(api.read(results[0])?);
            arguments[..results.len()].swap_with_slice(&mut results);
            api.destroy(&results)
        })
    };

    if bench.has_jax() {
        let file = tempfile::Builder::new().suffix(".npz").tempfile()?;
        exla::files::save(file.path(), &model)?;
        bench.ask_jax(&format!("load_weights {}", file.path().display()))?;
    }
    let row = bench.race(
        "decode",
        &mut [("exla", &mut exla), ("bare", &mut bare)],
        &[("jax", "decode")],
    )?;
    if bench.is_cpu() {
        row.at_most(1.05, "bare").at_most(1.05, "jax")
    } else {
        row.faster(5.0, "jax")
    };
    // Later on, rounding may tip a near tie and send the texts apart.
    let start = &ours[..TOKENS_PER_BATCH];
    ensure!(theirs.starts_with(start), "exla made {start:?}, and the bare loop {theirs:?}");
    if let Some(tokens) = bench.ask_jax("tokens")? {
        ensure!(
            serde_json::from_str::<Vec<i32>>(&tokens)?.starts_with(start),
            "exla made {start:?}, and JAX {tokens}"
        );
    }
    api.destroy(&arguments)
}

/// From StableHLO to a loaded executable in a new process, with an empty disk cache and a warm one.
pub fn warm_start(bench: &mut Bench) -> Result<()> {
    let model = weights(bench)?;
    let step =
        bench.client.step(greedy, FIRST_TOKEN, model.empty_cache(&CONFIG, CACHED)?, &model)?;
    let executable = step.executable(Hooks::new())?;
    let (mut cold, mut warm) = (Vec::new(), Vec::new());
    for _ in 0..7 {
        let folder = tempfile::tempdir()?;
        std::fs::write(folder.path().join(PROGRAM), executable.program().code())?;
        for (times, expected) in [(&mut cold, 1), (&mut warm, 0)] {
            let output = again(bench, "--start-in")?.arg(folder.path()).output()?;
            let (compiles, microseconds): (usize, f64) = serde_json::from_slice(&output.stdout)?;
            ensure!(compiles == expected, "{compiles} compiles");
            times.push(microseconds);
        }
    }
    let medians = [("exla", quantile(&mut warm, 0.5)), ("cold", quantile(&mut cold, 0.5))];
    bench.record("warm_start", medians).faster(10.0, "cold");
    Ok(())
}

/// The new process of [`warm_start`]. It prints its compiles and its time.
pub fn start_in(folder: &Path) -> Result<()> {
    let client =
        Client::builder(Client::from_env()?.plugin()).disk_cache(DiskCache::new(folder)).build()?;
    let microseconds = time(1, || Ok(client.load_file(folder.join(PROGRAM)).map(drop)?))?;
    println!("[{}, {microseconds}]", client.compile_stats().compiles);
    Ok(())
}

/// The peak of a process that only streams, in MB, without its mapped files.
pub fn memory(bench: &mut Bench) -> Result<()> {
    if bench.options.rows != ["memory"] || bench.has_jax() {
        ensure!(again(bench, "memory")?.status()?.success());
        return Ok(());
    }
    let model = weights(bench)?;
    let mut stream = open(&bench.client, &model)?;
    time(50, || {
        Ok(stream
            .send(FIRST_TOKEN)
            .map_err(exla::Error::from)
            .and_then(|()| stream.recv().map(drop))?)
    })?;
    let status = std::fs::read_to_string("/proc/self/status")?;
    let megabytes = |name: &str| -> Result<f64> {
        let line =
            status.lines().find_map(|line| line.strip_prefix(name)).context("no such figure")?;
        Ok(line.trim_end_matches("kB").trim().parse::<f64>()? * 1024e-6)
    };
    let weights =
        model.leaves().iter().map(|leaf: &Tensor| leaf.bytes().len() as f64 * 1e-6).sum::<f64>();
    let figures = [
        ("exla", megabytes("VmHWM:")? - megabytes("RssFile:")?),
        ("weights", weights),
        ("allowance", 1.25 * weights + 300.0),
    ];
    bench.record("memory_mb", figures).at_most(1.0, "allowance");
    Ok(())
}

fn weights(bench: &Bench) -> Result<Gpt2<Tensor>> {
    const WIDTH: usize = 768;
    if let Some(path) = &bench.options.weights {
        let model = Gpt2::load(path)?;
        ensure!(model.context() >= CACHED, "the model's context is too short");
        return Ok(model);
    }
    let matrix = |rows, columns| Typespec::of::<f32>([rows, columns]);
    let dense = |from, to| Affine { weight: matrix(from, to), bias: Typespec::of::<f32>([to]) };
    let norm =
        || Affine { weight: Typespec::of::<f32>([WIDTH]), bias: Typespec::of::<f32>([WIDTH]) };
    let block = |_| Block {
        ln_1: norm(),
        attn: Attention { c_attn: dense(WIDTH, 3 * WIDTH), c_proj: dense(WIDTH, WIDTH) },
        ln_2: norm(),
        mlp: Mlp { c_fc: dense(WIDTH, 4 * WIDTH), c_proj: dense(4 * WIDTH, WIDTH) },
    };
    let [wte, wpe] = [50_257, 1024].map(|rows| Embedding { weight: matrix(rows, WIDTH) });
    let mut random = rand::rngs::SmallRng::seed_from_u64(0);
    Ok(Gpt2 { wte, wpe, h: (0..6).map(block).collect(), ln_f: norm() }.try_map_leaves(
        |spec: Typespec| {
            Tensor::new(
                spec.dims(),
                &(0..spec.element_count())
                    .map(|_| random.random_range(-0.1f32..0.1))
                    .collect::<Vec<_>>(),
            )
        },
    )?)
}
