//! Asks a model from the hub a question, and prints the answer as it comes.
//!
//! `cargo run --release --example generate -- "What is the capital of France?"`

use std::io::Write;

use exla::{BoxError, Client};
use exla_models::{LoadOptions, Message, Sampling, TextModel};

fn main() -> Result<(), BoxError> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let (question, model) = match &arguments[..] {
        [question] => (question, "HuggingFaceTB/SmolLM2-135M-Instruct"),
        [question, model] => (question, model.as_str()),
        _ => {
            return Err(
                "give a QUESTION and perhaps a MODEL; `exla generate` has the options".into()
            );
        }
    };
    let model = TextModel::load(&Client::from_env()?, model, &LoadOptions::new())?;
    for piece in model.chat(&[Message::user(question)], Sampling::new().max_tokens(256))? {
        print!("{}", piece?.text);
        std::io::stdout().flush()?;
    }
    println!();
    Ok(())
}
