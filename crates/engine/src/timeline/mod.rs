//! What lies along the time axis: tracks, one event's details, and the table of events.

pub mod chart;
mod counters;
mod events;
pub mod graph;
pub mod heat_map;
mod runs;
mod table;

use std::collections::BTreeSet;
use std::ops::Range;

use flamewatch_profile::{CategoryId, Classifier, Lane, Profile, Time};
use flamewatch_protocol::{
    Filter, MarkerWindow, Markers, TrackData, TrackRef, TrackWindow, Tracks,
};

pub use events::event_details;

use crate::scope::Scope;

const MAX_WIDTH: u32 = 16_384;

#[derive(Default)]
pub struct Cache {
    pub sums: graph::BlockSums,
    table: Option<((Filter, MarkerWindow), table::Table)>,
    event_categories: Option<Vec<CategoryId>>,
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
    pub fn forget_table(&mut self) {
        (self.table, self.event_categories) = (None, None);
    }

    pub fn tracks(
        &mut self,
        scope: &Scope,
        classifier: &Classifier,
        window: &TrackWindow,
        highlighted: Option<&[bool]>,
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
                    highlighted,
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
        let tracks =
            window.tracks.iter().filter_map(|track| Some((track.clone(), data(track)?))).collect();
        Tracks { range: axis.range.clone(), tracks, names: runs.into_names() }
    }

    pub fn markers(
        &mut self,
        scope: &Scope,
        classifier: &Classifier,
        window: &MarkerWindow,
    ) -> Markers {
        let key = (scope.filter.clone(), MarkerWindow { rows: 0..0, ..window.clone() });
        self.table.take_if(|(cached, _)| *cached != key);
        let (_, table) =
            self.table.get_or_insert_with(|| (key, table::Table::new(scope, classifier, window)));
        table.window(scope.profile, classifier, &window.rows)
    }

    /// The categories that slices and markers use.
    pub fn event_categories(
        &mut self,
        profile: &Profile,
        classifier: &Classifier,
    ) -> &[CategoryId] {
        self.event_categories.get_or_insert_with(|| {
            let mut used = vec![false; usize::from(u16::MAX) + 1];
            for thread in &profile.threads {
                let slices = Lane::ALL.into_iter().flat_map(|lane| thread.slices(lane));
                slices
                    .for_each(|slice| used[usize::from(classifier.of_stack(slice.stack).0)] = true);
                let markers =
                    thread.markers.iter().map(|marker| events::marker_pair(profile, marker));
                markers.for_each(|pair| used[usize::from(pair.0)] = true);
            }
            let pairs = (0..=u16::MAX)
                .filter(|&pair| used[usize::from(pair)])
                .map(flamewatch_profile::PairId);
            pairs
                .map(|pair| profile.categories.category(pair))
                .collect::<BTreeSet<_>>()
                .into_iter()
                .collect()
        })
    }
}
