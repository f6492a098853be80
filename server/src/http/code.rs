//! The routes for a profile's libraries, and for a function's source and assembly.

use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::routing::get;
use axum::{Json, Router};
use flamewatch_protocol::control::{LibraryStatus, ProfileId};
use flamewatch_protocol::{Assembly, Consent, Source};
use serde::Deserialize;

use super::exchange::{Id, JsonBody, Parameters, blocking};
use crate::code::{CodeFinder, Subject};
use crate::failure::Failure;
use crate::state::App;

/// A profile and one of its functions.
type Ids = Result<Path<(ProfileId, u32)>, PathRejection>;

pub fn routes() -> Router<App> {
    Router::new()
        .route("/api/profiles/{id}/libraries", get(libraries))
        .route("/api/profiles/{id}/functions/{function}/source", get(source).post(consent))
        .route("/api/profiles/{id}/functions/{function}/assembly", get(assembly))
}

async fn libraries(
    State(app): State<App>,
    Id(id): Id,
) -> Result<Json<Vec<LibraryStatus>>, Failure> {
    let open = app.profiles.get(id)?;
    blocking(move || app.code.folders.library_statuses(&open.profile, &open.trust).map(Json)).await
}

async fn source(State(app): State<App>, ids: Ids) -> Result<Json<Source>, Failure> {
    about(app, ids, CodeFinder::source).await
}

async fn consent(
    State(app): State<App>,
    ids: Ids,
    JsonBody(Consent { path }): JsonBody<Consent>,
) -> Result<Json<Source>, Failure> {
    about(app, ids, move |code, subject| {
        subject.consent_to(&path)?;
        code.source(subject)
    })
    .await
}

#[derive(Deserialize)]
struct Around {
    address: Option<u64>,
}

async fn assembly(
    State(app): State<App>,
    ids: Ids,
    Parameters(Around { address }): Parameters<Around>,
) -> Result<Json<Assembly>, Failure> {
    about(app, ids, move |code, subject| code.assembly(subject, address)).await
}

async fn about<T: Send + 'static>(
    app: App,
    ids: Ids,
    work: impl FnOnce(&CodeFinder, &Subject) -> Result<T, Failure> + Send + 'static,
) -> Result<Json<T>, Failure> {
    let not_numbers = |_| Failure::Missing("The ids of profiles and functions are numbers.".into());
    let Path((profile, function)) = ids.map_err(not_numbers)?;
    let open = app.profiles.get(profile)?;
    blocking(move || {
        work(&app.code, &Subject::new(&open.profile, &open.trust, function)?).map(Json)
    })
    .await
}
