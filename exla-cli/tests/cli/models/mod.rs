//! `generate`, `chat` and `embed`: on tiny models whose files the tests change, and on real ones.

mod chat;
mod folders;
mod gguf;
#[cfg(feature = "hub")]
mod hub;
mod prompts;
#[cfg(feature = "hub")]
mod real_models;
mod tiny;
