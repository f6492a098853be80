//! The figures of `flamewatch report`. Unlike the dashboard, it hides and folds nothing.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use flamewatch_profile::*;
use flamewatch_protocol::{Filter, Roots};
use serde::Serialize;

use crate::calls::functions::{Sums, sums_by};
use crate::calls::labels;
use crate::calls::nodes::CallNodes;
use crate::calls::tree::CallTree;
use crate::scope::Scope;
use crate::search::Search;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    pub format: String,
    pub metric: String,
    pub unit: String,
    pub metrics: Vec<String>,
    pub samples: Amount,
    pub weight: Amount,
    pub duration_ms: Option<f64>,
    pub slices: usize,
    pub async_slices: usize,
    pub kernel_slices: usize,
    pub cpu_slices: usize,
    pub markers: usize,
    pub counters: usize,
    /// Totals were estimated from calls, since the source has no stacks.
    #[serde(skip)]
    pub is_estimated: bool,
    pub processes: Vec<ProcessReport>,
    pub threads: Vec<ThreadReport>,
    /// By self weight, heaviest first.
    pub functions: Vec<FunctionReport>,
    /// Heaviest first.
    pub categories: Vec<CategoryReport>,
    pub warnings: Vec<WarningReport>,
}

/// Whole amounts stay exact past the 53 bits of a float.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Amount {
    Whole(i64),
    Fractional(f64),
}

impl Amount {
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Whole(amount) => amount as f64,
            Self::Fractional(amount) => amount,
        }
    }

    fn of(profile: &Profile, metric: Option<MetricId>, weight: i64) -> Self {
        let metric = metric.map(|metric| &profile[metric]).filter(|metric| metric.decimals > 0);
        metric.map_or(Self::Whole(weight), |metric| Self::Fractional(metric.value(weight)))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ProcessReport {
    pub pid: Option<i64>,
    pub parent: Option<i64>,
    pub name: String,
    pub command: Option<String>,
    /// Its first and last events, from time zero.
    pub start_ms: Option<f64>,
    pub end_ms: Option<f64>,
    pub weight: Amount,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ThreadReport {
    pub pid: Option<i64>,
    pub tid: Option<i64>,
    pub name: String,
    pub samples: Amount,
    pub weight: Amount,
    pub slices: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FunctionReport {
    pub name: String,
    pub library: Option<String>,
    pub file: Option<String>,
    /// Where it is declared, counted from 1.
    pub line: Option<u32>,
    pub column: Option<u32>,
    pub category: String,
    #[serde(rename = "self")]
    pub self_weight: Amount,
    pub total: Amount,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CategoryReport {
    pub name: String,
    pub weight: Amount,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct WarningReport {
    pub kind: String,
    pub count: u64,
    pub message: String,
}

/// By the profile's default metric. `top` limits the functions, and 0 means all.
pub fn report(profile: &Profile, top: usize) -> Report {
    let (filter, search) = (Filter { show_idle: true, ..Filter::default() }, Search::default());
    let scope = Scope::new(profile, &filter, &search);
    let mut classifier = Classifier::new(profile);
    let mut nodes = CallNodes::default();
    nodes.update(profile, &mut classifier, false);
    let tree = CallTree::new(&scope, &classifier, &nodes, &scope.stack_weights(), Roots::Merged);

    // Rows are no count of samples: many files have one for each distinct stack.
    let counted =
        [Metric::SAMPLES, "count", "ticks"].iter().find_map(|it| profile.metric_named(it));
    let sample_count = |id: ThreadId| counted.map_or(0, |it| thread_weight(profile, it, id));
    let count =
        |of: &dyn Fn(&Thread) -> usize| profile.threads.iter().map(|thread| of(thread)).sum();
    let is_running = |slice: &&StateSlice| matches!(slice.state, State::Running { .. });
    let threads = profile.listed_threads().into_iter().map(|id| ThreadReport {
        pid: profile[profile[id].process].pid,
        tid: profile[id].tid,
        name: profile[id].label(),
        samples: Amount::of(profile, counted, sample_count(id)),
        weight: Amount::of(
            profile,
            scope.metric,
            scope.metric.map_or(0, |metric| thread_weight(profile, metric, id)),
        ),
        slices: profile[id].slice_count(Lane::User),
    });
    let warnings = profile.warnings.iter().cloned();
    Report {
        format: profile.meta.format.clone(),
        metric: scope.metric.map_or(Metric::SAMPLES, |metric| &profile[metric].name).into(),
        unit: scope.metric.map_or(Metric::SAMPLES, |metric| &profile[metric].unit).into(),
        metrics: profile.metrics.iter().map(|metric| metric.name.clone()).collect(),
        samples: Amount::of(
            profile,
            counted,
            scope.threads.iter().map(|&id| sample_count(id)).fold(0, i64::saturating_add),
        ),
        weight: Amount::of(profile, scope.metric, tree.total[0]),
        duration_ms: profile
            .bounds()
            .map(|bounds| bounds.end.saturating_sub(bounds.start) as f64 / 1e6),
        slices: count(&|thread| thread.slice_count(Lane::User)),
        async_slices: count(&|thread| thread.slice_count(Lane::Async)),
        kernel_slices: count(&|thread| thread.slice_count(Lane::Kernel)),
        cpu_slices: count(&|thread| thread.states.iter().filter(is_running).count()),
        markers: count(&|thread| thread.markers.len()),
        counters: profile.counters.len(),
        is_estimated: profile.meta.estimate.is_some(),
        processes: processes(profile, scope.metric),
        threads: threads.collect(),
        functions: functions(&scope, &tree, top),
        categories: categories(&scope, &tree),
        warnings: warnings
            .map(|Warning { kind, count, message }| WarningReport { kind, count, message })
            .collect(),
    }
}

fn processes(profile: &Profile, metric: Option<MetricId>) -> Vec<ProcessReport> {
    let milliseconds = |time: Option<Time>| {
        let time = time.filter(|_| profile.meta.timed)?;
        Some(time.saturating_sub(profile.meta.origin) as f64 / 1e6)
    };
    let listed = profile.listed_threads();
    let by_process = listed.chunk_by(|&a, &b| profile[a].process == profile[b].process);
    let reports = by_process.map(|threads| {
        let process = &profile[profile[threads[0]].process];
        let spans = || threads.iter().filter_map(|&id| profile[id].bounds());
        let weights = threads.iter().filter_map(|&id| Some(thread_weight(profile, metric?, id)));
        ProcessReport {
            pid: process.pid,
            parent: process.parent_pid,
            name: process.name.clone(),
            command: Some(process.command.join(" ")).filter(|command| !command.is_empty()),
            start_ms: milliseconds(spans().map(|span| span.start).min()),
            end_ms: milliseconds(spans().map(|span| span.end).max()),
            weight: Amount::of(profile, metric, weights.fold(0, i64::saturating_add)),
        }
    });
    reports.collect()
}

fn thread_weight(profile: &Profile, metric: MetricId, thread: ThreadId) -> i64 {
    let mut sum = 0i64;
    profile.each_weight(metric, thread, None, |_, weight| sum = sum.saturating_add(weight));
    sum
}

fn functions(scope: &Scope, tree: &CallTree, top: usize) -> Vec<FunctionReport> {
    let profile = scope.profile;
    let sums = sums_by(tree, |node| tree.nodes[node].key).into_iter();
    let mut used: Vec<_> =
        sums.filter_map(|(key, sums)| Some((labels::function(profile, key)?, sums))).collect();
    let weights = |sums: &Sums| Reverse((sums.own, sums.total));
    if (1..used.len()).contains(&top) {
        let mut all: Vec<_> = used.iter().map(|(_, sums)| weights(sums)).collect();
        let least = *all.select_nth_unstable(top - 1).1;
        used.retain(|(_, sums)| weights(sums) <= least);
    }
    used.sort_by_cached_key(|(function, sums)| {
        (weights(sums), &profile[function.name], function.line, function.column)
    });
    used.truncate(if top == 0 { usize::MAX } else { top });
    used.into_iter()
        .map(|(function, sums)| FunctionReport {
            name: profile[function.name].into(),
            library: function.library.map(|library| profile[library].name.clone()),
            file: Some(profile[function.file].to_owned()).filter(|file| !file.is_empty()),
            line: Some(function.line).filter(|&line| line > 0),
            column: Some(function.column).filter(|&column| column > 0),
            category: profile
                .categories
                .label(scope.category(tree.category[sums.heaviest_node]))
                .into(),
            self_weight: Amount::of(profile, scope.metric, sums.own),
            total: Amount::of(profile, scope.metric, sums.total),
        })
        .collect()
}

fn categories(scope: &Scope, tree: &CallTree) -> Vec<CategoryReport> {
    let mut sums: BTreeMap<&str, i64> = BTreeMap::new();
    for leaf in &tree.leaves {
        let sum =
            sums.entry(scope.profile.categories.label(scope.category(leaf.category))).or_default();
        *sum = sum.saturating_add(leaf.weight);
    }
    let mut sums: Vec<(&str, i64)> = sums.into_iter().collect();
    sums.sort_by_key(|&(_, weight)| Reverse(weight));
    let amount = |weight| Amount::of(scope.profile, scope.metric, weight);
    sums.into_iter()
        .map(|(name, weight)| CategoryReport { name: name.into(), weight: amount(weight) })
        .collect()
}
