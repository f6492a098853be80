//! What lies along the time axis: tracks, one event's details, and the table of events.

mod categories;
pub mod chart;
mod counters;
mod events;
pub mod graph;
pub mod heat_map;
mod in_order;
mod runs;
pub mod sums;
mod table;
mod thread_weights;

use std::ops::Range;

use flamewatch_profile::{Classifier, Column, Time};
use flamewatch_protocol::{
    Filter, Highlight, MarkerWindow, Markers, TrackData, TrackRef, TrackWindow, Tracks,
};

pub use events::event_details;
pub use thread_weights::thread_weights;

use crate::scope::Scope;

const MAX_WIDTH: u32 = 16_384;

#[derive(Default)]
pub struct Cache {
    pub sums: sums::BlockSums,
    pub event_categories: categories::EventCategories,
    highlighted: graph::Highlighted,
    /// The rest holds for one snapshot.
    highlight: Option<(Filter, Highlight)>,
    table: Option<((Filter, MarkerWindow), table::Table)>,
    self_times: in_order::KnownSelfTimes,
}

/// Maps a span of time onto whole pixels.
pub struct Axis {
    range: Range<Time>,
    width: usize,
    /// Nanoseconds.
    pixel: f64,
}

impl Axis {
    fn new(range: &Range<Time>, width: u32) -> Self {
        let width = width.clamp(1, MAX_WIDTH) as usize;
        let length = range.end.saturating_sub(range.start).max(1);
        Self {
            range: range.start..range.start.saturating_add(length),
            width,
            pixel: length as f64 / width as f64,
        }
    }

    fn x(&self, time: Time) -> f64 {
        time.saturating_sub(self.range.start) as f64 / self.pixel
    }

    /// When a pixel starts.
    fn time(&self, x: usize) -> Time {
        self.range.start.saturating_add((x as f64 * self.pixel).ceil() as Time)
    }
}

impl Cache {
    pub fn forget_snapshot(&mut self) {
        (self.highlight, self.table, self.self_times) = Default::default();
    }

    pub fn forget_table(&mut self) {
        self.table = None;
    }

    /// Readies [`Self::tracks`]. `stacks` says which ones a highlight holds, if that is not known.
    pub fn highlight(
        &mut self,
        filter: &Filter,
        highlight: Option<&Highlight>,
        stacks: impl FnOnce(&Highlight) -> Vec<bool>,
    ) {
        let Some(highlight) = highlight else { return };
        let key = (Filter { search: String::new(), ..filter.clone() }, highlight.clone());
        if self.highlight.as_ref() != Some(&key) {
            self.highlighted.set(stacks(highlight));
            self.highlight = Some(key);
        }
    }

    pub fn tracks(
        &mut self,
        scope: &Scope,
        classifier: &Classifier,
        window: &TrackWindow,
    ) -> Tracks {
        let axis = Axis::new(&window.range, window.width);
        let profile = scope.profile;
        let thread = |id: u32| profile.threads.get(id as usize);
        let mut runs = runs::Runs::new(scope, classifier, &axis);
        let mut data = |track: &TrackRef| {
            Some(match *track {
                TrackRef::Graph(ref threads) => TrackData::Graph(graph::graph(
                    scope,
                    classifier,
                    &mut self.sums,
                    threads,
                    &axis,
                    window.highlight.is_some().then_some(&mut self.highlighted),
                )),
                TrackRef::States(id) => TrackData::Runs(runs.of(&thread(id)?.states)),
                TrackRef::Markers(id) => TrackData::Runs(runs.of(&thread(id)?.markers)),
                TrackRef::Slices { thread: id, lane, row } => TrackData::Runs(
                    runs.of(thread(id)?.rows(events::model_lane(lane)).get(row as usize)?),
                ),
                TrackRef::Counter(id) => TrackData::Counter(counters::graph(
                    profile,
                    profile.counters.get(id as usize)?,
                    &axis,
                )),
            })
        };
        let wanted = window.tracks.iter().take_while(|_| !scope.is_cancelled());
        let tracks = wanted.filter_map(|track| Some((track.clone(), data(track)?))).collect();
        Tracks { range: axis.range.clone(), tracks, names: runs.into_names() }
    }

    pub fn markers(
        &mut self,
        scope: &Scope,
        classifier: &Classifier,
        window: &MarkerWindow,
    ) -> Markers {
        if in_order::applies(scope, window) {
            return in_order::window(scope, classifier, window, &mut self.self_times);
        }
        let key = (scope.filter.clone(), MarkerWindow { rows: 0..0, ..window.clone() });
        self.table.take_if(|(cached, table)| *cached != key || !table.holds(&window.rows));
        let (_, table) =
            self.table.get_or_insert_with(|| (key, table::Table::new(scope, classifier, window)));
        table.window(scope.profile, classifier, &window.rows)
    }
}

/// The first of `rows` that is not before, or their end. The nearer it is, the sooner it is found.
fn skip_while<T>(column: &Column<T>, rows: Range<usize>, is_before: impl Fn(&T) -> bool) -> usize {
    skip_rows(rows, |row| is_before(&column[row]))
}

pub fn skip_rows(rows: Range<usize>, is_before: impl Fn(usize) -> bool) -> usize {
    let (Range { mut start, mut end }, mut stride) = (rows, 1);
    while start < end {
        let probe = (start + stride - 1).min(start.midpoint(end));
        if is_before(probe) {
            (start, stride) = (probe + 1, stride.saturating_mul(2).min(end));
        } else {
            end = probe;
        }
    }
    start
}
