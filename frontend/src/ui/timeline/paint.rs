//! Paints the ruler and the tracks on screen.
//!
//! An answer may be for an earlier range than the axis shows. It is placed by time, so that panning
//! and zooming respond at once and sharpen when the next answer comes.

use std::collections::HashMap;
use std::ops::Range;

use flamewatch_protocol::*;

use super::graphs::counter_in;
use super::state::RULER;
use crate::axis::{self, Axis};
use crate::tracks::{Kind, Layout};
use crate::ui::canvas::{Canvas, NAMED_WIDTH, Palette, Rect};
use crate::{color, format};

const STATE_COLORS: [&str; 4] = ["--running", "--runnable", "--blocked", "--uninterruptible"];

pub struct Scene<'a> {
    pub axis: &'a Axis,
    pub layout: &'a Layout,
    pub palette: &'a Palette,
    pub summary: &'a Summary,
    pub tracks: &'a Tracks,
    pub scrolled: f64,
    pub is_searching: bool,
    pub has_highlight: bool,
    pub selected: Option<&'a EventDetails>,
    /// The selected wait, with its thread.
    pub wait: Option<(u32, &'a WaitDetails)>,
}

pub fn paint(canvas: &Canvas, scene: &Scene) {
    let painter = Painter { canvas, scene, shift: RULER - scene.scrolled };
    let visible = scene.scrolled..scene.scrolled + canvas.height - RULER;
    painter.backgrounds(&visible);
    let answers: HashMap<&TrackRef, &TrackData> =
        scene.tracks.tracks.iter().map(|(source, data)| (source, data)).collect();
    let mut slivers = Vec::new();
    for (track, strip) in scene.layout.strips_in(visible.clone()) {
        let band = Rect {
            x: 0.0,
            y: strip.top + painter.shift,
            width: canvas.width,
            height: strip.height,
        };
        match (&strip.source, answers.get(&strip.source)) {
            (TrackRef::Graph(_), answer) => {
                let layers =
                    if let Some(TrackData::Graph(layers)) = answer { &layers[..] } else { &[] };
                match track.bars_in(&strip) {
                    [] => painter.graph(band, layers, 1.0),
                    bars => painter.bars(band, bars, &track.program, layers),
                }
            }
            (_, Some(TrackData::Counter(counter))) => {
                if let Kind::Counter { id, unit, heap } = &track.kind
                    && strip.source == TrackRef::Counter(*id)
                {
                    let heap = heap.and_then(|heap| counter_in(scene.tracks, heap));
                    painter.counter(band, counter, heap, unit);
                }
            }
            (TrackRef::States(_), Some(TrackData::Runs(runs))) => painter.states(band, runs),
            (TrackRef::Markers(_), Some(TrackData::Runs(runs))) => painter.markers(band, runs),
            (TrackRef::Slices { lane, .. }, Some(TrackData::Runs(runs))) => {
                painter.slices(band, runs, *lane, &mut slivers)
            }
            _ => {}
        }
    }
    canvas.fill_all(slivers);
    for track in scene.layout.tracks_in(&visible).iter().filter(|it| !it.caption.is_empty()) {
        let y = track.top + painter.shift;
        painter
            .caption(Rect { x: 0.0, y, width: canvas.width, height: track.height }, &track.caption);
    }
    painter.pauses();
    scene.selected.inspect(|selected| _ = painter.selection(selected));
    scene.wait.inspect(|&(thread, wait)| _ = painter.wait(thread, wait));
    painter.ruler();
}

pub(super) struct Painter<'a> {
    pub canvas: &'a Canvas,
    pub scene: &'a Scene<'a>,
    /// From the layout's heights to the canvas's.
    shift: f64,
}

impl Painter<'_> {
    fn backgrounds(&self, visible: &Range<f64>) {
        let (canvas, axis) = (self.canvas, self.scene.axis);
        let [line, grid, heading] =
            ["--line", "--grid", "--surface-sunken"].map(|name| canvas.variable(name));
        for track in self.scene.layout.tracks_in(visible) {
            let whole = Rect {
                x: 0.0,
                y: track.top + self.shift,
                width: canvas.width,
                height: track.height,
            };
            if track.kind == Kind::Process {
                canvas.fill(whole, &heading);
            }
            canvas.fill(Rect { y: whole.y + whole.height - 1.0, height: 1.0, ..whole }, &line);
        }
        for tick in self.ticks().1 {
            canvas
                .fill(Rect { x: axis.x(tick), y: RULER, width: 1.0, height: canvas.height }, &grid);
        }
    }

    /// Spaced so that the longest label fits.
    fn ticks(&self) -> (i64, impl Iterator<Item = i64>) {
        let (axis, origin) = (self.scene.axis, self.scene.summary.origin);
        let longest = self.tick_label(axis.range.end, axis.ticks(origin, 72.0).0);
        axis.ticks(origin, (self.canvas.text_width(&longest) + 24.0).max(72.0))
    }

    fn tick_label(&self, time: i64, step: i64) -> String {
        let [time, last] = [time, self.scene.axis.range.end]
            .map(|time| time.saturating_sub(self.scene.summary.origin));
        format::tick(time, step, last)
    }

    fn ruler(&self) {
        let (canvas, scene) = (self.canvas, self.scene);
        let whole = Rect { x: 0.0, y: 0.0, width: canvas.width, height: RULER };
        let [line, text] = ["--line", "--text-muted"].map(|name| canvas.variable(name));
        canvas.fill(whole, &canvas.variable("--surface"));
        canvas.fill(Rect { y: RULER - 1.0, height: 1.0, ..whole }, &line);
        let (step, ticks) = self.ticks();
        for tick in ticks {
            let (x, label) = (scene.axis.x(tick), self.tick_label(tick, step));
            canvas.fill(Rect { x, y: 4.0, width: 1.0, height: RULER - 4.0 }, &line);
            if x + 4.0 + canvas.text_width(&label) < canvas.width {
                canvas.text(&label, x + 4.0, RULER / 2.0, &text);
            }
        }
    }

    /// The part of a band that a span of time covers, at least a pixel wide.
    pub fn during(&self, band: Rect, time: &Range<i64>) -> Rect {
        let [start, end] = [time.start, time.end]
            .map(|time| self.scene.axis.x(time).clamp(-4.0, band.width + 4.0));
        Rect { x: start, width: (end - start).max(1.0), ..band }
    }

    fn states(&self, band: Rect, runs: &[Run]) {
        let colors = STATE_COLORS.map(|name| self.canvas.variable(name));
        let band = Rect { y: band.y + 1.0, height: band.height - 2.0, ..band };
        // Running goes on top, so that a short burst between long waits stays visible.
        for is_running in [false, true] {
            for run in runs.iter().filter(|run| (run.category == 0) == is_running) {
                self.canvas.fill(self.during(band, &run.time), &colors[usize::from(run.category)]);
            }
        }
    }

    fn markers(&self, band: Rect, runs: &[Run]) {
        let (context, palette) = (&self.canvas.context, self.scene.palette);
        for run in runs {
            let Rect { x, width, .. } = self.during(band, &run.time);
            let base = self.color_of(run);
            let faded = self.scene.is_searching && !run.matches;
            context.set_fill_style_str(&color::css(if faded {
                color::faded(base, palette.dark)
            } else {
                base
            }));
            context.begin_path();
            context.move_to(x - 3.0, band.y + 2.0);
            context.line_to(x + width + 3.0, band.y + 2.0);
            context.line_to(x + width, band.y + band.height - 1.0);
            context.line_to(x, band.y + band.height - 1.0);
            context.fill();
        }
    }

    /// Those that are only a patch of colour are left in `slivers`.
    fn slices(&self, band: Rect, runs: &[Run], lane: Lane, slivers: &mut Vec<(color::Rgb, Rect)>) {
        let (canvas, scene) = (self.canvas, self.scene);
        // Async slices are slimmer, since they take none of the thread's time.
        let inset = if lane == Lane::Async { 1.5 } else { 0.0 };
        let band = Rect { y: band.y + inset, height: band.height - 1.0 - 2.0 * inset, ..band };
        for run in runs {
            let mut rect = self.during(band, &run.time);
            rect.width -= if run.count == 1 && rect.width > 3.0 { 1.0 } else { 0.0 };
            let name = &scene.tracks.names[run.name as usize];
            let (base, is_faded) = (self.color_of(run), scene.is_searching && !run.matches);
            if run.count > 1 || (rect.width < NAMED_WIDTH && !run.unfinished) {
                slivers.push((scene.palette.fill(base, name, is_faded), rect));
                continue;
            }
            let (fill, text) = scene.palette.paint(base, name, is_faded);
            if run.unfinished {
                rect = self.frayed_end(rect, &fill);
            }
            canvas.fill(rect, &fill);
            let note = || match run.unfinished {
                true => "unfinished".into(),
                false => format::duration(axis::length(&run.time) as f64),
            };
            let on_screen =
                Rect { x: rect.x.max(0.0), width: rect.width + rect.x.min(0.0), ..rect };
            canvas.label(on_screen, name, note, text);
        }
    }

    /// Draws the end of a slice as dashes, and returns the rest.
    fn frayed_end(&self, rect: Rect, fill: &str) -> Rect {
        let dashes = (rect.width / 12.0).min(5.0).floor();
        let solid = Rect { width: rect.width - 4.0 * dashes, ..rect };
        for dash in 0..dashes as u32 {
            self.canvas.fill(
                Rect { x: solid.x + solid.width + 4.0 * f64::from(dash) + 2.0, width: 2.0, ..rect },
                fill,
            );
        }
        solid
    }

    fn color_of(&self, run: &Run) -> color::Rgb {
        self.scene.palette.of_event(run.category, &self.scene.tracks.names[run.name as usize])
    }

    fn pauses(&self) {
        let canvas = self.canvas;
        let below_ruler = Rect { x: 0.0, y: RULER, width: canvas.width, height: canvas.height };
        for pause in &self.scene.summary.paused {
            let rect = self.during(below_ruler, pause);
            canvas.fill(rect, &canvas.variable("--paused"));
            if rect.width > 56.0 {
                canvas.label(
                    Rect { height: RULER, ..rect },
                    "Paused",
                    String::new,
                    &canvas.variable("--text-muted"),
                );
            }
        }
    }

    fn selection(&self, selected: &EventDetails) -> Option<()> {
        let (canvas, layout, axis) = (self.canvas, self.scene.layout, self.scene.axis);
        let row = selected.row.as_ref()?;
        let place = layout.place_of(row.event.thread, row.event.row)?;
        let band = Rect {
            x: 0.0,
            y: place.start + self.shift,
            width: canvas.width,
            height: place.end - place.start - 1.0,
        };
        let rect = self.during(band, &row.time);
        let padding = if rect.width < 6.0 { 4.0 } else { 0.0 };
        let ink = canvas.variable("--text");
        canvas.outline(
            Rect { x: rect.x - padding, width: rect.width + 2.0 * padding, ..rect },
            &ink,
            2.0,
        );

        let middle = |place: Range<f64>| (place.start + place.end) / 2.0 + self.shift;
        let x = |time| axis.x(time).clamp(-4.0 * canvas.width, 5.0 * canvas.width);
        for flow in &selected.flows {
            let other_row = flow.other.as_ref().and_then(|other| other.event.row);
            let Some(other) = layout.place_of(flow.other_thread, other_row) else { continue };
            let (here, there) = (middle(place.clone()), middle(other));
            let (from_y, to_y) = if flow.outgoing { (here, there) } else { (there, here) };
            self.arrow((x(flow.from_time), from_y), (x(flow.to_time), to_y), &ink);
        }
        Some(())
    }

    /// Outlines the wait, and the same time on the track of whoever keeps it waiting.
    fn wait(&self, thread: u32, details: &WaitDetails) -> Option<()> {
        let (canvas, time) = (self.canvas, details.time.as_ref()?);
        let ink = canvas.variable("--text");
        let outline = |thread: u32, width: f64| {
            let track = self.scene.layout.track_of(thread)?;
            let (y, height) = (track.top + self.shift, track.height - 1.0);
            let rect = self.during(Rect { x: 0.0, y, width: canvas.width, height }, time);
            canvas.outline(rect, &ink, width);
            Some(rect)
        };
        let from = outline(thread, 2.0)?;
        let to = outline(*details.wait.as_ref()?.holders.as_ref()?.threads.first()?, 1.0)?;
        let (x, is_down) = (from.x + from.width / 2.0, to.y > from.y);
        let (start, end) =
            if is_down { (from.y + from.height, to.y) } else { (from.y, to.y + to.height) };
        // It reaches into both tracks, so that it shows between neighbours too.
        let step = if is_down { 7.0 } else { -7.0 };
        let (context, tip) = (&canvas.context, end + 1.5 * step);
        (to.y != from.y).then_some(())?;
        let (start, neck) = (start - step, tip - step);
        canvas.fill(
            Rect { x: x - 0.75, y: start.min(neck), width: 1.5, height: (neck - start).abs() },
            &ink,
        );
        context.begin_path();
        context.move_to(x, tip);
        context.line_to(x - 4.0, neck);
        context.line_to(x + 4.0, neck);
        context.fill();
        Some(())
    }

    fn arrow(&self, (from_x, from_y): (f64, f64), (to_x, to_y): (f64, f64), color: &str) {
        let context = &self.canvas.context;
        let reach = ((to_x - from_x) / 2.0).max(24.0);
        context.set_stroke_style_str(color);
        context.set_fill_style_str(color);
        context.set_line_width(1.25);
        context.begin_path();
        context.move_to(from_x, from_y);
        context.bezier_curve_to(from_x + reach, from_y, to_x - reach, to_y, to_x - 5.0, to_y);
        context.stroke();
        context.begin_path();
        context.move_to(to_x, to_y);
        context.line_to(to_x - 7.0, to_y - 3.5);
        context.line_to(to_x - 7.0, to_y + 3.5);
        context.fill();
    }
}
