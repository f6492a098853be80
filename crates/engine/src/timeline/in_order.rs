//! The Markers panel as it first shows: everything, by start.
//!
//! Each row of slices is in that order already. So a window is found by bisecting time and merging
//! from there, and no table is made.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use flamewatch_profile::*;
use flamewatch_protocol::{self as protocol, EventRef, MarkerColumn, MarkerWindow, Markers};
use hashbrown::HashMap;

use super::events::{SelfTimes, model_lane};
use super::{skip_while, table};
use crate::scope::Scope;

/// Cached, since long slices are slow to sum and stay on top all through a drag.
pub type KnownSelfTimes = HashMap<EventRef, Time>;

const MOST_KNOWN: usize = 100_000;

/// The selected part of one row of slices, or of one thread's markers.
struct List<'a> {
    id: u32,
    thread: &'a Thread,
    row: Option<(protocol::Lane, u32)>,
    indexes: Range<usize>,
}

pub fn applies(scope: &Scope, window: &MarkerWindow) -> bool {
    let is_filtered = scope.search.is_active()
        || !scope.filter.hidden_categories.is_empty()
        || scope.is_within_slices();
    window.sort == MarkerColumn::Start && !window.descending && !window.by_name && !is_filtered
}

pub fn window(
    scope: &Scope,
    classifier: &Classifier,
    window: &MarkerWindow,
    known: &mut KnownSelfTimes,
) -> Markers {
    let mut lists = lists(scope, window.skips_async);
    let row_count = lists.iter().map(|list| list.indexes.len()).sum();
    let wanted = crate::window_of(&window.rows, row_count);
    let skipped = skip_at_most(&mut lists, wanted.start);
    let head = |lists: &[List], place: usize| Some(Reverse((lists[place].first_start()?, place)));
    let mut heads: BinaryHeap<_> =
        (0..lists.len()).filter_map(|place| head(&lists, place)).collect();
    let merged = std::iter::from_fn(|| {
        let Reverse((_, place)) = heads.pop()?;
        let event = lists[place].pop();
        heads.extend(head(&lists, place));
        event
    });
    let events: Vec<EventRef> = merged.skip(wanted.start - skipped).take(wanted.len()).collect();
    learn_self_times(scope, &events, known);
    let rows = events.into_iter().filter_map(|event| {
        table::row(scope.profile, classifier, event, known.get(&event).copied().unwrap_or(0))
    });
    Markers { row_count: row_count as u32, first_row: wanted.start as u32, rows: rows.collect() }
}

fn lists<'a>(scope: &Scope<'a>, skips_async: bool) -> Vec<List<'a>> {
    let (range, mut lists) = (scope.range(), Vec::new());
    for &id in &scope.threads {
        let (thread, id) = (&scope.profile[id], id.0);
        for lane in table::lanes(skips_async) {
            for (depth, row) in (0..).zip(thread.rows(model_lane(lane))) {
                let indexes = Slice::rows_in(row, &range);
                lists.push(List { id, thread, row: Some((lane, depth)), indexes });
            }
        }
        let [first, end] = [range.start, range.end]
            .map(|time| thread.markers.partition_point(|marker| marker.time < time));
        lists.push(List { id, thread, row: None, indexes: first..end });
    }
    lists.retain(|list| !list.indexes.is_empty());
    lists
}

/// Skips all that starts before some time, as late a one as `most` allows. Says how many that was.
fn skip_at_most(lists: &mut [List], most: usize) -> usize {
    let count_before = |lists: &[List], time| {
        lists.iter().map(|list| list.first_from(time) - list.indexes.start).sum::<usize>()
    };
    let (mut early, mut late, mut skipped) = (Time::MIN, Time::MAX, 0);
    while skipped < most && early.abs_diff(late) > 1 {
        let middle = early.midpoint(late);
        let count = count_before(lists, middle);
        if skipped + count > most {
            late = middle;
        } else {
            lists.iter_mut().for_each(|list| list.indexes.start = list.first_from(middle));
            (early, skipped) = (middle, skipped + count);
        }
    }
    skipped
}

/// In one pass for each lane of each thread.
fn learn_self_times(scope: &Scope, events: &[EventRef], known: &mut KnownSelfTimes) {
    if known.len() > MOST_KNOWN {
        known.clear();
    }
    let mut unknown: HashMap<_, Vec<_>> = HashMap::new();
    for &event in events.iter().filter(|&event| !known.contains_key(event)) {
        if let Some((lane, depth)) = event.row {
            unknown.entry((event.thread, lane)).or_default().push((event, depth as usize));
        }
    }
    for ((thread, lane), events) in unknown.into_iter().take_while(|_| !scope.is_cancelled()) {
        let rows = scope.profile[ThreadId(thread)].rows(model_lane(lane));
        let index = |event: EventRef, depth: usize| event.index as usize - rows[depth].dropped();
        let slices = events.iter().map(|&(event, depth)| rows[depth][index(event, depth)]);
        let (start, end) = slices.fold((Time::MAX, Time::MIN), |(start, end), it| {
            (start.min(it.start), end.max(it.end))
        });
        let times = SelfTimes::new(scope.profile, rows, &(start..end.saturating_add(1)));
        known.extend(events.iter().map(|&(it, depth)| (it, times.get(depth, index(it, depth)))));
    }
}

impl List<'_> {
    fn slices(&self) -> Option<&Column<Slice>> {
        self.row.map(|(lane, depth)| &self.thread.rows(model_lane(lane))[depth as usize])
    }

    fn first_start(&self) -> Option<Time> {
        let first = self.indexes.clone().next()?;
        Some(self.slices().map_or_else(|| self.thread.markers[first].time, |row| row[first].start))
    }

    /// The index of the first event that starts at `time` or later.
    fn first_from(&self, time: Time) -> usize {
        match self.slices() {
            Some(row) => skip_while(row, self.indexes.clone(), |slice| slice.start < time),
            None => skip_while(&self.thread.markers, self.indexes.clone(), |it| it.time < time),
        }
    }

    fn pop(&mut self) -> Option<EventRef> {
        let dropped = self.slices().map_or(self.thread.markers.dropped(), Column::dropped);
        let index = (dropped + self.indexes.next()?) as u32;
        Some(EventRef { thread: self.id, row: self.row, index })
    }
}
