//! The dashboard's own files, which are inside the binary and need no token.

use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};

use crate::embedded::File;
use crate::failure::Failure;

pub fn has(uri: &Uri) -> bool {
    File::served(file_name(uri)).is_some()
}

pub async fn serve(method: Method, uri: Uri, headers: HeaderMap) -> Response {
    let name = file_name(&uri);
    let Some(file) = File::served(name).filter(|_| matches!(method, Method::GET | Method::HEAD))
    else {
        return Failure::Missing(format!("There is no {method} {}.", uri.path())).into_response();
    };
    let codings = headers.get(header::ACCEPT_ENCODING).and_then(|value| value.to_str().ok());
    let takes_gzip = codings.is_some_and(|list| list.split(',').any(|it| it.trim() == "gzip"));
    let digest: String = file.sha256[..16].iter().map(|byte| format!("{byte:02x}")).collect();
    let etag = format!("W/\"{digest}\"");
    let caching = [
        (header::ETAG, etag.as_str()),
        (header::CACHE_CONTROL, "no-cache"),
        (header::VARY, "accept-encoding"),
    ];
    if headers.get(header::IF_NONE_MATCH).is_some_and(|known| known == &etag) {
        return (StatusCode::NOT_MODIFIED, caching).into_response();
    }
    let kind = [(header::CONTENT_TYPE, content_type(name))];
    if takes_gzip {
        return (caching, kind, [(header::CONTENT_ENCODING, "gzip")], file.gzip).into_response();
    }
    (caching, kind, file.unpacked().map_err(|error| Failure::io("unpack the page", &error)))
        .into_response()
}

fn file_name(uri: &Uri) -> &str {
    match uri.path() {
        "/" => "index.html",
        path => path.trim_start_matches('/'),
    }
}

fn content_type(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("html") => "text/html; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("svg") => "image/svg+xml",
        Some("wasm") => "application/wasm",
        _ => "application/octet-stream",
    }
}
