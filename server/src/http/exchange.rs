//! Reads requests and shapes answers, so that every refusal is `{"error": "…"}`.

use std::time::Duration;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use flamewatch_protocol::control::{ProfileId, Refusal};
use serde::de::DeserializeOwned;

use crate::failure::Failure;

const MAX_JSON_BYTES: usize = 2 << 20;
/// How long a JSON body may take, and an upload may go without a byte.
pub const STALL_LIMIT: Duration = Duration::from_secs(30);

pub fn refusal(status: StatusCode, error: &str) -> Response {
    (status, Json(Refusal { error: error.into() })).into_response()
}

pub async fn wrong_method(method: Method, uri: Uri) -> Response {
    refusal(StatusCode::METHOD_NOT_ALLOWED, &format!("{} does not take {method}.", uri.path()))
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let status = match self {
            Self::Usage(_) | Self::Input(_) | Self::Name(_) => StatusCode::BAD_REQUEST,
            Self::Missing(_) => StatusCode::NOT_FOUND,
            Self::Conflict(_) => StatusCode::CONFLICT,
            Self::System(_) | Self::ClosedPipe => StatusCode::INTERNAL_SERVER_ERROR,
        };
        refusal(status, &self.to_string())
    }
}

/// Runs `work` off the async threads. A panic in it fails this request alone.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    let bug = |error| Failure::System(format!("This is a bug in flamewatch: {error}"));
    tokio::task::spawn_blocking(work).await.map_err(bug)?
}

pub fn parse_json<T: DeserializeOwned>(text: &[u8]) -> Result<T, Failure> {
    serde_json::from_slice(text)
        .map_err(|error| Failure::Usage(format!("The message is not the expected JSON: {error}.")))
}

/// JSON under any content type, since `curl -d` calls it a form.
pub struct JsonBody<T, const LIMIT: usize = MAX_JSON_BYTES>(pub T);

impl<S: Send + Sync, T: DeserializeOwned, const LIMIT: usize> FromRequest<S>
    for JsonBody<T, LIMIT>
{
    type Rejection = Response;

    async fn from_request(mut request: Request, state: &S) -> Result<Self, Response> {
        DefaultBodyLimit::max(LIMIT).apply(&mut request);
        let body = tokio::time::timeout(STALL_LIMIT, Bytes::from_request(request, state)).await;
        match body.map_err(|_| refusal(StatusCode::REQUEST_TIMEOUT, "The body did not arrive."))? {
            Ok(body) => parse_json(&body).map(Self).map_err(Failure::into_response),
            Err(error) if error.status() == StatusCode::PAYLOAD_TOO_LARGE => {
                let limit = match LIMIT >> 20 {
                    0 => format!("{} KiB", LIMIT >> 10),
                    mebibytes => format!("{mebibytes} MiB"),
                };
                Err(refusal(error.status(), &format!("This body may hold at most {limit}.")))
            }
            Err(error) => Err(refusal(error.status(), &error.body_text())),
        }
    }
}

pub struct Parameters<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Parameters<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Failure> {
        let query = Query::try_from_uri(&parts.uri);
        query.map(|query| Self(query.0)).map_err(|error| Failure::Usage(error.body_text()))
    }
}

/// The profile that the path names.
pub struct Id(pub ProfileId);

impl<S: Send + Sync> FromRequestParts<S> for Id {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Failure> {
        let path = Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0))
            .map_err(|_| Failure::Missing("A profile's id is a number.".into()))
    }
}
