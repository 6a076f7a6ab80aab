//! A request that gets no result, and OpenAI's body for that.

use std::fmt::Display;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use exla::http::Failure;
use serde_json::{Value, json};

use crate::Error;

pub(super) struct Refusal {
    pub failure: Failure,
    /// The field at fault.
    param: Option<String>,
    code: Option<&'static str>,
}

impl Refusal {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Failure::new(status, message).into()
    }

    /// A 400 for one field.
    pub fn invalid(field: &str, cause: impl Display) -> Self {
        let field = &field[..field.floor_char_boundary(100)];
        Self::new(StatusCode::BAD_REQUEST, format_args!("{field}: {cause}")).about(field)
    }

    pub fn internal(cause: impl Display) -> Self {
        tracing::warn!("a request failed: {:?}", cause.to_string());
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, cause)
    }

    pub fn queue_is_full() -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, "the model's queue is full; try again later")
    }

    pub fn about(self, field: &str) -> Self {
        Self { param: Some(field.into()), ..self }
    }

    pub fn with_code(self, code: &'static str) -> Self {
        Self { code: Some(code), ..self }
    }

    pub fn body(&self) -> Value {
        let Failure { status, message, .. } = &self.failure;
        let (kind, code) = match *status {
            StatusCode::UNAUTHORIZED => ("invalid_request_error", Some("invalid_api_key")),
            StatusCode::TOO_MANY_REQUESTS => ("rate_limit_error", Some("rate_limit_exceeded")),
            status if status.is_client_error() => ("invalid_request_error", self.code),
            _ => ("server_error", self.code),
        };
        json!({ "error": { "message": message, "type": kind, "param": self.param, "code": code } })
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Self { failure, param: None, code: None }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let too_long = |message: String| {
            Self::new(StatusCode::BAD_REQUEST, message).with_code("context_length_exceeded")
        };
        match error {
            Error::Request(_) => Self::new(StatusCode::BAD_REQUEST, error),
            Error::Overrun { .. } | Error::Oversize { .. } => too_long(error.to_string()),
            Error::TooLong { index, .. } => too_long(format!("at index {index}, {error}")),
            _ => Self::internal(error),
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.failure.status, json_response(&self.body())).into_response()
    }
}

pub(super) fn json_response(value: &Value) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], value.to_string()).into_response()
}
