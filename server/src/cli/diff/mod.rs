//! `flamewatch diff`.

mod dashboard;
mod function;
mod json;
mod table;
mod views;
mod wording;

use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::thread;

use flamewatch_engine::DiffOptions;
use flamewatch_profile::Profile;

use super::dashboard::DashboardOptions;
use super::side::{self, Run};
use crate::code::{CodeFinder, Trust};
use crate::failure::Failure;
use crate::files;
use crate::report::source::CodeAccess;
use crate::report::{CallViews, limit};
use crate::selection::SelectionOptions;
use crate::terminal::output::Output;
use crate::terminal::{self, note};
use views::{Compared, tree_blocks};
use wording::Outcome;

const GATE_TRIPPED: u8 = 3;

#[derive(clap::Args)]
pub struct Diff {
    /// A profile in any format, or a folder or archive with one for each run; - is standard input
    before: PathBuf,
    /// The same, after the change
    after: PathBuf,
    #[command(flatten)]
    output: Output,
    /// Open the comparison in the dashboard
    #[arg(long, conflicts_with_all = ["json", "markdown", "fail_above", "top", "CallViews"])]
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
    views: CallViews,
    #[command(flatten)]
    selection: SelectionOptions,
}

impl Diff {
    pub fn run(self) -> Result<ExitCode, Failure> {
        if [&self.before, &self.after].into_iter().all(|path| files::is_standard_stream(path)) {
            return Err(Failure::Usage("Only one side can be standard input. Name a file.".into()));
        }
        let (before, after) = thread::scope(|scope| {
            let after = scope.spawn(|| self.runs(&self.after));
            (self.runs(&self.before), after.join().unwrap_or_else(|panic| resume_unwind(panic)))
        });
        let ((whole_before, before), (whole_after, after)) = (before?, after?);
        let options = DiffOptions {
            metric: self.selection.metric.clone(),
            normalize: self.normalize,
            are_weights: self.weights,
        };
        let sides = [&self.before, &self.after].map(|path| path.display().to_string());
        let mut compared = Compared::new(before.clone(), after.clone(), &options);
        let diff = thread::scope(|scope| {
            if self.views.has_view() {
                // The views meet any refusal again.
                scope.spawn(|| _ = compared.line_up(&self.views));
            }
            flamewatch_engine::diff(&before, &after, &options)
        });
        let diff = diff.map_err(|refusal| {
            Failure::Input(format!("Cannot compare {} with {}. {refusal}", sides[0], sides[1]))
        })?;
        if self.ui {
            let paths = whole_before.into_iter().chain(whole_after).map(|it| it.path).collect();
            let runs = dashboard::Runs { paths, before, after };
            return dashboard::open(runs, &options, &self.dashboard).map(|()| ExitCode::SUCCESS);
        }
        let outcome = Outcome { diff, sides, top: self.top.map(limit), gate: self.fail_above };
        let whole =
            Vec::from_iter(whole_after.into_iter().chain(whole_before).map(|it| it.profile));
        let views = self.views(compared, &whole, &outcome)?;
        let printed = if self.output.json {
            terminal::print_json(&json::document(&outcome, &views))
        } else {
            let tree = views.tree.iter().flat_map(|it| tree_blocks(it, &self.views, &outcome));
            let function = views.function.iter().flat_map(|it| it.blocks(&self.views, &outcome));
            let views = tree.chain(function).collect();
            self.output.print(&table::document(&outcome, views, self.output.markdown))
        };
        // Whether anyone read the output must not decide the gate.
        let Some(alarm) = outcome.alarm(str::to_owned) else {
            return printed.map(|()| ExitCode::SUCCESS);
        };
        note(alarm);
        Ok(ExitCode::from(GATE_TRIPPED))
    }

    /// `whole` has the compared runs as they were before the selection.
    fn views(
        &self,
        mut compared: Compared,
        whole: &[Profile],
        outcome: &Outcome,
    ) -> Result<json::Views, Failure> {
        let mut views = json::Views::default();
        if self.views.has_tree() {
            views.tree = Some(compared.tree(&self.views, outcome)?);
        }
        if let Some(name) = &self.views.function {
            let (finder, trust) =
                (&CodeFinder::new(self.dashboard.folders.clone()), &Trust::new(false));
            let here = std::env::current_dir().ok();
            let code = CodeAccess { finder, trust, working_folder: here.as_deref() };
            let sources = function::Sources { whole, selection: &self.selection, code: &code };
            views.function = Some(function::Function::new(&mut compared, name, outcome, &sources)?);
        }
        Ok(views)
    }

    /// The runs, and what the selection leaves of each.
    fn runs(&self, side: &Path) -> Result<(Vec<Run>, Vec<Profile>), Failure> {
        let select = |Run { path, profile }: &Run| {
            let selected = self.selection.apply(profile);
            selected.map_err(|failure| Failure::Input(format!("{}: {failure}", path.display())))
        };
        let mut runs = side::load(side, &self.dashboard.folders)?;
        let mut selected: Vec<Profile> = runs.iter().map(select).collect::<Result<_, _>>()?;
        for profile in runs.iter_mut().map(|run| &mut run.profile).chain(&mut selected) {
            self.output.leave_out_arguments(profile);
        }
        Ok((runs, selected))
    }
}

fn parse_percent(text: &str) -> Result<f64, String> {
    let percent = text.strip_suffix('%').unwrap_or(text).parse::<f64>().ok();
    percent
        .filter(|p| (0.0..f64::INFINITY).contains(p))
        .ok_or("write 0 or more, such as 2.5".into())
}
