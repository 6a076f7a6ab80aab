//! MiniLM from text to vectors, beside onnxruntime with its batches sorted by length.

use std::process::Command;

use anyhow::{Context, Result};
use exla::kernel::Threads;
use exla_models::{Embedder, LoadOptions};
use rand::{Rng, SeedableRng};

use crate::harness::{Bench, take_turns, time};
use crate::minilm::{PAUSE, check_vectors};
use crate::peer::Peer;

const SENTENCES: usize = 1000;

pub fn sentences(bench: &mut Bench) -> Result<()> {
    let (Some(folder), Some(python)) = (&bench.options.minilm, &bench.options.onnx_python) else {
        println!("MiniLM is left out: it needs --minilm and --onnx-python");
        return Ok(());
    };
    let mut script = Command::new(python);
    script.arg(bench.options.script.with_file_name("onnx_sentences.py")).arg(folder);
    let mut onnxruntime = Peer::start(script.arg(Threads::all().count().to_string()))?;
    let model = Embedder::load(
        &bench.client,
        folder.to_str().context("the path is not UTF-8")?,
        &LoadOptions::new(),
    )?;

    let texts = some_sentences();
    let request = serde_json::to_string(&texts)?;
    let last_vector = model.embed(&texts[SENTENCES - 1..])?.remove(0);
    let samples = take_turns(9, 2, |turn| {
        std::thread::sleep(PAUSE);
        if turn == 0 {
            let whole =
                time(1, || check_vectors(&model.embed(&texts)?[SENTENCES - 1], &last_vector))?;
            return Ok(vec![("exla", whole / SENTENCES as f64)]);
        }
        let (each, vector): (f64, Vec<f32>) = serde_json::from_str(&onnxruntime.ask(&request)?)?;
        check_vectors(&vector, &last_vector)?;
        Ok(vec![("onnxruntime", each)])
    })?;
    bench.record_samples("minilm_sentences", samples).faster(1.0, "onnxruntime");
    Ok(())
}

/// From 3 to 100 words, and most of them short.
fn some_sentences() -> Vec<String> {
    let words = Vec::from_iter(include_str!("../../tests/fixtures/prose.txt").split_whitespace());
    let mut random = rand::rngs::SmallRng::seed_from_u64(0);
    let sentence = |_| {
        let length = random.random_range(3f64.ln()..100f64.ln()).exp() as usize;
        words[random.random_range(0..words.len() - length)..][..length].join(" ")
    };
    (0..SENTENCES).map(sentence).collect()
}
