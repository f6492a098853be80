//! Which tracks the timeline has, and how tall each is.

mod activity;
mod arrange;
mod family;
mod hidden;
mod keys;
mod members;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use flamewatch_protocol::{Lane, TrackRef};
use serde::{Deserialize, Serialize};

pub use arrange::{arrange, busiest_thread, is_trace};
pub use hidden::hidden_threads;
pub use keys::Keys;

const HEADER: f64 = 20.0;
const GRAPH: f64 = 28.0;
/// Of a thread that sleeps.
const LOW_GRAPH: f64 = 12.0;
const BAR: f64 = 18.0;
const COUNTER: f64 = 20.0;
/// Of resident memory with the heap in it.
const TWO_COUNTERS: f64 = 44.0;
const STATES: f64 = 6.0;
const MARKERS: f64 = 10.0;
const SLICES: f64 = 18.0;

/// What the user chose for tracks, by [`Track::key`]. It outlives the profile.
pub type Preferences = BTreeMap<String, Preference>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Preference {
    pub hidden: Option<bool>,
    pub collapsed: Option<bool>,
    pub pinned: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Layout {
    /// Top to bottom.
    pub tracks: Vec<Track>,
    pub hidden: Vec<Track>,
    pub height: f64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Track {
    /// See [`Keys`]. No two tracks of a layout have the same.
    pub key: String,
    pub kind: Kind,
    pub label: String,
    /// The pid or tid, where another track has the same label.
    pub id: Option<i64>,
    /// The process's name, where the label is that of its only thread.
    pub detail: String,
    /// A short figure beside the label.
    pub note: String,
    pub tooltip: String,
    /// Written across the track.
    pub caption: String,
    pub graphs: Vec<Graph>,
    /// The name of the processes that share it, if they have one name.
    pub program: String,
    pub indent: u8,
    /// What a click on it selects.
    pub threads: Vec<u32>,
    /// `None` if it has nothing to fold.
    pub collapsed: Option<bool>,
    pub pinned: bool,
    /// It repeats other tracks by CPU, and so starts hidden.
    pub per_cpu: bool,
    pub top: f64,
    pub height: f64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Kind {
    #[default]
    Process,
    /// Several threads or processes.
    Group,
    Thread {
        states: bool,
        markers: bool,
        rows: [u32; 3],
    },
    Counter {
        id: u32,
        unit: String,
        /// The counter of the live heap, which is drawn over that of resident memory.
        heap: Option<u32>,
    },
}

/// The samples of some threads, summed.
#[derive(Clone, Debug, PartialEq)]
pub struct Graph {
    pub threads: Vec<u32>,
    /// The processes of these threads, if they are drawn. In order, and never overlapping.
    pub bars: Vec<Bar>,
    pub height: f64,
}

/// The life of a process.
#[derive(Clone, Debug, PartialEq)]
pub struct Bar {
    /// Its place in the summary.
    pub process: usize,
    pub time: Range<i64>,
}

/// One band of a track, drawn from one answer.
#[derive(Clone, Debug, PartialEq)]
pub struct Strip {
    pub source: TrackRef,
    pub top: f64,
    pub height: f64,
}

impl Track {
    pub fn strips(&self) -> impl Iterator<Item = Strip> {
        let thread = self.threads.first().copied().unwrap_or_default();
        let graphs = self.graphs.iter().map(|it| (TrackRef::Graph(it.threads.clone()), it.height));
        let mut bands: Vec<_> = graphs.collect();
        let rows = match self.kind {
            Kind::Process | Kind::Group => [0; 3],
            Kind::Counter { id, heap, .. } => {
                bands.push((TrackRef::Counter(id), heap.map_or(COUNTER, |_| TWO_COUNTERS)));
                // The heap is asked for, and has no band of its own.
                bands.extend(heap.map(|heap| (TrackRef::Counter(heap), 0.0)));
                [0; 3]
            }
            Kind::Thread { states, markers, rows } => {
                // Alone, the states fill the track.
                let states_height =
                    if bands.is_empty() && rows == [0; 3] { SLICES } else { STATES };
                bands.extend(states.then_some((TrackRef::States(thread), states_height)));
                bands.extend(markers.then_some((TrackRef::Markers(thread), MARKERS)));
                rows
            }
        };
        let lanes = [Lane::User, Lane::Kernel, Lane::Async].into_iter().zip(rows);
        let slices = lanes.flat_map(move |(lane, rows)| {
            (0..rows).map(move |row| (TrackRef::Slices { thread, lane, row }, SLICES))
        });
        let slices = slices.take(if self.collapsed == Some(true) { 1 } else { usize::MAX });
        bands.into_iter().chain(slices).scan(self.top + 1.0, |next, (source, height)| {
            let top = std::mem::replace(next, *next + height);
            Some(Strip { source, top, height })
        })
    }

    pub fn bars_in(&self, strip: &Strip) -> &[Bar] {
        let TrackRef::Graph(threads) = &strip.source else { return &[] };
        self.graphs.iter().find(|graph| graph.threads == *threads).map_or(&[], |graph| &graph.bars)
    }

    /// What its controls call it.
    pub fn name(&self) -> String {
        self.id.map_or(self.label.clone(), |id| format!("{} {id}", self.label))
    }

    /// The tooltip without the command line.
    pub fn identity(&self) -> &str {
        self.tooltip.lines().next().unwrap_or_default()
    }

    pub fn can_be_pinned(&self) -> bool {
        matches!(self.kind, Kind::Thread { .. } | Kind::Counter { .. })
    }

    fn place(&mut self, top: f64) {
        self.top = top;
        self.height = (self.strips().map(|strip| strip.height).sum::<f64>() + 2.0).max(HEADER);
    }
}

impl Layout {
    /// The tracks that reach into a span of pixels.
    pub fn tracks_in(&self, span: &Range<f64>) -> &[Track] {
        &self.tracks[self.places_in(span)]
    }

    /// The same and one more on each side, so that Tab finds the next past a tall track.
    pub fn tracks_around(&self, span: &Range<f64>) -> &[Track] {
        let Range { start, end } = self.places_in(span);
        &self.tracks[start.saturating_sub(1)..(end + 1).min(self.tracks.len())]
    }

    fn places_in(&self, span: &Range<f64>) -> Range<usize> {
        let first = self.tracks.partition_point(|track| track.top + track.height <= span.start);
        first..self.tracks.partition_point(|track| track.top < span.end).max(first)
    }

    pub fn strips_in(&self, span: Range<f64>) -> impl Iterator<Item = (&Track, Strip)> {
        let strips = self
            .tracks_in(&span)
            .iter()
            .flat_map(|track| track.strips().map(move |strip| (track, strip)));
        strips
            .skip_while(move |(_, strip)| strip.top + strip.height <= span.start)
            .take_while(move |(_, strip)| strip.top < span.end)
    }

    pub fn strip_at(&self, y: f64) -> Option<(&Track, Strip)> {
        self.strips_in(y..y + 0.01).next()
    }

    /// The thread's own track, else the folded one that holds it.
    pub fn track_of(&self, thread: u32) -> Option<&Track> {
        let holding = self.tracks.iter().filter(|track| track.threads.contains(&thread));
        holding.min_by_key(|track| !matches!(track.kind, Kind::Thread { .. }))
    }

    /// Where a row is drawn or, if it is folded away, where its track is.
    pub fn place_of(&self, thread: u32, row: Option<(Lane, u32)>) -> Option<Range<f64>> {
        let track = self.track_of(thread)?;
        let source = source_of(thread, row);
        let strip = track.strips().find(|strip| strip.source == source);
        Some(strip.map_or(track.top..track.top + track.height, |strip| {
            strip.top..strip.top + strip.height
        }))
    }
}

pub fn source_of(thread: u32, row: Option<(Lane, u32)>) -> TrackRef {
    row.map_or(TrackRef::Markers(thread), |(lane, row)| TrackRef::Slices { thread, lane, row })
}

/// In the order of each group's first item. An item with no key is alone.
fn groups<'a, T>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> Option<&'a str>,
) -> Vec<Vec<T>> {
    let (mut groups, mut places) = (Vec::<Vec<T>>::new(), HashMap::new());
    for item in items {
        let place =
            key(&item).map_or(groups.len(), |key| *places.entry(key).or_insert(groups.len()));
        if place == groups.len() {
            groups.push(Vec::new());
        }
        groups[place].push(item);
    }
    groups
}
