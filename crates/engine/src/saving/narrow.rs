//! Leaves out threads and time.

use std::ops::Range;
use std::sync::Arc;

use flamewatch_profile::*;
use hashbrown::HashSet;

/// The rows of the threads that `keeps` accepts, cut to `ranges`. No ranges means all the time.
/// The shared tables stay whole, until [`super::purged`].
pub fn narrowed(
    profile: &Profile,
    keeps: impl Fn(ThreadId) -> bool,
    ranges: &[Range<Time>],
) -> Profile {
    let spans = Spans::new(if profile.meta.timed { ranges } else { &[] });
    let (kept, hidden): (Vec<_>, Vec<_>) =
        profile.listed_threads().into_iter().partition(|&id| keeps(id));
    let mut part = profile.clone();
    for &id in &hidden {
        part.threads[id.index()] = Arc::new(Thread::new(profile[id].process, None, ""));
    }
    for &id in kept.iter().filter(|_| !spans.is_all()) {
        part.threads[id.index()] = Arc::new(spans.thread(&profile[id], &profile.metrics));
    }
    let processes = |ids: &[ThreadId]| ids.iter().map(|&id| profile[id].process).collect();
    let (shown, thinned): (HashSet<_>, HashSet<_>) = (processes(&kept), processes(&hidden));
    for counter in part.counters.iter_mut().map(Arc::make_mut) {
        let is_gone = thinned.contains(&counter.process) && !shown.contains(&counter.process);
        counter.points = if is_gone { Column::default() } else { spans.points(&counter.points) };
    }
    let stays = |end: FlowEnd| keeps(end.thread) && spans.contain(end.time);
    part.flows = profile.flows.iter().filter(|f| stays(f.from) && stays(f.to)).copied().collect();
    part.paused = profile.paused.iter().flat_map(|p| spans.cut(p.start, p.end)).collect();
    part.meta.end = profile.meta.end.filter(|&end| spans.contain(end));
    part
}

/// These rows of `samples`, each with the stack that `stack_of` gives, or not at all.
pub(crate) fn copy_samples(
    samples: &Samples,
    rows: impl Iterator<Item = usize>,
    mut stack_of: impl FnMut(StackId) -> Option<StackId>,
    mut tags_of: impl FnMut(TagsId) -> TagsId,
) -> Samples {
    let (mut copy, mut weights) = (Samples::default(), Vec::new());
    for row in rows {
        if let Some(stack) = stack_of(samples.stacks().at(row)) {
            weights.clear();
            weights.extend(samples.weights_of(row));
            let (age, tags) = (samples.ages().get(row), tags_of(samples.tags().get(row)));
            copy.push_aged(samples.times().at(row), age, stack, &weights, tags);
        }
    }
    copy.set_earlier(samples.earlier().iter().filter_map(|held| {
        Some(Held { stack: stack_of(held.stack)?, tags: tags_of(held.tags), ..*held })
    }));
    copy
}

/// Replaces each slice by any number. Rows that this empties go, from the bottom.
pub(super) fn change_slices<I: IntoIterator<Item = Slice>>(
    thread: &mut Thread,
    mut change: impl FnMut(Slice) -> I,
) {
    for lane in &mut thread.lanes {
        for row in lane.iter_mut() {
            *row = row.iter().copied().flat_map(&mut change).collect();
        }
        while lane.pop_if(|row| row.is_empty()).is_some() {}
    }
}

/// In order, and apart.
struct Spans(Vec<Range<Time>>);

impl Spans {
    const ALL: Range<Time> = Time::MIN..Time::MAX;

    fn new(ranges: &[Range<Time>]) -> Self {
        let mut spans = if ranges.is_empty() { vec![Self::ALL] } else { ranges.to_vec() };
        spans.retain(|span| !span.is_empty());
        spans.sort_unstable_by_key(|span| span.start);
        spans.dedup_by(|later, earlier| {
            let joins = later.start <= earlier.end;
            if joins {
                earlier.end = earlier.end.max(later.end);
            }
            joins
        });
        Self(spans)
    }

    fn is_all(&self) -> bool {
        self.0 == [Self::ALL]
    }

    fn contain(&self, time: Time) -> bool {
        self.0.iter().any(|span| span.contains(&time))
    }

    fn cut(&self, start: Time, end: Time) -> impl Iterator<Item = Range<Time>> {
        let touched =
            self.0.iter().filter(move |s| start < s.end && (end > s.start || start == s.start));
        touched.map(move |span| start.max(span.start)..end.min(span.end))
    }

    fn thread(&self, whole: &Thread, metrics: &[Metric]) -> Thread {
        let mut thread = whole.clone();
        thread.samples = whole.samples.cut(&self.0, metrics);
        change_slices(&mut thread, |slice| {
            let pieces = self.cut(slice.start, slice.end);
            pieces.map(move |Range { start, end }| Slice { start, end, ..slice })
        });
        let states = whole.states.iter().flat_map(|state| {
            let pieces = self.cut(state.start, state.end);
            pieces.map(|Range { start, end }| StateSlice { start, end, ..*state })
        });
        thread.states = states.collect();
        thread.markers = whole.markers.iter().filter(|m| self.contain(m.time)).copied().collect();
        thread
    }

    /// A value holds until the next, so each span starts with the one from before it.
    fn points(&self, points: &Column<Point>) -> Column<Point> {
        let within = |span: &Range<Time>| {
            let after_start = points.partition_point(|point| point.time <= span.start);
            let end = points.partition_point(|point| point.time < span.end);
            let held = after_start.checked_sub(1).map(|row| points[row]);
            let held = held.map(|point| Point { time: span.start, ..point });
            held.into_iter().chain(points.range(after_start..end).copied())
        };
        self.0.iter().flat_map(within).collect()
    }
}
