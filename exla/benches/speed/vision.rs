//! Convolutions and exported vision models, beside PyTorch in the better of its two memory formats.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use exla::Profiler;
use exla::files::{TensorFile, load_for};
use exla::prelude::*;

use crate::harness::{Bench, at_its_best, take_turns, time};
use crate::peer::Peer;

const ROUNDS: usize = 15;
const FORMATS: [&str; 2] = ["channels_first", "channels_last"];

pub fn depthwise(bench: &mut Bench) -> Result<()> {
    let Some(mut torch) = start_torch(bench)? else { return Ok(()) };
    let folder = tempfile::tempdir()?;
    torch.ask(&format!("prepare depthwise {}", folder.path().display()))?;
    let mut file = TensorFile::open(folder.path().join("tensors.npz"))?;
    let [x, kernel, g] =
        bench.client.upload([file.read("x")?, file.read("kernel")?, file.read("g")?])?;
    let options = &Conv::new().groups(64).padding(Padding::Same);

    let forward = bench.client.jit(|(x, kernel): (Expr, Expr)| x.conv(kernel, options));
    check_near(&forward.call((&x, &kernel))?, &file.read("y")?)?;
    race(bench, &mut torch, "depthwise", 50, 1.2, || Ok(forward.call((&x, &kernel)).map(drop)?))?;

    // Like PyTorch, it is handed the gradient of the result.
    let backward = bench.client.jit(|(both, g): ((Expr, Expr), Expr)| {
        grad(&both, |(x, kernel)| {
            custom_gradient(x.conv(kernel, options), |y| y.sum(..), |_, _, _| g)
        })
    });
    let (for_x, for_kernel) = backward.call(((&x, &kernel), &g))?;
    check_near(&for_x, &file.read("for_x")?)?;
    check_near(&for_kernel, &file.read("for_kernel")?)?;
    race(bench, &mut torch, "depthwise_gradient", 20, 1.2, || {
        Ok(backward.call(((&x, &kernel), &g)).map(drop)?)
    })
}

pub fn mobilenet(bench: &mut Bench) -> Result<()> {
    exported(bench, "mobilenet", 1.2)
}

pub fn convnext(bench: &mut Bench) -> Result<()> {
    exported(bench, "convnext", 1.2)
}

pub fn resnet(bench: &mut Bench) -> Result<()> {
    exported(bench, "resnet", 1.1)
}

/// Also sets a profile's total beside the time without one.
fn exported(bench: &mut Bench, name: &str, most: f64) -> Result<()> {
    const RUNS: usize = 5;
    let Some(mut torch) = start_torch(bench)? else { return Ok(()) };
    let folder = tempfile::tempdir()?;
    let program =
        Program::from_file(torch.ask(&format!("prepare {name} {}", folder.path().display()))?)?;
    let plain = bench.client.compile(&program)?;
    let files = ["tensors.npz", "weights.safetensors"].map(|file| folder.path().join(file));
    let arguments = bench.client.upload(load_for(&files, &plain.signature().parameters)?)?;
    check_near(&plain.run(&arguments)?[0], &TensorFile::open(&files[0])?.read("y")?)?;
    race(bench, &mut torch, name, RUNS, most, || Ok(plain.run(&arguments).map(drop)?))?;
    if !bench.is_cpu() {
        return Ok(());
    }

    let profiler = Profiler::new();
    let profiled = bench.client.with_profiler(&profiler).compile(&program)?;
    let samples = take_turns(ROUNDS, 2, |turn| {
        let executable = [&plain, &profiled][turn];
        let each = time(RUNS, || Ok(executable.run(&arguments).map(drop)?))?;
        let total = profiler.take().total().as_secs_f64() * 1e6 / RUNS as f64;
        Ok(vec![[("plain", each), ("exla", total)][turn]])
    })?;
    bench.record_samples(&format!("{name}_profile"), samples).at_most(1.2, "plain");
    Ok(())
}

fn race(
    bench: &mut Bench,
    torch: &mut Peer,
    row: &str,
    runs: usize,
    most: f64,
    run: impl Fn() -> Result<()>,
) -> Result<()> {
    let samples = take_turns(ROUNDS, 3, |turn| match FORMATS.get(turn) {
        Some(&format) => {
            Ok(vec![(format, torch.ask(&format!("time {row} {format} {runs}"))?.parse()?)])
        }
        None => Ok(vec![("exla", run().and_then(|()| time(runs, &run))?)]),
    })?;
    bench.record_samples(row, at_its_best(samples, "torch", FORMATS)).at_most(most, "torch");
    Ok(())
}

pub fn start_torch(bench: &Bench) -> Result<Option<Peer>> {
    let Some(python) = &bench.options.torch_python else {
        println!("skipped the row: no Python with PyTorch was given");
        return Ok(None);
    };
    Peer::start(Command::new(python).arg(bench.options.script.with_file_name("training_torch.py")))
        .map(Some)
}

fn check_near(found: &Buffer, expected: &Tensor) -> Result<()> {
    let (found, expected) = (found.to_host()?.to_vec::<f32>()?, expected.as_slice::<f32>()?);
    let largest =
        expected.iter().map(|it| it.abs()).reduce(f32::max).context("there are no results")?;
    let is_near = found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= 1e-3 * largest);
    ensure!(
        largest > 0.0 && is_near && found.len() == expected.len(),
        "the results are not PyTorch's"
    );
    Ok(())
}
