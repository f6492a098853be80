//! A query's filter, resolved against a profile.

use std::ops::Range;
use std::sync::OnceLock;

use flamewatch_profile::*;
use flamewatch_protocol::{Filter, Transform};

use crate::Cancellation;
use crate::search::Search;

/// A filter may come from an old link, so what it names and the profile lacks is ignored.
#[derive(Clone)]
pub struct Scope<'a> {
    pub profile: &'a Profile,
    pub filter: &'a Filter,
    pub search: &'a Search,
    pub threads: Vec<ThreadId>,
    /// `None` only while a profile has no metric at all.
    pub metric: Option<MetricId>,
    pub cancellation: Option<&'a Cancellation>,
    hidden: Vec<bool>,
    /// By tag set. `None` if no tag is asked for.
    tagged: Option<Vec<bool>>,
    /// For a metric of memory. Finding a peak reads every thread, so it is done once.
    memory_window: OnceLock<Range<Time>>,
}

impl<'a> Scope<'a> {
    pub fn new(profile: &'a Profile, filter: &'a Filter, search: &'a Search) -> Self {
        let mut threads: Vec<ThreadId> = filter.threads.iter().map(|&id| ThreadId(id)).collect();
        threads.retain(|id| id.index() < profile.threads.len());
        threads.sort_unstable();
        threads.dedup();
        if threads.is_empty() {
            let all = (0..profile.threads.len()).map(ThreadId::new);
            threads.extend(all.filter(|&id| filter.show_idle || !profile[id].per_cpu));
        }
        let mut hidden = vec![false; profile.categories.count()];
        for &category in &filter.hidden_categories {
            if let Some(flag) = hidden.get_mut(usize::from(category)) {
                *flag = true;
            }
        }
        let metric = profile.metric_named(&filter.metric).or_else(|| default_metric(profile));
        let tagged = (!filter.tags.is_empty()).then(|| sets_with(profile, &filter.tags));
        Self {
            profile,
            filter,
            search,
            threads,
            metric,
            cancellation: None,
            hidden,
            tagged,
            memory_window: OnceLock::new(),
        }
    }

    /// The same selection, by another metric.
    pub fn by(&self, metric: MetricId) -> Self {
        Self { metric: Some(metric), memory_window: OnceLock::new(), ..self.clone() }
    }

    /// Long loops end early once cancelled. Their partial results are neither sent nor cached.
    pub fn is_cancelled(&self) -> bool {
        self.cancellation.is_some_and(Cancellation::is_cancelled)
    }

    /// Calls `add` with terms whose sum by stack is a thread's self weight in the selection.
    pub fn each_weight(&self, thread: ThreadId, mut add: impl FnMut(StackId, TagsId, i64)) {
        let Some(metric) = self.metric else { return };
        let (samples, spans) = (&self.profile[thread].samples, self.spans(thread));
        match self.profile[metric].source {
            MetricSource::Samples => spans.iter().for_each(|span| {
                self.each_sample_weight(samples, samples.rows_in(span), &mut add);
            }),
            MetricSource::SliceSelfTime => {
                spans.iter().for_each(|span| self.each_slice_weight(thread, span, &mut add));
            }
            MetricSource::Memory(_) if self.is_within_slices() => {
                let held = self.still_held(thread).into_iter();
                held.for_each(|(_, held)| add(held.stack, held.tags, held.weight));
            }
            MetricSource::Memory(_) => {
                self.profile.each_held(metric, thread, self.memory_window(metric), |_, held| {
                    if self.accepts(held.tags) {
                        add(held.stack, held.tags, held.weight);
                    }
                });
            }
        }
    }

    /// The selected memory of a thread, by when it was taken. Older memory has the range's start.
    pub fn still_held(&self, thread: ThreadId) -> Vec<(Time, Held)> {
        let Some(metric) = self.metric else { return Vec::new() };
        let (spans, start) = (self.spans(thread), self.range().start);
        let mut all = self.profile.still_held(metric, thread, self.memory_window(metric));
        all.retain_mut(|(taken, held)| {
            *taken = start.max(*taken);
            let span = spans.get(spans.partition_point(|span| span.end <= *taken));
            span.is_some_and(|span| span.start <= *taken) && self.accepts(held.tags)
        });
        all
    }

    fn memory_window(&self, metric: MetricId) -> &Range<Time> {
        let find = || self.profile.memory_window(metric, &self.threads, &self.range());
        self.memory_window.get_or_init(find)
    }

    pub fn each_sample_weight(
        &self,
        samples: &Samples,
        rows: Range<usize>,
        mut add: impl FnMut(StackId, TagsId, i64),
    ) {
        let Some(metric) = self.metric else { return };
        if let step @ 2.. = self.filter.step as usize {
            let (weights, dropped) = (samples.weights(metric), samples.stacks().dropped());
            let first = (rows.start + dropped).next_multiple_of(step) - dropped;
            for row in
                (first..rows.end).step_by(step).filter(|&it| self.accepts(samples.tags().get(it)))
            {
                let weight = weights.get(row).saturating_mul(step as i64);
                add(samples.stacks().at(row), samples.tags().get(row), weight);
            }
            return;
        }
        let (samples, rows) = samples.summed(rows);
        let (weights, mut row) = (samples.weights(metric), rows.start);
        if let (
            &SparseColumn::Uniform { value: tags, .. },
            &SparseColumn::Uniform { value: weight, .. },
        ) = (samples.tags(), weights)
        {
            // `add` misses the cache, and the shorter the loop, the more misses overlap.
            if self.accepts(tags) {
                samples
                    .stacks()
                    .each_run(rows, |run| run.iter().for_each(|&it| add(it, tags, weight)));
            }
            return;
        }
        samples.stacks().range(rows).for_each(|stack| {
            let tags = samples.tags().get(row);
            if self.accepts(tags) {
                add(stack, tags, weights.get(row));
            }
            row += 1;
        });
    }

    pub fn each_slice_weight(
        &self,
        thread: ThreadId,
        span: &Range<Time>,
        mut add: impl FnMut(StackId, TagsId, i64),
    ) {
        if let Some(metric) = self.metric.filter(|_| self.tagged.is_none()) {
            self.profile.each_weight(metric, thread, Some(span), |stack, weight| {
                add(stack, TagsId::NONE, weight)
            });
        }
    }

    /// The self weight of each stack.
    pub fn stack_weights(&self) -> Vec<i64> {
        let mut weights = vec![0i64; self.profile.stacks.len()];
        for &thread in &self.threads {
            self.each_weight(thread, |stack, _, weight| {
                weights[stack.index()] = weights[stack.index()].saturating_add(weight);
            });
        }
        let least = self.least_weight();
        weights.into_iter().map(|weight| weight.max(least)).collect()
    }

    /// A stack's weight is raised to this: slices that overlap each other can outlast their parent.
    pub fn least_weight(&self) -> i64 {
        let is_sampled = |metric: MetricId| self.profile[metric].source == MetricSource::Samples;
        if self.metric.is_some_and(is_sampled) { i64::MIN } else { 0 }
    }

    #[inline]
    pub fn accepts(&self, tags: TagsId) -> bool {
        self.tagged.as_ref().is_none_or(|sets| sets[tags.index()])
    }

    /// The selected time. Its end is never before its start.
    pub fn range(&self) -> Range<Time> {
        let range = self.filter.range.as_ref().filter(|_| self.profile.meta.timed);
        range.map_or(Time::MIN..Time::MAX, |range| range.start..range.end.max(range.start))
    }

    pub fn is_within_slices(&self) -> bool {
        self.slice_transforms().next().is_some()
    }

    /// The selected time of a thread, in order and without overlaps.
    pub fn spans(&self, thread: ThreadId) -> Vec<Range<Time>> {
        let whole = std::iter::once(self.range()).collect();
        self.slice_transforms().fold(whole, |spans: Vec<Range<Time>>, transform| {
            let mut inside = Vec::new();
            for span in &spans {
                let kept = self.slices_kept_by(transform, thread, span);
                inside.extend(kept.map(|it| it.start.max(span.start)..it.end.min(span.end)));
            }
            inside.sort_unstable_by_key(|span| span.start);
            inside.dedup_by(|later, earlier| {
                let overlaps = later.start <= earlier.end;
                earlier.end = if overlaps { earlier.end.max(later.end) } else { earlier.end };
                overlaps
            });
            inside
        })
    }

    /// Those that touch `span`, row by row.
    pub fn slices_kept_by(
        &self,
        transform: &Transform,
        thread: ThreadId,
        span: &Range<Time>,
    ) -> impl Iterator<Item = &Slice> {
        let (profile, name) = (self.profile, transform.slice_name().map(String::as_str));
        let lasts = move |slice: &Slice| match transform {
            Transform::WithinSlicesLasting(_, durations) => {
                !slice.unfinished && durations.contains(&slice.end.saturating_sub(slice.start))
            }
            _ => true,
        };
        let rows = profile[thread].lanes.iter().flatten();
        let touching = rows.flat_map(|row| row.range(Slice::rows_in(row, span)));
        touching.filter(move |it| {
            lasts(it) && Some(profile.frame_name(profile[it.stack].frame)) == name
        })
    }

    pub fn slice_transforms(&self) -> impl Iterator<Item = &Transform> {
        self.filter.transforms.iter().filter(|transform| transform.slice_name().is_some())
    }

    /// The metric to draw samples by: the chosen one, unless that is made of slices or of the heap.
    pub fn sample_metric(&self) -> Option<MetricId> {
        let sampled = self.metric.and_then(|metric| match self.profile[metric].source {
            MetricSource::Samples | MetricSource::Memory(Holding::AtEnd) => Some(metric),
            MetricSource::Memory(_) => self.profile.metric_named(HeapMetrics::ALLOCATED),
            MetricSource::SliceSelfTime => None,
        });
        sampled.or_else(|| self.profile.metric_named(Metric::SAMPLES))
    }

    pub fn category(&self, pair: PairId) -> CategoryId {
        self.profile.categories.category(pair)
    }

    pub fn hides(&self, category: CategoryId) -> bool {
        self.hidden[usize::from(category.0)]
    }

    /// Whether its samples count.
    pub fn shows(&self, pair: PairId) -> bool {
        let category = self.category(pair);
        !self.hides(category) && !self.hides_as_idle(category)
    }

    pub fn hides_as_idle(&self, category: CategoryId) -> bool {
        !self.filter.show_idle && self.profile.categories.is_idle(category)
    }

    /// A stored weight, in the metric's unit.
    pub fn value(&self, weight: i64) -> f64 {
        self.metric.map_or(0.0, |metric| self.profile[metric].value(weight))
    }
}

pub fn default_metric(profile: &Profile) -> Option<MetricId> {
    Some(profile.meta.default_metric).filter(|metric| metric.index() < profile.metrics.len())
}

/// For each tag set, whether it has each of these keys, with any of the values given for it.
pub fn sets_with(profile: &Profile, tags: &[(String, String)]) -> Vec<bool> {
    let has = |set: &[Tag], (key, value): &(String, String)| {
        set.iter().any(|tag| profile[tag.key] == **key && profile[tag.value] == **value)
    };
    let has_any = |set: &[Tag], key: &String| tags.iter().any(|it| it.0 == *key && has(set, it));
    profile.tag_sets.iter().map(|set| tags.iter().all(|(key, _)| has_any(set, key))).collect()
}

/// In the order of their first use, so that a position holds while a recording grows.
pub fn tag_keys(profile: &Profile) -> Vec<StringId> {
    let mut seen = hashbrown::HashSet::new();
    let keys = profile.tag_sets.iter().flat_map(|set| set.iter().map(|tag| tag.key));
    keys.filter(|&key| seen.insert(key)).collect()
}
