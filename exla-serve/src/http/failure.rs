//! A request that gets no result, and the protocol's body for that.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use exla_core::Error;
use serde_json::{Value, json};

/// A message may quote what a client sent, which can be as long as its body.
const LONGEST_MESSAGE: usize = 1000;
const LONGEST_QUOTE: usize = 80;

/// Why a request gets no result.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Failure {
    /// That of the response.
    pub status: StatusCode,
    /// The cause, for the client.
    pub message: String,
}

/// Returns early with a 400 whose text is formatted from the arguments.
macro_rules! bad_request {
    ($($text:tt)*) => { return Err($crate::http::failure::Failure::bad_request(format_args!($($text)*))) };
}
pub(super) use bad_request;

impl Failure {
    /// A long message is cut.
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        let mut message = message.to_string();
        if message.len() > LONGEST_MESSAGE {
            message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
            message.push_str("...");
        }
        Self { status, message }
    }

    pub(super) fn bad_request(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub(super) fn busy(message: impl ToString) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, message)
    }

    pub(super) fn internal(message: impl ToString) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, message)
    }

    /// For an error that came after the request was accepted.
    pub(super) fn of_run(error: Error) -> Self {
        match error {
            Error::Full(_) => Self::busy(error),
            Error::Check { .. } => Self::bad_request(error),
            Error::StreamFailed { ref cause, .. } if matches!(**cause, Error::Check { .. }) => {
                Self::bad_request(error)
            }
            _ => Self::internal(error),
        }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.status, json_response(&json!({ "error": self.message }))).into_response()
    }
}

pub(super) fn json_response(value: &Value) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], value.to_string()).into_response()
}

/// A client's text, in quotes, short and with no control characters.
pub(super) fn quoted(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(LONGEST_QUOTE)];
    if start.len() < text.len() { format!("{start:?}...") } else { format!("{start:?}") }
}
