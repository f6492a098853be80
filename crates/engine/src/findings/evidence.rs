//! What several kinds of finding go by, measured once.

use std::ops::Range;

use flamewatch_profile::*;
use flamewatch_protocol::{FindingView, NodeKey, WarningInfo, format, names};

use super::load::Load;
use super::sites::{MOST_CALLEES, Sites, heaviest};
use crate::calls::labels;
use crate::scope::Scope;
use crate::waits::Joiner;

pub const MILLISECOND: Time = 1_000_000;
/// Less time than this is too few samples to say anything about.
pub const LEAST_TIME: Time = 50 * MILLISECOND;
const LEAST_SAMPLES: f64 = 50.0;
const NAME_LENGTH: f64 = 44.0;

/// The self weight of each stack that has any, without Idle.
pub type Weights = Vec<(StackId, i64)>;

pub struct Evidence<'a> {
    pub scope: &'a Scope<'a>,
    pub profile: &'a Profile,
    pub classifier: &'a Classifier,
    pub sites: Sites<'a>,
    /// In the asked metric.
    pub work: Weights,
    pub total: f64,
    /// The selected time. `None` with no time axis.
    pub span: Option<Range<Time>>,
    pub load: Option<Load>,
    /// The metric of waiting time. Without wall time beside it, it may hold only some of the waits.
    pub blocked: Option<MetricId>,
    pub warnings: &'a [WarningInfo],
}

impl<'a> Evidence<'a> {
    pub fn new(
        scope: &'a Scope<'a>,
        classifier: &'a Classifier,
        rules: &'a FoldRules,
        warnings: &'a [WarningInfo],
        weights: &[i64],
    ) -> Self {
        let (profile, asked) = (scope.profile, scope.range());
        let span = profile.bounds().map(|all| all.start.max(asked.start)..all.end.min(asked.end));
        let span = span.filter(|span| span.end.checked_sub(span.start).is_some_and(|it| it > 0));
        let work = without_idle(scope, classifier, weights);
        Self {
            scope,
            profile,
            classifier,
            sites: Sites::new(profile, rules),
            total: sum(&work),
            work,
            load: span.clone().and_then(|span| Load::new(scope, classifier, span)),
            span,
            warnings,
            blocked: profile.metric_named("wall").and(profile.metric_named("blocked")),
        }
    }

    pub fn weigh(&self, metric: MetricId, threads: &[ThreadId], spans: &[Range<Time>]) -> Weights {
        let (scope, mut sums) = (self.scope.by(metric), vec![0i64; self.profile.stacks.len()]);
        for samples in threads.iter().map(|&thread| &self.profile[thread].samples) {
            for span in spans {
                scope.each_sample_weight(samples, samples.rows_in(span), |stack, _, weight| {
                    sums[stack.index()] = sums[stack.index()].saturating_add(weight);
                });
            }
        }
        without_idle(&scope, self.classifier, &sums)
    }

    /// What the asked metric weighs, as it follows "40% of".
    pub fn measure(&self) -> String {
        let Some(metric) = self.scope.metric.map(|id| &self.profile[id]) else {
            return String::new();
        };
        let has_cpu = self.profile.metric_named("cpu").is_some();
        match metric.name.as_str() {
            name if is_cpu_time(metric) || name == Metric::SAMPLES && has_cpu => "the CPU time",
            Metric::SAMPLES => "the samples",
            "blocked" => "the waiting time",
            Metric::CAUSED => "the waiting caused",
            "wall" => "the wall time",
            _ if is_time(metric) => "the time",
            name => name,
        }
        .into()
    }

    /// Whether the asked metric is time spent running, and there is enough of it for a share.
    pub fn weighs_running(&self) -> bool {
        self.scope.metric.map(|id| &self.profile[id]).is_some_and(|metric| {
            let amount = metric.value(self.total as i64);
            metric.name == Metric::SAMPLES && amount >= LEAST_SAMPLES
                || is_cpu_time(metric) && amount >= LEAST_TIME as f64
        })
    }

    pub fn category(&self, stack: StackId) -> CategoryId {
        self.scope.category(self.classifier.of_stack(stack))
    }

    pub fn name(&self, function: FunctionId) -> String {
        short(&self.profile[self.profile[function].name])
    }

    pub fn joiner(&self) -> Joiner<'_> {
        Joiner { scope: self.scope, classifier: self.classifier, sites: &self.sites }
    }

    /// The site with the most of `weights`, and a clause such as ", mostly in parse".
    pub fn mostly_in(&self, weights: &Weights, preposition: &str) -> (String, Option<FunctionId>) {
        let Some((function, weight)) = self.sites.heaviest(weights) else {
            return (String::new(), None);
        };
        let share = weight as f64 / sum(weights);
        let much = if share > 0.5 { "mostly".into() } else { super::percent(share) + " of it" };
        (format!(", {much} {preposition} {}", self.name(function)), Some(function))
    }

    /// The same for waits, with the call that waited: ", mostly in query (poll)".
    pub fn mostly_waiting_in(&self, waits: &Weights) -> (String, Option<FunctionId>) {
        let (clause, Some(site)) = self.mostly_in(waits, "in") else { return Default::default() };
        let part = self.sites.part(waits, site);
        let entries = part.iter().filter_map(|&(stack, it)| Some((self.wait_entry(stack)?, it)));
        // With none of the program's frames, the site is the innermost, such as `syscall`.
        if self.sites.rules.of(site).is_some()
            && !self.profile[site].kind.is_script()
            && let Some((entry, weight)) = heaviest(entries)
            && weight as f64 > 0.5 * sum(&part)
        {
            return (clause.replace(&self.name(site), &self.name(entry)), Some(entry));
        }
        let calls = part.iter().filter_map(|&(stack, it)| Some((self.sites.callee(stack)?, it)));
        match heaviest(calls).filter(|&(_, weight)| weight as f64 > 0.5 * sum(&part)) {
            Some((call, _)) if self.profile[site].unnamed => {
                (clause.replace(&self.name(site), &self.name(call)), Some(call))
            }
            Some((call, _)) => (format!("{clause} ({})", self.name(call)), Some(site)),
            None => (clause, Some(site)),
        }
    }

    pub fn threads_named(&self, threads: &[ThreadId]) -> String {
        threads_named(self.profile, threads)
    }

    /// The outermost function of a sleep, a poll or a wait for a condition.
    fn wait_entry(&self, stack: StackId) -> Option<FunctionId> {
        let profile = self.profile;
        let callers = std::iter::successors(Some(stack), |&it| Some(profile[it].parent));
        let waits =
            |&it: &StackId| it != StackId::ROOT && self.category(it) == Category::Waiting.into();
        let entry = callers.take(MOST_CALLEES).take_while(waits).last()?;
        Some(profile[profile[entry].frame].function)
    }

    /// The threads are left out if they are all that were asked about.
    pub fn view(&self, threads: &[ThreadId], function: Option<FunctionId>) -> FindingView {
        let is_all = threads.len() == self.scope.threads.len();
        FindingView {
            threads: threads.iter().filter(|_| !is_all).map(|id| id.0).collect(),
            function: function.map(|id| labels::label(self.profile, NodeKey::Function(id.0))),
            ..FindingView::default()
        }
    }
}

/// Short enough for a sentence.
pub fn short(name: &str) -> String {
    names::shorten(name, NAME_LENGTH, |text| text.chars().count() as f64)
}

/// "worker-1", or "5 worker threads", or "5 threads" if their names differ in more than a number.
pub fn threads_named(profile: &Profile, threads: &[ThreadId]) -> String {
    let families = || threads.iter().map(|&id| family(&profile[id].name));
    match (threads, families().next()) {
        ([only], _) => profile[*only].label(),
        (_, Some(name)) if !name.is_empty() && families().all(|other| other == name) => {
            format!("{} {name} threads", format::number(threads.len() as f64))
        }
        _ => format::counted(threads.len() as f64, "threads"),
    }
}

/// A thread's name without the number that tells a pool's threads apart.
pub fn family(name: &str) -> &str {
    name.trim_end_matches(|c: char| c.is_ascii_digit() || "-_ #:/".contains(c))
}

pub fn sum(weights: &Weights) -> f64 {
    weights.iter().map(|&(_, weight)| weight as f64).sum()
}

pub fn length(span: &Range<Time>) -> f64 {
    span.end.saturating_sub(span.start) as f64
}

pub fn is_cpu_time(metric: &Metric) -> bool {
    (metric.name.starts_with("cpu") || metric.name == "task-clock") && is_time(metric)
}

fn is_time(metric: &Metric) -> bool {
    metric.unit == Metric::NANOSECONDS
}

fn without_idle(scope: &Scope, classifier: &Classifier, sums: &[i64]) -> Weights {
    let weighed = sums.iter().copied().enumerate().filter(|&(_, weight)| weight > 0);
    let weighed = weighed.map(|(stack, weight)| (StackId::new(stack), weight));
    let categories = &scope.profile.categories;
    let is_idle: Vec<bool> =
        (0..categories.count() as u16).map(|id| categories.is_idle(CategoryId(id))).collect();
    weighed
        .filter(|&(stack, _)| !is_idle[usize::from(scope.category(classifier.of_stack(stack)).0)])
        .collect()
}
