//! A language model as it is served.

use std::sync::{Arc, OnceLock};

use axum::http::StatusCode;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Refusal;
use super::metrics::{Counters, Metrics};
use super::tools::CallForm;
use crate::{GrammarCompiler, Result, TextModel};

pub(super) struct LanguageModel {
    pub id: String,
    pub model: TextModel,
    pub counters: Counters,
    /// How its template writes a call of a tool, if it has any that is known.
    pub call_form: Option<CallForm>,
    places: Arc<Semaphore>,
    queue: usize,
    grammars: OnceLock<Result<GrammarCompiler>>,
}

impl LanguageModel {
    pub fn new(id: &str, model: TextModel, queue: usize, metrics: &Metrics) -> Self {
        let template = model.tokenizer().template.as_ref();
        Self {
            id: id.into(),
            counters: metrics.counters(id),
            call_form: template.and_then(|template| CallForm::of(&template.source)),
            places: Arc::new(Semaphore::new(queue)),
            queue,
            grammars: OnceLock::new(),
            model,
        }
    }

    /// Refuses more answers than the whole queue holds.
    pub fn check_count(&self, answers: usize) -> Result<u32, Refusal> {
        let limit = self.queue;
        u32::try_from(answers).ok().filter(|_| answers <= limit).ok_or_else(|| {
            let message = format!("the request is for {answers} answers, and the limit is {limit}");
            Refusal::new(StatusCode::BAD_REQUEST, message)
        })
    }

    /// Places in the queue for this many answers.
    pub fn reserve(&self, answers: usize) -> Result<OwnedSemaphorePermit, Refusal> {
        let count = self.check_count(answers)?;
        self.places.clone().try_acquire_many_owned(count).map_err(|_| Refusal::queue_is_full())
    }

    pub fn grammars(&self) -> Result<&GrammarCompiler> {
        self.grammars
            .get_or_init(|| GrammarCompiler::new(&self.model))
            .as_ref()
            .map_err(Clone::clone)
    }

    /// A token as it is shown beside its log-probability: its text, a control token's name, or else its bytes.
    pub fn spell(&self, token: u32) -> String {
        let tokenizer = self.model.tokenizer();
        match String::from_utf8(tokenizer.bytes(token)) {
            Ok(text) if text.is_empty() => tokenizer.inner.id_to_token(token).unwrap_or_default(),
            Ok(text) => text,
            Err(error) => {
                let escapes = error.as_bytes().iter().map(|byte| format!("\\x{byte:02x}"));
                format!("bytes:{}", String::from_iter(escapes))
            }
        }
    }
}
