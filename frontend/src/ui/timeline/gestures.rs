//! What the pointer, the wheel and the keys do in the timeline.

use std::ops::Range;

use flamewatch_protocol::{EventRef, Run, TrackData, TrackRef, WaitRef};
use leptos::ev;
use leptos::prelude::*;
use web_sys::Element;

use super::state::{LABELS, Pointer, RULER, TimelineState};
use crate::axis::Axis;
use crate::keys::{Action, Place};
use crate::tracks::{Bar, Strip, Track};
use crate::ui::browser;

/// How far off, in pixels, the pointer may be and still hit.
const HIT_TOLERANCE: f64 = 4.0;
/// As [`Run::category`] numbers the states.
const FIRST_BLOCKED_STATE: u16 = 2;

/// What lies under the pointer.
pub struct Hit {
    pub track: Track,
    pub strip: Strip,
    pub run: Option<Run>,
    pub bar: Option<Bar>,
}

impl Hit {
    pub fn event(&self) -> Option<EventRef> {
        let index = self.run.as_ref()?.index;
        match self.strip.source {
            TrackRef::Markers(thread) => Some(EventRef { thread, row: None, index }),
            TrackRef::Slices { thread, lane, row } => {
                Some(EventRef { thread, row: Some((lane, row)), index })
            }
            _ => None,
        }
    }

    /// The wait that is nearest to this time.
    pub fn wait(&self, time: i64) -> Option<WaitRef> {
        let (TrackRef::States(thread), Some(run)) = (&self.strip.source, &self.run) else {
            return None;
        };
        let time = time.min(run.time.end.saturating_sub(1)).max(run.time.start);
        (run.category >= FIRST_BLOCKED_STATE).then_some(WaitRef { thread: *thread, time })
    }
}

pub(super) fn hit(state: TimelineState) -> Option<Hit> {
    let pointer = state.pointer.get().filter(|pointer| pointer.y >= RULER)?;
    let (layout, axis, tracks) = (state.layout.read(), state.axis.read(), state.tracks.get()?);
    let (track, strip) = layout.strip_at(pointer.y - RULER + state.scrolled.get())?;
    let distance = |time: &Range<i64>| {
        (axis.x(time.start) - pointer.x).max(pointer.x - axis.x(time.end)).max(0.0)
    };
    let bar =
        track.bars_in(&strip).iter().min_by(|a, b| distance(&a.time).total_cmp(&distance(&b.time)));
    let run = match tracks.tracks.iter().find(|(source, _)| *source == strip.source) {
        Some((_, TrackData::Runs(runs))) => {
            runs.iter().min_by(|a, b| distance(&a.time).total_cmp(&distance(&b.time)))
        }
        _ => None,
    };
    Some(Hit {
        track: track.clone(),
        strip,
        run: run.filter(|run| distance(&run.time) <= HIT_TOLERANCE).cloned(),
        bar: bar.filter(|bar| distance(&bar.time) <= HIT_TOLERANCE).cloned(),
    })
}

/// A press that becomes a range selection if the pointer moves, and a click if not.
#[derive(Clone, Copy)]
pub(super) struct Drag {
    state: TimelineState,
    /// Where the press was, and the time of the range's fixed end.
    press: StoredValue<Option<(f64, i64)>>,
    has_moved: StoredValue<bool>,
}

impl Drag {
    pub fn new(state: TimelineState) -> Self {
        Self { state, press: StoredValue::new(None), has_moved: StoredValue::new(false) }
    }

    pub fn press(self, event: &ev::PointerEvent) {
        if event.button() != 0 {
            // The context menu is about what was pressed on.
            self.point(event);
            return self.state.explorer.event.set(hit(self.state).as_ref().and_then(Hit::event));
        }
        let (x, axis) = (self.point(event).x, self.state.axis.get());
        _ = event_target::<Element>(event).set_pointer_capture(event.pointer_id());
        // Pressing on an edge of the selection moves that edge.
        let range = self.state.explorer.view.get().filter.range;
        let mut edges = range
            .into_iter()
            .flat_map(|range| [(range.start, range.end), (range.end, range.start)]);
        let opposite = edges
            .find(|&(edge, _)| (axis.x(edge) - x).abs() <= HIT_TOLERANCE)
            .map(|(_, opposite)| opposite);
        self.press.set_value(Some((x, opposite.unwrap_or(axis.time(x)))));
        self.has_moved.set_value(false);
    }

    pub fn moved(self, event: &ev::PointerEvent) {
        let (state, x) = (self.state, self.point(event).x);
        let Some((from, anchor)) = self.press.get_value() else { return };
        if !self.has_moved.get_value() && (x - from).abs() < HIT_TOLERANCE {
            return;
        }
        self.has_moved.set_value(true);
        state.explorer.is_dragging.set(true);
        state.pointer.set(None);
        let axis = state.axis.get();
        if state.explorer.is_live.get() {
            // The axis holds still under the selection while the recording goes on.
            state.viewport.set(Some(axis.range.clone()));
        }
        let time = axis.time(x.clamp(0.0, axis.width));
        state.explorer.view.write().filter.range =
            Some(anchor.min(time)..anchor.max(time)).filter(|range| !range.is_empty());
    }

    pub fn release(self, event: &ev::PointerEvent) {
        let explorer = self.state.explorer;
        explorer.is_dragging.set(false);
        if self.press.write_value().take().is_none() || self.has_moved.get_value() {
            return;
        }
        let hit = hit(self.state);
        let event_hit = hit.as_ref().and_then(Hit::event);
        let run = hit.as_ref().and_then(|hit| hit.run.as_ref()).filter(|_| event.shift_key());
        if run.and_then(|run| explorer.select_span_to(&run.time)).is_some() {
            return;
        }
        let time = self.state.axis.get().time(self.point(event).x);
        if let Some(wait) = hit.as_ref().and_then(|hit| hit.wait(time)) {
            return explorer.wait.set(Some(wait));
        }
        explorer.event.set(event_hit);
        if event_hit.is_some() {
            return;
        }
        let mut view = explorer.view.get();
        if view.filter.range.take().is_none()
            && let Some(Hit { strip: Strip { source: TrackRef::Graph(_), .. }, track, bar, .. }) =
                hit
        {
            let of_bar = bar.zip(explorer.summary.get()).and_then(|(bar, summary)| {
                Some(summary.processes.get(bar.process)?.threads.iter().map(|it| it.id).collect())
            });
            let threads: Vec<u32> = of_bar.unwrap_or(track.threads);
            view.toggle_threads(&threads, event.ctrl_key() || event.meta_key());
        }
        explorer.view.set(view);
    }

    /// The browser has taken the pointer away, so the range stays as it is.
    pub fn end(self) {
        self.press.try_set_value(None);
        self.state.explorer.is_dragging.try_set(false);
    }

    fn point(self, event: &ev::PointerEvent) -> Pointer {
        let (x, y) = browser::position_in(&event_target::<Element>(event), event);
        let pointer =
            Pointer { x, y, on_screen: (event.client_x().into(), event.client_y().into()) };
        self.state.pointer.set(Some(pointer));
        pointer
    }
}

/// Of a slice, or of a process's bar.
pub(super) fn select_range_of_hit(state: TimelineState) {
    let time = hit(state).and_then(|hit| hit.run.map(|it| it.time).or(hit.bar.map(|it| it.time)));
    if let Some(time) = time.filter(|time| !time.is_empty()) {
        state.explorer.view.write().filter.range = Some(time);
    }
}

pub(super) fn wheel(state: TimelineState, event: &ev::WheelEvent) {
    let x = state
        .scroller
        .get()
        .map_or(0.0, |scroller| browser::position_in(&scroller, event).0 - LABELS);
    if let Some(range) = wheeled(&state.axis.get(), &state.limits.get(), x, event) {
        state.look_at(range);
    }
}

/// Where a turn of the wheel takes an axis. `None` leaves the turn to scroll the page.
pub fn wheeled(
    axis: &Axis,
    limits: &Range<i64>,
    x: f64,
    event: &ev::WheelEvent,
) -> Option<Range<i64>> {
    let scale = if event.delta_mode() == ev::WheelEvent::DOM_DELTA_PIXEL { 1.0 } else { 20.0 };
    let (across, down) = (event.delta_x() * scale, event.delta_y() * scale);
    let range = if event.ctrl_key() || event.meta_key() {
        // A pinch sends small steps and a wheel large ones.
        axis.zoomed(x.clamp(0.0, axis.width), (down.clamp(-40.0, 40.0) / 100.0).exp(), limits)
    } else if event.shift_key() || across.abs() > down.abs() {
        axis.panned(if across == 0.0 { down } else { across }, limits)
    } else {
        return None;
    };
    event.prevent_default();
    Some(range)
}

/// Where a key takes an axis.
pub fn keyed(axis: &Axis, limits: &Range<i64>, x: f64, action: Action) -> Option<Range<i64>> {
    match action {
        Action::ZoomIn => Some(axis.zoomed(x, 1.0 / 1.4, limits)),
        Action::ZoomOut => Some(axis.zoomed(x, 1.4, limits)),
        Action::Left => Some(axis.panned(-axis.width / 8.0, limits)),
        Action::Right => Some(axis.panned(axis.width / 8.0, limits)),
        _ => None,
    }
}

pub(super) fn key(state: TimelineState, event: &ev::KeyboardEvent) -> Option<()> {
    let (explorer, axis) = (state.explorer, state.axis.get());
    let has_range = explorer.view.read().filter.range.is_some();
    let x = state.pointer.get().map_or(axis.width / 2.0, |pointer| pointer.x);
    let selected = explorer.event_details.current().and_then(|details| details.row.clone());
    match (
        keyed(&axis, &state.limits.get(), x, browser::key_action(Place::Timeline, event)?),
        selected,
    ) {
        (Some(range), _) => state.look_at(range),
        (_, Some(row)) if !has_range => explorer.show_event(&row, true),
        _ => explorer.view.write().zoom_to_selection(),
    }
    event.prevent_default();
    Some(())
}
