//! Metrics of memory that is held for a while, whose sums depend on where a range ends.
//!
//! Taking memory is a sample with a positive weight. Giving it back is a later sample of the same
//! thread, stack and tags, with a negative weight and the age of what it gives back:
//!
//! ```text
//! time    10    20    30    40        leaked in 15..35 is 7: the free at 30 is of an older block
//! weight  +5    +7    -5    -7        peak   in 15..35 is 12, at time 20
//! age      0     0    20    20        held   in 15..35 is 7
//! ```

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use hashbrown::HashMap;

use crate::*;

const ALL_TIME: Range<Time> = Time::MIN..Time::MAX;

/// Which memory a metric counts in a range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holding {
    /// Taken in the range, and not given back by its end.
    Leaked,
    /// Held when the most was held.
    Peak,
    /// Held at its end.
    AtEnd,
}

/// Memory that a stack holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Held {
    pub metric: MetricId,
    pub stack: StackId,
    pub tags: TagsId,
    pub weight: i64,
}

/// An allocation, or several of one time and stack.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub thread: ThreadId,
    pub time: Time,
    pub stack: StackId,
    pub tags: TagsId,
    pub bytes: i64,
    pub count: i64,
}

/// The metrics of a source that tells of each allocation and free.
#[derive(Clone, Copy, Debug)]
pub struct HeapMetrics {
    pub allocated: MetricId,
    pub allocations: MetricId,
    pub leaked: MetricId,
    pub peak: MetricId,
    pub temporary: MetricId,
}

impl HeapMetrics {
    pub const ALLOCATED: &str = "allocated";
    const TEMPORARY_AGE: Time = 1_000_000;

    /// `unit` is that of the counts.
    pub fn new(builder: &mut Builder, unit: &str) -> Self {
        Self {
            allocated: builder.metric(Self::ALLOCATED, Metric::BYTES),
            allocations: builder.metric("allocations", unit),
            leaked: builder.memory_metric("leaked", Holding::Leaked),
            peak: builder.memory_metric("peak", Holding::Peak),
            temporary: builder.metric("temporary", unit),
        }
    }

    pub fn allocate(self, builder: &mut Builder, block: &Block) {
        let Block { thread, time, stack, tags, bytes, count } = *block;
        builder.thread(thread).samples.push(time, stack, &self.of_allocation(bytes, count), tags);
    }

    pub fn free(self, builder: &mut Builder, block: &Block, time: Time) {
        let age = time.saturating_sub(block.time);
        block.give_back(builder, time, &self.of_free(block.bytes, block.count, age));
    }

    pub fn of_allocation(self, bytes: i64, count: i64) -> [(MetricId, i64); 4] {
        [
            (self.allocated, bytes),
            (self.allocations, count),
            (self.leaked, bytes),
            (self.peak, bytes),
        ]
    }

    pub fn of_free(self, bytes: i64, count: i64, age: Time) -> [(MetricId, i64); 3] {
        let temporary = if age < Self::TEMPORARY_AGE { count } else { 0 };
        [(self.leaked, -bytes), (self.peak, -bytes), (self.temporary, temporary)]
    }

    /// Its process has ended, so it is leaked and takes no room.
    pub fn abandon(self, builder: &mut Builder, block: &Block, time: Time) {
        block.give_back(builder, time, &[(self.peak, -block.bytes)]);
    }
}

impl Block {
    fn give_back(&self, builder: &mut Builder, time: Time, weights: &[(MetricId, i64)]) {
        let (samples, time) = (&mut builder.thread(self.thread).samples, time.max(self.time));
        samples.push_aged(time, time.saturating_sub(self.time), self.stack, weights, self.tags);
    }
}

impl Metric {
    pub fn holding(&self) -> Option<Holding> {
        match self.source {
            MetricSource::Memory(holding) => Some(holding),
            _ => None,
        }
    }

    /// Memory from before a range counts in it too.
    fn is_level(&self) -> bool {
        matches!(self.holding(), Some(Holding::Peak | Holding::AtEnd))
    }
}

impl Profile {
    /// The times whose samples make up a metric of memory, for these threads and this range.
    pub fn memory_window(
        &self,
        metric: MetricId,
        threads: &[ThreadId],
        range: &Range<Time>,
    ) -> Range<Time> {
        match self[metric].holding() {
            Some(Holding::Peak) => Time::MIN..self.end_of_peak(metric, threads, range),
            Some(Holding::AtEnd) => Time::MIN..range.end,
            _ => range.clone(),
        }
    }

    /// Just after the first time at which the most is held.
    fn end_of_peak(&self, metric: MetricId, threads: &[ThreadId], range: &Range<Time>) -> Time {
        let mut changes: Vec<(Time, i64)> = Vec::new();
        for samples in threads.iter().map(|&thread| &self[thread].samples) {
            let weights = samples.weights(metric);
            let all = samples.rows_in(range).map(|row| (samples.times().at(row), weights.get(row)));
            changes.extend(all.filter(|&(_, change)| change != 0));
        }
        changes.sort_by_key(|&(time, _)| time);
        let (mut level, mut most) = (0i128, (0, range.start));
        for moment in changes.chunk_by(|a, b| a.0 == b.0) {
            level += moment.iter().map(|&(_, change)| i128::from(change)).sum::<i128>();
            if level > most.0 {
                most = (level, moment[0].0 + 1);
            }
        }
        most.1
    }

    /// Calls `add` with terms whose sum by stack is what a thread holds, each with the time at
    /// which its memory was taken. `window` comes from [`Self::memory_window`].
    pub fn each_held(
        &self,
        metric: MetricId,
        thread: ThreadId,
        window: &Range<Time>,
        mut add: impl FnMut(Time, Held),
    ) {
        let samples = &self[thread].samples;
        let earlier = samples.earlier().iter().filter(|held| held.metric == metric);
        earlier.for_each(|&held| add(Time::MIN, held));
        // A ring or a cut may have kept a free and dropped its allocation.
        let first = samples.times().first().filter(|_| !self[metric].is_level());
        let since = first.map_or(window.start, |first| first.max(window.start));
        let weights = samples.weights(metric);
        for row in samples.rows_in(window) {
            let (weight, taken) = (weights.get(row), samples.taken(row));
            if weight != 0 && taken >= since {
                let (stack, tags) = (samples.stacks().at(row), samples.tags().get(row));
                add(taken, Held { metric, stack, tags, weight });
            }
        }
    }

    /// The same sums from positive terms alone: what is left of each allocation.
    pub fn still_held(
        &self,
        metric: MetricId,
        thread: ThreadId,
        window: &Range<Time>,
    ) -> Vec<(Time, Held)> {
        let (mut terms, mut left) = (Vec::new(), Vec::<(Time, Held)>::new());
        self.each_held(metric, thread, window, |taken, held| terms.push((taken, held)));
        terms.sort_by_key(|&(taken, held)| (held.stack, held.tags, taken, held.weight < 0));
        for (taken, held) in terms {
            let mut owed = held.weight.saturating_neg();
            left.extend((owed < 0).then_some((taken, held)));
            while owed > 0
                && let Some((_, last)) = left.last_mut()
                && (last.stack, last.tags) == (held.stack, held.tags)
            {
                let paid = owed.min(last.weight);
                (owed, last.weight) = (owed - paid, last.weight - paid);
                left.pop_if(|(_, last)| last.weight == 0);
            }
        }
        left
    }

    /// The same profile with plain samples in place of its metrics of memory, which weigh what
    /// those do for these threads and this range. Any samples can then be left out or exported.
    pub fn with_memory_fixed(
        &self,
        threads: &[ThreadId],
        range: Option<&Range<Time>>,
    ) -> Cow<'_, Self> {
        let range = range.filter(|_| self.meta.timed).unwrap_or(&ALL_TIME);
        let is_plain = |metric: &MetricId| self[*metric].holding().is_none();
        let metrics = (0..self.metrics.len()).map(MetricId::new).filter(|id| !is_plain(id));
        let windows: Vec<_> =
            metrics.map(|id| (id, self.memory_window(id, threads, range))).collect();
        if windows.is_empty() {
            return Cow::Borrowed(self);
        }
        let start = self.bounds().map_or(0, |bounds| bounds.start).max(range.start);
        let (mut fixed, mut weights) = (self.clone(), Vec::new());
        for (id, thread) in fixed.threads.iter_mut().map(Arc::make_mut).enumerate() {
            let (from, to) = (std::mem::take(&mut thread.samples), &mut thread.samples);
            for row in 0..from.len() {
                weights.clear();
                weights.extend(from.weights_of(row).filter(|(metric, _)| is_plain(metric)));
                if !weights.is_empty() {
                    to.push(
                        from.times().at(row),
                        from.stacks().at(row),
                        &weights,
                        from.tags().get(row),
                    );
                }
            }
            for (metric, window) in &windows {
                for (taken, held) in self.still_held(*metric, ThreadId::new(id), window) {
                    to.push(taken.max(start), held.stack, &[(*metric, held.weight)], held.tags);
                }
            }
            to.sort();
        }
        for (metric, _) in windows {
            fixed.metrics[metric.index()].source = MetricSource::Samples;
        }
        Cow::Owned(fixed)
    }
}

impl Samples {
    /// What was held before this row, by the metrics in which that counts later.
    pub fn held_before(&self, row: usize, metrics: &[Metric]) -> Vec<Held> {
        self.net_change(self.earlier(), 0..row, metrics)
    }

    /// Only the rows in `spans`, which are in order and apart. Memory is held at each time in them
    /// as it was, since the changes in a gap move to its end.
    pub fn cut(&self, spans: &[Range<Time>], metrics: &[Metric]) -> Self {
        let is_kept = |time: Time| {
            let span = spans.get(spans.partition_point(|span| span.end <= time));
            span.is_some_and(|span| span.start <= time)
        };
        let is_leak = |metric: MetricId| metrics[metric.index()].holding() == Some(Holding::Leaked);
        let (mut cut, mut weights, mut next) = (Self::default(), Vec::new(), None);
        for span in spans {
            let rows = self.rows_in(span);
            let gap = next.unwrap_or(rows.start)..rows.start;
            if next.replace(rows.end).is_none() {
                cut.set_earlier(self.held_before(rows.start, metrics));
            }
            for held in self.net_change(&[], gap.clone(), metrics) {
                cut.push(span.start, held.stack, &[(held.metric, held.weight)], held.tags);
            }
            for row in gap.chain(rows.clone()) {
                let (taken, time) = (self.taken(row), self.times().at(row).max(span.start));
                let stays = |&(metric, _): &(MetricId, i64)| match is_leak(metric) {
                    true => is_kept(taken),
                    false => rows.contains(&row),
                };
                weights.clear();
                weights.extend(self.weights_of(row).filter(stays));
                if rows.contains(&row) || !weights.is_empty() {
                    let (stack, tags) = (self.stacks().at(row), self.tags().get(row));
                    cut.push_aged(time, time.saturating_sub(taken), stack, &weights, tags);
                }
            }
        }
        cut
    }

    fn net_change(&self, start: &[Held], rows: Range<usize>, metrics: &[Metric]) -> Vec<Held> {
        let mut sums: HashMap<(MetricId, StackId, TagsId), i64> = HashMap::new();
        let mut add = |key, weight| {
            let sum = sums.entry(key).or_default();
            *sum = sum.saturating_add(weight);
        };
        start.iter().for_each(|held| add((held.metric, held.stack, held.tags), held.weight));
        for metric in (0..metrics.len()).filter(|&id| metrics[id].is_level()).map(MetricId::new) {
            let weights = self.weights(metric);
            for row in rows.clone().filter(|&row| weights.get(row) != 0) {
                add((metric, self.stacks().at(row), self.tags().get(row)), weights.get(row));
            }
        }
        let sums = sums.into_iter().filter(|&(_, weight)| weight != 0);
        let mut all: Vec<Held> = sums
            .map(|((metric, stack, tags), weight)| Held { metric, stack, tags, weight })
            .collect();
        all.sort_unstable_by_key(|held| (held.metric, held.stack, held.tags));
        all
    }
}
