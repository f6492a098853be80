//! A comparison for programs.

use flamewatch_protocol::{Change, NoiseTest};
use serde::Serialize;

use super::function;
use super::views::Weights;
use super::wording::Outcome;
use crate::report::tree::CallTree;

#[derive(Serialize)]
pub struct Document<'a> {
    metric: &'a str,
    unit: &'a str,
    #[serde(flatten)]
    total: Figures,
    before_runs: usize,
    after_runs: usize,
    test: NoiseTest,
    /// `None` without a gate.
    failed: Option<bool>,
    functions: Vec<Function<'a>>,
    warnings: &'a [String],
    #[serde(flatten)]
    views: &'a Views,
}

#[derive(Default, Serialize)]
pub struct Views {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tree: Option<CallTree<Weights>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<function::Function>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    library: Option<&'a str>,
    source: Option<&'a str>,
    #[serde(flatten)]
    figures: Figures,
}

#[derive(Serialize)]
pub struct Figures {
    before: f64,
    after: f64,
    change: f64,
    significant: Option<bool>,
    before_deviation: Option<f64>,
    after_deviation: Option<f64>,
    #[serde(skip)]
    pub whole: Change,
}

impl Outcome {
    pub fn figures(&self, change: &Change) -> Figures {
        let [before_deviation, after_deviation] =
            [0, 1].map(|side| (self.diff.runs[side] > 1).then_some(change.spread[side]));
        let Change { before, after, significant, .. } = *change;
        Figures {
            before,
            after,
            change: change.amount(),
            significant,
            before_deviation,
            after_deviation,
            whole: *change,
        }
    }
}

pub fn document<'a>(outcome: &'a Outcome, views: &'a Views) -> Document<'a> {
    let diff = &outcome.diff;
    let functions =
        diff.functions.iter().take(outcome.top.unwrap_or(usize::MAX)).map(|function| Function {
            name: &function.name,
            library: Some(function.library.as_str()).filter(|library| !library.is_empty()),
            source: Some(function.source.as_str()).filter(|source| !source.is_empty()),
            figures: outcome.figures(&function.own),
        });
    Document {
        metric: &diff.metric,
        unit: &diff.unit,
        total: outcome.figures(&diff.total),
        before_runs: diff.runs[0],
        after_runs: diff.runs[1],
        test: diff.test,
        failed: outcome.gate.map(|percent| diff.trips_gate(percent)),
        functions: functions.collect(),
        warnings: &diff.notes,
        views,
    }
}
