//! The routes that drive the recorder, and that say what it can record.

use axum::extract::State;
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Json, Router};
use flamewatch_engine::saving::without_arguments;
use flamewatch_formats::{ExportFormat, ExportOptions, ImportFormat, export};
use flamewatch_protocol::control::{Capabilities, Command, Export, RunningProcess, Status};
use serde::{Deserialize, Serialize};

use super::download::download;
use super::exchange::{JsonBody, Parameters, blocking};
use super::options::parse_switch;
use crate::failure::Failure;
use crate::save::describe_losses;
use crate::selection::parse_milliseconds;
use crate::state::App;
use crate::{files, live};

pub fn routes() -> Router<App> {
    let plain = |command: Command| post(|app| execute(app, command));
    Router::new()
        .route("/api/capabilities", get(capabilities))
        .route("/api/processes", get(processes))
        .route("/api/recorder", get(async |app: State<App>| Json(app.recorder.status())))
        .route(
            "/api/recorder/start",
            post(|app, JsonBody(start): JsonBody<_>| execute(app, Command::Start(start))),
        )
        .route("/api/recorder/again", plain(Command::Again))
        .route("/api/recorder/find-kernel-callers", plain(Command::FindKernelCallers))
        .route("/api/recorder/stop", plain(Command::Stop))
        .route("/api/recorder/pause", plain(Command::Pause))
        .route("/api/recorder/resume", plain(Command::Resume))
        .route(
            "/api/recorder/terminate",
            post(|app, Parameters(Program { pid }): Parameters<_>| {
                execute(app, Command::Terminate { pid })
            }),
        )
        .route(
            "/api/recorder/marker",
            post(|app, JsonBody(Marker { name }): JsonBody<_>| {
                execute(app, Command::Marker { name })
            }),
        )
        .route(
            "/api/recorder/time-calls",
            post(|app, JsonBody(Functions { names }): JsonBody<_>| {
                execute(app, Command::TimeCalls { names })
            }),
        )
        .route("/api/recorder/profile", get(profile))
        .route("/api/recorder/libraries", get(libraries))
        .route("/api/recorder/dump", post(dump))
}

#[derive(Deserialize)]
struct Marker {
    #[serde(default)]
    name: String,
}

#[derive(Deserialize)]
struct Functions {
    #[serde(deserialize_with = "flamewatch_protocol::control::one_or_more")]
    names: Vec<String>,
}

#[derive(Deserialize)]
struct Program {
    pid: Option<u32>,
}

async fn execute(State(app): State<App>, command: Command) -> Result<Json<Status>, Failure> {
    blocking(move || app.recorder.execute(command).map(Json)).await
}

async fn capabilities(State(app): State<App>) -> Result<Json<Capabilities>, Failure> {
    let export = |format: &ExportFormat| Export {
        name: format.name.into(),
        label: format.label.into(),
        note: describe_losses(&Vec::from_iter(
            format.leaves_out.iter().map(|it| it.label().into()),
        )),
    };
    let imports = ImportFormat::readable().map(|format| format.label.into()).collect();
    let exports = files::formats().map(export).collect();
    blocking(move || Ok(Json(Capabilities { imports, exports, ..app.recorder.capabilities() })))
        .await
}

async fn processes() -> Result<Json<Vec<RunningProcess>>, Failure> {
    blocking(|| Ok(Json(live::processes()))).await
}

#[derive(Deserialize)]
struct Since {
    since: Option<String>,
    #[serde(rename = "with-arguments")]
    with_arguments: Option<String>,
}

async fn profile(
    State(app): State<App>,
    Parameters(Since { since, with_arguments }): Parameters<Since>,
) -> Result<Response, Failure> {
    let since = since.as_deref().map(parse_milliseconds).transpose();
    let since = since.map_err(|cause| Failure::Usage(format!("\"since\" is wrong: {cause}.")))?;
    let with_arguments = with_arguments.as_deref().map_or(Ok(false), parse_switch);
    let with_arguments = with_arguments
        .map_err(|cause| Failure::Usage(format!("\"with-arguments\" is wrong: {cause}.")))?;
    let profile = blocking(move || {
        let profile = app.recorder.profile_since(since)?;
        Ok(if with_arguments { profile } else { without_arguments(&profile) })
    })
    .await?;
    let (format, options) = (files::format_named("firefox")?, ExportOptions::default());
    download("recording", format, move |out| export(&profile, format, &options, out)).await
}

async fn libraries(State(app): State<App>) -> Result<Json<Vec<serde_json::Value>>, Failure> {
    blocking(move || app.recorder.libraries().map(Json)).await
}

#[derive(Serialize, Deserialize)]
struct Dump {
    path: std::path::PathBuf,
}

async fn dump(
    State(app): State<App>,
    JsonBody(Dump { path }): JsonBody<Dump>,
) -> Result<Json<Dump>, Failure> {
    let path = std::path::absolute(path)
        .map_err(|_| Failure::Usage("Name the file to write in \"path\".".into()))?;
    blocking(move || app.recorder.dump(&path).map(|()| Json(Dump { path }))).await
}
