//! `diff --tree`, and the comparison that it and `diff --function` ask.

use std::sync::Arc;

use flamewatch_engine::{DiffOptions, Engine};
use flamewatch_profile::Profile;
use flamewatch_protocol::control::ProfileId;
use flamewatch_protocol::*;
use serde::Serialize;

use super::json::Figures;
use super::table::of_changes;
use super::wording::Outcome;
use crate::failure::Failure;
use crate::report::tree::{CallTree, subject_heading};
use crate::report::{CallViews, answer_of, everything};
use crate::terminal::document::{Block, Row, Subjects, Table};

/// The runs of both sides, compared as the dashboard would.
pub struct Compared {
    /// Those after come first, and a run's place is its id.
    pub runs: Vec<Arc<Profile>>,
    pub runs_after: usize,
    pub filter: Filter,
    pub engine: Engine,
}

#[derive(Serialize)]
pub struct Weights {
    #[serde(rename = "self")]
    pub own: Figures,
    pub total: Figures,
}

impl Compared {
    pub fn new(before: Vec<Profile>, after: Vec<Profile>, options: &DiffOptions) -> Self {
        let (runs_after, count) = (after.len(), (after.len() + before.len()) as ProfileId);
        let compare = Some(Comparison {
            before: (runs_after as ProfileId..count).collect(),
            more_after: (1..runs_after as ProfileId).collect(),
            normalize: options.normalize,
            are_weights: options.are_weights,
            ..Comparison::default()
        });
        let metric = options.metric.clone().unwrap_or_default();
        let runs = after.into_iter().chain(before).map(Arc::new).collect();
        let filter = Filter { metric, compare, ..everything() };
        Self { runs, runs_after, filter, engine: Engine::default() }
    }

    pub fn ask<T: TryFrom<Answer>>(
        &mut self,
        query: impl FnOnce(Filter) -> Query,
    ) -> Result<T, Failure> {
        let run = |id: ProfileId| self.runs.get(id as usize).cloned();
        let answer = self.engine.answer_among(0, run, &query(self.filter.clone()));
        answer.map(answer_of).map_err(Failure::Input)
    }

    /// Matches the runs' functions and stacks, which is the slow part of the first answer.
    pub fn line_up(&mut self, views: &CallViews) -> Result<Verdict, Failure> {
        let unfolded = views.all_frames || !views.has_tree();
        self.ask(|filter| Query::Verdict { filter: Filter { unfolded, ..filter } })
    }

    /// The functions that answers name. Only after [`Self::ask`].
    pub fn functions(&self) -> &Profile {
        self.engine.compared_functions().unwrap_or(&self.runs[0])
    }

    pub fn tree(
        &mut self,
        views: &CallViews,
        outcome: &Outcome,
    ) -> Result<CallTree<Weights>, Failure> {
        let answer: Heaviest = self.ask(|filter| views.tree_query(&filter))?;
        let root: NodeDetails = self.ask(|filter| Query::Node {
            filter: Filter { unfolded: views.all_frames, ..filter },
            shape: Shape::default(),
            path: Vec::new(),
        })?;
        let root = Weights::new(&root.changes.unwrap_or_default(), outcome);
        let weights = |row: usize, _: &TreeRow| Weights::new(&answer.tree.changes[row], outcome);
        Ok(CallTree::of(self.functions(), &answer, root, weights))
    }
}

impl Weights {
    pub fn new(changes: &Changes, outcome: &Outcome) -> Self {
        Self { own: outcome.figures(&changes.own), total: outcome.figures(&changes.total) }
    }
}

pub fn tree_blocks(tree: &CallTree<Weights>, views: &CallViews, outcome: &Outcome) -> Vec<Block> {
    let rows = tree.rows(|weights| {
        let Row { figures, tone, .. } = outcome.row(&weights.total.whole, "");
        (figures, tone)
    });
    let table = Table { kind: Subjects::Tree, ..of_changes(subject_heading(views), rows) };
    let left_out = tree.left_out(|weight| outcome.amount(weight));
    [Block::Gap, Block::Table(table)].into_iter().chain(left_out).collect()
}
