//! Internal to flamewatch: analysis of a profile, finished or still growing.

mod calls;
mod compare;
mod recent;
mod report;
mod scope;
mod search;
mod select;
mod summary;
mod timeline;

use std::sync::Arc;

use flamewatch_profile::{Classifier, Profile, Thread};
use flamewatch_protocol::{Answer, Query};

pub use compare::{Diff, DiffOptions, FunctionDiff, diff};
pub use report::*;
pub use select::{Selection, SelectionError, select};

use scope::Scope;
use search::Search;

/// Answers queries about the snapshots of one profile. It holds only caches: a new engine gives the
/// same answers.
#[derive(Default)]
pub struct Engine {
    seen: Seen,
    classifier: Classifier,
    search: Search,
    calls: calls::Cache,
    timeline: timeline::Cache,
    kernel_merged: Option<Box<(Profile, Engine)>>,
    compared: Option<Box<compare::Cache>>,
}

/// Enough of the last snapshot to tell whether another differs from it.
#[derive(Default)]
struct Seen {
    revision: u64,
    stacks: usize,
    threads: Vec<Arc<Thread>>,
}

impl Engine {
    pub fn answer(&mut self, profile: &Profile, query: &Query) -> Result<Answer, String> {
        self.catch_up(profile);
        let merge_kernel = query
            .filter()
            .map_or(*query == Query::Summary { merge_kernel: true }, |f| f.merge_kernel);
        if !merge_kernel {
            return self.answer_as_is(profile, query);
        }
        let merged = || Box::new((profile.with_kernel_slices_merged(), Self::default()));
        let (merged, engine) = &mut **self.kernel_merged.get_or_insert_with(merged);
        engine.catch_up(merged);
        engine.answer_as_is(merged, query)
    }

    fn catch_up(&mut self, profile: &Profile) {
        if self.seen.revision != profile.revision {
            *self = Self::default();
        }
        self.classifier.update(profile);
        let seen = &self.seen.threads;
        let is_same = self.seen.stacks == profile.stacks.len()
            && seen.len() == profile.threads.len()
            && seen.iter().zip(&profile.threads).all(|(a, b)| Arc::ptr_eq(a, b));
        if !is_same {
            self.calls.forget_weights();
            self.timeline.forget_table();
            self.kernel_merged = None;
        }
        self.seen = Seen {
            revision: profile.revision,
            stacks: profile.stacks.len(),
            threads: profile.threads.clone(),
        };
    }

    fn answer_as_is(&mut self, profile: &Profile, query: &Query) -> Result<Answer, String> {
        let Self { classifier, search, calls, timeline, .. } = self;
        let Some(filter) = query.filter() else {
            return Ok(summary::summary(profile, classifier, &mut timeline.sums).into());
        };
        search.update(profile, &filter.search, filter.regex);
        let scope = &Scope::new(profile, filter, search);
        Ok(match query {
            Query::Summary { .. } | Query::Totals { .. } => {
                let unweighed = timeline.event_categories(profile, classifier);
                calls.totals(scope, classifier, unweighed).into()
            }
            Query::Verdict { .. } => return Err("Nothing is being compared.".into()),
            Query::Flame { shape, window, .. } => {
                calls.flame(scope, classifier, *shape, window).into()
            }
            Query::Tree { shape, window, .. } => {
                calls.rows(scope, classifier, *shape, window).into()
            }
            Query::Node { shape, path, .. } => {
                calls.details(scope, classifier, *shape, path).into()
            }
            Query::Code { function, .. } => calls.code(scope, classifier, *function).into(),
            Query::Match { shape, index, .. } => {
                calls.nth_match(scope, classifier, *shape, *index).into()
            }
            Query::Functions { window, .. } => calls.functions(scope, classifier, window).into(),
            Query::StackChart { window, .. } => {
                let nodes = calls.nodes(scope, classifier);
                timeline::chart::stack_chart(scope, classifier, &nodes, window).into()
            }
            Query::HeatMap { columns, .. } => {
                timeline::heat_map::heat_map(scope, &calls.found(scope, classifier), *columns)
                    .into()
            }
            Query::Tracks { window, .. } => {
                let highlighted = window
                    .highlight
                    .as_ref()
                    .map(|highlight| calls.highlighted(scope, classifier, highlight));
                timeline.tracks(scope, classifier, window, highlighted.as_deref()).into()
            }
            Query::Event { event, .. } => {
                timeline::event_details(profile, classifier, *event).into()
            }
            Query::Markers { window, .. } => timeline.markers(scope, classifier, window).into(),
        })
    }
}

/// The asked rows of a table, moved back if they lie past its end.
fn window_of(asked: &std::ops::Range<u32>, row_count: usize) -> std::ops::Range<usize> {
    const MOST: usize = 1_000;
    let length = asked.len().min(MOST).min(row_count);
    let first = (asked.start as usize).min(row_count - length);
    first..first + length
}
