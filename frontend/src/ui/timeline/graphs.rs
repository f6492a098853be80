//! Paints what has a value for each pixel: graphs of samples, the bars of processes, and counters.

use std::ops::Range;

use flamewatch_protocol::{CounterGraph, HIGHLIGHT, TrackData, TrackRef, Tracks};

use super::paint::Painter;
use crate::tracks::Bar;
use crate::ui::canvas::Rect;
use crate::{axis, format};

/// How much of a graph shows behind the text of a bar.
const OPACITY_IN_A_BAR: f64 = 0.65;

impl Painter<'_> {
    /// Each bar is a process's life. Its graph lies within it, and its title over that.
    /// `program` is that of all the track's processes, or empty.
    pub fn bars(&self, band: Rect, bars: &[Bar], program: &str, layers: &[(u16, Vec<f32>)]) {
        let (canvas, scene) = (self.canvas, self.scene);
        let band = Rect { y: band.y + 0.5, height: band.height - 2.0, ..band };
        let Range { start, end } = scene.axis.range;
        let shown = || bars.iter().filter(|bar| bar.time.end >= start && bar.time.start <= end);
        let [fill, gap, ink] = ["--bar", "--surface", "--text"].map(|name| canvas.variable(name));
        shown().for_each(|bar| canvas.fill(self.during(band, &bar.time), &fill));
        self.graph(
            Rect { y: band.y - 2.0, height: band.height + 2.0, ..band },
            layers,
            OPACITY_IN_A_BAR,
        );
        for bar in shown() {
            let Some(process) = scene.summary.processes.get(bar.process) else { continue };
            let rect = self.during(band, &bar.time);
            let right = rect.x + rect.width;
            if bars.len() > 1 && rect.width > 3.0 {
                canvas.fill(Rect { x: right - 1.0, width: 1.0, ..rect }, &gap);
            }
            let inside = Rect { x: rect.x.max(0.0), width: right - rect.x.max(0.0), ..rect };
            let after = Rect { x: right, width: band.width - right, ..rect };
            // A bar that is alone in its row may have its title beside it.
            let is_cramped =
                bars.len() == 1 && inside.width < canvas.text_width(&process.title) + 12.0;
            let place = if is_cramped && after.width > inside.width { after } else { inside };
            let duration = || format::duration(axis::length(&bar.time) as f64);
            // The track's name already gives the program.
            let job = process.title.strip_prefix(program).filter(|job| job.starts_with([' ', ':']));
            let title = job.map_or(&*process.title, |job| job.trim_start_matches([' ', ':']));
            if bars.len() == 1 && place.x < right && !layers.is_empty() {
                let width = canvas.text_width(title) + canvas.text_width(&duration()) + 17.0;
                self.veil(place, width);
            }
            canvas.plain_label(place, title, duration, &ink);
        }
    }

    pub fn graph(&self, band: Rect, layers: &[(u16, Vec<f32>)], opacity: f64) {
        // The highlight has the highest id, so it comes last. It is drawn over the faded rest.
        let (layers, highlight) =
            layers.split_at(layers.partition_point(|(id, _)| *id != HIGHLIGHT));
        self.canvas.context.set_global_alpha(if self.scene.has_highlight { 0.3 } else { opacity });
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
        self.canvas.context.set_global_alpha(opacity);
        for (_, values) in highlight {
            self.columns(band, count, &self.canvas.variable("--accent-text"), |x| {
                0.0..f64::from(values[x]) * scale
            });
        }
        self.canvas.context.set_global_alpha(1.0);
    }

    /// It fills the band from zero, or its least value, to its greatest, which is written there.
    /// The heap is drawn over it on the same scale.
    pub fn counter(
        &self,
        band: Rect,
        counter: &CounterGraph,
        heap: Option<&CounterGraph>,
        unit: &str,
    ) {
        let graphs = || [(counter, "--counter")].into_iter().chain(heap.zip(Some("--heap")));
        let values = || graphs().flat_map(|(graph, _)| graph.pixels.iter().flatten());
        let floor = if unit == "percent" { 100.0 } else { 0.0 };
        let (least, most) = values()
            .fold((0.0f64, floor), |(least, most): (f64, f64), &(low, high)| {
                (least.min(low), most.max(high))
            });
        let height = |value: f64| {
            1.0 + (value - least) / (most - least).max(f64::MIN_POSITIVE) * (band.height - 4.0)
        };
        for (graph, color) in graphs() {
            let (count, fill) = (graph.pixels.len(), format!("{color}-fill"));
            let level = |x: usize| graph.pixels[x].map(|(low, high)| height(low)..height(high));
            self.columns(band, count, &self.canvas.variable(&fill), |x| {
                0.0..level(x).map_or(0.0, |level| level.start)
            });
            self.columns(band, count, &self.canvas.variable(color), |x| {
                level(x).map_or(0.0..0.0, |level| level.start - 1.0..level.end)
            });
        }
        if values().next().is_some() {
            let [least, most] = [least, most].map(|value| (value, format::amount(value, unit)));
            let least = if least.0 == 0.0 { "0" } else { &least.1 };
            let scale = format!("{least} to {}", most.1);
            let names = [("resident", "--counter"), ("live heap", "--heap")];
            let names = names.into_iter().filter(|_| heap.is_some());
            let mut place = Rect { height: band.height.min(20.0), ..band };
            for (text, color) in [(&*scale, "--text-muted")].into_iter().chain(names) {
                place.x += self.patch(place, text, color);
            }
        }
    }

    /// Muted text at a band's left end, on a patch that keeps it legible over a graph.
    pub fn caption(&self, band: Rect, text: &str) {
        self.patch(band, text, "--text-muted");
    }

    /// Gives its width.
    fn patch(&self, band: Rect, text: &str, color: &str) -> f64 {
        let canvas = self.canvas;
        let width = canvas.text_width(text) + 9.0;
        let patch = self.veil(band, width);
        canvas.plain_label(patch, text, String::new, &canvas.variable(color));
        width
    }

    /// Fades the graph behind one line of text.
    fn veil(&self, band: Rect, width: f64) -> Rect {
        let y = band.y + band.height / 2.0 - 7.5;
        let patch = Rect { x: band.x, y, width: width.min(band.width), height: 14.0 };
        self.canvas.fill(patch, &self.canvas.variable("--veil"));
        patch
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
}

pub fn counter_in(tracks: &Tracks, id: u32) -> Option<&CounterGraph> {
    tracks.tracks.iter().find_map(|answer| match answer {
        (source, TrackData::Counter(graph)) if *source == TrackRef::Counter(id) => Some(graph),
        _ => None,
    })
}

/// To quarters of a pixel, so that a steady stretch is one rectangle.
fn quantised(height: f64) -> f64 {
    (height * 4.0).ceil() / 4.0
}
