//! MiniLM as the manual exports it from PyTorch, run directly beside onnxruntime.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use exla::files::load_for;
use exla::kernel::Threads;
use exla::prelude::*;
use exla::{Argument, Program};
use serde_json::json;

use crate::harness::{Bench, at_its_best, take_turns, time};
use crate::peer::Peer;

/// The numbers in a sentence's vector.
pub const WIDTH: usize = 384;
pub const ROUNDS: usize = 11;
const ONNX_WAYS: [&str; 2] = ["plain", "fused"];
const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/speed/onnx_rows.py");
/// onnxruntime's threads spin for a while after a run, and would slow the next contender.
pub const PAUSE: Duration = Duration::from_millis(300);

/// The model at one shape, with its weights on the device.
pub struct Direct {
    executable: Executable,
    arguments: Vec<Argument>,
    pub ids: Vec<i64>,
}

impl Direct {
    pub fn new(client: &Client, folder: &Path, rows: usize, tokens: usize) -> Result<Self> {
        let program = Program::from_file(folder.join(format!("{rows}x{tokens}.mlir")))?;
        let executable = client.compile(&program)?;
        let ids: Vec<i64> =
            (0..rows * tokens).map(|at| 1000 + (at as i64 * 7919) % 20_000).collect();
        let mut arguments = Vec::new();
        for values in [&ids, &vec![1; ids.len()]] {
            arguments.push(Tensor::new([rows, tokens], values)?.into());
        }
        let parameters = &executable.signature().parameters[2..];
        for weight in load_for(&[folder.join("model.safetensors")], parameters)? {
            arguments.push(client.upload(&weight)?.into());
        }
        Ok(Self { executable, arguments, ids })
    }

    /// The vectors of all rows.
    pub fn run(&self) -> Result<Vec<f32>> {
        Ok(self.executable.run(&self.arguments)?[0].to_host()?.to_vec()?)
    }

    /// Microseconds for each of `count` runs, after one that fills the caches.
    pub fn time(&self, count: usize) -> Result<f64> {
        let expected = self.run()?;
        time(count, || check_vectors(&self.run()?, &expected))
    }
}

pub fn check_vectors(found: &[f32], expected: &[f32]) -> Result<()> {
    let is_close = |(found, expected): (&f32, &f32)| (found - expected).abs() < 1e-5;
    ensure!(found.len() == expected.len() && found.iter().zip(expected).all(is_close));
    Ok(())
}

pub fn direct(bench: &mut Bench) -> Result<()> {
    let options = &bench.options;
    let (Some(folder), Some(python)) = (options.minilm.clone(), &options.onnx_python) else {
        println!("MiniLM is left out: it needs --minilm and --onnx-python");
        return Ok(());
    };
    let mut script = Command::new(python);
    script.arg(SCRIPT).arg(folder.join("model.onnx")).arg(Threads::all().count().to_string());
    let mut onnxruntime = Peer::start(&mut script)?;

    for (rows, tokens, count) in [(1, 32, 50), (8, 128, 4), (32, 128, 2)] {
        let exla = Direct::new(&bench.client, &folder, rows, tokens)?;
        let last_vector = exla.run()?.split_off((rows - 1) * WIDTH);
        let samples = take_turns(ROUNDS, 1 + ONNX_WAYS.len(), |turn| {
            std::thread::sleep(PAUSE);
            let Some(&way) = ONNX_WAYS.get(turn) else {
                return Ok(vec![("exla", exla.time(count)?)]);
            };
            let request = json!({ "way": way, "rows": rows, "count": count, "ids": exla.ids });
            let answer = onnxruntime.ask(&request.to_string())?;
            let (each, vector): (f64, Vec<f32>) = serde_json::from_str(&answer)?;
            check_vectors(&vector, &last_vector)?;
            Ok(vec![(way, each)])
        })?;
        let samples = at_its_best(samples, "onnxruntime", ONNX_WAYS);
        bench
            .record_samples(&format!("minilm_{rows}x{tokens}"), samples)
            .at_most(1.2, "onnxruntime");
    }
    Ok(())
}
