//! The rows about distilgpt2 as a stream, with a KV cache of its own in the accumulator.

use std::path::Path;
use std::ptr::null_mut;

use anyhow::{Context, Result, ensure};
use exla::DiskCache;
use exla::nn::KvCache;
use exla::prelude::*;
use exla_models::families::Gpt2;
use exla_models::{Checkpoint, Decoder, LoadOptions};

use crate::harness::{Bench, again, take_turns, time};

const PROGRAM: &str = "loop.mlir";
const CACHED: usize = 256;
const TOKENS_PER_BATCH: usize = 8;
const FIRST_TOKEN: i32 = 464;
const LAYERS: usize = 6;

/// The position, and each layer's cache.
type Cache<T> = (T, Vec<KvCache<T>>);

fn empty_cache() -> Result<Cache<Tensor>> {
    Ok((0.into(), vec![KvCache::empty::<f32>(12, CACHED, 64)?; LAYERS]))
}

fn greedy(
    token: Expr,
    (position, mut caches): Cache<Expr>,
    model: Gpt2<Expr>,
) -> (Expr, Cache<Expr>) {
    let mut x = (model.wte.rows(token) + model.wpe.rows(position)).expand_dims(0);
    for (block, cache) in model.h.iter().zip(&mut caches) {
        let projected = block.ln_1.apply(x, model.epsilon).linear(&block.c_attn);
        let [queries, keys, values] = projected.reshape([1, 3 * model.heads, INFER]).split(1);
        let mixed;
        (mixed, *cache) = cache.attend(queries, keys, values, position);
        x += mixed.reshape([1, INFER]).linear(&block.attn_proj);
        x += block.ln_2.apply(x, model.epsilon).linear(&block.c_fc).gelu().linear(&block.mlp_proj);
    }
    (model.logits(x.squeeze(0)).argmax(0), (position + 1, caches))
}

fn open(client: &Client, model: &Gpt2<Tensor>) -> Result<Stream<Tensor, Cache<Buffer>>> {
    let cache = empty_cache()?;
    Ok(client.step(greedy, FIRST_TOKEN, &cache, model)?.open(cache, model)?)
}

fn extend(stream: &mut Stream<Tensor, Cache<Buffer>>, tokens: &mut Vec<i32>) -> Result<f64> {
    time(TOKENS_PER_BATCH, || {
        stream.send(tokens[tokens.len() - 1])?;
        tokens.push(stream.recv()?.scalar()?);
        Ok(())
    })
}

pub fn decode(bench: &mut Bench) -> Result<()> {
    let model = weights(bench)?;
    let mut stream = open(&bench.client, &model)?;
    let mut ours = vec![FIRST_TOKEN];
    let mut exla = || extend(&mut stream, &mut ours);
    let plain_client = Client::builder(bench.client.plugin()).kernels(false).build()?;
    let mut plain_stream = open(&plain_client, &model)?;
    let mut plain = vec![FIRST_TOKEN];
    let mut no_kernels = || extend(&mut plain_stream, &mut plain);

    // The step without kernels, called once per token with its cache donated.
    let api = bench.bare;
    let cache = empty_cache()?;
    let step = plain_client.jit(|(token, cache, model)| greedy(token, cache, model));
    let executable =
        api.compile(&step.lower((FIRST_TOKEN, Donate(&cache), &model))?.to_string())?;
    let state: Vec<Tensor> = [vec![FIRST_TOKEN.into()], cache.leaves()].concat();
    let mut arguments = state.iter().map(|leaf| api.upload(leaf)).collect::<Result<Vec<_>>>()?;
    for weight in model.leaves() {
        arguments.push(api.share(&weight)?);
    }
    let mut results = vec![null_mut(); state.len()];
    let mut theirs = vec![FIRST_TOKEN];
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
        &mut [("exla", &mut exla), ("no_kernels", &mut no_kernels), ("bare", &mut bare)],
        &[("jax", "decode")],
    )?;
    if bench.is_cpu() {
        row.at_most(1.05, "bare").at_most(1.05, "jax")
    } else {
        row.faster(5.0, "jax")
    };
    // Later on, rounding may tip a near tie and send the texts apart.
    let start = &ours[..TOKENS_PER_BATCH];
    ensure!(plain.starts_with(start), "exla made {start:?}, and without kernels {plain:?}");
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
    let step = bench.client.step(greedy, FIRST_TOKEN, empty_cache()?, &model)?;
    let executable = step.executable(Hooks::new())?;
    let warm = tempfile::tempdir()?;
    let start_in = |folder: &Path| -> Result<(usize, f64)> {
        std::fs::write(folder.join(PROGRAM), executable.program().code())?;
        let output = again(bench, "--start-in")?.arg(folder).output()?;
        Ok(serde_json::from_slice(&output.stdout)?)
    };
    start_in(warm.path())?;
    let samples = take_turns(7, 2, |turn| {
        let empty = tempfile::tempdir()?;
        let (name, folder, expected) = [("exla", &warm, 0), ("cold", &empty, 1)][turn];
        let (compiles, microseconds) = start_in(folder.path())?;
        ensure!(compiles == expected, "{compiles} compiles");
        Ok(vec![(name, microseconds)])
    })?;
    bench.record_samples("warm_start", samples);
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
    let options = LoadOptions::new();
    let mut checkpoint = match &bench.options.weights {
        Some(folder) => Checkpoint::open(&folder.to_string_lossy(), &options)?,
        None => Checkpoint::random(serde_json::json!({ "n_layer": LAYERS }), &options),
    };
    Ok(Gpt2::<Expr>::load(&mut checkpoint)?.0)
}
