//! Paints the ruler and the tracks on screen.
//!
//! An answer may be for an earlier range than the axis shows. It is placed by time, so that panning
//! and zooming respond at once and sharpen when the next answer comes.

use std::collections::HashMap;
use std::ops::Range;

use flamewatch_protocol::*;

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
}

pub fn paint(canvas: &Canvas, scene: &Scene) {
    let painter = Painter { canvas, scene, shift: RULER - scene.scrolled };
    let visible = scene.scrolled..scene.scrolled + canvas.height - RULER;
    painter.backgrounds(&visible);
    let answers: HashMap<&TrackRef, &TrackData> =
        scene.tracks.tracks.iter().map(|(source, data)| (source, data)).collect();
    let mut slivers = Vec::new();
    for (_, strip) in scene.layout.strips_in(visible) {
        let band = Rect {
            x: 0.0,
            y: strip.top + painter.shift,
            width: canvas.width,
            height: strip.height,
        };
        match (&strip.source, answers.get(&strip.source)) {
            (_, Some(TrackData::Graph(layers))) => painter.graph(band, layers),
            (_, Some(TrackData::Counter(counter))) => painter.counter(band, counter),
            (TrackRef::States(_), Some(TrackData::Runs(runs))) => painter.states(band, runs),
            (TrackRef::Markers(_), Some(TrackData::Runs(runs))) => painter.markers(band, runs),
            (TrackRef::Slices { lane, .. }, Some(TrackData::Runs(runs))) => {
                painter.slices(band, runs, *lane, &mut slivers)
            }
            _ => {}
        }
    }
    canvas.fill_all(slivers);
    painter.pauses();
    scene.selected.inspect(|selected| _ = painter.selection(selected));
    painter.ruler();
}

struct Painter<'a> {
    canvas: &'a Canvas,
    scene: &'a Scene<'a>,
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
    fn during(&self, band: Rect, time: &Range<i64>) -> Rect {
        let [start, end] = [time.start, time.end]
            .map(|time| self.scene.axis.x(time).clamp(-4.0, band.width + 4.0));
        Rect { x: start, width: (end - start).max(1.0), ..band }
    }

    /// Fills a column for each pixel of an answer, between two heights above the band's bottom.
    fn columns(
        &self,
        band: Rect,
        count: usize,
        color: &str,
        mut heights: impl FnMut(usize) -> Range<f64>,
    ) {
        let (context, axis, range) =
            (&self.canvas.context, self.scene.axis, &self.scene.tracks.range);
        let (left, step) =
            (axis.x(range.start), (axis.x(range.end) - axis.x(range.start)) / count as f64);
        let heights: Vec<Range<f64>> =
            (0..count).map(&mut heights).map(|h| quantised(h.start)..quantised(h.end)).collect();
        context.set_fill_style_str(color);
        let mut first = 0;
        for level in heights.chunk_by(|a, b| a == b) {
            let [from, to] = [first, first + level.len()]
                .map(|column| (left + column as f64 * step).round().clamp(-1.0, band.width + 1.0));
            if !level[0].is_empty() {
                context.fill_rect(
                    from,
                    band.y + band.height - level[0].end,
                    to - from,
                    level[0].end - level[0].start,
                );
            }
            first += level.len();
        }
    }

    fn graph(&self, band: Rect, layers: &[(u16, Vec<f32>)]) {
        // The highlight has the highest id, so it comes last. It is drawn over the faded rest.
        let (layers, highlight) =
            layers.split_at(layers.partition_point(|(id, _)| *id != HIGHLIGHT));
        self.canvas.context.set_global_alpha(if self.scene.has_highlight { 0.3 } else { 1.0 });
        let count = layers.first().map_or(0, |(_, values)| values.len());
        let peak = (0..count)
            .map(|x| layers.iter().map(|(_, values)| values[x]).sum())
            .fold(1.0, f32::max);
        let scale = (band.height - 2.0) / f64::from(peak);
        let mut floors = vec![0.0; count];
        for (category, values) in layers {
            self.columns(band, count, &self.scene.palette.css(*category), |x| {
                let floor = floors[x];
                floors[x] += f64::from(values[x]) * scale;
                floor..floors[x]
            });
        }
        self.canvas.context.set_global_alpha(1.0);
        for (_, values) in highlight {
            self.columns(band, count, &self.canvas.variable("--accent-text"), |x| {
                0.0..f64::from(values[x]) * scale
            });
        }
    }

    fn counter(&self, band: Rect, counter: &CounterGraph) {
        let values = || counter.pixels.iter().flatten();
        let (least, most) = values()
            .fold((0.0f64, 0.0f64), |(least, most), &(low, high)| (least.min(low), most.max(high)));
        let height = |value: f64| {
            1.0 + (value - least) / (most - least).max(f64::MIN_POSITIVE) * (band.height - 4.0)
        };
        let (count, line) = (counter.pixels.len(), self.canvas.variable("--counter"));
        let level = |x: usize| counter.pixels[x].map(|(low, high)| height(low)..height(high));
        self.columns(band, count, &self.canvas.variable("--counter-fill"), |x| {
            0.0..level(x).map_or(0.0, |level| level.start)
        });
        self.columns(band, count, &line, |x| {
            level(x).map_or(0.0..0.0, |level| level.start - 1.0..level.end)
        });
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

/// To quarters of a pixel, so that a steady stretch is one rectangle.
fn quantised(height: f64) -> f64 {
    (height * 4.0).ceil() / 4.0
}
