//! Says what lies under the pointer in the timeline.

use flamewatch_protocol::{CounterGraph, HIGHLIGHT, Lane, TrackData, TrackRef};
use leptos::prelude::*;

use super::gestures::{self, Hit};
use super::graphs::counter_in;
use super::state::TimelineState;
use crate::tracks::Kind;
use crate::ui::widgets::{Facts, Tooltip};
use crate::{axis, format};

#[component]
pub fn TrackTooltip(state: TimelineState) -> impl IntoView {
    let content = Memo::new(move |_| describe(state, gestures::hit(state)?));
    view! {
        <Show when=move || content.read().is_some()>
            <Tooltip at=Signal::derive(move || state.pointer.get().map(|pointer| pointer.on_screen).unwrap_or_default())>
                {move || content.get().map(|(title, rows)| view! { <h2>{title}</h2><Facts rows /> })}
            </Tooltip>
        </Show>
    }
}

fn describe(
    state: TimelineState,
    Hit { track, strip, run, bar }: Hit,
) -> Option<(String, Vec<(String, String)>)> {
    let (tracks, axis, palette) =
        (state.tracks.get()?, state.axis.read(), state.explorer.palette.read());
    let time = axis.time(state.pointer.get()?.x);
    let column = |count: usize| {
        let share =
            time.saturating_sub(tracks.range.start) as f64 / axis::length(&tracks.range) as f64;
        (share * count as f64) as usize
    };
    let moment = |time: i64| {
        format::seconds(time.saturating_sub(state.explorer.origin()), axis.pixel() as i64)
    };
    let mut rows = Vec::new();
    let mut add = |name: &str, value: String| rows.push((name.to_owned(), value));
    let title =
        match (&tracks.tracks.iter().find(|(source, _)| *source == strip.source)?.1, &track.kind) {
            (TrackData::Graph(layers), _) => {
                let summary = state.explorer.summary.get()?;
                let bar = bar.and_then(|bar| Some((summary.processes.get(bar.process)?, bar.time)));
                if let Some((process, life)) = &bar {
                    add("Command", process.command.clone());
                    add("Pid", process.pid.map(|pid| pid.to_string()).unwrap_or_default());
                    add("Start", moment(life.start));
                    add("Duration", format::duration(axis::length(life) as f64));
                }
                add("At", moment(time));
                let values = layers.iter().filter_map(|(category, values)| {
                    Some((*category, *values.get(column(values.len()))?))
                });
                for (category, value) in values.filter(|&(_, value)| value > 0.0) {
                    let name = if category == HIGHLIGHT {
                        "The selected function".into()
                    } else {
                        palette.label(category)
                    };
                    add(&name, format::percent(value.into(), 1.0));
                }
                bar.map_or_else(|| track.identity().into(), |(process, _)| process.title.clone())
            }
            (TrackData::Counter(counter), Kind::Counter { unit, heap, .. }) => {
                let value = |graph: &CounterGraph| {
                    let (low, high) = (*graph.pixels.get(column(graph.pixels.len()))?)?;
                    let [low, high] = [low, high].map(|it| format::amount_with_unit(it, unit));
                    Some(if low == high { low } else { format!("{low} to {high}") })
                };
                add("At", moment(time));
                add(if heap.is_some() { "Resident" } else { "Value" }, value(counter)?);
                if let Some(heap) = heap.and_then(|heap| value(counter_in(&tracks, heap)?)) {
                    add("Live heap", heap);
                }
                track.label
            }
            _ => {
                let run = run?;
                if !run.time.is_empty() {
                    let unfinished = if run.unfinished { ", unfinished" } else { "" };
                    add(
                        "Duration",
                        format!("{}{unfinished}", format::duration(axis::length(&run.time) as f64)),
                    );
                }
                add("Start", moment(run.time.start));
                match strip.source {
                    TrackRef::States(_) => {}
                    TrackRef::Slices { lane: Lane::Async, .. } => {
                        add("Category", palette.label(run.category) + " (async)")
                    }
                    _ => add("Category", palette.label(run.category)),
                }
                add("Thread", track.identity().into());
                match (&tracks.names[run.name as usize], run.count - 1) {
                    (name, 0) => name.clone(),
                    (name, more) => format!(
                        "{name}, and {} more too small to draw",
                        format::number(more.into())
                    ),
                }
            }
        };
    Some((title, rows))
}
