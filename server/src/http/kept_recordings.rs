//! The routes under `/api/recent`: recordings that are kept in the user's data folder.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use flamewatch_protocol::control::{Opened, RecentList};

use super::exchange::blocking;
use crate::code::as_user;
use crate::failure::Failure;
use crate::files;
use crate::state::App;

pub fn routes() -> Router<App> {
    Router::new()
        .route("/api/recent", get(list))
        .route("/api/recent/{id}", delete(remove))
        .route("/api/recent/{id}/open", post(open))
}

async fn list(State(app): State<App>) -> Result<Json<RecentList>, Failure> {
    blocking(move || app.kept.list().map(Json)).await
}

async fn open(State(app): State<App>, Path(id): Path<String>) -> Result<Json<Opened>, Failure> {
    blocking(move || {
        let (recording, path) = app.kept.find(&id)?;
        let shown = app.kept.shown_as.lock().get(&id).copied();
        if let Some(id) = shown.filter(|&shown| app.profiles.get(shown).is_ok()) {
            return Ok(Json(Opened { id }));
        }
        let file = as_user(|| std::fs::File::open(&path))?
            .map_err(|error| Failure::io(format!("open {}", path.display()), &error))?;
        let profile = files::import(&path.to_string_lossy(), file, &app.code.folders)?;
        let opened = app.profiles.add(recording.name, profile.into(), false);
        app.kept.unsaved.lock().insert(opened, Some(id.clone()));
        app.kept.shown_as.lock().insert(id, opened);
        Ok(Json(Opened { id: opened }))
    })
    .await
}

async fn remove(State(app): State<App>, Path(id): Path<String>) -> Result<StatusCode, Failure> {
    blocking(move || {
        let (_, path) = app.kept.find(&id)?;
        as_user(|| std::fs::remove_file(&path))?
            .map_err(|error| Failure::io(format!("remove {}", path.display()), &error))?;
        Ok(StatusCode::NO_CONTENT)
    })
    .await
}
