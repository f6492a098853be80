//! The figures of `flamewatch diff`. As a report does, it counts idle time and folds nothing.

use flamewatch_profile::{Classifier, Profile};
use flamewatch_protocol::{Change, ComparedPart, Filter, Grouping, NoiseTest};

use super::joint::Joint;
use super::table::Table;
use super::weighed::{Run, Weighing};
use crate::calls::nodes::CallNodes;
use crate::scope::Scope;
use crate::search::Search;

#[derive(Clone, Debug, Default)]
pub struct DiffOptions {
    /// `None` takes one that all runs have, the default if it can.
    pub metric: Option<String>,
    /// Compare shares of each run's weight, in percent.
    pub normalize: bool,
    /// Whatever the unit says, the weights are not sample counts.
    pub are_weights: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Diff {
    pub metric: String,
    /// The unit of every change: the metric's, or `percent`.
    pub unit: String,
    pub test: NoiseTest,
    /// How many there are before, and after.
    pub runs: [usize; 2],
    pub total: Change,
    /// Those with any self weight, largest change first.
    pub functions: Vec<FunctionDiff>,
    /// What may mislead.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FunctionDiff {
    pub name: String,
    /// Empty if unknown, as is `source`.
    pub library: String,
    pub source: String,
    /// What follows its name on a screen.
    pub place: String,
    pub own: Change,
}

impl Diff {
    /// Whether it grew beyond noise, and by more than `percent` of the total before.
    pub fn exceeds(&self, change: &Change, percent: f64) -> bool {
        change.stands_out() && change.amount() * 100.0 > percent * self.total.before
    }

    pub fn trips_gate(&self, percent: f64) -> bool {
        let functions = self.functions.iter().map(|function| &function.own);
        functions.chain([&self.total]).any(|change| self.exceeds(change, percent))
    }
}

/// Each profile is one run. The error says why they cannot be compared.
pub fn diff(before: &[Profile], after: &[Profile], options: &DiffOptions) -> Result<Diff, String> {
    if before.is_empty() || after.is_empty() {
        return Err("Each side needs at least one run.".into());
    }
    let profiles = Vec::from_iter(after.iter().chain(before));
    let joint = Joint::of_runs(&profiles, after.len());
    let classifier = Classifier::new(&joint.tables);

    let run = |place: usize| Run { profile: profiles[place], place, part: ComparedPart::default() };
    let runs: Vec<Run> = (after.len()..profiles.len()).chain(0..after.len()).map(run).collect();
    let DiffOptions { metric, normalize, are_weights } = options.clone();
    let filter =
        &Filter { metric: metric.unwrap_or_default(), show_idle: true, ..Filter::default() };
    let weighed =
        Weighing { runs: &runs, runs_before: before.len(), filter, normalize, are_weights }
            .weigh(&joint, &classifier)?;

    let (search, mut nodes) = (Search::default(), CallNodes::default());
    nodes.update(&weighed.blend, &classifier, false);
    let scope = Scope::new(&weighed.blend, filter, &search);
    let table =
        Table::new(&weighed, &scope, &classifier, &nodes, Grouping::Function).tested(&weighed);
    let functions =
        table.rows.into_iter().filter(|(row, _)| row.own > 0.0).map(|(row, changes)| {
            let label = row.label;
            FunctionDiff {
                place: crate::names::place_of(&weighed.blend, &label),
                name: label.name,
                library: label.library,
                source: label.source,
                own: changes.own,
            }
        });
    Ok(Diff {
        metric: weighed.metric().name.clone(),
        unit: weighed.unit().into(),
        test: weighed.test(),
        runs: [before.len(), after.len()],
        total: table.total,
        functions: functions.collect(),
        notes: weighed.notes,
    })
}
