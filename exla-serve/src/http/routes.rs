//! The protocol's routes, and `/metrics`.

use std::sync::Arc;

use axum::Router;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, Request, State};
use axum::http::{Method, StatusCode, Uri, header};
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use serde::Deserialize;
use serde_json::{Value, json};

use super::failure::{Failure, json_response, quoted};
use super::memory::Charge;
use super::model::{Model, PLATFORM, VERSION};
use super::{Shared, access, body, config, request};

const EXTENSIONS: [&str; 4] =
    ["binary_tensor_data", "model_configuration", "sequence", "sequence(string_id)"];

type Answer = Result<Response, Failure>;
type InPath = Result<Path<ModelPath>, PathRejection>;

#[derive(Deserialize)]
struct ModelPath {
    model: String,
    model_version: Option<String>,
}

pub(super) fn router<S: Clone + Send + Sync + 'static>(shared: Arc<Shared>) -> Router<S> {
    let mut probes = Router::new()
        .route("/v2/health/live", get(server_live))
        .route("/v2/health/ready", get(server_ready));
    let mut guarded = Router::new()
        .route("/v2", get(server_metadata))
        .route("/v2/models", get(model_names))
        .route("/v2/repository/index", post(model_index))
        .route("/metrics", get(metrics));
    for model in ["/v2/models/{model}", "/v2/models/{model}/versions/{model_version}"] {
        probes = probes.route(&format!("{model}/ready"), get(model_ready));
        guarded = guarded
            .route(model, get(model_metadata))
            .route(&format!("{model}/config"), get(model_config))
            .route(&format!("{model}/infer"), post(infer));
    }
    if shared.options.api_key.is_some() {
        guarded = guarded.route_layer(from_fn_with_state(shared.clone(), access::require_key));
    }
    probes.merge(guarded).method_not_allowed_fallback(wrong_method).with_state(shared)
}

pub(super) async fn no_such_route(uri: Uri) -> Failure {
    Failure::new(StatusCode::NOT_FOUND, format!("there is no route {}", quoted(uri.path())))
}

async fn wrong_method(method: Method) -> Failure {
    let message = format!("this route does not take the method {}", quoted(method.as_str()));
    Failure::new(StatusCode::METHOD_NOT_ALLOWED, message)
}

async fn server_metadata() -> Response {
    let version = env!("CARGO_PKG_VERSION");
    json_response(&json!({ "name": "exla", "version": version, "extensions": EXTENSIONS }))
}

async fn server_live() -> Response {
    json_response(&json!({ "live": true }))
}

async fn server_ready(State(shared): State<Arc<Shared>>) -> Response {
    readiness(json!({ "ready": shared.is_ready().await }))
}

async fn model_ready(State(shared): State<Arc<Shared>>, path: InPath) -> Answer {
    if shared.models().is_empty() {
        let name = path.ok().map(|Path(path)| path.model);
        return Ok(readiness(json!({ "name": name, "ready": false })));
    }
    // A probe needs no key, so it does not list the models.
    let model =
        find(&shared, path).map_err(|it| Failure::new(it.status, "there is no such model"))?;
    Ok(readiness(json!({ "name": model.name, "ready": shared.can_serve(&model).await })))
}

/// The protocol says "no" with a 4xx.
fn readiness(answer: Value) -> Response {
    let status = if answer["ready"] == true { StatusCode::OK } else { StatusCode::BAD_REQUEST };
    (status, json_response(&answer)).into_response()
}

/// KServe's list.
async fn model_names(State(shared): State<Arc<Shared>>) -> Response {
    json_response(&json!({ "models": Vec::from_iter(shared.models.read().keys()) }))
}

/// Triton's list.
async fn model_index(State(shared): State<Arc<Shared>>) -> Response {
    let mut entries = Vec::new();
    for model in shared.models() {
        let state = if shared.can_serve(&model).await { "READY" } else { "UNAVAILABLE" };
        entries.push(json!({ "name": model.name, "version": VERSION, "state": state }));
    }
    json_response(&entries.into())
}

async fn model_config(State(shared): State<Arc<Shared>>, path: InPath) -> Answer {
    Ok(json_response(&config::of(&*find(&shared, path)?)))
}

async fn model_metadata(State(shared): State<Arc<Shared>>, path: InPath) -> Answer {
    let model = find(&shared, path)?;
    Ok(json_response(&json!({
        "name": model.name,
        "versions": [VERSION],
        "platform": PLATFORM,
        "inputs": model.interface.inputs,
        "outputs": model.interface.outputs,
    })))
}

async fn metrics(State(shared): State<Arc<Shared>>) -> Answer {
    let is_ready = shared.is_ready().await;
    let text = shared.metrics.text(&shared.models(), is_ready, shared.memory.used());
    let kind = [(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)];
    let mut text = text.map_err(Failure::internal)?;
    text.extend(shared.extensions().iter().map(|extension| extension.metrics()));
    Ok((kind, text).into_response())
}

async fn infer(State(shared): State<Arc<Shared>>, path: InPath, request: Request) -> Response {
    let model = find(&shared, path);
    let name = model.as_ref().map(|model| model.name.clone()).unwrap_or_default();
    let mut count = shared.metrics.count(&name);
    let answer = match model {
        Ok(model) => accept(&shared, model, request).await,
        Err(failure) => Err(failure),
    };
    if let Err(Failure { status: StatusCode::INTERNAL_SERVER_ERROR, message }) = &answer {
        tracing::warn!("a request to {name:?} failed: {message:?}");
    }
    let response = answer.into_response();
    count.status = Some(response.status());
    response
}

async fn accept(shared: &Shared, model: Arc<Model>, request: Request) -> Answer {
    let _accepted = shared.accept()?;
    let (head, body) = request.into_parts();
    let mut charge = Charge::on(&shared.memory);
    let body = body::read(&head.headers, body, &shared.options, &mut charge).await?;
    model.infer(body, request::json_length(&head.headers)?, charge).await
}

fn find(shared: &Shared, path: InPath) -> Result<Arc<Model>, Failure> {
    let not_found = |message| Failure::new(StatusCode::NOT_FOUND, message);
    let Path(ModelPath { model, model_version }) =
        path.map_err(|rejection| not_found(format!("there is no such model: {rejection}")))?;
    let models = shared.models.read();
    if models.is_empty() {
        return Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, "the server has no model yet"));
    }
    let Some(found) = models.get(&model) else {
        let names: Vec<_> = models.keys().collect();
        return Err(not_found(format!(
            "there is no model {}; the models are {names:?}",
            quoted(&model)
        )));
    };
    match model_version {
        Some(version) if version != VERSION => Err(not_found(format!(
            "the model has the version {VERSION}, and not {}",
            quoted(&version)
        ))),
        _ => Ok(found.clone()),
    }
}
