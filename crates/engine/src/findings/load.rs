//! How busy each thread was over time.
//!
//! A thread that waits for a CPU counts as busy, so that a loaded machine makes no dips of its own.

use std::ops::Range;

use flamewatch_profile::*;

use super::evidence::{MILLISECOND, is_cpu_time, length};
use crate::scope::Scope;
use crate::timeline::skip_rows;

/// Fewer are not worth a thread.
const SAMPLES_PER_CORE: usize = 1 << 20;
const MOST_BINS: Time = 2000;
const SHORTEST_BIN: Time = 10 * MILLISECOND;

pub struct Load {
    /// It weighs the stacks that were running.
    pub metric: MetricId,
    start: Time,
    /// The length of a bin.
    pub bin: Time,
    /// By bin, how many threads were busy on average.
    pub all: Vec<f32>,
    /// Those that were ever busy, in order of id.
    pub threads: Vec<ThreadLoad>,
}

pub struct ThreadLoad {
    pub id: ThreadId,
    /// In nanoseconds.
    pub busy: f64,
    /// The part of that in which it had a CPU, in the metric's unit.
    ran: f64,
    /// The bins in which it was busy, in order, and for what share of each.
    pub bins: Vec<(u32, f32)>,
}

/// The bin that a thread's last time fell in. Most of its next times do too.
#[derive(Default)]
struct OpenBin {
    index: usize,
    time: Range<Time>,
    busy: Time,
}

impl OpenBin {
    #[inline]
    fn takes(&mut self, time: &Range<Time>) -> bool {
        let is_inside = self.time.start <= time.start && time.end <= self.time.end;
        if is_inside && time.start < time.end {
            self.busy = self.busy.saturating_add(time.end - time.start);
        }
        is_inside
    }
}

impl Load {
    /// `None` if no metric tells running time.
    pub fn new(scope: &Scope, classifier: &Classifier, span: Range<Time>) -> Option<Self> {
        let profile = scope.profile;
        let cpu = profile.metrics.iter().position(is_cpu_time).map(|id| (MetricId::new(id), 1));
        let counted = || profile.metric_named(Metric::SAMPLES).zip(profile.meta.interval);
        let (metric, nanoseconds) = cpu.or_else(counted)?;
        let unit = profile[metric].value(nanoseconds);
        let bin = ((span.end - span.start) / MOST_BINS).max(SHORTEST_BIN);
        let all = vec![0.0; (length(&span) / bin as f64) as usize + 1];
        let mut load = Self { metric, start: span.start, bin, all, threads: Vec::new() };
        let weighing = scope.by(metric);
        let is_idle = |pair| profile.categories.is_idle(scope.category(pair));
        // Asking about each sample's stack would miss the cache, and most profiles have none.
        let has_idle = classifier.pairs().any(is_idle);
        let measure = |id: ThreadId, own: &mut [f32]| {
            let (thread, mut touched) = (&profile[id], own.len()..0);
            let mut open = OpenBin::default();
            // It says whether all of the time lies in the bin that was open.
            let mut add = |whole: Range<Time>, open: &mut OpenBin| {
                let time = whole.start.max(span.start)..whole.end.min(span.end);
                let is_taken = open.takes(&time);
                if !is_taken {
                    let bins = load.spread(time.clone(), open, own);
                    touched = touched.start.min(bins.start)..touched.end.max(bins.end);
                }
                is_taken && time == whole
            };
            // The oldest states of a long recording are dropped before its samples are.
            let first_state = thread.states.first().map_or(Time::MAX, |state| state.start);
            let is_busy =
                |it: &&StateSlice| matches!(it.state, State::Running { .. } | State::Runnable);
            thread
                .states
                .iter()
                .filter(is_busy)
                .for_each(|it| _ = add(it.start..it.end, &mut open));
            let samples = &thread.samples;
            let rows = samples.rows_in(&(span.start..first_state.min(span.end.saturating_add(1))));
            let (times, weights) = (samples.times(), samples.weights(metric));
            let time_of = |row| (weights.get(row) as f64 * unit) as Time;
            let is_even = !has_idle
                && scope.filter.tags.is_empty()
                && matches!(weights, SparseColumn::Uniform { .. });
            let mut row = rows.start;
            while row < rows.end {
                let counts = weighing.accepts(samples.tags().get(row))
                    && !(has_idle && is_idle(classifier.of_stack(samples.stacks().at(row))));
                let (end, time) = (times.at(row), time_of(row));
                row += 1;
                if counts && add(end.saturating_sub(time)..end, &mut open) && is_even && time > 0 {
                    // The samples that follow in this bin lie in it too.
                    let last = open.time.end.min(span.end);
                    let next = skip_rows(row..rows.end, |row| times.at(row) <= last);
                    open.busy = open.busy.saturating_add(time.saturating_mul((next - row) as Time));
                    row = next;
                }
            }
            load.close(open, own);
            let bins = touched.map(|bin| (bin as u32, std::mem::take(&mut own[bin]).min(1.0)));
            let mut ran = 0.0;
            match is_even && !scope.is_within_slices() {
                true => ran = weights.sum(samples.rows_in(&scope.range())) as f64,
                false => weighing.each_weight(id, |_, _, weight| ran += weight as f64),
            }
            (id, ran, bins.filter(|&(_, share)| share > 0.0).collect())
        };
        let samples: usize = scope.threads.iter().map(|&id| profile[id].samples.len()).sum();
        let count = cores::count().min(samples / SAMPLES_PER_CORE).max(1);
        let groups =
            Vec::from_iter(scope.threads.chunks(scope.threads.len().div_ceil(count).max(1)));
        let measured = cores::map(&groups, &|group: &&[ThreadId]| {
            let (mut own, wanted) =
                (load.all.clone(), group.iter().take_while(|_| !scope.is_cancelled()));
            Vec::from_iter(wanted.map(|&id| measure(id, &mut own)))
        });
        measured.into_iter().flatten().for_each(|(id, ran, bins)| load.add(id, ran, bins));
        Some(load)
    }

    /// Returns the bins that it added to, and leaves the last of them open.
    fn spread(&self, time: Range<Time>, open: &mut OpenBin, shares: &mut [f32]) -> Range<usize> {
        if time.is_empty() {
            return shares.len()..0;
        }
        let (start, end) = (time.start - self.start, time.end - self.start);
        let bins = (start / self.bin) as usize..((end - 1) / self.bin) as usize + 1;
        for bin in bins.clone() {
            let from = bin as Time * self.bin;
            let inside = end.min(from.saturating_add(self.bin)) - start.max(from);
            shares[bin] += inside as f32 / self.bin as f32;
        }
        let last = bins.end - 1;
        let next = OpenBin { index: last, time: self.time(&(last..bins.end)), busy: 0 };
        self.close(std::mem::replace(open, next), shares);
        bins
    }

    fn close(&self, open: OpenBin, shares: &mut [f32]) {
        shares[open.index] += open.busy as f32 / self.bin as f32;
    }

    fn add(&mut self, id: ThreadId, ran: f64, bins: Vec<(u32, f32)>) {
        bins.iter().for_each(|&(bin, share)| self.all[bin as usize] += share);
        let busy = bins.iter().map(|&(_, share)| f64::from(share)).sum::<f64>() * self.bin as f64;
        self.threads.extend((busy > 0.0).then_some(ThreadLoad { id, busy, ran, bins }));
    }

    /// In nanoseconds.
    pub fn busy(&self, thread: ThreadId) -> f64 {
        let place = self.threads.binary_search_by_key(&thread, |it| it.id);
        place.map_or(0.0, |place| self.threads[place].busy)
    }

    pub fn time(&self, bins: &Range<usize>) -> Range<Time> {
        let at = |bin: usize| self.start.saturating_add((bin as Time).saturating_mul(self.bin));
        at(bins.start)..at(bins.end)
    }

    /// The threads that do a good part of the work. A pool that sleeps, or a thread that only
    /// waits for others to end, is not among them.
    pub fn workers(&self) -> Vec<ThreadId> {
        let most = self.threads.iter().map(|thread| thread.ran).fold(0.0, f64::max);
        let workers = self.threads.iter().filter(|thread| thread.ran >= 0.2 * most);
        workers.map(|thread| thread.id).collect()
    }
}

/// The longest ranges of `bins` that hold no gap of more than `gap`.
pub fn stretches(bins: impl Iterator<Item = usize>, gap: usize) -> Vec<Range<usize>> {
    let mut found: Vec<Range<usize>> = Vec::new();
    for bin in bins {
        match found.last_mut().filter(|last| bin <= last.end + gap) {
            Some(last) => last.end = bin + 1,
            None => found.push(bin..bin + 1),
        }
    }
    found
}
