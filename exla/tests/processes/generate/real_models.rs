//! SmolLM2 and distilgpt2. `cargo xtask models` compares many more prompts with transformers.

use std::path::{Path, PathBuf};

use exla::nn::KvCache;
use exla::nn::WeightFormat::{self, Bf16, F32, Int8};
use exla::prelude::*;
use tokenizers::Tokenizer;

use super::generate;
use super::models::checkpoint::Checkpoint;
use super::models::conversation::Decoder;
use super::models::llama::Llama;
use super::models::llama_files::Saved;
use super::tiny::finished;
use crate::common::{Outcome, PLUGINS, patience, skipped, watchdog};
use crate::examples::printed;

fn smollm2() -> Option<PathBuf> {
    let fetched = "../xtask/HuggingFaceTB/SmolLM2-135M-Instruct";
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(fetched);
    if !folder.join("model.safetensors").exists() {
        skipped("SmolLM2", "`cargo xtask test` fetches it, unless EXLA_OFFLINE is set");
        return None;
    }
    Some(folder)
}

#[test]
fn smollm2_continues_a_prompt_on_every_plugin() -> Outcome {
    let Some(folder) = smollm2() else { return Ok(()) };
    let scratch = tempfile::tempdir()?;
    for plugin in PLUGINS.iter() {
        let mut command = generate(&folder, "The capital of France is", scratch.path());
        command.args(["--weights=bf16", "--tokens=16"]).env("EXLA_PLUGIN", plugin.path());
        assert_eq!(
            printed(finished(&mut command)),
            " Paris. Paris is the largest city in France and the capital of the French department"
        );
    }
    Ok(())
}

#[test]
fn distilgpt2_comes_from_the_hub_and_continues_a_prompt() -> Outcome {
    if std::env::var_os("EXLA_OFFLINE").is_some() {
        skipped("distilgpt2", "it is downloaded, and EXLA_OFFLINE is set");
        return Ok(());
    }
    let _watchdog = watchdog(patience() * 3);
    let scratch = tempfile::tempdir()?;
    let mut command = generate("distilbert/distilgpt2", "The meaning of life is", scratch.path());
    assert_eq!(
        printed(command.output()?),
        " to be understood as a whole, and to be understood as a whole, and to be understood as"
    );
    Ok(())
}

/// The tokens of the text that are predicted.
const LENGTH: usize = 384;

#[test]
fn smaller_weights_keep_the_perplexity() -> Outcome {
    let Some(folder) = smollm2() else { return Ok(()) };
    let _watchdog = watchdog(patience() * 2);
    let tokenizer = Tokenizer::from_file(folder.join("tokenizer.json"))?;
    let encoded = tokenizer.encode(include_str!("../../fixtures/prose.txt"), false)?;
    let tokens: Vec<_> = encoded.get_ids()[..=LENGTH].iter().map(|&token| token as i32).collect();

    let [exact] = perplexities(&folder, F32, &tokens, [128])?;
    // A model that has learned nothing would pass the rest too.
    assert!(exact < 60.0, "{exact}");
    for (format, tolerance) in [(Bf16, 0.005), (Int8, 0.02)] {
        // Single tokens and long prompts go through different kernels.
        for found in perplexities(&folder, format, &tokens, [1, 128])? {
            println!("the perplexity is {found} in {format}, and {exact} in f32");
            assert!((found / exact - 1.0).abs() <= tolerance);
        }
    }
    Ok(())
}

/// One for each number of tokens that the model reads at a time.
fn perplexities<const N: usize>(
    folder: &Path,
    format: WeightFormat,
    tokens: &[i32],
    pieces: [usize; N],
) -> Outcome<[f64; N]> {
    type Caches = Vec<KvCache<Expr>>;
    fn surprise(
        ([now, next, at], mut caches, model): ([Expr; 3], Caches, Llama<Expr>),
    ) -> (Expr, Caches) {
        let logits = model.logits(model.read(now, at, &mut caches));
        (logits.cross_entropy(next).sum(..), caches)
    }

    let saved: Saved = serde_json::from_slice(&std::fs::read(folder.join("config.json"))?)?;
    let sizes = saved.sizes()?;
    let model =
        saved.load(&mut Checkpoint::open(&folder.join("model.safetensors"), Some(format))?)?;
    let client = Client::builder(PLUGINS[0]).build()?;
    let surprise = client.jit(surprise);
    let empty =
        vec![KvCache::empty::<f32>(sizes.key_heads, LENGTH, sizes.head_width)?; sizes.layers];

    let mut results = [0.0; N];
    for (piece, result) in pieces.into_iter().zip(&mut results) {
        let mut caches = empty.try_map_leaves(|leaf| client.upload(leaf))?;
        let mut total = 0.0;
        for start in (0..LENGTH).step_by(piece) {
            let [now, next] = [start, start + 1].map(|from| tokens[from..][..piece].to_vec());
            let input: [Tensor; 3] = [now.into(), next.into(), (start as i32).into()];
            let sum;
            (sum, caches) = surprise.call((input, Donate(caches), &model))?;
            total += f64::from(sum.to_host()?.scalar::<f32>()?);
        }
        *result = (total / LENGTH as f64).exp();
    }
    Ok(results)
}
