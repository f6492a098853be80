//! `flamewatch diff --ui`.

use std::path::PathBuf;

use flamewatch_engine::DiffOptions;
use flamewatch_profile::Profile;
use flamewatch_protocol::Comparison;
use serde_json::json;

use crate::cli::dashboard::DashboardOptions;
use crate::failure::Failure;
use crate::state::App;

pub struct Runs {
    /// Of those before, and then of those after.
    pub paths: Vec<PathBuf>,
    pub before: Vec<Profile>,
    pub after: Vec<Profile>,
}

pub fn open(
    runs: Runs,
    options: &DiffOptions,
    dashboard: &DashboardOptions,
) -> Result<(), Failure> {
    let app = App::new(dashboard.folders.clone())?;
    let runs_before = runs.before.len();
    let profiles = runs.paths.iter().zip(runs.before.into_iter().chain(runs.after));
    let add = |(path, profile): (&PathBuf, Profile)| {
        // With its folder, since the runs of both sides have the same names.
        let name: PathBuf = path.iter().skip(path.iter().count().saturating_sub(2)).collect();
        app.profiles.add(name.to_string_lossy().into(), profile.into(), false)
    };
    let mut before: Vec<_> = profiles.map(add).collect();
    let mut more_after = before.split_off(runs_before);
    let shown = more_after.remove(0);
    let DiffOptions { normalize, are_weights, .. } = *options;
    let comparison =
        Comparison { before, more_after, normalize, are_weights, ..Comparison::default() };
    let fields = [
        ("profile", json!(shown)),
        ("compare", json!(comparison)),
        ("metric", json!(options.metric.as_deref().unwrap_or_default())),
    ];
    let mut view = form_urlencoded::Serializer::new(String::new());
    view.extend_pairs(fields.map(|(name, value)| (name, value.to_string())));
    dashboard.serve(&app, &format!("#{}", view.finish()))
}
