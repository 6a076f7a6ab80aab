//! Reads a request's body, within the limits on its length, its time and the server's memory.

use axum::body::{Body, HttpBody};
use axum::http::{HeaderMap, StatusCode, header};
use http_body_util::BodyExt;

use super::EndpointOptions;
use super::failure::{Failure, quoted};
use super::memory::Charge;

pub(super) async fn read(
    headers: &HeaderMap,
    mut body: Body,
    options: &EndpointOptions,
    charge: &mut Charge,
) -> Result<Vec<u8>, Failure> {
    check_not_compressed(headers)?;
    check_length(body.size_hint().lower(), options)?;

    // Memory is taken as the bytes come, since a client may announce many and send none.
    let mut bytes = Vec::new();
    let read_all = async {
        while let Some(frame) = body.frame().await {
            let frame = frame
                .map_err(|error| Failure::bad_request(format!("cannot read the body: {error}")))?;
            let Some(chunk) = frame.data_ref() else { continue };
            check_length((bytes.len() + chunk.len()) as u64, options)?;
            charge.add(chunk.len())?;
            bytes.extend_from_slice(chunk);
        }
        Ok(())
    };
    match tokio::time::timeout(options.timeout, read_all).await {
        Ok(outcome) => outcome.map(|()| bytes),
        Err(_) => {
            let message = format!("the body did not arrive within {:?}", options.timeout);
            Err(Failure::new(StatusCode::REQUEST_TIMEOUT, message))
        }
    }
}

fn check_length(length: u64, options: &EndpointOptions) -> Result<(), Failure> {
    let limit = options.body_bytes;
    if length <= limit as u64 {
        return Ok(());
    }
    let message = format!("the body has at least {length} bytes, and the limit is {limit}");
    Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, message))
}

fn check_not_compressed(headers: &HeaderMap) -> Result<(), Failure> {
    match headers.get(header::CONTENT_ENCODING) {
        Some(encoding) if encoding != "identity" => {
            let encoding = quoted(&String::from_utf8_lossy(encoding.as_bytes()));
            let message = format!("the body is encoded as {encoding}; send it without compression");
            Err(Failure::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message))
        }
        _ => Ok(()),
    }
}
