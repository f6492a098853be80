//! The routes that save a profile: by the options of `convert`, or by the Save menu's view.

use std::collections::BTreeSet;

use axum::extract::State;
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Json, Router};
use flamewatch_protocol::control::{self, ProfileId};
use flamewatch_protocol::save::Preview;
use flamewatch_protocol::{Comparison, Source};

use super::download::download;
use super::exchange::{Id, JsonBody, blocking};
use super::options::Options;
use crate::failure::Failure;
use crate::files;
use crate::save::{Export, HTML, Input, ONLY_WHOLE_COMPARISONS, Save, describe_losses};
use crate::state::App;

pub fn routes() -> Router<App> {
    Router::new()
        .route("/api/profiles/{id}/export", get(by_options).post(by_view))
        .route("/api/profiles/{id}/export/preview", post(preview))
}

async fn by_options(
    State(app): State<App>,
    Id(id): Id,
    Options { report, mut save, by_thread, .. }: Options,
) -> Result<Response, Failure> {
    let mut input = input(&app, id)?;
    if save.to.is_empty() {
        save.to = files::NATIVE_FORMAT.into();
    }
    let mut export = blocking(move || {
        input.selected = report.selection.part_of(&input.whole)?;
        Export::new(save, vec![input], &app.code)
    })
    .await?;
    export.options.by_thread = by_thread;
    send(export, || ()).await
}

async fn by_view(
    State(app): State<App>,
    Id(id): Id,
    JsonBody(save): JsonBody<Save>,
) -> Result<Response, Failure> {
    let is_part = save.only_view || save.only_range || !save.without_threads.is_empty();
    let is_whole = !is_part && !save.redact && !app.profiles.get(id)?.listing.live;
    let kept = app.kept.clone();
    let export = blocking(move || export(&app, id, save)).await?;
    let is_copy = is_whole && files::is_native(export.format);
    send(export, move || _ = is_copy.then(|| kept.unsaved.lock().remove(&id))).await
}

async fn preview(
    State(app): State<App>,
    Id(id): Id,
    JsonBody(save): JsonBody<Save>,
) -> Result<Json<Preview>, Failure> {
    blocking(move || {
        let profile = app.profiles.get(id)?.profile;
        let is_compared = save.view.filter.compare.is_some();
        let formats = files::formats().map(|format| control::Export {
            name: format.name.into(),
            label: format.label.into(),
            note: match (format.name == HTML.name, is_compared) {
                (true, true) if save.only_view => ONLY_WHOLE_COMPARISONS.into(),
                (true, true) => {
                    "This comparison in the dashboard, as one file that needs no server.".into()
                }
                (true, false) => {
                    "This dashboard at this view, as one file that needs no server.".into()
                }
                (false, _) => {
                    let mut losses = format.losses(&profile);
                    if is_compared {
                        losses.insert(0, "the comparison".into());
                    }
                    describe_losses(&losses)
                }
            },
        });
        let mut preview = Preview { formats: formats.collect(), ..Preview::default() };
        if save.source {
            let export = export(
                &app,
                id,
                Save { to: HTML.name.into(), only_view: save.only_view && !is_compared, ..save },
            )?;
            let paths = export.sources().files.iter().filter_map(|file| match file {
                Source::Found { path, .. } => Some(path.clone()),
                _ => None,
            });
            preview.source_files = paths.collect();
            preview.withheld_files = export.withheld_files;
        }
        Ok(Json(preview))
    })
    .await
}

fn export(app: &App, id: ProfileId, save: Save) -> Result<Export, Failure> {
    let compared = save.view.filter.compare.iter().flat_map(Comparison::profiles);
    let others: BTreeSet<ProfileId> = compared.filter(|&other| other != id).collect();
    // As on screen, a comparison with a profile that was closed is refused, and the rest is shown.
    let others = others.into_iter().filter_map(|other| input(app, other).ok());
    Export::new(save, [input(app, id)?].into_iter().chain(others).collect(), &app.code)
}

fn input(app: &App, id: ProfileId) -> Result<Input, Failure> {
    let open = app.profiles.get(id)?;
    Ok(Input {
        id,
        name: open.listing.name,
        whole: open.profile,
        selected: None,
        trust: open.trust,
    })
}

async fn send(
    export: Export,
    on_sent: impl FnOnce() + Send + 'static,
) -> Result<Response, Failure> {
    let (name, format) = (export.name().to_owned(), export.format);
    download(&name, format, move |out| export.write(out).map(|()| on_sent())).await
}
