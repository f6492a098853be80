//! The Markers panel: every slice and marker in the selection, or a summary for each name.

use std::ops::Range;

use flamewatch_profile::*;
use flamewatch_protocol::{
    self as protocol, EventRef, MarkerColumn, MarkerRow, MarkerWindow, Markers, NameSummary,
};
use hashbrown::{HashMap, HashSet};

use super::events::{self, SelfTimes};
use super::runs::length;
use crate::scope::Scope;

/// More than a table cell shows.
const ARGS_PREVIEW: usize = 2_000;
/// Few people scroll further, so the rows past this many are not kept until someone does.
const FIRST_ROWS: usize = 4_096;

pub struct Table {
    row_count: usize,
    /// The first rows, in order.
    entries: Vec<Entry>,
    /// Only in a table by name, whose entries are the slowest events.
    summaries: HashMap<StringId, NameSummary>,
}

#[derive(Clone, Copy)]
struct Entry {
    event: EventRef,
    name: StringId,
    category: CategoryId,
    start: Time,
    duration: Time,
    /// In a table by name, this and `self_time` hold only the time that is selected.
    counted: Time,
    self_time: Time,
}

impl Table {
    pub fn new(scope: &Scope, classifier: &Classifier, window: &MarkerWindow) -> Self {
        let each_event = |add: &mut dyn FnMut(Entry)| each_event(scope, classifier, window, add);
        let (slowest, summaries) = window.by_name.then(|| by_name(each_event)).unzip();
        let each_row = |add: &mut dyn FnMut(Entry)| match &slowest {
            Some(slowest) => slowest.iter().copied().for_each(add),
            None => each_event(add),
        };
        let summaries = summaries.unwrap_or_default();
        let ranks = ranks(scope.profile, window.sort, each_row);
        let mut first =
            SmallestEntries::new(FIRST_ROWS.max(window.rows.end as usize).saturating_mul(2));
        let mut row_count = 0;
        each_row(&mut |entry| {
            let value = sort_value(&entry, window.sort, summaries.get(&entry.name), &ranks);
            first.add(
                (if window.descending { !value } else { value }, entry.start, row_count),
                entry,
            );
            row_count += 1;
        });
        Self { row_count, entries: first.into_sorted(), summaries }
    }

    pub fn holds(&self, rows: &Range<u32>) -> bool {
        crate::window_of(rows, self.row_count).end <= self.entries.len()
    }

    pub fn window(&self, profile: &Profile, classifier: &Classifier, rows: &Range<u32>) -> Markers {
        let Range { start: first, end } = crate::window_of(rows, self.row_count);
        let rows = self.entries.iter().take(end).skip(first).filter_map(|entry| {
            let summary = self.summaries.get(&entry.name).copied();
            Some(MarkerRow { summary, ..row(profile, classifier, entry.event, entry.self_time)? })
        });
        Markers { row_count: self.row_count as u32, first_row: first as u32, rows: rows.collect() }
    }
}

pub fn row(
    profile: &Profile,
    classifier: &Classifier,
    event: EventRef,
    self_time: Time,
) -> Option<MarkerRow> {
    let mut event = events::event_row(profile, classifier, event)?;
    event.self_time = self_time;
    event.args.truncate(event.args.floor_char_boundary(ARGS_PREVIEW));
    Some(MarkerRow { event, summary: None })
}

pub fn lanes(skips_async: bool) -> impl Iterator<Item = protocol::Lane> {
    let lanes = [protocol::Lane::User, protocol::Lane::Kernel, protocol::Lane::Async];
    lanes.into_iter().filter(move |&lane| !skips_async || lane != protocol::Lane::Async)
}

/// The sorted column's value, the start, and the place among all events.
type SortKey = (i64, Time, usize);

/// Keeps the entries with the smallest keys, in memory proportional to how many are wanted.
struct SmallestEntries {
    wanted: usize,
    kept: Vec<(SortKey, Entry)>,
    /// Entries with a key above this cannot be among the smallest.
    bound: Option<SortKey>,
}

impl SmallestEntries {
    fn new(wanted: usize) -> Self {
        Self { wanted, kept: Vec::new(), bound: None }
    }

    fn add(&mut self, key: SortKey, entry: Entry) {
        if self.bound.is_none_or(|bound| key < bound) {
            self.kept.push((key, entry));
        }
        if self.kept.len() / 2 > self.wanted {
            self.bound = Some(self.kept.select_nth_unstable_by_key(self.wanted, |row| row.0).1.0);
            self.kept.truncate(self.wanted);
        }
    }

    fn into_sorted(mut self) -> Vec<Entry> {
        self.kept.sort_unstable_by_key(|row| row.0);
        self.kept.into_iter().take(self.wanted).map(|(_, entry)| entry).collect()
    }
}

/// The slowest event of each name, and the name's figures.
fn by_name(
    each_event: impl Fn(&mut dyn FnMut(Entry)),
) -> (Vec<Entry>, HashMap<StringId, NameSummary>) {
    let mut groups: HashMap<StringId, (Entry, Time, Time, Vec<Time>)> = HashMap::new();
    each_event(&mut |entry| {
        let (slowest, total, self_time, durations) =
            groups.entry(entry.name).or_insert_with(|| (entry, 0, 0, Vec::new()));
        if (entry.duration, entry.start) > (slowest.duration, slowest.start) {
            *slowest = entry;
        }
        *total = total.saturating_add(entry.counted);
        *self_time = self_time.saturating_add(entry.self_time);
        durations.push(entry.duration);
    });
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_unstable_by_key(|(slowest, ..)| slowest.name);
    let summarise = |(slowest, total, self_time, mut durations): (Entry, Time, Time, Vec<Time>)| {
        let count = durations.len();
        // The nearest rank, so that each figure is a duration that occurred.
        let [median, p95] = [50, 95]
            .map(|percent| *durations.select_nth_unstable((count * percent).div_ceil(100) - 1).1);
        let (count, max) = (count as u32, slowest.duration);
        (slowest, (slowest.name, NameSummary { count, total, self_time, median, p95, max }))
    };
    groups.into_iter().map(summarise).unzip()
}

fn sort_value(
    entry: &Entry,
    column: MarkerColumn,
    summary: Option<&NameSummary>,
    ranks: &HashMap<u32, i64>,
) -> i64 {
    let figure = |of_name: fn(&NameSummary) -> Time| summary.map_or(entry.duration, of_name);
    match column {
        MarkerColumn::Start => entry.start,
        MarkerColumn::Name | MarkerColumn::Category | MarkerColumn::Thread => {
            ranks.get(&text_id(entry, column)).copied().unwrap_or(0)
        }
        MarkerColumn::Duration => figure(|summary| summary.total),
        MarkerColumn::SelfTime => summary.map_or(entry.self_time, |summary| summary.self_time),
        MarkerColumn::Count => summary.map_or(1, |summary| summary.count.into()),
        MarkerColumn::Median => figure(|summary| summary.median),
        MarkerColumn::P95 => figure(|summary| summary.p95),
        MarkerColumn::Max => figure(|summary| summary.max),
    }
}

fn text_id(entry: &Entry, column: MarkerColumn) -> u32 {
    match column {
        MarkerColumn::Name => entry.name.0,
        MarkerColumn::Category => entry.category.0.into(),
        _ => entry.event.thread,
    }
}

/// For a column of text, each id's place in alphabetical order, so that rows sort by a number.
fn ranks(
    profile: &Profile,
    column: MarkerColumn,
    each_row: impl Fn(&mut dyn FnMut(Entry)),
) -> HashMap<u32, i64> {
    let text: &dyn Fn(u32) -> String = match column {
        MarkerColumn::Name => &|id| profile[StringId(id)].into(),
        MarkerColumn::Category => &|id| profile.categories.label(CategoryId(id as u16)).into(),
        MarkerColumn::Thread => &|id| profile[ThreadId(id)].label(),
        _ => return HashMap::new(),
    };
    let mut ids = HashSet::new();
    each_row(&mut |entry| _ = ids.insert(text_id(&entry, column)));
    let mut ids: Vec<u32> = ids.into_iter().collect();
    ids.sort_by_cached_key(|&id| (text(id).to_lowercase(), id));
    ids.into_iter().zip(0..).collect()
}

fn each_event(
    scope: &Scope,
    classifier: &Classifier,
    window: &MarkerWindow,
    add: &mut dyn FnMut(Entry),
) {
    let (profile, search, range) = (scope.profile, scope.search, scope.range());
    let is_found = |text: &str| !search.is_active() || search.matches_text(text);
    let labels =
        (0..profile.categories.count()).map(|id| profile.categories.label(CategoryId(id as u16)));
    let found_categories: Vec<bool> = labels.map(is_found).collect();
    let mut add = |event,
                   frame: FrameId,
                   pair,
                   time: Range<Time>,
                   [counted, self_time]: [Time; 2],
                   args: StringId| {
        let (function, category) = (profile[frame].function, scope.category(pair));
        let is_found = found_categories[usize::from(category.0)]
            || search.matches_function(function)
            || (args != StringId::EMPTY && search.matches_text(&profile[args]));
        if is_found && !scope.hides(category) {
            let (name, duration) = (profile[function].name, length(&time));
            add(Entry { event, name, category, start: time.start, duration, counted, self_time });
        }
    };
    for &id in scope.threads.iter().take_while(|_| !scope.is_cancelled()) {
        let (thread, spans) = (&profile[id], scope.spans(id));
        let is_selected = |start: Time, end: Time| {
            let next = spans.get(spans.partition_point(|span| span.end <= start));
            next.is_some_and(|span| span.start <= start || span.start < end)
        };
        let counted = |time: &Range<Time>| match window.by_name {
            true => overlap(&spans, time),
            false => length(time),
        };
        for lane in lanes(window.skips_async) {
            let rows = thread.rows(events::model_lane(lane));
            let self_times =
                SelfTimes::counting(profile, rows, &hull_of_touching(rows, &range), counted);
            for (depth, row) in rows.iter().enumerate().take_while(|_| !scope.is_cancelled()) {
                let touching = Slice::rows_in(row, &range);
                for (index, slice) in touching.clone().zip(row.range(touching)) {
                    let Slice { start, end, stack, args, .. } = *slice;
                    let event = EventRef {
                        thread: id.0,
                        row: Some((lane, depth as u32)),
                        index: (row.dropped() + index) as u32,
                    };
                    if is_selected(start, end) {
                        let (frame, pair) = (profile[stack].frame, classifier.of_stack(stack));
                        let times = [counted(&(start..end)), self_times.get(depth, index)];
                        add(event, frame, pair, start..end, times, args);
                    }
                }
            }
        }
        for (index, marker) in (thread.markers.dropped()..).zip(thread.markers.iter()) {
            if is_selected(marker.time, marker.time) {
                let event = EventRef { thread: id.0, row: None, index: index as u32 };
                let pair = events::marker_pair(profile, marker);
                add(event, marker.frame, pair, marker.time..marker.time, [0, 0], marker.args);
            }
        }
    }
}

/// How much of `time` is in `spans`, which are in order and apart.
fn overlap(spans: &[Range<Time>], time: &Range<Time>) -> Time {
    let later = spans[spans.partition_point(|span| span.end <= time.start)..].iter();
    let touching = later.take_while(|span| span.start < time.end);
    let lengths =
        touching.map(|span| length(&(span.start.max(time.start)..span.end.min(time.end))));
    lengths.fold(0, Time::saturating_add)
}

/// A slice that only reaches into the range still has children outside it.
fn hull_of_touching(rows: &[Column<Slice>], range: &Range<Time>) -> Range<Time> {
    rows.iter().fold(range.clone(), |hull, row| match Slice::rows_in(row, range) {
        touching if touching.is_empty() => hull,
        touching => {
            hull.start.min(row[touching.start].start)..hull.end.max(row[touching.end - 1].end)
        }
    })
}
