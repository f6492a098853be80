//! `--timeline`: each busy thread as a line of text, and the ranges that stand out.

use std::ops::Range;

use flamewatch_profile::{HeapMetrics, Holding, Metric, MetricSource, Profile, ThreadId, Time};
use flamewatch_protocol::*;
use serde::Serialize;

use super::stretches::{Stretch, stretches};
use super::{Context, Queries, ReportOptions, unlisted};
use crate::failure::Failure;
use crate::terminal::document::{Block, Row, Subjects, Table, quoted};
use crate::terminal::figures::{duration, range_ms};

const BARS: [char; 9] = ['·', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const MOST_COLUMNS: usize = 60;
const LEAST_COLUMNS: usize = 10;
const NAME_WIDTH: usize = 26;
/// Slices that share a pixel come as one run, gaps included, so a column gets many pixels.
const PIXELS_FOR_SLICES: usize = 256;
/// A range that differs by fewer samples than this may be chance.
const LEAST_SAMPLES: f64 = 10.0;
/// A range must differ by this share of a busy thread, or of all threads if they come to less.
const LEAST_SHARE: f64 = 0.1;
const MOST_RANGES: usize = 4;
const MOST_COUNTERS: usize = 3;

#[derive(Serialize)]
pub struct Timeline {
    /// The one that the bars show.
    metric: String,
    start_ms: f64,
    column_ms: f64,
    /// The sum of all threads.
    all: Vec<f64>,
    /// Busiest first.
    threads: Vec<Line>,
    ranges: Vec<Unusual>,
    /// The counters of bytes that vary most.
    memory: Vec<Memory>,
    /// For a metric of time, one busy thread comes to 1. Others have no such scale.
    #[serde(skip)]
    is_time: bool,
    #[serde(skip)]
    has_waits: bool,
}

#[derive(Serialize)]
struct Line {
    name: String,
    tid: Option<i64>,
    busy: Vec<f64>,
    #[serde(skip)]
    id: u32,
}

#[derive(Serialize)]
struct Memory {
    name: String,
    /// The most in each column.
    bytes: Vec<f64>,
}

#[derive(Serialize)]
struct Unusual {
    /// As `--range` takes it.
    range: String,
    /// `None` for all threads together.
    thread: Option<String>,
    tid: Option<i64>,
    busy: f64,
    usual: f64,
    /// The function with the most self weight there.
    hottest: Option<String>,
    #[serde(skip)]
    range_ms: (f64, f64),
}

impl Timeline {
    pub fn new(part: &mut Queries, options: &ReportOptions, width: usize) -> Result<Self, Failure> {
        let profile = part.profile;
        if !profile.meta.timed {
            let message = "The profile has no time axis. Leave out --timeline.";
            return Err(Failure::Input(message.into()));
        }
        let (origin, metric) = (profile.meta.origin, drawn_metric(profile));
        let name = metric.map_or(Metric::SAMPLES, |metric| &metric.name);
        // What is resident after a range says nothing of who was busy in it.
        let has_hottest = metric.is_some_and(|metric| metric.holding().is_none());
        let bounds = profile.bounds().unwrap_or(origin..origin);
        let most = width.saturating_sub(NAME_WIDTH).clamp(LEAST_COLUMNS, MOST_COLUMNS);
        let (start, step, columns) = axis(&bounds, profile, most);
        let time = |column: usize| start.saturating_add(step.saturating_mul(column as Time));
        let mut threads = lines(part, time(0)..time(columns), columns);
        let sum = |line: &Line| line.busy.iter().sum::<f64>();
        threads.retain(|line| sum(line) > 0.0);
        threads.sort_by(|a, b| sum(b).total_cmp(&sum(a)));
        let of_all = |column: usize| threads.iter().fold(0.0, |sum, line| sum + line.busy[column]);
        let all: Vec<f64> = (0..columns).map(|column| rounded(of_all(column))).collect();

        let least = LEAST_SAMPLES * profile.meta.interval.unwrap_or(0) as f64 / step as f64;
        let each = threads.iter().take(options.most_listed()).map(|it| (Some(it), &it.busy));
        let each = [(None, &all)].into_iter().chain(each.filter(|_| threads.len() > 1));
        let found = each.flat_map(|(line, busy)| stretches(busy).map(move |it| (line, it)));
        let mut found: Vec<_> = found.filter(|(_, it)| it.size() >= least).collect();
        found.retain(|(_, it)| (it.busy - it.usual).abs() >= LEAST_SHARE * peak(&all).min(1.0));
        found.sort_by(|a, b| b.1.size().total_cmp(&a.1.size()));
        let mut chosen: Vec<(Option<&Line>, Stretch)> = Vec::new();
        for (line, stretch) in found {
            if chosen.len() < MOST_RANGES && !chosen.iter().any(|it| it.1.overlaps(&stretch)) {
                chosen.push((line, stretch));
            }
        }
        chosen.sort_by_key(|(_, stretch)| stretch.columns.start);
        let unusual = |(line, Stretch { columns, busy, usual }): (Option<&Line>, Stretch)| {
            let range = with_last_sample(time(columns.start)..time(columns.end), profile);
            let range_ms = range_ms(&range, origin);
            Unusual {
                range: format!("{}..{}", range_ms.0, range_ms.1),
                thread: line.map(|line| line.name.clone()),
                tid: line.and_then(|line| line.tid),
                busy: rounded(busy),
                usual,
                hottest: (busy > usual && has_hottest)
                    .then(|| hottest(part, name, line, range))
                    .flatten(),
                range_ms,
            }
        };
        let unit = metric.map_or("", |metric| &metric.unit);
        Ok(Self {
            metric: name.into(),
            start_ms: start.saturating_sub(origin) as f64 / 1e6,
            column_ms: step as f64 / 1e6,
            ranges: chosen.into_iter().map(unusual).collect(),
            memory: memory(part, time(0)..time(columns), columns),
            is_time: [Metric::SAMPLES, Metric::NANOSECONDS].contains(&unit),
            has_waits: profile.metric_named("wall").is_some(),
            all,
            threads,
        })
    }

    pub fn blocks(&self, context: &Context) -> Vec<Block> {
        if self.threads.is_empty() {
            return vec![Block::Gap, Block::Text("No thread is busy in this selection.".into())];
        }
        let bars = |busy: &[f64], full: f64| {
            let height = |busy: f64| ((8.0 * busy / full).round() as usize).clamp(1, 8);
            busy.iter().map(|&it| BARS[if it > 0.0 { height(it) } else { 0 }]).collect::<String>()
        };
        let full = self.threads.iter().map(|line| peak(&line.busy)).fold(0.0, f64::max);
        let (is_alone, most) = (self.threads.len() == 1, context.options.most_listed());
        let mut rows = vec![Row::new([self.ruler()], "ms")];
        rows.extend(
            (!is_alone).then(|| Row::new([bars(&self.all, peak(&self.all))], "All threads")),
        );
        rows.extend(self.threads.iter().take(most).map(|line| Row {
            place: line.tid.map(|tid| format!("(tid {tid})")).unwrap_or_default(),
            ..Row::new([bars(&line.busy, full)], &line.name)
        }));
        rows.extend(self.memory.iter().map(|Memory { name, bytes }| {
            let name = format!("{name}, up to {}", format::bytes(peak(bytes)));
            Row::new([bars(bytes, peak(bytes))], &name)
        }));
        let mut legend = format!("A column is {}.", duration((self.column_ms * 1e6).round()));
        if self.is_time {
            legend += &format!(" A full bar is {:.0}% of a thread's time", 100.0 * full);
            let of_all = format!(", and {:.0}% for all threads", 100.0 * peak(&self.all));
            legend += &format!("{}.", if is_alone { "" } else { &of_all });
        } else {
            legend += &format!(" The bars show what each adds to {}.", quoted(&self.metric));
        }
        let table = Table { kind: Subjects::Tree, ..Table::of_names(&["", ""], rows) };
        let mut blocks = vec![Block::Gap, Block::Text(legend), Block::Table(table)];
        blocks.extend(unlisted(self.threads.len(), most, "thread"));
        blocks.push(Block::Gap);
        blocks.extend(self.ranges.is_empty().then(|| Block::Text("No range stands out.".into())));
        blocks.extend(self.ranges.iter().flat_map(|range| self.describe(range, context)));
        blocks
    }

    fn ruler(&self) -> String {
        let (mut ruler, columns) = (String::new(), self.all.len());
        for column in (0..columns).step_by(10) {
            let tick = format!(
                "|{}",
                (1e6 * (self.start_ms + column as f64 * self.column_ms)).round() / 1e6
            );
            if ruler.len() <= column && column + tick.len() <= columns {
                ruler = format!("{ruler:column$}{tick}");
            }
        }
        format!("{ruler:columns$}")
    }

    fn describe(&self, range: &Unusual, context: &Context) -> [Block; 2] {
        let is_busier = range.busy > range.usual;
        let mut text = format!("{}: {}", range.range, if is_busier { "busier" } else { "quieter" });
        text.extend(range.thread.iter().map(|name| format!(" on {}", quoted(name))));
        text.extend(range.tid.map(|tid| format!(" (tid {tid})")));
        if self.is_time {
            let [busy, usual] = [range.busy, range.usual].map(|share| 100.0 * share);
            text += &format!(", at {busy:.0}% where {usual:.0}% is usual");
        }
        text.extend(range.hottest.iter().map(|name| format!("; {} is hottest", quoted(name))));
        let mut selection = context.options.selection.clone();
        selection.range = Some((Some(range.range_ms.0), Some(range.range_ms.1)));
        if let Some(thread) = range.tid.map(|tid| tid.to_string()).or(range.thread.clone()) {
            selection.threads = vec![thread];
        }
        if context.metric != self.metric {
            selection.metric = Some(self.metric.clone());
        }
        // What a thread did instead of running shows only in its waits.
        if !is_busier && self.has_waits && self.is_time {
            selection.metric = Some("wall".into());
        }
        [Block::Item(text), context.command(&selection, &["--tree".into()])]
    }
}

/// As in the dashboard, the heap's tracks show allocations, whether or not they are freed later.
fn drawn_metric(profile: &Profile) -> Option<&Metric> {
    let metric = profile.metrics.get(profile.meta.default_metric.index())?;
    let is_heap = matches!(metric.holding(), Some(Holding::Leaked | Holding::Peak));
    let allocated = profile.metric_named(HeapMetrics::ALLOCATED).filter(|_| is_heap);
    Some(allocated.map_or(metric, |id| &profile[id]))
}

/// A sample is drawn in the interval before its time, so a short range must reach on to hold it.
fn with_last_sample(range: Range<Time>, profile: &Profile) -> Range<Time> {
    let length = range.end.abs_diff(range.start) as f64;
    let interval = profile.meta.interval.filter(|&it| length < LEAST_SAMPLES * it as f64);
    range.start..range.end.saturating_add(interval.unwrap_or(0))
}

/// The start, the length of a column and the number of columns, all round for the sake of `--range`.
fn axis(bounds: &Range<Time>, profile: &Profile, most: usize) -> (Time, Time, usize) {
    let fit = |step: Time| {
        let past_tick = bounds.start.saturating_sub(profile.meta.origin).rem_euclid(step);
        let start = bounds.start.saturating_sub(past_tick);
        let columns = bounds.end.abs_diff(start).div_ceil(step as u64).max(1);
        (start, step, columns.min(most as u64 + 1) as usize)
    };
    let steps = (2..18)
        .flat_map(|power| [10, 15, 20, 25, 30, 40, 50, 60, 80].map(|it| it * 10i64.pow(power)));
    let mut fits = steps.filter(|&step| step >= profile.meta.interval.unwrap_or(0)).map(fit);
    fits.find(|fit| fit.2 <= most).unwrap_or((bounds.start, Time::MAX, 1))
}

/// As the dashboard's tracks: a thread's graph or, where slices are weighed, its outermost ones.
fn lines(part: &mut Queries, range: Range<Time>, columns: usize) -> Vec<Line> {
    let profile: &Profile = part.profile;
    let metric = profile.metrics.get(profile.meta.default_metric.index());
    let weighs_slices = metric.is_some_and(|it| it.source == MetricSource::SliceSelfTime);
    let mut threads = profile.listed_threads();
    threads.retain(|&id| !profile[id].per_cpu);
    let track = |&id: &ThreadId| {
        let has_rows = |lane| !profile[id].rows(lane).is_empty();
        let lane = match () {
            () if !weighs_slices => return Some(TrackRef::Graph(vec![id.0])),
            () if has_rows(flamewatch_profile::Lane::User) => Lane::User,
            () => has_rows(flamewatch_profile::Lane::Kernel).then_some(Lane::Kernel)?,
        };
        Some(TrackRef::Slices { thread: id.0, lane, row: 0 })
    };
    let (threads, tracks): (Vec<_>, _) =
        threads.iter().filter_map(|id| Some((*id, track(id)?))).unzip();
    let width = (columns * if weighs_slices { PIXELS_FOR_SLICES } else { 1 }) as u32;
    let window = TrackWindow { range: range.clone(), width, tracks, ..TrackWindow::default() };
    let answer: Tracks = part.ask(|filter| Query::Tracks { filter, window });
    let x = |time: Time| {
        columns as f64 * time.saturating_sub(range.start) as f64
            / range.end.abs_diff(range.start) as f64
    };
    let line = |(id, (_, data)): (ThreadId, (TrackRef, TrackData))| {
        let busy = |column: usize| match &data {
            TrackData::Graph(bands) => bands.iter().map(|band| f64::from(band.1[column])).sum(),
            TrackData::Runs(runs) => {
                let inside = |time: Time| (x(time) - column as f64).clamp(0.0, 1.0);
                runs.iter().map(|run| inside(run.time.end) - inside(run.time.start)).sum()
            }
            _ => 0.0,
        };
        let busy = (0..columns).map(busy).map(rounded).collect();
        Line { name: profile[id].label(), tid: profile[id].tid, busy, id: id.0 }
    };
    threads.into_iter().zip(answer.tracks).map(line).collect()
}

fn memory(part: &mut Queries, range: Range<Time>, columns: usize) -> Vec<Memory> {
    let profile: &Profile = part.profile;
    let counters = || (0..).zip(&profile.counters).filter(|(_, it)| it.unit == Metric::BYTES);
    let tracks = counters().map(|(id, _)| TrackRef::Counter(id)).collect();
    let window = TrackWindow { range, width: columns as u32, tracks, ..TrackWindow::default() };
    let answer: Tracks = part.ask(|filter| Query::Tracks { filter, window });
    let mut all = Vec::new();
    for ((_, counter), (_, data)) in counters().zip(answer.tracks) {
        let TrackData::Counter(graph) = data else { continue };
        let bytes: Vec<f64> = graph.pixels.iter().map(|it| it.map_or(0.0, |it| it.1)).collect();
        let least = graph.pixels.iter().flatten().map(|it| it.0).fold(f64::MAX, f64::min);
        let name = format!("{} of {}", counter.name, profile[counter.process].name);
        all.push((peak(&bytes) - least, Memory { name, bytes }));
    }
    all.sort_by(|a, b| b.0.total_cmp(&a.0));
    all.into_iter().take(MOST_COUNTERS).filter(|it| it.0 > 0.0).map(|it| it.1).collect()
}

fn peak(values: &[f64]) -> f64 {
    values.iter().copied().fold(0.0, f64::max)
}

fn hottest(
    part: &mut Queries,
    metric: &str,
    line: Option<&Line>,
    range: Range<Time>,
) -> Option<String> {
    let (threads, range) = (Vec::from_iter(line.map(|line| line.id)), Some(range));
    let filter =
        Filter { threads, range, metric: metric.into(), unfolded: true, ..Filter::default() };
    let window = FunctionWindow { rows: 0..1, ..FunctionWindow::default() };
    let functions: Functions = part.ask(|_| Query::Functions { filter, window });
    functions.rows.into_iter().next().map(|row| row.label.name)
}

/// Adding zero turns -0 into 0.
fn rounded(share: f64) -> f64 {
    (share * 1e4).round() / 1e4 + 0.0
}
