//! Compares with what transformers, sentence-transformers and `gguf` give. `cargo xtask models` has
//! `reference.py` write that down, and then runs these.

use std::collections::BTreeMap;
use std::path::PathBuf;

use exla::Tensor;
use exla::files::TensorFile;
use exla::nn::{Linear, WeightFormat};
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

fn folder() -> PathBuf {
    std::env::var_os("EXLA_TEST_REFERENCE").expect("`cargo xtask models` sets this").into()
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
            let model =
                TextModel::load(client, &name, &LoadOptions::new().weights(WeightFormat::F32))?;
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

#[test]
#[ignore = "`cargo xtask models` runs it"]
fn encoders_give_the_vectors_and_scores_of_sentence_transformers() {
    with_client(|client| {
        let options = LoadOptions::new().weights(WeightFormat::F32).truncate(true);
        for Encoded { model, query, texts, vectors } in cases("encoders.json")? {
            let found = match query {
                None => Embedder::load(client, &model, &options)?.embed(&texts)?.concat(),
                Some(query) => {
                    let mut ranking =
                        Reranker::load(client, &model, &options)?.rank(&query, &texts)?;
                    assert!(ranking.is_sorted_by(|a, b| a.score >= b.score));
                    ranking.sort_by_key(|ranked| ranked.index);
                    ranking.iter().map(|ranked| ranked.logit).collect()
                }
            };
            assert_close(&found, &vectors.concat(), 1e-4, &model);
            println!("same: {model}");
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
