//! `/v1/embeddings` and `/v1/rerank`.

use axum::response::Response;
use base64::prelude::{BASE64_STANDARD, Engine};
use exla::http::Admission;
use serde::Deserialize;
use serde_json::{Value, json};
use tokenizers::Encoding;

use super::Served;
use super::encoder_queue::Ticket;
use super::fields::Fields;
use super::refusal::{Refusal, json_response};
use super::routes::Accepted;
use crate::encoders::reranker::ranking;

const MOST_TEXTS: usize = 2048;
/// What the tokenizer keeps for a token, and what a number takes on its way into JSON.
const TOKEN_BYTES: usize = 80;
const NUMBER_BYTES: usize = 128;

pub(super) struct Embeddings {
    ticket: Ticket<Vec<f32>>,
    texts: Vec<Encoding>,
    format: Format,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Format {
    #[default]
    Float,
    Base64,
}

pub(super) struct Ranks {
    ticket: Ticket<f32>,
    pairs: Vec<Encoding>,
    top_n: usize,
    /// Only if they are wanted back.
    documents: Option<Vec<String>>,
}

impl Embeddings {
    pub fn accept(
        model: Served,
        mut fields: Fields,
        admission: &mut Admission,
    ) -> Result<Accepted, Refusal> {
        let Served::Embedder(model, queue) = model else { return Err(model.misused()) };
        if matches!(fields.peek("input")[0], Value::Number(_) | Value::Array(_)) {
            let cause = "token ids are refused, since they may be another tokenizer's; send text (in LangChain, set check_embedding_ctx_length=False)";
            return Err(fields.invalid("input", cause));
        }
        let inputs = fields.strings("input")?;
        check_texts(&fields, "input", inputs.len())?;
        let format = fields.optional("encoding_format")?.unwrap_or_default();
        fields.only("dimensions", model.width())?;
        fields.finish(&["user"])?;

        let ticket = queue.ticket()?;
        let bytes: usize = inputs.iter().map(|text| (text.len() + 2).min(model.longest())).sum();
        admission.charge(bytes * TOKEN_BYTES + inputs.len() * model.width() * NUMBER_BYTES)?;
        Ok(Accepted::Embeddings(Self { ticket, texts: model.tokenize(&inputs)?, format }))
    }

    pub async fn answer(self, id: String) -> Result<Response, Refusal> {
        let Self { ticket, texts, format } = self;
        let usage = usage(&texts);
        let vectors = ticket.run(texts).await?;
        let entry = move |(index, vector): (usize, Vec<f32>)| {
            let embedding = match format {
                Format::Float => Value::from(vector),
                Format::Base64 => {
                    let bytes = Vec::from_iter(vector.into_iter().flat_map(f32::to_le_bytes));
                    BASE64_STANDARD.encode(bytes).into()
                }
            };
            json!({ "object": "embedding", "index": index, "embedding": embedding })
        };
        // Many floats take long to write, and streams share this thread.
        let write = move || {
            let mut body = json!({ "object": "list", "model": id, "usage": usage });
            body["data"] = vectors.into_iter().enumerate().map(entry).collect();
            json_response(&body)
        };
        tokio::task::spawn_blocking(write).await.map_err(Refusal::internal)
    }
}

impl Ranks {
    pub fn accept(
        model: Served,
        mut fields: Fields,
        admission: &mut Admission,
    ) -> Result<Accepted, Refusal> {
        let Served::Reranker(model, queue) = model else { return Err(model.misused()) };
        let query: String = fields.required("query")?;
        let given: Vec<Value> = fields.required("documents")?;
        check_texts(&fields, "documents", given.len())?;
        let documents = given.into_iter().enumerate().map(document);
        let documents = documents.collect::<Result<Vec<_>, _>>()?;
        let top_n = fields.optional("top_n")?.unwrap_or(documents.len());
        let most_of_each = fields.optional::<usize>("max_tokens_per_doc")?;
        if most_of_each.is_some_and(|tokens| tokens < model.longest()) {
            let cause = format!("it may not be below the model's own {}", model.longest());
            return Err(fields.invalid("max_tokens_per_doc", cause));
        }
        let returns_documents = fields.flag("return_documents")?;
        fields.finish(&["user"])?;

        let ticket = queue.ticket()?;
        let most_tokens = |text: &String| (query.len() + text.len() + 4).min(model.longest());
        admission.charge(documents.iter().map(most_tokens).sum::<usize>() * TOKEN_BYTES)?;
        let pairs = model.tokenize(&query, &documents)?;
        let documents = returns_documents.then_some(documents);
        Ok(Accepted::Ranks(Self { ticket, pairs, top_n, documents }))
    }

    pub async fn answer(self, id: String) -> Result<Response, Refusal> {
        let Self { ticket, pairs, top_n, documents } = self;
        let usage = usage(&pairs);
        let mut results = Vec::new();
        for ranked in ranking(ticket.run(pairs).await?).into_iter().take(top_n) {
            let mut result = json!({ "index": ranked.index, "relevance_score": ranked.score });
            if let Some(documents) = &documents {
                result["document"] = json!({ "text": documents[ranked.index] });
            }
            results.push(result);
        }
        Ok(json_response(&json!({ "model": id, "results": results, "usage": usage })))
    }
}

/// A string, or an object that holds one.
fn document((index, given): (usize, Value)) -> Result<String, Refusal> {
    if let Value::String(text) = given {
        return Ok(text);
    }
    let mut fields = Fields::at(&format!("documents[{index}]"), given)?;
    let text = fields.required("text")?;
    fields.finish(&[]).map(|()| text)
}

fn check_texts(fields: &Fields, name: &str, count: usize) -> Result<(), Refusal> {
    if count == 0 {
        return Err(fields.invalid(name, "there must be at least one text"));
    }
    fields.check_count(name, count, MOST_TEXTS)
}

fn usage(texts: &[Encoding]) -> Value {
    let tokens: usize = texts.iter().map(Encoding::len).sum();
    json!({ "prompt_tokens": tokens, "total_tokens": tokens })
}
