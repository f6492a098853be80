//! The routes under `/api/profiles`.

use std::io;
use std::sync::{Arc, OnceLock};

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use flamewatch_protocol::control::{Merge, OpenProfile, Opened, Uploaded};
use futures_util::stream::{self, Stream, StreamExt};
use serde::Deserialize;
use tokio::io::AsyncReadExt;
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::exchange::{Id, JsonBody, Parameters, STALL_LIMIT, blocking};
use super::options::Options;
use crate::failure::Failure;
use crate::files;
use crate::report::Analysis;
use crate::report::source::CodeAccess;
use crate::selection;
use crate::state::App;

/// An import takes two threads, so it waits for this much. Most uploads that stall then take none.
const START_BYTES: u64 = 256 << 10;

pub fn routes() -> Router<App> {
    Router::new()
        .route("/api/profiles", get(list).post(upload))
        .route("/api/profiles/merge", post(merge))
        .route("/api/profiles/{id}", delete(close))
        .route("/api/profiles/{id}/report", get(report))
}

async fn list(State(app): State<App>) -> Json<Vec<OpenProfile>> {
    Json(app.profiles.list())
}

#[derive(Deserialize)]
struct Upload {
    name: Option<String>,
}

async fn upload(
    State(app): State<App>,
    Parameters(Upload { name }): Parameters<Upload>,
    body: Body,
) -> Result<Json<Uploaded>, Failure> {
    let name = name.filter(|name| !name.is_empty()).unwrap_or("upload".into());
    let interruption = Arc::new(OnceLock::new());
    let (mut body, mut start) = (StreamReader::new(chunks(body, interruption.clone())), Vec::new());
    // An error is found again in `interruption`.
    _ = (&mut body).take(START_BYTES).read_to_end(&mut start).await;
    let mut body = io::Read::chain(io::Cursor::new(start), SyncIoBridge::new(body));
    blocking(move || {
        let files = files::import_all(&name, &mut body, &app.code.folders);
        // A browser that is still sending sees a broken connection, not the answer.
        _ = io::copy(&mut body, &mut io::sink());
        // An importer makes the best of a short file, but this one is whole where it came from.
        if let Some(cause) = interruption.get() {
            return Err(Failure::Input(format!("{name}: the upload {cause}. Send it again.")));
        }
        let add =
            |file: files::NamedProfile| app.profiles.add(file.name, file.profile.into(), false);
        let ids = Vec::from_iter(files?.into_iter().map(add));
        Ok(Json(Uploaded { id: ids[0], ids }))
    })
    .await
}

/// Ends with an error if the body breaks off or stalls, and then sets `interruption` to the cause.
fn chunks(
    body: Body,
    interruption: Arc<OnceLock<String>>,
) -> impl Stream<Item = io::Result<Bytes>> + Unpin {
    let start = Some((body.into_data_stream(), interruption));
    let chunks = stream::unfold(start, |state| async move {
        let (mut body, interruption) = state?;
        let cause = match tokio::time::timeout(STALL_LIMIT, body.next()).await.transpose()? {
            Ok(Ok(chunk)) => return Some((Ok(chunk), Some((body, interruption)))),
            Ok(Err(_)) => "was cut off".into(),
            Err(_) => format!("stalled for {} s", STALL_LIMIT.as_secs()),
        };
        Some((Err(io::Error::other(interruption.get_or_init(|| cause).clone())), None))
    });
    Box::pin(chunks.fuse())
}

async fn merge(
    State(app): State<App>,
    JsonBody(request): JsonBody<Merge>,
) -> Result<Json<Opened>, Failure> {
    if request.profiles.is_empty() {
        return Err(Failure::Usage("Name the ids to merge in \"profiles\".".into()));
    }
    let open: Vec<_> =
        request.profiles.iter().map(|&id| app.profiles.get(id)).collect::<Result<_, _>>()?;
    blocking(move || {
        let (names, profiles): (Vec<_>, Vec<_>) =
            open.iter().map(|open| (open.listing.name.as_str(), &*open.profile)).unzip();
        let merged = selection::merge(&profiles, &request.offsets_ms, request.align_starts)?;
        Ok(Json(Opened { id: app.profiles.add(names.join(" + "), merged.into(), false) }))
    })
    .await
}

async fn close(State(app): State<App>, Id(id): Id) -> Result<StatusCode, Failure> {
    blocking(move || {
        app.profiles.close(id)?;
        app.kept.unsaved.lock().remove(&id);
        Ok(StatusCode::NO_CONTENT)
    })
    .await
}

async fn report(
    State(app): State<App>,
    Id(id): Id,
    Options { report, .. }: Options,
) -> Result<Json<Analysis>, Failure> {
    let open = app.profiles.get(id)?;
    blocking(move || {
        let code = CodeAccess { finder: &app.code, trust: &open.trust, working_folder: None };
        Analysis::new(&open.profile, &report, &code, None).map(Json)
    })
    .await
}
