//! Who may use the routes: the API key, and the checks that keep web pages out.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use subtle::ConstantTimeEq;
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

use super::failure::{Failure, quoted};
use super::{EndpointOptions, Shared};

/// Marks a request whose connection is known not to have come to a loopback address.
#[derive(Clone, Copy)]
pub(super) struct FromNetwork;

pub(super) async fn require_key(
    State(shared): State<Arc<Shared>>,
    request: Request,
    next: Next,
) -> Result<Response, Failure> {
    check_key(request.headers(), &shared.options)?;
    Ok(next.run(request).await)
}

pub(super) fn check_key(headers: &HeaderMap, options: &EndpointOptions) -> Result<(), Failure> {
    let Some(key) = &options.api_key else { return Ok(()) };
    let given = text(headers, header::AUTHORIZATION).unwrap_or_default();
    let (scheme, token) = given.split_once(' ').unwrap_or_default();
    let is_the_key = !key.0.is_empty() && token.trim().as_bytes().ct_eq(key.0.as_bytes()).into();
    if scheme.eq_ignore_ascii_case("bearer") && is_the_key {
        return Ok(());
    }
    let message = "the API key is missing or wrong; send it as `Authorization: Bearer KEY`";
    Err(Failure::new(StatusCode::UNAUTHORIZED, message))
}

/// A page on another site can reach loopback in two ways. Its own name may be made to resolve
/// there, which the host shows. Or it sends a form, which the origin and the content type show.
pub(super) fn check_not_from_a_page(
    request: &Request,
    options: &EndpointOptions,
) -> Result<(), Failure> {
    let headers = request.headers();
    let host = text(headers, header::HOST).or(request.uri().authority().map(Authority::to_string));
    let is_own_host = host.as_ref().is_none_or(|host| is_own(host, options));
    if !is_own_host && request.extensions().get::<FromNetwork>().is_none() {
        let host = quoted(&host.unwrap_or_default());
        let message = format!("the host {host} is not among those that the server allows");
        return Err(Failure::new(StatusCode::FORBIDDEN, message));
    }
    if let Some(origin) = text(headers, header::ORIGIN) {
        let its_host = origin.split_once("://").map(|(_, host)| host);
        let is_same_origin = is_own_host && its_host.is_some() && its_host == host.as_deref();
        if !is_same_origin && !is_listed(&origin, &options.origins) {
            let origin = quoted(&origin);
            let message = format!("the origin {origin} is not among those that the server allows");
            return Err(Failure::new(StatusCode::FORBIDDEN, message));
        }
    }
    let content_type = text(headers, header::CONTENT_TYPE).unwrap_or_default();
    let media_type = content_type.split(';').next().unwrap_or_default().trim();
    if request.method() == Method::POST && !media_type.eq_ignore_ascii_case("application/json") {
        let message = "the body must be JSON, sent with `Content-Type: application/json`";
        return Err(Failure::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
    }
    Ok(())
}

/// Lets the pages of the allowed origins read their answers.
pub(super) fn cors(options: &EndpointOptions) -> CorsLayer {
    let origins = options.origins.clone();
    let is_allowed = AllowOrigin::predicate(move |origin, _| {
        origin.to_str().is_ok_and(|origin| is_listed(origin, &origins))
    });
    CorsLayer::new()
        .allow_origin(is_allowed)
        .allow_methods([Method::GET, Method::POST])
        .allow_headers(AllowHeaders::mirror_request())
}

/// Nobody else can choose what `localhost` or a number resolves to.
fn is_own(host: &str, options: &EndpointOptions) -> bool {
    let Ok(authority) = host.parse::<Authority>() else { return false };
    let name = authority.host();
    name.eq_ignore_ascii_case("localhost")
        || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || is_listed(name, &options.hosts)
}

fn is_listed(name: &str, list: &[String]) -> bool {
    list.iter().any(|entry| entry == "*" || entry.trim_end_matches('/').eq_ignore_ascii_case(name))
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<String> {
    headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into())
}
