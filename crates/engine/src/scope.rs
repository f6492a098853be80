//! A query's filter, resolved against a profile.

use std::ops::Range;

use flamewatch_profile::*;
use flamewatch_protocol::{Filter, Transform};

use crate::Cancellation;
use crate::search::Search;

/// A filter may come from an old link, so what it names and the profile lacks is ignored.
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
        Self { profile, filter, search, threads, metric, cancellation: None, hidden, tagged }
    }

    /// Long loops end early once cancelled. Their partial results are neither sent nor cached.
    pub fn is_cancelled(&self) -> bool {
        self.cancellation.is_some_and(Cancellation::is_cancelled)
    }

    /// Calls `add` with terms whose sum by stack is a thread's self weight in the selection.
    pub fn each_weight(&self, thread: ThreadId, mut add: impl FnMut(StackId, TagsId, i64)) {
        let Some(metric) = self.metric else { return };
        let samples = &self.profile[thread].samples;
        for span in self.spans(thread) {
            match self.profile[metric].source {
                MetricSource::Samples => {
                    self.each_sample_weight(samples, samples.rows_in(&span), &mut add);
                }
                MetricSource::SliceSelfTime => self.each_slice_weight(thread, &span, &mut add),
            }
        }
    }

    pub fn each_sample_weight(
        &self,
        samples: &Samples,
        rows: Range<usize>,
        mut add: impl FnMut(StackId, TagsId, i64),
    ) {
        let Some(metric) = self.metric else { return };
        let (weights, mut row) = (samples.weights(metric), rows.start);
        let stacks = samples.stacks().range(rows);
        if let (
            &SparseColumn::Uniform { value: tags, .. },
            &SparseColumn::Uniform { value: weight, .. },
        ) = (samples.tags(), weights)
        {
            // `add` misses the cache, and the shorter the loop, the more misses overlap.
            if self.accepts(tags) {
                stacks.for_each(|&stack| add(stack, tags, weight));
            }
            return;
        }
        stacks.for_each(|&stack| {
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
        self.slice_names().next().is_some()
    }

    /// The selected time of a thread, in order and without overlaps.
    pub fn spans(&self, thread: ThreadId) -> Vec<Range<Time>> {
        let profile = self.profile;
        let whole = std::iter::once(self.range()).collect();
        self.slice_names().fold(whole, |spans: Vec<Range<Time>>, name| {
            let mut inside = Vec::new();
            for (span, row) in spans
                .iter()
                .flat_map(|span| profile[thread].lanes.iter().flatten().map(move |row| (span, row)))
            {
                let slices = row.range(Slice::rows_in(row, span));
                let named =
                    slices.filter(|slice| profile.frame_name(profile[slice.stack].frame) == name);
                inside.extend(
                    named.map(|slice| slice.start.max(span.start)..slice.end.min(span.end)),
                );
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

    fn slice_names(&self) -> impl Iterator<Item = &String> {
        self.filter.transforms.iter().filter_map(|transform| match transform {
            Transform::WithinSlices(name) => Some(name),
            _ => None,
        })
    }

    /// The metric to draw samples by: the chosen one, unless that is made of slices.
    pub fn sample_metric(&self) -> Option<MetricId> {
        let sampled =
            self.metric.filter(|&metric| self.profile[metric].source == MetricSource::Samples);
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

/// For each tag set, whether it has all of these keys and values.
pub fn sets_with(profile: &Profile, tags: &[(String, String)]) -> Vec<bool> {
    let has = |set: &[Tag], (key, value): &(String, String)| {
        set.iter().any(|tag| profile[tag.key] == **key && profile[tag.value] == **value)
    };
    profile.tag_sets.iter().map(|set| tags.iter().all(|tag| has(set, tag))).collect()
}

/// In the order of their first use, so that a position holds while a recording grows.
pub fn tag_keys(profile: &Profile) -> Vec<StringId> {
    let mut seen = hashbrown::HashSet::new();
    let keys = profile.tag_sets.iter().flat_map(|set| set.iter().map(|tag| tag.key));
    keys.filter(|&key| seen.insert(key)).collect()
}
