//! Language models and encoders on [`exla`]: from a name on the hub to text and vectors.
//!
//! ```no_run
//! use exla::Client;
//! use exla_models::{LoadOptions, Message, Sampling, TextModel};
//!
//! let client = Client::cpu()?;
//! let model = TextModel::load(&client, "HuggingFaceTB/SmolLM2-360M-Instruct", &LoadOptions::new())?;
//! for piece in model.chat(&[Message::user("What is XLA?")], Sampling::new().temperature(0.7))? {
//!     print!("{}", piece?.text);
//! }
//! # Ok::<(), exla_models::Error>(())
//! ```
//!
//! | To | Start at |
//! |---|---|
//! | Chat, or continue a text | [`TextModel`], [`Sampling`] |
//! | Work with tokens alone | [`Engine`], [`Tokenizer`] |
//! | Embed texts, or rank them | [`Embedder`], [`Reranker`] |
//! | Add an architecture, or train one | [`Decoder`], [`Checkpoint`], [`families`] |
//! | Fine-tune one with LoRA | [`Lora`], [`LoadOptions::adapter`] |
//! | Hold an answer to a schema | [`Constraint`], and `GrammarCompiler` with the feature `grammar` |
//! | Serve OpenAI's API | `openai`, with the feature of that name |

mod any_model;
mod checkpoint;
mod constraint;
mod decoder;
mod encoders;
pub mod engine;
mod error;
pub mod families;
mod files;
mod generation;
mod gguf;
#[cfg(feature = "grammar")]
mod grammar;
mod lora;
#[cfg(feature = "openai")]
pub mod openai;
mod options;
mod sampling;
mod text;
mod text_model;

pub use any_model::AnyModel;
pub use checkpoint::Checkpoint;
pub use constraint::Constraint;
pub use decoder::{Cache, Decoder, Sizes};
pub use encoders::{Embedder, Ranked, Reranker};
pub use engine::Engine;
pub use error::{Error, Result};
pub use generation::{Generation, Piece};
#[cfg(feature = "grammar")]
pub use grammar::{Grammar, GrammarCompiler};
pub use lora::{Adapter, Lora};
pub use options::{Download, LoadOptions};
pub use sampling::Sampling;
pub use text::{Message, Tokenizer};
pub use text_model::{HostModel, Prompt, TextModel};

/// Makes the tests compile the Rust in the manual.
#[cfg(doctest)]
#[doc = include_str!("../../docs/models.md")]
mod manual {}

#[cfg(all(doctest, feature = "openai"))]
#[doc = include_str!("../../docs/openai.md")]
mod manual_of_openai {}
