//! The last step of an import: sort, nest, and fill in what the file left unsaid.

use std::sync::Arc;

use super::Builder;
use super::index::StackIndex;
use crate::nesting::NestingErrors;
use crate::*;

impl Builder {
    /// Sorts every kind of row, puts slices in rows, and makes the first event time zero.
    pub fn finish(mut self) -> Profile {
        for thread in &mut self.profile.threads {
            let thread = Arc::make_mut(thread);
            thread.samples.sort();
            thread.markers.sort_by_time(|marker| marker.time);
            thread.states.sort_by_time(|state| state.start);
        }
        for counter in &mut self.profile.counters {
            Arc::make_mut(counter).points.sort_by_time(|point| point.time);
        }
        let errors = self.nest_slices();
        self.report(&errors);
        self.settle_metrics();
        let mut profile = self.profile;
        profile.meta.origin = profile.bounds().map_or(0, |bounds| bounds.start);
        profile.meta.interval = profile.meta.interval.or_else(|| usual_interval(&profile));
        profile
    }

    fn nest_slices(&mut self) -> NestingErrors {
        let mut pending = std::mem::take(&mut self.pending);
        let mut errors = NestingErrors::default();
        for lane in pending.iter_mut().flatten() {
            lane.pair_edges(&mut errors, |begin, end| self.join_args(begin, end));
        }
        let last_times = pending.iter().flatten().filter_map(|lane| lane.last_time());
        let end =
            last_times.chain(self.profile.bounds().map(|bounds| bounds.end)).max().unwrap_or(0);
        for (thread, lanes) in pending.into_iter().enumerate() {
            for (lane, slices) in Lane::ALL.into_iter().zip(lanes) {
                let overlaps = errors.overlaps;
                let rows =
                    slices.into_rows(end, &mut errors, |parent, frame| self.stack(parent, frame));
                if lane == Lane::Async {
                    errors.overlaps = overlaps;
                }
                self.thread(ThreadId::new(thread)).lanes[lane as usize].extend(rows);
            }
        }
        errors
    }

    fn report(&mut self, errors: &NestingErrors) {
        self.warn("stray_slice_ends", errors.stray_ends, || {
            "Slice ends with nothing open were left out. Those slices began before the trace did."
                .into()
        });
        self.warn("unfinished_slices", errors.unfinished, || {
            "Slices that never ended were closed at the end of the profile.".into()
        });
        self.warn("overlapping_slices", errors.overlaps, || {
            "Slices overlap without nesting. Each keeps its times, so shared time counts twice."
                .into()
        });
    }

    /// Adds the `slices` metric where it applies, and makes it the default if there are no samples.
    fn settle_metrics(&mut self) {
        let threads = &self.profile.threads;
        let has_samples = threads.iter().any(|thread| !thread.samples.is_empty());
        if threads
            .iter()
            .any(|t| !t.rows(Lane::User).is_empty() || !t.rows(Lane::Kernel).is_empty())
        {
            let slices = self.metric(Metric::SLICES, Metric::NANOSECONDS);
            self.profile.metrics[slices.index()].source = MetricSource::SliceSelfTime;
            if !has_samples {
                self.profile.meta.default_metric = slices;
            }
        }
        if self.profile.metrics.is_empty() {
            self.sample_count_metric();
        }
    }
}

impl Profile {
    /// The same profile with each thread's kernel slices nested among its user slices.
    /// All ids keep their meaning.
    pub fn with_kernel_slices_merged(&self) -> Self {
        let stacks = StackIndex::of(&self.stacks);
        let mut builder = Builder { profile: self.clone(), stacks, ..Builder::default() };
        builder.profile.meta.end = self.bounds().map(|bounds| bounds.end);
        for (id, thread) in self.threads.iter().enumerate().map(|(id, t)| (ThreadId::new(id), t)) {
            for lane in [Lane::User, Lane::Kernel] {
                builder.thread(id).lanes[lane as usize].clear();
                for slice in thread.slices(lane) {
                    let frame = self[slice.stack].frame;
                    let end = (!slice.unfinished).then_some(slice.end);
                    let span = Span { start: slice.start, end, frame, args: slice.args };
                    builder.add_slice(id, Lane::User, span);
                }
            }
        }
        builder.nest_slices();
        Self { meta: self.meta.clone(), ..builder.profile }
    }
}

impl<T: Copy> Column<T> {
    /// Stable, and only a read if the rows are in order.
    pub fn sort_by_time(&mut self, time: impl Fn(&T) -> Time) {
        if !self.iter().is_sorted_by_key(&time) {
            let mut sorted: Vec<T> = self.iter().copied().collect();
            sorted.sort_by_key(&time);
            *self = sorted.into_iter().collect();
        }
    }
}

/// The median gap between a thread's samples, from the first few of each.
fn usual_interval(profile: &Profile) -> Option<Time> {
    let mut gaps: Vec<Time> = Vec::new();
    for times in profile.threads.iter().map(|thread| thread.samples.times()) {
        let pairs = times.range(0..1000).zip(times.range(1..1001));
        gaps.extend(pairs.map(|(a, b)| b.saturating_sub(a)).filter(|&gap| gap > 0));
    }
    gaps.sort_unstable();
    gaps.get(gaps.len() / 2).copied()
}
