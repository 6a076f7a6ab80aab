//! The engine and the families on the real plugin. The command line's tests have the files and the hub.

mod engine;
mod families;
mod reference;

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use exla::kernel::CudaEmulator;
use exla::{BoxError, Client, Plugin};
use exla_models::engine::{Token, Tokens};
use serde_json::{Value, json};

type Outcome<T = ()> = Result<T, BoxError>;

/// Runs `body` on the plugin that `EXLA_PLUGIN` names, under a watchdog. In a rehearsal, the CPU has
/// a GPU's programs and kernels.
fn with_client(body: impl FnOnce(&Client) -> Outcome) {
    let (_alive, watch) = mpsc::channel::<()>();
    let test = std::thread::current();
    std::thread::spawn(move || {
        if watch.recv_timeout(Duration::from_secs(600)) == Err(RecvTimeoutError::Timeout) {
            eprintln!("{:?} hangs", test.name());
            std::process::abort();
        }
    });
    let mut builder = Client::builder(Plugin::from_env().unwrap());
    if std::env::var("EXLA_TEST_PASS").as_deref() == Ok("rehearsal") {
        let folder = concat!(env!("CARGO_TARGET_TMPDIR"), "/emulated");
        builder = builder.rehearse_cuda(CudaEmulator::new(folder).strict(false));
    }
    body(&builder.build().unwrap()).unwrap_or_else(|error| panic!("{error}"));
}

fn small_config(model_type: &str) -> Value {
    json!({
        "model_type": model_type,
        "vocab_size": 50,
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 16,
        "max_position_embeddings": 128,
    })
}

fn all(answer: Tokens) -> Outcome<Vec<Token>> {
    Ok(answer.collect::<Result<_, _>>()?)
}

fn ids(answer: Tokens) -> Outcome<Vec<u32>> {
    Ok(all(answer)?.iter().map(|token| token.id).collect())
}

fn logprobs(tokens: &[Token]) -> Vec<f32> {
    tokens.iter().map(|token| token.logprobs.as_ref().unwrap().own).collect()
}

#[track_caller]
fn assert_close(found: &[f32], expected: &[f32], tolerance: f32, what: &str) {
    assert_eq!(found.len(), expected.len(), "{what}");
    for (at, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!(
            (found - expected).abs() <= tolerance,
            "{what}, at {at}: {found} is not {expected}"
        );
    }
}
