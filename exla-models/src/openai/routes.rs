//! The routes, and the way of a request from its bytes to its response.

use std::sync::Arc;

use axum::Router;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, Request, State};
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get, post};
use exla::http::{Admission, Endpoint};
use serde_json::{Value, json};

use super::answer::Answer;
use super::encoders::{Embeddings, Ranks};
use super::fields::Fields;
use super::refusal::{Refusal, json_response};
use super::{OpenAi, Served, chat, completions};

struct Routes {
    models: OpenAi,
    endpoint: Endpoint,
}

/// A request that has passed every check, and has its place in a queue.
#[allow(clippy::large_enum_variant, reason = "it is moved once")]
pub(super) enum Accepted {
    Text(Answer),
    Embeddings(Embeddings),
    Ranks(Ranks),
}

/// Checks a request to a model. It may block, as it tokenizes.
type Accept = fn(Served, Fields, &mut Admission) -> Result<Accepted, Refusal>;

pub(super) fn router(models: OpenAi, endpoint: Endpoint) -> Router {
    let to = |accept: Accept| post(move |routes, request| infer(routes, request, accept));
    Router::new()
        .route("/health", get(health))
        .route("/v1/models", get(list_models))
        .route("/v1/models/{*id}", get(one_model))
        .route("/v1/chat/completions", to(chat::accept))
        .route("/v1/completions", to(completions::accept))
        .route("/v1/embeddings", to(Embeddings::accept))
        .route("/v1/rerank", to(Ranks::accept))
        .route("/v2/rerank", to(Ranks::accept))
        .route("/v1/{*unknown}", any(no_such_route))
        .method_not_allowed_fallback(wrong_method)
        .with_state(Arc::new(Routes { models, endpoint }))
}

async fn infer(
    State(routes): State<Arc<Routes>>,
    request: Request,
    accept: Accept,
) -> Result<Response, Refusal> {
    let (body, mut admission) = routes.endpoint.admit(request).await?;
    // The admission travels with the work, which goes on if the client hangs up.
    let check = tokio::task::spawn_blocking(move || {
        (check(&routes.models, body, &mut admission, accept), admission)
    });
    let (checked, mut admission) = check.await.map_err(Refusal::internal)?;
    let body = match checked {
        Ok((_, Accepted::Text(answer))) if answer.is_streamed() => {
            return Ok(answer.stream(admission));
        }
        Ok((_, Accepted::Text(answer))) => answer.whole(&mut admission).await,
        Ok((id, Accepted::Embeddings(embeddings))) => embeddings.answer(id).await,
        Ok((id, Accepted::Ranks(ranks))) => ranks.answer(id).await,
        Err(refusal) => Err(refusal),
    };
    Ok(respond(body, admission))
}

/// Gives the model's id too.
fn check(
    models: &OpenAi,
    body: Vec<u8>,
    admission: &mut Admission,
    accept: Accept,
) -> Result<(String, Accepted), Refusal> {
    let mut fields = Fields::parse(&body, admission)?;
    drop(body);
    let id: String = fields.required("model")?;
    let model = models.find(&id)?;
    admission.set_model(&id);
    Ok((id, accept(model, fields, admission)?))
}

fn respond(outcome: Result<Response, Refusal>, mut admission: Admission) -> Response {
    let response = outcome.into_response();
    admission.set_status(response.status());
    response
}

async fn health(State(routes): State<Arc<Routes>>) -> Response {
    let is_ready = routes.endpoint.is_ready().await;
    let status = if is_ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (status, json_response(&json!({ "ready": is_ready }))).into_response()
}

async fn list_models(
    State(routes): State<Arc<Routes>>,
    request: Request,
) -> Result<Response, Refusal> {
    let (_, admission) = routes.endpoint.admit(request).await?;
    let all = routes.models.models();
    let data = Vec::from_iter(all.iter().map(|(id, model)| routes.describe(id, model)));
    Ok(respond(Ok(json_response(&json!({ "object": "list", "data": data }))), admission))
}

async fn one_model(
    State(routes): State<Arc<Routes>>,
    id: Result<Path<String>, PathRejection>,
    request: Request,
) -> Result<Response, Refusal> {
    let (_, admission) = routes.endpoint.admit(request).await?;
    let id = id.map(|path| path.0).unwrap_or_default();
    let found = routes.models.find(&id).map(|model| json_response(&routes.describe(&id, &model)));
    Ok(respond(found, admission))
}

async fn no_such_route(uri: Uri) -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, format_args!("there is no route {:?}", uri.path()))
}

async fn wrong_method() -> Refusal {
    Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method")
}

impl Routes {
    fn describe(&self, id: &str, model: &Served) -> Value {
        let longest = match model {
            Served::Text(text) => text.model.engine().longest().0,
            Served::Embedder(model, _) => model.longest(),
            Served::Reranker(model, _) => model.longest(),
        };
        let created = self.models.0.started;
        json!({ "id": id, "object": "model", "created": created, "owned_by": "exla", "max_model_len": longest })
    }
}
