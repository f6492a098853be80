//! Locks the server to its owner, since it can start programs.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::{ConnectInfo, Query, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use flamewatch_protocol::control::{LoggedIn, Login};
use parking_lot::Mutex;
use serde::Deserialize;
use subtle::ConstantTimeEq;

use super::connections::Client;
use super::exchange::{JsonBody, refusal};
use super::page;
use crate::failure::Failure;

/// Long enough for a browser to start on a busy machine.
const CODE_LIFETIME: Duration = Duration::from_secs(120);

const LOGIN_BYTES: usize = 1 << 10;

const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self' 'wasm-unsafe-eval'; style-src 'self'; \
         img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; \
         frame-ancestors 'none'",
    ),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
];

pub struct Credentials {
    pub token: String,
    /// Stands in for the token on the browser's command line, which other users can read.
    code: Mutex<Option<(String, Instant)>>,
}

impl Credentials {
    pub fn new() -> Result<Self, Failure> {
        Ok(Self { token: secret()?, code: Mutex::default() })
    }

    pub fn issue_code(&self) -> Result<String, Failure> {
        let code = secret()?;
        *self.code.lock() = Some((code.clone(), Instant::now()));
        Ok(code)
    }
}

fn secret() -> Result<String, Failure> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)
        .map_err(|error| Failure::System(format!("Cannot get random numbers: {error}.")))?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}

fn is_secret(given: &str, secret: &str) -> bool {
    given.as_bytes().ct_eq(secret.as_bytes()).into()
}

/// For every request. The `Host` check stops DNS rebinding, and the `Origin` check other sites.
pub async fn require_own_site(request: Request, next: Next) -> Response {
    let mut response = match foreign_site(request.headers()) {
        Some(cause) => refusal(StatusCode::FORBIDDEN, cause),
        None => next.run(request).await,
    };
    let headers = response.headers_mut();
    for (name, value) in HEADERS {
        headers.insert(HeaderName::from_static(name), HeaderValue::from_static(value));
    }
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}

fn foreign_site(headers: &HeaderMap) -> Option<&'static str> {
    let host = headers.get(header::HOST).and_then(|host| host.to_str().ok());
    let Some(host) = host.filter(|host| is_loopback(host)) else {
        return Some("The Host header must be a loopback name. Use 127.0.0.1 or localhost.");
    };
    let own = format!("http://{host}");
    let mut origins = headers.get_all(header::ORIGIN).iter();
    origins
        .any(|origin| !origin.as_bytes().eq_ignore_ascii_case(own.as_bytes()))
        .then_some("The Origin header must match Host: other sites may not call flamewatch.")
}

fn is_loopback(host: &str) -> bool {
    let Ok(authority) = host.parse::<Authority>() else { return false };
    let name = authority.host().trim_matches(['[', ']']);
    let is_local = name.eq_ignore_ascii_case("localhost")
        || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
    is_local && !host.contains('@')
}

/// For every request but those for the page's files and the login.
pub async fn require_token(
    State(credentials): State<Arc<Credentials>>,
    ConnectInfo(client): ConnectInfo<Client>,
    request: Request,
    next: Next,
) -> Response {
    #[derive(Deserialize)]
    struct Parameters {
        token: String,
    }

    let in_query = Query::<Parameters>::try_from_uri(request.uri()).ok().map(|query| query.0.token);
    let in_header = request.headers().get(header::AUTHORIZATION).and_then(|value| {
        let (scheme, token) = value.to_str().ok()?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then(|| token.trim().to_owned())
    });
    let is_public = match *request.method() {
        Method::POST => request.uri().path() == "/api/login",
        Method::GET | Method::HEAD => page::has(request.uri()),
        _ => false,
    };
    let has_token = in_query.iter().chain(&in_header).any(|it| is_secret(it, &credentials.token));
    if has_token {
        client.lift_limits();
    }
    if is_public || has_token {
        return next.run(request).await;
    }
    unauthorized("The token is missing or wrong.")
}

pub async fn login(
    State(credentials): State<Arc<Credentials>>,
    ConnectInfo(client): ConnectInfo<Client>,
    JsonBody(Login { code: given }): JsonBody<Login, LOGIN_BYTES>,
) -> Result<Json<LoggedIn>, Response> {
    // Other users can read the code from the browser's arguments, and must not use it up either.
    let is_right =
        credentials.code.lock().as_ref().is_some_and(|(code, _)| is_secret(&given, code));
    if is_right && client.is_another_user() {
        return Err(unauthorized("This code is for the user who started flamewatch."));
    }
    let redeemed = credentials.code.lock().take_if(|(code, _)| is_secret(&given, code));
    match redeemed {
        Some((_, issued)) if issued.elapsed() < CODE_LIFETIME => {
            Ok(Json(LoggedIn { token: credentials.token.clone() }))
        }
        _ => Err(unauthorized("This code is wrong, used or out of date.")),
    }
}

fn unauthorized(cause: &str) -> Response {
    let message = format!("{cause} Use the link that flamewatch printed when it started.");
    let mut response = refusal(StatusCode::UNAUTHORIZED, &message);
    response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    response
}
