//! Does with a profile what the commands and the dashboard would. None of it may panic.

use std::hint::black_box;

use flamewatch_engine::{Engine, report};
use flamewatch_formats::{ExportFormat, ExportOptions, export, import};
use flamewatch_profile::{MetricId, Profile};
use flamewatch_protocol::*;

/// All of it would leave little time for the parser, so `choice` picks one use.
pub fn some(profile: &Profile, choice: usize) {
    let uses = ExportFormat::ALL.len() + 3;
    let mut profile = profile.clone();
    profile.meta.default_metric = MetricId::new(choice / uses % profile.metrics.len());
    match (choice % uses).checked_sub(3) {
        Some(format) => write(&profile, &ExportFormat::ALL[format]),
        None if choice.is_multiple_of(uses) => _ = black_box(report(&profile, 0)),
        None => browse(&profile, choice % uses == 1),
    }
}

fn write(profile: &Profile, format: &ExportFormat) {
    let mut file = Vec::new();
    if export(profile, format, &ExportOptions::default(), &mut file).is_err() {
        return;
    }
    if format.media_type == "application/json" {
        serde_json::from_slice::<serde::de::IgnoredAny>(&file).expect("the export is not JSON");
    } else if format.name == "flamewatch" {
        import(&file[..]).expect("a saved profile does not open");
    }
}

fn browse(profile: &Profile, other_way: bool) {
    let threads: Vec<u32> = profile.listed_threads().iter().map(|id| id.0).collect();
    let metric = profile[profile.meta.default_metric].name.clone();
    let filter = Filter { metric, merge_kernel: other_way, ..Filter::default() };
    let (filter, thread) = (|| filter.clone(), threads.first().copied().unwrap_or(0));
    let shape = Shape { inverted: other_way, ..Shape::default() };
    let mut tracks = vec![TrackRef::Graph(threads), TrackRef::States(thread)];
    tracks.extend([TrackRef::Markers(thread), TrackRef::Counter(0)]);
    tracks.extend([Lane::User, Lane::Async].map(|lane| TrackRef::Slices { thread, lane, row: 0 }));
    let range = profile.bounds().unwrap_or(0..1);
    let (width, depth, rows) = (64, 32, || 0..32);
    let queries = [
        Query::Summary { merge_kernel: other_way },
        Query::Totals { filter: filter() },
        Query::Findings { filter: filter() },
        Query::Waits { filter: filter(), most: 8 },
        Query::Code { filter: filter(), function: 0 },
        Query::Node { filter: filter(), shape, path: Vec::new() },
        Query::Durations { filter: filter(), name: "a".into() },
        Query::HeatMap { filter: filter(), columns: 8 },
        Query::StackChart { filter: filter(), window: ChartWindow { thread, width, depth } },
        Query::Event {
            filter: filter(),
            event: EventRef { thread, row: other_way.then_some((Lane::User, 0)), index: 0 },
        },
        Query::Flame {
            filter: filter(),
            shape,
            window: FlameWindow { width, depth, ..FlameWindow::default() },
        },
        Query::Tree {
            filter: filter(),
            shape,
            window: TreeWindow { rows: rows(), ..TreeWindow::default() },
        },
        Query::Functions {
            filter: filter(),
            window: FunctionWindow { rows: rows(), ..FunctionWindow::default() },
        },
        Query::Tracks {
            filter: filter(),
            window: TrackWindow { range, width, tracks, highlight: None },
        },
        Query::Markers {
            filter: filter(),
            window: MarkerWindow { by_name: other_way, rows: rows(), ..MarkerWindow::default() },
        },
    ];
    let mut engine = Engine::default();
    for query in queries {
        _ = black_box(engine.answer(profile, &query));
    }
}
