//! Compares with what transformers, sentence-transformers and `gguf` give. `cargo xtask models` has
//! `reference/main.py` write that down, and then runs these.

use std::collections::BTreeMap;
use std::path::PathBuf;

use exla::files::TensorFile;
use exla::nn::{Linear, WeightFormat};
use exla::{Client, Tensor};
use exla_models::{Embedder, LoadOptions, Message, Reranker, Sampling, TextModel};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::{Outcome, all, assert_close, logprobs, with_client};

#[derive(Deserialize)]
struct Decoded {
    model: String,
    prompts: Vec<Answered>,
}

#[derive(Deserialize)]
struct Answered {
    text: Option<String>,
    messages: Option<Vec<Message>>,
    tokens: Vec<u32>,
    /// Empty if only the prompt's tokens are compared.
    answer: Vec<u32>,
    logprobs: Vec<f32>,
    answer_text: String,
}

#[derive(Deserialize)]
struct Encoded {
    model: String,
    /// With one, the model is a reranker, and each text has a vector of one logit.
    query: Option<String>,
    texts: Vec<String>,
    vectors: Vec<Vec<f32>>,
}

impl Encoded {
    /// Our numbers for all texts, in the order of `vectors`.
    fn by(&self, client: &Client, options: &LoadOptions) -> Outcome<Vec<f32>> {
        let model = saved(&self.model).unwrap_or(self.model.clone());
        let Some(query) = &self.query else {
            return Ok(Embedder::load(client, &model, options)?.embed(&self.texts)?.concat());
        };
        let mut ranking = Reranker::load(client, &model, options)?.rank(query, &self.texts)?;
        assert!(ranking.is_sorted_by(|a, b| a.score >= b.score));
        ranking.sort_by_key(|ranked| ranked.index);
        Ok(ranking.iter().map(|ranked| ranked.logit).collect())
    }
}

fn folder() -> PathBuf {
    std::env::var_os("EXLA_TEST_REFERENCE").expect("`cargo xtask models` sets this").into()
}

/// The path of a model, unless it is on the hub.
fn saved(name: &str) -> Option<String> {
    let path = folder().join(name);
    path.exists().then(|| path.display().to_string())
}

fn cases<T: DeserializeOwned>(name: &str) -> Outcome<Vec<T>> {
    let cases: Vec<T> = serde_json::from_slice(&std::fs::read(folder().join(name))?)?;
    assert!(!cases.is_empty());
    Ok(cases)
}

#[test]
#[ignore = "`cargo xtask models` runs it"]
fn decoders_give_the_tokens_of_transformers() {
    with_client(|client| {
        for Decoded { model: name, prompts } in cases("decoders.json")? {
            let options = LoadOptions::new().weights(WeightFormat::F32);
            let model = TextModel::load(client, &saved(&name).unwrap_or(name.clone()), &options)?;
            let mut requests = Vec::new();
            for case in &prompts {
                let prompt = match (&case.text, &case.messages) {
                    (Some(text), _) => model.prompt(text)?,
                    (None, messages) => {
                        model.chat_prompt(messages.as_deref().unwrap_or_default())?
                    }
                };
                assert_eq!(
                    prompt.tokens, case.tokens,
                    "{name}: {:?} {:?}",
                    case.text, case.messages
                );
                requests.push((
                    prompt.tokens,
                    Sampling::new().max_tokens(case.answer.len()).logprobs(0),
                ));
            }
            for (answer, case) in model.engine().submit_all(requests)?.into_iter().zip(prompts) {
                let answer = all(answer)?;
                assert_eq!(
                    Vec::from_iter(answer.iter().map(|token| token.id)),
                    case.answer,
                    "{name}"
                );
                assert_close(&logprobs(&answer), &case.logprobs, 5e-4, &name);
                let bytes =
                    Vec::from_iter(case.answer.iter().flat_map(|&id| model.tokenizer().bytes(id)));
                // transformers also marks the good bytes of a run that has a bad one.
                if !case.answer_text.contains('\u{fffd}') {
                    assert_eq!(String::from_utf8(bytes)?, case.answer_text, "{name}");
                }
            }
            println!("same: {name}");
        }
        Ok(())
    });
}

/// On a GPU, the rows and the cache are `bf16` too. Rounding may tip a near tie, after which the
/// answers part. But the token that is taken there must be about as likely as transformers' is.
#[test]
#[ignore = "`cargo xtask models` runs it"]
fn decoders_in_bf16_stay_near_transformers() {
    const MODELS: [&str; 4] = ["Qwen 3", "Gemma 3", "GPT-2", "Llama in blocks.gguf"];
    with_client(|client| {
        let mut decoded: Vec<Decoded> = cases("decoders.json")?;
        decoded.retain(|case| MODELS.contains(&&*case.model));
        assert_eq!(decoded.len(), MODELS.len());
        for Decoded { model: name, prompts } in decoded {
            let as_stored = name.ends_with(".gguf").then(LoadOptions::new);
            let options = as_stored.unwrap_or(LoadOptions::new().weights(WeightFormat::Bf16));
            let model =
                TextModel::load(client, &saved(&name).ok_or("it was not saved")?, &options)?;
            let sampling =
                |case: &Answered| Sampling::new().max_tokens(case.answer.len()).logprobs(0);
            let requests = prompts.iter().map(|case| (case.tokens.clone(), sampling(case)));
            let mut errors = Vec::new();
            for (answer, case) in model.engine().submit_all(requests)?.into_iter().zip(&prompts) {
                let answer = all(answer)?;
                let same =
                    answer.iter().zip(&case.answer).take_while(|(token, id)| token.id == **id);
                let compared =
                    logprobs(&answer).into_iter().zip(&case.logprobs).take(same.count() + 1);
                errors.extend(compared.map(|(found, expected)| (found - expected).abs()));
            }
            let mean = errors.iter().sum::<f32>() / errors.len() as f32;
            let worst = errors.iter().copied().fold(0.0, f32::max);
            println!(
                "{name}: {} log-probabilities differ by {mean}, and {worst} at most",
                errors.len()
            );
            assert!(errors.len() > 3 * prompts.len() && mean < 0.05 && worst < 0.3);
        }
        Ok(())
    });
}

#[test]
#[ignore = "`cargo xtask models` runs it"]
fn encoders_give_the_vectors_and_scores_of_sentence_transformers() {
    with_client(|client| {
        let options = LoadOptions::new().weights(WeightFormat::F32).truncate(true);
        for case in cases::<Encoded>("encoders.json")? {
            assert_close(&case.by(client, &options)?, &case.vectors.concat(), 1e-4, &case.model);
            println!("same: {}", case.model);
        }
        Ok(())
    });
}

#[test]
#[ignore = "`cargo xtask models` runs it"]
fn encoders_in_bf16_stay_near_sentence_transformers() {
    with_client(|client| {
        let options = LoadOptions::new().weights(WeightFormat::Bf16).truncate(true);
        let mut encoded: Vec<Encoded> = cases("encoders.json")?;
        encoded.retain(|case| saved(&case.model).is_some());
        assert_eq!(encoded.len(), 3);
        for case in encoded {
            let expected = case.vectors.concat();
            let largest = expected.iter().map(|number| number.abs()).fold(0.0, f32::max);
            // A small logit is the sum of larger terms, and has their rounding.
            let tolerance = 0.01 + 0.02 * largest;
            let found = case.by(client, &options)?;
            let worst = found.iter().zip(&expected).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max);
            println!("{}: numbers up to {largest} differ by {worst} at most", case.model);
            assert_close(&found, &expected, tolerance, &case.model);
        }
        Ok(())
    });
}

#[test]
#[ignore = "`cargo xtask models` runs it"]
fn blocks_stand_for_what_gguf_says() -> Outcome {
    let mut file = TensorFile::open(folder().join("blocks.safetensors"))?;
    let formats: BTreeMap<String, [Tensor; 2]> = file.load()?;
    assert_eq!(formats.len(), exla::nn::BlockFormat::ALL.len());
    for (name, [blocks, expected]) in formats {
        assert!(Linear::new(blocks).stored_as(WeightFormat::F32)?.weight == expected, "{name}");
    }
    Ok(())
}
