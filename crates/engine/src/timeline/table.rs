//! The Markers panel: every slice and marker in the selection, or a summary for each name.

use std::ops::Range;

use flamewatch_profile::*;
use flamewatch_protocol::{
    self as protocol, EventRef, MarkerColumn, MarkerRow, MarkerWindow, Markers, NameSummary,
};
use hashbrown::HashMap;

use super::events::{self, SelfTimes};
use super::runs::length;
use crate::scope::Scope;

/// More than a table cell shows.
const ARGS_PREVIEW: usize = 2_000;

pub struct Table {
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
    self_time: Time,
}

impl Table {
    pub fn new(scope: &Scope, classifier: &Classifier, window: &MarkerWindow) -> Self {
        let mut table = Self {
            entries: collect(scope, classifier, window.skips_async),
            summaries: HashMap::new(),
        };
        if window.by_name {
            table.summarise();
        }
        table.sort(scope.profile, window.sort, window.descending);
        table
    }

    pub fn window(&self, profile: &Profile, classifier: &Classifier, rows: &Range<u32>) -> Markers {
        let Range { start: first, end } = crate::window_of(rows, self.entries.len());
        let rows = self.entries[first..end].iter().filter_map(|entry| {
            let mut event = events::event_row(profile, classifier, entry.event)?;
            event.self_time = entry.self_time;
            event.args.truncate(event.args.floor_char_boundary(ARGS_PREVIEW));
            Some(MarkerRow { event, summary: self.summaries.get(&entry.name).copied() })
        });
        Markers {
            row_count: self.entries.len() as u32,
            first_row: first as u32,
            rows: rows.collect(),
        }
    }

    fn summarise(&mut self) {
        self.entries.sort_unstable_by_key(|entry| (entry.name, entry.duration, entry.start));
        let groups = self.entries.chunk_by(|a, b| a.name == b.name);
        self.entries = groups
            .map(|group| {
                let sum =
                    |time: fn(&Entry) -> Time| group.iter().map(time).fold(0, Time::saturating_add);
                // The nearest rank, so that each figure is a duration that occurred.
                let percentile = |percent: usize| group[(group.len() * percent).div_ceil(100) - 1];
                let slowest = percentile(100);
                let summary = NameSummary {
                    count: group.len() as u32,
                    total: sum(|entry| entry.duration),
                    self_time: sum(|entry| entry.self_time),
                    median: percentile(50).duration,
                    p95: percentile(95).duration,
                    max: slowest.duration,
                };
                self.summaries.insert(slowest.name, summary);
                slowest
            })
            .collect();
    }

    fn sort(&mut self, profile: &Profile, column: MarkerColumn, descending: bool) {
        let entries = &self.entries;
        let text_id = |entry: &Entry| match column {
            MarkerColumn::Name => entry.name.0,
            MarkerColumn::Category => entry.category.0.into(),
            _ => entry.event.thread,
        };
        let ranks = match column {
            MarkerColumn::Name => {
                ranks(entries.iter().map(text_id), |id| profile[StringId(id)].into())
            }
            MarkerColumn::Category => ranks(entries.iter().map(text_id), |id| {
                profile.categories.label(CategoryId(id as u16)).into()
            }),
            MarkerColumn::Thread => {
                ranks(entries.iter().map(text_id), |id| profile[ThreadId(id)].label())
            }
            _ => HashMap::new(),
        };
        let summaries = &self.summaries;
        self.entries.sort_by_cached_key(|entry| {
            let Entry { duration, self_time, .. } = *entry;
            let alone = NameSummary {
                count: 1,
                total: duration,
                self_time,
                median: duration,
                p95: duration,
                max: duration,
            };
            let figures = summaries.get(&entry.name).unwrap_or(&alone);
            let value = match column {
                MarkerColumn::Start => entry.start,
                MarkerColumn::Name | MarkerColumn::Category | MarkerColumn::Thread => {
                    ranks[&text_id(entry)]
                }
                MarkerColumn::Duration => figures.total,
                MarkerColumn::SelfTime => figures.self_time,
                MarkerColumn::Count => figures.count.into(),
                MarkerColumn::Median => figures.median,
                MarkerColumn::P95 => figures.p95,
                MarkerColumn::Max => figures.max,
            };
            (if descending { !value } else { value }, entry.start)
        });
    }
}

/// Each id's place in alphabetical order, so that millions of rows sort by a number.
fn ranks(ids: impl Iterator<Item = u32>, text: impl Fn(u32) -> String) -> HashMap<u32, i64> {
    let mut distinct: Vec<u32> = ids.collect::<hashbrown::HashSet<u32>>().into_iter().collect();
    distinct.sort_by_cached_key(|&id| (text(id).to_lowercase(), id));
    distinct.into_iter().zip(0..).collect()
}

fn collect(scope: &Scope, classifier: &Classifier, skips_async: bool) -> Vec<Entry> {
    let (profile, search) = (scope.profile, scope.search);
    let range = scope.filter.range.clone().unwrap_or(Time::MIN..Time::MAX);
    let mut entries = Vec::new();
    let mut add = |event, frame: FrameId, pair, time: Range<Time>, self_time, args: StringId| {
        let (function, category) = (profile[frame].function, scope.category(pair));
        let is_found = !search.is_active()
            || search.matches_function(function)
            || search.matches_text(&profile[args])
            || search.matches_text(profile.categories.label(category));
        if is_found && !scope.hides(category) {
            let (name, duration) = (profile[function].name, length(&time));
            entries.push(Entry { event, name, category, start: time.start, duration, self_time });
        }
    };
    for &id in &scope.threads {
        let (thread, spans) = (&profile[id], scope.spans(id));
        let is_selected = |start: Time, end: Time| {
            let next = spans.get(spans.partition_point(|span| span.end <= start));
            next.is_some_and(|span| span.start <= start || span.start < end)
        };
        let lanes = [protocol::Lane::User, protocol::Lane::Kernel, protocol::Lane::Async];
        for lane in lanes.into_iter().filter(|&lane| !skips_async || lane != protocol::Lane::Async)
        {
            let rows = thread.rows(events::model_lane(lane));
            let self_times = SelfTimes::new(profile, rows, &hull_of_touching(rows, &range));
            for (depth, row) in rows.iter().enumerate() {
                for index in Slice::rows_in(row, &range)
                    .filter(|&index| is_selected(row[index].start, row[index].end))
                {
                    let Slice { start, end, stack, args, .. } = row[index];
                    let event = EventRef {
                        thread: id.0,
                        row: Some((lane, depth as u32)),
                        index: (row.dropped() + index) as u32,
                    };
                    let self_time = self_times.get(depth, index);
                    add(
                        event,
                        profile[stack].frame,
                        classifier.of_stack(stack),
                        start..end,
                        self_time,
                        args,
                    );
                }
            }
        }
        for (index, marker) in (thread.markers.dropped()..).zip(thread.markers.iter()) {
            if is_selected(marker.time, marker.time) {
                let event = EventRef { thread: id.0, row: None, index: index as u32 };
                add(
                    event,
                    marker.frame,
                    events::marker_pair(profile, marker),
                    marker.time..marker.time,
                    0,
                    marker.args,
                );
            }
        }
    }
    entries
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
