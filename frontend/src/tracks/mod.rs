//! Which tracks the timeline has, and how tall each is.

mod arrange;
mod hidden;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::Range;

use flamewatch_protocol::{Lane, TrackRef};
use serde::{Deserialize, Serialize};

pub use arrange::{arrange, busiest_thread, is_trace};
pub use hidden::hidden_threads;

const HEADER: f64 = 20.0;
const GRAPH: f64 = 28.0;
const COUNTER: f64 = 18.0;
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
    /// Made of the process's and the thread's name, so it means the same in another profile.
    pub key: String,
    pub kind: Kind,
    pub label: String,
    /// A short figure beside the label.
    pub note: String,
    pub tooltip: String,
    pub indent: u8,
    /// What a click on it selects.
    pub threads: Vec<u32>,
    /// `None` if it has nothing to fold.
    pub collapsed: Option<bool>,
    pub pinned: bool,
    /// Hidden without being asked, since it does next to nothing.
    pub idle: bool,
    pub top: f64,
    pub height: f64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Kind {
    #[default]
    Process,
    /// Threads named alike, summed.
    Group,
    Thread {
        graph: bool,
        states: bool,
        markers: bool,
        rows: [u32; 3],
    },
    Counter {
        id: u32,
        unit: String,
    },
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
        let graph = || (TrackRef::Graph(self.threads.clone()), GRAPH);
        let (bands, rows) = match self.kind {
            Kind::Process if self.collapsed == Some(true) && !self.threads.is_empty() => {
                (vec![graph()], [0; 3])
            }
            Kind::Process => (Vec::new(), [0; 3]),
            Kind::Group => (vec![graph()], [0; 3]),
            Kind::Counter { id, .. } => (vec![(TrackRef::Counter(id), COUNTER)], [0; 3]),
            Kind::Thread { graph: has_graph, states, markers, rows } => {
                // Alone, the states fill the track.
                let states_height = if has_graph || rows != [0; 3] { STATES } else { SLICES };
                let bands = [
                    has_graph.then(graph),
                    states.then_some((TrackRef::States(thread), states_height)),
                    markers.then_some((TrackRef::Markers(thread), MARKERS)),
                ];
                (bands.into_iter().flatten().collect(), rows)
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

    fn place(&mut self, top: f64) {
        self.top = top;
        self.height = (self.strips().map(|strip| strip.height).sum::<f64>() + 2.0).max(HEADER);
    }
}

impl Layout {
    /// The tracks that reach into a span of pixels.
    pub fn tracks_in(&self, span: &Range<f64>) -> &[Track] {
        let first = self.tracks.partition_point(|track| track.top + track.height <= span.start);
        &self.tracks[first..self.tracks.partition_point(|track| track.top < span.end).max(first)]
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

/// The keys of a thread's own track and of its process's.
pub fn keys_of(process: &str, thread: &str) -> [String; 2] {
    [format!("{process}\t{thread}"), process.into()]
}
