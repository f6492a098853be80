//! `flamewatch diff`.

mod dashboard;
mod json;
mod markdown;
mod table;
mod wording;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use flamewatch_engine::DiffOptions;
use flamewatch_profile::Profile;

use super::dashboard::DashboardOptions;
use super::side::{self, Run};
use crate::failure::Failure;
use crate::files;
use crate::selection::SelectionOptions;
use crate::terminal::{self, note};
use wording::Outcome;

const GATE_TRIPPED: u8 = 3;

#[derive(clap::Args)]
pub struct Diff {
    /// A profile in any format, or a folder or archive with one for each run; - is standard input
    before: PathBuf,
    /// The same, after the change
    after: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Print Markdown, for a pull request or a job's summary
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Open the comparison in the dashboard
    #[arg(long, conflicts_with_all = ["json", "markdown", "fail_above", "top"])]
    ui: bool,
    /// Compare each function's share of its run, instead of its weight
    #[arg(long)]
    normalize: bool,
    /// The counts in the files are not samples, but weights such as bytes or microseconds
    #[arg(long)]
    weights: bool,
    /// Exit with 3 if a function or the total grows beyond noise, by more than this share of the total before
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    fail_above: Option<f64>,
    /// How many functions to list; 0 lists all [default: all in JSON, else up to 20 that matter]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    #[command(flatten)]
    dashboard: DashboardOptions,
    #[command(flatten)]
    selection: SelectionOptions,
}

impl Diff {
    pub fn run(self) -> Result<ExitCode, Failure> {
        if [&self.before, &self.after].into_iter().all(|path| files::is_standard_stream(path)) {
            return Err(Failure::Usage("Only one side can be standard input. Name a file.".into()));
        }
        let (paths_before, before) = self.runs(&self.before)?;
        let (paths_after, after) = self.runs(&self.after)?;
        let options = DiffOptions {
            metric: self.selection.metric().map(String::from),
            normalize: self.normalize,
            are_weights: self.weights,
        };
        let sides = [&self.before, &self.after].map(|path| path.display().to_string());
        let diff = flamewatch_engine::diff(&before, &after, &options).map_err(|refusal| {
            Failure::Input(format!("Cannot compare {} with {}. {refusal}", sides[0], sides[1]))
        })?;
        if self.ui {
            let paths = [paths_before, paths_after].concat();
            let runs = dashboard::Runs { paths, before, after };
            return dashboard::open(runs, &options, &self.dashboard).map(|()| ExitCode::SUCCESS);
        }
        let top = self.top.map(|top| if top == 0 { usize::MAX } else { top });
        let outcome = Outcome { diff, sides, top, gate: self.fail_above };
        let printed = match () {
            () if self.json => terminal::print_json(&json::document(&outcome)),
            () if self.markdown => terminal::print(|out| markdown::write(&outcome, out)),
            () => terminal::print(|out| table::write(&outcome, out)),
        };
        // Whether anyone read the output must not decide the gate.
        let Some(alarm) = outcome.alarm(str::to_owned) else {
            return printed.map(|()| ExitCode::SUCCESS);
        };
        note(alarm);
        Ok(ExitCode::from(GATE_TRIPPED))
    }

    /// Each run's path, and what the selection leaves of it.
    fn runs(&self, side: &Path) -> Result<(Vec<PathBuf>, Vec<Profile>), Failure> {
        let select = |Run { path, profile }| match self.selection.clone().apply(&profile) {
            Ok(selected) => Ok((path, selected)),
            Err(failure) => Err(Failure::Input(format!("{}: {failure}", path.display()))),
        };
        side::load(side, &self.dashboard.folders)?.into_iter().map(select).collect()
    }
}

fn parse_percent(text: &str) -> Result<f64, String> {
    let percent = text.strip_suffix('%').unwrap_or(text).parse::<f64>().ok();
    percent
        .filter(|p| (0.0..f64::INFINITY).contains(p))
        .ok_or("write 0 or more, such as 2.5".into())
}
