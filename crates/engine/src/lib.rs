//! Internal to flamewatch: analysis of a profile, finished or still growing.

mod calls;
mod cancellation;
mod command_line;
mod compare;
mod durations;
mod findings;
mod lru;
mod metric_totals;
pub mod names;
mod report;
pub mod saving;
mod scope;
mod search;
mod select;
mod summary;
mod timeline;
mod waits;
mod warnings;

use std::sync::Arc;

use flamewatch_profile::{Classifier, FoldRules, Profile, Thread};
use flamewatch_protocol::{Answer, Query, Swapped, Verdict};

pub use cancellation::Cancellation;
pub use compare::{Diff, DiffOptions, FunctionDiff, Renumbering, counterparts, diff, missing_data};
pub use report::*;
pub use select::{Selection, SelectionError, as_filter, select};
pub use warnings::warnings;

use findings::sites::Sites;
use scope::Scope;
use search::Search;
use waits::Joiner;

/// Answers queries about the snapshots of one profile. It holds only caches: a new engine gives the
/// same answers.
#[derive(Default)]
pub struct Engine {
    last: LastSnapshot,
    classifier: Classifier,
    search: Search,
    calls: calls::Cache,
    timeline: timeline::Cache,
    warnings: warnings::Cache,
    kernel_merged: Option<Box<(Profile, Engine)>>,
    compared: Option<Box<compare::Cache>>,
    cancellation: Cancellation,
}

/// Enough of the last snapshot to tell whether another differs from it.
#[derive(Default)]
struct LastSnapshot {
    revision: u64,
    stacks: usize,
    threads: Vec<Arc<Thread>>,
}

impl Engine {
    /// How many engines can usefully work on one profile at once.
    pub const PER_PROFILE: usize = 3;

    /// Which of a profile's engines should get a query, so that each builds caches that the others lack.
    pub fn index_for(query: &Query) -> usize {
        match query {
            Query::Tracks { window, .. } if window.highlight.is_none() => 1,
            Query::Summary { .. } | Query::ThreadWeights { .. } | Query::Event { .. } => 1,
            Query::Markers { .. } | Query::Findings { .. } | Query::MetricTotals { .. } => 2,
            Query::Wait { .. } | Query::Waits { .. } => 2,
            Query::Durations { .. } => 2,
            _ => 0,
        }
    }

    /// Once `cancellation` is cancelled, answers come sooner but are incomplete.
    pub fn set_cancellation(&mut self, cancellation: Cancellation) {
        self.cancellation = cancellation;
    }

    pub fn answer(&mut self, profile: &Profile, query: &Query) -> Answer {
        self.catch_up(profile);
        let merge_kernel = query
            .filter()
            .map_or(*query == Query::Summary { merge_kernel: true }, |f| f.merge_kernel);
        if !merge_kernel {
            return self.answer_as_is(profile, query);
        }
        let merged = || Box::new((profile.with_kernel_slices_merged(), Self::default()));
        let (merged, engine) = &mut **self.kernel_merged.get_or_insert_with(merged);
        engine.set_cancellation(self.cancellation.clone());
        engine.catch_up(merged);
        engine.answer_as_is(merged, query)
    }

    fn catch_up(&mut self, profile: &Profile) {
        if self.last.revision != profile.revision {
            *self = Self { cancellation: self.cancellation.clone(), ..Self::default() };
        }
        self.classifier.update(profile);
        let last = &self.last.threads;
        let is_same = self.last.stacks == profile.stacks.len()
            && last.len() == profile.threads.len()
            && last.iter().zip(&profile.threads).all(|(a, b)| Arc::ptr_eq(a, b));
        if !is_same {
            self.calls.forget_snapshot();
            self.timeline.forget_snapshot();
            self.kernel_merged = None;
        }
        self.last = LastSnapshot {
            revision: profile.revision,
            stacks: profile.stacks.len(),
            threads: profile.threads.clone(),
        };
    }

    fn answer_as_is(&mut self, profile: &Profile, query: &Query) -> Answer {
        let Self { classifier, search, calls, timeline, cancellation, .. } = self;
        let Some(filter) = query.filter() else {
            let warnings = self.warnings.warnings(profile);
            return summary::summary(profile, classifier, &mut timeline.sums, warnings).into();
        };
        // Some panels leave the search out, which must not make the others repeat it.
        let search = if filter.search.is_empty() { &mut Search::default() } else { search };
        search.update(profile, &filter.search, filter.regex);
        let mut scope = Scope::new(profile, filter, search);
        scope.cancellation = Some(cancellation);
        let scope = &scope;
        let answer = match query {
            Query::Summary { .. } | Query::Totals { .. } => {
                let unweighed = timeline.event_categories.update(profile, classifier);
                calls.totals(scope, classifier, &unweighed).into()
            }
            Query::Verdict { .. } => Verdict::default().into(),
            Query::MetricTotals { metrics, .. } => {
                metric_totals::metric_totals(scope, classifier, metrics).into()
            }
            Query::Findings { .. } => {
                calls.rules.update(profile);
                let warnings = self.warnings.warnings(profile);
                findings::findings(
                    scope,
                    classifier,
                    &calls.rules,
                    &warnings,
                    &scope.stack_weights(),
                )
                .into()
            }
            Query::Swapped { .. } => Swapped::default().into(),
            Query::Flame { shape, window, .. } => {
                calls.flame(scope, classifier, *shape, window).into()
            }
            Query::Tree { shape, window, .. } => {
                calls.rows(scope, classifier, *shape, window).into()
            }
            Query::Heaviest { shape, window, .. } => {
                calls.heaviest(scope, classifier, *shape, window).into()
            }
            Query::Node { shape, path, .. } => {
                calls.details(scope, classifier, *shape, path).into()
            }
            Query::Code { function, .. } => calls.code(scope, classifier, *function).into(),
            Query::Match { shape, index, .. } => {
                calls.nth_match(scope, classifier, *shape, *index).into()
            }
            Query::Locate { shape, key, .. } => {
                calls.locate(scope, classifier, *shape, *key).into()
            }
            Query::Functions { window, .. } => calls.functions(scope, classifier, window).into(),
            Query::StackChart { window, .. } => {
                let nodes = calls.shown_nodes(scope, classifier);
                timeline::chart::stack_chart(scope, classifier, &nodes, window).into()
            }
            Query::HeatMap { columns, .. } => {
                timeline::heat_map::heat_map(scope, &calls.found(scope, classifier), *columns)
                    .into()
            }
            Query::Tracks { window, .. } => {
                let highlighted = |highlight: &_| calls.highlighted(scope, classifier, highlight);
                timeline.highlight(scope.filter, window.highlight.as_ref(), highlighted);
                timeline.tracks(scope, classifier, window).into()
            }
            Query::ThreadWeights { .. } => {
                timeline::thread_weights(scope, classifier, &mut timeline.sums).into()
            }
            Query::Event { event, .. } => {
                timeline::event_details(profile, classifier, *event).into()
            }
            Query::Wait { wait, .. } => {
                let sites = &sites(profile, &mut calls.rules);
                Joiner { scope, classifier, sites }.details(*wait).unwrap_or_default().into()
            }
            Query::Waits { most, .. } => {
                let sites = &sites(profile, &mut calls.rules);
                Joiner { scope, classifier, sites }.by_target(*most).into()
            }
            Query::Durations { name, .. } => durations::durations(scope, name).into(),
            Query::Markers { window, .. } => timeline.markers(scope, classifier, window).into(),
        };
        if scope.is_cancelled() {
            calls.forget_tables();
            timeline.forget_table();
        }
        answer
    }
}

fn sites<'a>(profile: &'a Profile, rules: &'a mut FoldRules) -> Sites<'a> {
    rules.update(profile);
    Sites::new(profile, rules)
}

/// The asked rows of a table, moved back if they lie past its end.
fn window_of(asked: &std::ops::Range<u32>, row_count: usize) -> std::ops::Range<usize> {
    const MOST: usize = 1_000;
    let length = asked.len().min(MOST).min(row_count);
    let first = (asked.start as usize).min(row_count - length);
    first..first + length
}
