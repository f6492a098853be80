//! The figures of `flamewatch report`. Unlike the dashboard, it hides and folds nothing.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::LazyLock;

use flamewatch_profile::*;
use flamewatch_protocol::{Filter, Findings, NodeKey, Roots, WarningInfo};
use serde::Serialize;

use crate::calls::functions::{Sums, sums_by_function, sums_of_top_functions};
use crate::calls::nodes::CallNodes;
use crate::calls::tree::CallTree;
use crate::findings::findings;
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
    pub warnings: Vec<WarningInfo>,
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

impl From<f64> for Amount {
    fn from(amount: f64) -> Self {
        let whole = amount as i64;
        if whole as f64 == amount { Self::Whole(whole) } else { Self::Fractional(amount) }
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
    /// Each is `None` where the profile does not tell.
    pub cpu_ms: Option<f64>,
    pub peak_memory_bytes: Option<u64>,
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
    #[serde(skip)]
    pub id: FunctionId,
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

/// By the profile's default metric. `top` limits the functions, and 0 means all.
pub fn report(profile: &Profile, top: usize) -> Report {
    report_beside(profile, top, |_| ()).0
}

/// With the findings of the dashboard's first view, which need many of the same sums.
pub fn report_and_findings(profile: &Profile, top: usize) -> (Report, Findings) {
    report_beside(profile, top, |Shared { scope: all, classifier, weights, warnings }| {
        let (filter, mut rules) = (Filter::default(), FoldRules::default());
        rules.update(profile);
        let scope = Scope::new(profile, &filter, all.search);
        let own = (scope.threads != all.threads).then(|| scope.stack_weights());
        findings(&scope, classifier, &rules, warnings, own.as_deref().unwrap_or(weights))
    })
}

/// What both cores of a report use.
struct Shared<'a> {
    scope: &'a Scope<'a>,
    classifier: &'a Classifier,
    weights: &'a [i64],
    warnings: &'a [WarningInfo],
}

/// One core builds the call tree. Another weighs the stacks for it, and then runs `beside`.
fn report_beside<T: Send>(
    profile: &Profile,
    top: usize,
    beside: impl Fn(Shared) -> T + Sync,
) -> (Report, T) {
    let (filter, search) = (Filter { show_idle: true, ..Filter::default() }, Search::default());
    let scope = &Scope::new(profile, &filter, &search);
    let classifier = LazyLock::new(|| Classifier::new(profile));
    let weights = LazyLock::new(|| scope.stack_weights());
    let warnings = LazyLock::new(|| crate::warnings(profile));
    let sum_up = || {
        let mut nodes = CallNodes::default();
        nodes.update(profile, &classifier, false);
        let tree = CallTree::new(scope, &classifier, &nodes.finished(), &weights, Roots::Merged);
        figures(scope, &tree, top, warnings.clone())
    };
    cores::join(sum_up, || {
        beside(Shared { scope, weights: &weights, warnings: &warnings, classifier: &classifier })
    })
}

fn figures(scope: &Scope, tree: &CallTree, top: usize, warnings: Vec<WarningInfo>) -> Report {
    let profile = scope.profile;
    // Rows are no count of samples: many files have one for each distinct stack.
    let counted =
        [Metric::SAMPLES, "count", "ticks"].iter().find_map(|it| profile.metric_named(it));
    let (counts, weights) = (by_thread(profile, counted), by_thread(profile, scope.metric));
    let count =
        |of: &dyn Fn(&Thread) -> usize| profile.threads.iter().map(|thread| of(thread)).sum();
    let is_running = |slice: &&StateSlice| matches!(slice.state, State::Running { .. });
    let samples = Amount::of(profile, counted, counts.iter().copied().fold(0, i64::saturating_add));
    let threads = profile.listed_threads().into_iter().map(|id| ThreadReport {
        pid: profile[profile[id].process].pid,
        tid: profile[id].tid,
        name: profile[id].label(),
        samples: Amount::of(profile, counted, counts[id.index()]),
        weight: Amount::of(profile, scope.metric, weights[id.index()]),
        slices: profile[id].slice_count(Lane::User),
    });
    Report {
        format: profile.meta.format.clone(),
        metric: scope.metric.map_or(Metric::SAMPLES, |metric| &profile[metric].name).into(),
        unit: scope.metric.map_or(Metric::SAMPLES, |metric| &profile[metric].unit).into(),
        metrics: profile.metrics.iter().map(|metric| metric.name.clone()).collect(),
        samples,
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
        processes: processes(profile, scope.metric, &weights),
        threads: threads.collect(),
        functions: functions(scope, tree, top),
        categories: categories(scope, tree),
        warnings,
    }
}

/// `weights` are of `metric`, by thread.
fn processes(profile: &Profile, metric: Option<MetricId>, weights: &[i64]) -> Vec<ProcessReport> {
    let milliseconds = |time: Option<Time>| {
        let time = time.filter(|_| profile.meta.timed)?;
        Some(time.saturating_sub(profile.meta.origin) as f64 / 1e6)
    };
    let cpu = profile.metrics.iter().position(|metric| {
        let is_clock = metric.name.starts_with("cpu") || metric.name.starts_with("task-clock");
        is_clock && metric.unit == Metric::NANOSECONDS
    });
    let cpu = cpu.map(MetricId::new);
    let cpu_times = by_thread(profile, cpu);
    let mut peaks: BTreeMap<ProcessId, u64> = BTreeMap::new();
    for counter in profile.counters.iter().filter(|it| it.name == "Memory") {
        let values = counter.points.iter().map(|point| point.value as u64);
        let peak = values.max().filter(|_| counter.unit == Metric::BYTES);
        peaks.extend(peak.map(|peak| (counter.process, peak)));
    }
    let listed = profile.listed_threads();
    let by_process = listed.chunk_by(|&a, &b| profile[a].process == profile[b].process);
    let reports = by_process.map(|threads| {
        let process = &profile[profile[threads[0]].process];
        let spans = || threads.iter().filter_map(|&id| profile[id].bounds());
        let sum =
            |all: &[i64]| threads.iter().map(|id| all[id.index()]).fold(0, i64::saturating_add);
        ProcessReport {
            pid: process.pid,
            parent: process.parent_pid,
            name: process.name.clone(),
            command: Some(process.command.join(" ")).filter(|command| !command.is_empty()),
            start_ms: milliseconds(spans().map(|span| span.start).min()),
            end_ms: milliseconds(spans().map(|span| span.end).max()),
            cpu_ms: cpu.map(|cpu| profile[cpu].value(sum(&cpu_times)) / 1e6),
            peak_memory_bytes: peaks.get(&profile[threads[0]].process).copied(),
            weight: Amount::of(profile, metric, sum(weights)),
        }
    });
    reports.collect()
}

/// The threads are weighed together, so that a peak of memory is one moment for them all.
fn by_thread(profile: &Profile, metric: Option<MetricId>) -> Vec<i64> {
    if let Some(metric) = metric.filter(|&it| profile[it].source == MetricSource::Samples) {
        let sum = |samples: &Samples| {
            let (totals, rows) = samples.summed(0..samples.len());
            totals.weights(metric).sum(rows)
        };
        return profile.threads.iter().map(|thread| sum(&thread.samples)).collect();
    }
    let threads = Vec::from_iter((0..profile.threads.len()).map(ThreadId::new));
    let mut sums = vec![0i64; threads.len()];
    if let Some(metric) = metric {
        profile.each_weight_of(metric, &threads, None, |thread, _, weight| {
            sums[thread.index()] = sums[thread.index()].saturating_add(weight);
        });
    }
    sums
}

fn functions(scope: &Scope, tree: &CallTree, top: usize) -> Vec<FunctionReport> {
    let profile = scope.profile;
    let sums = sums_of_top_functions(profile, tree, top);
    let sums = sums.unwrap_or_else(|| sums_by_function(profile, tree)).into_iter();
    let function = |(key, sums)| match key {
        NodeKey::Function(id) => Some((FunctionId(id), sums)),
        _ => None,
    };
    let mut used: Vec<(FunctionId, Sums)> = sums.filter_map(function).collect();
    let order = |(id, sums): &(FunctionId, Sums)| {
        let function = &profile[*id];
        (
            Reverse((sums.own, sums.total)),
            &profile[function.name],
            function.line,
            function.column,
            *id,
        )
    };
    if (1..used.len()).contains(&top) {
        // A million functions can tie for the last place, so only the winners are sorted.
        // In the order of their ids, their names lie side by side.
        let mut places = vec![None; profile.functions.len()];
        (0u32..).zip(&used).for_each(|(place, (id, _))| places[id.index()] = Some(place));
        let mut entries = places.into_iter().flatten().map(|it| (order(&used[it as usize]), it));
        let mut winners = BinaryHeap::from_iter(entries.by_ref().take(top));
        for entry in entries {
            if let Some(mut last) = winners.peek_mut().filter(|last| entry < **last) {
                *last = entry;
            }
        }
        used =
            winners.into_sorted_vec().into_iter().map(|(_, place)| used[place as usize]).collect();
    }
    used.sort_by_cached_key(order);
    used.into_iter()
        .map(|(id, sums)| (id, &profile[id], sums))
        .map(|(id, function, sums)| FunctionReport {
            id,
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
