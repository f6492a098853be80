//! The routes for a profile's libraries and their debug files, and for a function's source and assembly.

use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::routing::{get, post};
use axum::{Json, Router};
use flamewatch_profile::Library;
use flamewatch_protocol::control::{LibraryStatus, ProfileId};
use flamewatch_protocol::{Assembly, Consent, DebugFetches, FetchRequest, Source};
use flamewatch_symbols::is_build_id;
use serde::Deserialize;

use super::exchange::{Id, JsonBody, Parameters, blocking};
use crate::code::debuginfod::CLIENT;
use crate::code::{CodeFinder, Subject};
use crate::failure::Failure;
use crate::state::App;

/// A profile and one of its functions.
type Ids = Result<Path<(ProfileId, u32)>, PathRejection>;

pub fn routes() -> Router<App> {
    Router::new()
        .route("/api/profiles/{id}/libraries", get(libraries))
        .route("/api/profiles/{id}/debuginfod", post(fetch_debug_file))
        .route("/api/debuginfod", get(async || Json(CLIENT.status())))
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

async fn fetch_debug_file(
    State(app): State<App>,
    Id(id): Id,
    JsonBody(FetchRequest { build_id }): JsonBody<FetchRequest>,
) -> Result<Json<DebugFetches>, Failure> {
    CLIENT.check_servers()?;
    let profile = app.profiles.get(id)?.profile;
    let library =
        profile.libraries.iter().find(|it| it.build_id == build_id && is_build_id(&build_id));
    let missing = || Failure::Missing(format!("This profile has no library of build {build_id}."));
    CLIENT.retry(Library::clone(library.ok_or_else(missing)?), &app.code.folders);
    app.follow_debug_files();
    Ok(Json(CLIENT.status()))
}

async fn source(State(app): State<App>, ids: Ids) -> Result<Json<Source>, Failure> {
    about(app, ids, CodeFinder::source).await
}

async fn consent(
    State(app): State<App>,
    ids: Ids,
    JsonBody(Consent { path }): JsonBody<Consent>,
) -> Result<Json<Source>, Failure> {
    let (profiles, id) = (app.profiles.clone(), ids.as_ref().map_or(0, |Path((id, _))| *id));
    about(app, ids, move |code, subject| {
        subject.consent_to(&path)?;
        let Some((profile, function)) = subject.renamed(&code.folders) else {
            return code.source(subject);
        };
        profiles.update(id, profile.into(), false);
        Ok(Source::Renamed { function })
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
