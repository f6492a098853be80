//! The sample rows already added to a tree, so that a new selection adds only the difference.
//! Dragging a range, a growing recording and a ring buffer each change only a few rows.

use std::cell::LazyCell;
use std::ops::Range;
use std::sync::Arc;

use flamewatch_profile::*;

use crate::scope::Scope;

/// For one choice of threads, metric and tags.
#[derive(Clone, Default)]
pub struct SummedRows {
    metric: Option<MetricId>,
    range: Range<Time>,
    /// As they were when counted, since a ring's later snapshots lack the rows to take out.
    threads: Vec<(ThreadId, Arc<Thread>)>,
    /// The sum of all absolute weights so far. Once it saturates, subtracting is no longer exact.
    magnitude: i64,
}

enum Step<'a> {
    Samples(&'a Samples, Range<usize>),
    Slices(Range<Time>),
}

impl SummedRows {
    /// Calls `add` with every term of the selection.
    pub fn count(scope: &Scope, mut add: impl FnMut(ThreadId, StackId, TagsId, i64)) -> Self {
        let mut magnitude = 0i64;
        for &thread in &scope.threads {
            scope.each_weight(thread, |stack, tags, weight| {
                magnitude = magnitude.saturating_add(weight.saturating_abs());
                add(thread, stack, tags, weight);
            });
        }
        Self::of(scope, magnitude)
    }

    /// Calls `add` with the terms that have entered, and with the negatives of those that have
    /// left. `false` means that the sums are of no use and the selection must be counted afresh.
    pub fn follow(
        &mut self,
        scope: &Scope,
        mut add: impl FnMut(ThreadId, StackId, TagsId, i64),
    ) -> bool {
        if self.is_of(scope) {
            return true;
        }
        let Some(steps) = self.steps_to(scope) else { return false };
        let mut magnitude = self.magnitude;
        for (thread, step, sign) in steps {
            let mut add = |stack, tags, weight: i64| {
                magnitude = magnitude.saturating_add(weight.saturating_abs());
                add(thread, stack, tags, weight.saturating_mul(sign));
            };
            match step {
                Step::Samples(samples, rows) => scope.each_sample_weight(samples, rows, add),
                Step::Slices(span) => scope.each_slice_weight(thread, &span, &mut add),
            }
        }
        *self = Self::of(scope, magnitude);
        magnitude < i64::MAX
    }

    fn of(scope: &Scope, magnitude: i64) -> Self {
        let threads =
            scope.threads.iter().map(|&id| (id, scope.profile.threads[id.index()].clone()));
        Self { metric: scope.metric, range: scope.range(), threads: threads.collect(), magnitude }
    }

    fn is_of(&self, scope: &Scope) -> bool {
        let is_same = |((old_id, old), id): (&(ThreadId, Arc<Thread>), &ThreadId)| {
            old_id == id && Arc::ptr_eq(old, &scope.profile.threads[id.index()])
        };
        (self.metric, &self.range) == (scope.metric, &scope.range())
            && self.threads.len() == scope.threads.len()
            && self.threads.iter().zip(&scope.threads).all(is_same)
    }

    /// `None` if counting afresh is less work, or the only way.
    fn steps_to<'a>(&'a self, scope: &Scope<'a>) -> Option<Vec<(ThreadId, Step<'a>, i64)>> {
        let (profile, range) = (scope.profile, scope.range());
        let source = profile[self.metric.filter(|_| self.metric == scope.metric)?].source;
        let is_memory = matches!(source, MetricSource::Memory(_));
        if is_memory || scope.is_within_slices() || self.threads.len() > scope.threads.len() {
            return None;
        }
        let (mut steps, mut to_follow, mut to_count) = (Vec::new(), 0, profile.stacks.len());
        let bounds = LazyCell::new(|| profile.bounds().unwrap_or(0..0));
        for (place, &id) in scope.threads.iter().enumerate() {
            let new = &profile.threads[id.index()];
            let (old, old_range) = match self.threads.get(place) {
                Some((old_id, old)) => (Some(old).filter(|_| *old_id == id)?, self.range.clone()),
                None => (new, Time::MIN..Time::MIN),
            };
            if source == MetricSource::Samples {
                let rows = absolute_rows(&new.samples, &range);
                to_count += rows.len();
                for (rows, sign) in differences(absolute_rows(&old.samples, &old_range), rows) {
                    let samples = if sign < 0 { &old.samples } else { &new.samples };
                    let dropped = samples.stacks().dropped();
                    to_follow += rows.len();
                    let rows = rows.start - dropped..rows.end - dropped;
                    steps.push((id, Step::Samples(samples, rows), sign));
                }
                continue;
            }
            // A recording stretches and cuts slices that it has already published.
            Arc::ptr_eq(old, new).then_some(())?;
            to_count += estimated_slices_in(new, &range, &bounds);
            for (span, sign) in differences(old_range, range.clone()) {
                to_follow += estimated_slices_in(new, &span, &bounds);
                steps.push((id, Step::Slices(span), sign));
            }
        }
        (to_follow <= to_count).then_some(steps)
    }
}

/// Numbered from the thread's first sample ever.
fn absolute_rows(samples: &Samples, range: &Range<Time>) -> Range<usize> {
    let (rows, dropped) = (samples.rows_in(range), samples.stacks().dropped());
    rows.start + dropped..rows.end + dropped
}

/// Assumes that slices are spread evenly, since counting them costs as much as a small update.
fn estimated_slices_in(thread: &Thread, range: &Range<Time>, bounds: &Range<Time>) -> usize {
    let length = |start: Time, end: Time| end.saturating_sub(start).max(0) as f64;
    let inside = length(range.start.max(bounds.start), range.end.min(bounds.end));
    let all: usize = thread.lanes.iter().flatten().map(Column::len).sum();
    (all as f64 * inside / length(bounds.start, bounds.end).max(1.0)) as usize
}

/// What only `old` holds, with the sign -1, and what only `new` holds, with the sign 1.
fn differences<T: Ord + Copy>(
    old: Range<T>,
    new: Range<T>,
) -> impl Iterator<Item = (Range<T>, i64)> {
    let only = |a: &Range<T>, b: &Range<T>, sign| {
        [(a.start..a.end.min(b.start), sign), (a.start.max(b.end)..a.end, sign)]
    };
    let parts = only(&old, &new, -1).into_iter().chain(only(&new, &old, 1));
    parts.filter(|(part, _)| !part.is_empty())
}
