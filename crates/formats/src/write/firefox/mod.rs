//! Writes the Firefox Profiler's processed format. That viewer upgrades old versions, so one is
//! pinned: the first in which a counter can say how it is drawn and labelled.

mod markers;
mod tables;

use std::borrow::Cow;
use std::io::{self, Write};

use flamewatch_profile::{Counter, Lane, Metric, MetricSource, ProcessId, Profile, Thread, Time};
use hashbrown::HashMap;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use self::markers::Schemas;
use self::tables::Tables;
use super::ExportOptions;
use super::frame_tree::FrameTree;
use super::timeline::{self, Sample};

const PROCESSED_VERSION: u32 = 63;
const GECKO_VERSION: u32 = 34;

pub(super) fn write(profile: &Profile, _: &ExportOptions, out: &mut dyn Write) -> io::Result<()> {
    super::size::check_events(profile, false)?;
    let (threads, first_threads) = threads(profile);
    let pids = distinct(profile.processes.iter().map(|process| process.pid));
    let tids = distinct(threads.iter().map(|thread| thread.tid));
    let (mut tables, mut tree) = (Tables::new(profile), FrameTree::new(profile));
    let mut schemas = Schemas::new();

    write!(out, r#"{{"threads":["#)?;
    for (index, (thread, tid)) in threads.iter().zip(tids).enumerate() {
        let is_main = first_threads[&thread.process] == index;
        let about = describe_thread(profile, thread, &pids[thread.process.index()], &tid, is_main);
        write!(out, r#"{}{},"samples":"#, if index == 0 { "" } else { "," }, left_open(&about))?;
        write_samples(profile, thread, &mut tree, out)?;
        write!(out, r#","markers":"#)?;
        schemas.write_markers(profile, thread, &mut tables, out)?;
        write!(out, "}}")?;
    }
    write!(out, r#"],"counters":["#)?;
    for (index, counter) in profile.counters.iter().filter(|c| !c.points.is_empty()).enumerate() {
        let (pid, thread) = (&pids[counter.process.index()], first_threads[&counter.process]);
        let about = describe_counter(counter, pid, thread);
        write!(out, r#"{}{},"samples":"#, if index == 0 { "" } else { "," }, left_open(&about))?;
        write_points(profile, counter, out)?;
        write!(out, "}}")?;
    }
    write!(out, "]")?;
    tables.write(&tree.rows, out)?;
    let meta = describe(profile, tables.categories(), schemas.describe());
    writeln!(out, r#","libs":{},"pages":[],"meta":{meta}}}"#, tables.libraries())
}

/// Also the position of each process's main thread. A counter needs one, if only an empty one.
fn threads(profile: &Profile) -> (Vec<Cow<'_, Thread>>, HashMap<ProcessId, usize>) {
    let listed = profile.listed_threads().into_iter();
    let mut threads: Vec<_> = listed.map(|id| Cow::Borrowed(&profile[id])).collect();
    let mut main = HashMap::new();
    for (index, thread) in threads.iter().enumerate().rev() {
        let is_main = |index: usize| threads[index].tid == profile[thread.process].pid;
        let known = main.entry(thread.process).or_insert(index);
        if is_main(index) || !is_main(*known) {
            *known = index;
        }
    }
    for counter in &profile.counters {
        main.entry(counter.process).or_insert_with(|| {
            threads.push(Cow::Owned(Thread::new(counter.process, None, "Counters")));
            threads.len() - 1
        });
    }
    (threads, main)
}

/// Ids must be unique. A reused one gets a suffix, as in samply's `18466.1`.
fn distinct(ids: impl Iterator<Item = Option<i64>>) -> Vec<String> {
    let mut uses: HashMap<Option<i64>, u32> = HashMap::new();
    let name = |id: Option<i64>| match (id, *uses.entry(id).and_modify(|n| *n += 1).or_default()) {
        (Some(id), 0) => id.to_string(),
        (Some(id), uses) => format!("{id}.{uses}"),
        (None, uses) => format!("unknown-{uses}"),
    };
    ids.map(name).collect()
}

fn describe(profile: &Profile, categories: Value, schemas: Value) -> Value {
    let meta = &profile.meta;
    let facts =
        meta.facts.iter().map(|(k, v)| json!({ "label": k, "format": "string", "value": v }));
    json!({
        "preprocessedProfileVersion": PROCESSED_VERSION,
        "version": GECKO_VERSION,
        "product": if meta.product.is_empty() { "flamewatch" } else { &meta.product },
        "startTime": milliseconds(meta.wall_clock_start().unwrap_or(meta.origin)),
        "interval": meta.interval.map_or(1.0, milliseconds),
        "processType": 0,
        "stackwalk": 1,
        "symbolicated": true,
        "sourceCodeIsNotOnSearchfox": true,
        "sampleUnits": { "time": "ms", "eventDelay": "ms", "threadCPUDelta": "ns" },
        "categories": categories,
        "markerSchema": schemas,
        "extra": [{ "label": "Recording", "entries": facts.collect::<Value>() }],
    })
}

fn describe_thread(
    profile: &Profile,
    thread: &Thread,
    pid: &str,
    tid: &str,
    is_main: bool,
) -> Value {
    let at = |time: Time| milliseconds(time.saturating_sub(profile.meta.origin));
    let paused = profile.paused.iter().map(|range| {
        json!({ "startTime": at(range.start), "endTime": at(range.end), "reason": "profiler-paused" })
    });
    json!({
        "name": thread.label(),
        "processName": profile[thread.process].name,
        "processType": "default",
        "pid": pid,
        "tid": tid,
        "isMainThread": is_main,
        "processStartupTime": 0,
        "processShutdownTime": null,
        "registerTime": 0,
        "unregisterTime": null,
        "pausedRanges": paused.collect::<Value>(),
    })
}

fn write_samples(
    profile: &Profile,
    thread: &Thread,
    tree: &mut FrameTree,
    out: &mut dyn Write,
) -> io::Result<()> {
    let metric = &profile[profile.meta.default_metric];
    let samples: Vec<Sample> = match metric.source {
        MetricSource::Samples | MetricSource::Memory(_) => {
            timeline::samples(profile, thread, profile.meta.default_metric).collect()
        }
        MetricSource::SliceSelfTime => self_times(profile, thread),
    };
    let (weight_type, unit) = match metric.unit.as_str() {
        Metric::NANOSECONDS => ("tracing-ms", 1e6),
        Metric::BYTES => ("bytes", 1.0),
        _ => ("samples", 1.0),
    };
    let weight = |sample: &Sample| metric.value(sample.weight) / unit;
    let times = samples.iter().map(|s| milliseconds(s.time.saturating_sub(profile.meta.origin)));
    let mut table = Table::begin(out, samples.len())?
        .column("stack", samples.iter().map(|sample| tree.row(sample.stack)))?
        .column("time", times)?
        .member("weightType", weight_type)?;
    table = match weight_type == "samples" && samples.iter().all(|sample| weight(sample) == 1.0) {
        true => table.member("weight", ())?,
        false => table.column("weight", samples.iter().map(weight))?,
    };
    if let (Some(cpu), MetricSource::Samples) = (profile.metric_named("cpu"), metric.source) {
        // Rows that have no weight in the metric are not written, but their CPU time counts.
        let (weights, mut next) = (thread.samples.weights(cpu), 0);
        let deltas = samples.iter().map(|sample| {
            let rows = std::mem::replace(&mut next, sample.row + 1)..=sample.row;
            rows.map(|row| weights.get(row)).fold(0, i64::saturating_add)
        });
        table = table.column("threadCPUDelta", deltas)?;
    }
    table.end()
}

/// One sample for each slice, weighing its self time, so that a trace has a call tree.
fn self_times(profile: &Profile, thread: &Thread) -> Vec<Sample> {
    let lane = if thread.rows(Lane::User).is_empty() { Lane::Kernel } else { Lane::User };
    let (rows, mut samples) = (thread.rows(lane), Vec::<Sample>::new());
    let mut row_starts = Vec::new();
    for (depth, row) in rows.iter().enumerate() {
        row_starts.push(samples.len());
        for slice in row.iter() {
            let weight = slice.end.saturating_sub(slice.start);
            samples.push(Sample { time: slice.start, stack: slice.stack, weight, row: 0 });
            if let Some((depth, index)) = timeline::parent_of(profile, &rows[..depth], slice) {
                let parent = &mut samples[row_starts[depth] + index];
                parent.weight = parent.weight.saturating_sub(weight);
            }
        }
    }
    samples.retain(|sample| sample.weight > 0);
    samples.sort_by_key(|sample| sample.time);
    samples
}

fn describe_counter(counter: &Counter, pid: &str, main_thread: usize) -> Value {
    let is_bytes = counter.unit == Metric::BYTES;
    let label = match counter.unit.as_str() {
        "" | Metric::BYTES => counter.name.clone(),
        unit => format!("{} ({unit})", counter.name),
    };
    let format = json!({ "unit": if is_bytes { "bytes" } else { "number" } });
    json!({
        "name": counter.name,
        "category": if is_bytes { "Memory" } else { "Other" },
        "description": label,
        "pid": pid,
        "mainThreadIndex": main_thread,
        "display": {
            "graphType": "line-accumulated",
            "unit": counter.unit,
            "color": if is_bytes { "orange" } else { "blue" },
            "markerSchemaLocation": null,
            "sortWeight": 50,
            "label": counter.name,
            "tooltipRows": [{ "type": "value", "source": "accumulated", "format": format, "label": label }],
        },
    })
}

/// Each count is the change since the one before.
fn write_points(profile: &Profile, counter: &Counter, out: &mut dyn Write) -> io::Result<()> {
    let (points, mut previous) = (&counter.points, 0.0);
    let changes = points.iter().map(|p| p.value - std::mem::replace(&mut previous, p.value));
    Table::begin(out, points.len())?
        .column(
            "time",
            points.iter().map(|p| milliseconds(p.time.saturating_sub(profile.meta.origin))),
        )?
        .column("count", changes)?
        .end()
}

fn milliseconds(time: Time) -> f64 {
    time as f64 / 1e6
}

/// An object's text without its last brace, so that large members can follow it.
fn left_open(object: &Value) -> String {
    let mut text = object.to_string();
    text.pop();
    text
}

/// Writes a table a column at a time.
struct Table<'a> {
    out: &'a mut dyn Write,
    length: usize,
}

impl<'a> Table<'a> {
    fn begin(out: &'a mut dyn Write, length: usize) -> io::Result<Self> {
        write!(out, r#"{{"length":{length}"#)?;
        Ok(Self { out, length })
    }

    fn member(self, name: &str, value: impl Serialize) -> io::Result<Self> {
        write!(self.out, r#","{name}":"#)?;
        serde_json::to_writer(&mut *self.out, &value)?;
        Ok(self)
    }

    fn column(self, name: &str, cells: impl Iterator<Item: Serialize>) -> io::Result<Self> {
        write!(self.out, r#","{name}":"#)?;
        serde_json::Serializer::new(&mut *self.out).collect_seq(cells)?;
        Ok(self)
    }

    fn constant(self, name: &str, cell: impl Serialize + Clone) -> io::Result<Self> {
        let cells = std::iter::repeat_n(cell, self.length);
        self.column(name, cells)
    }

    fn end(self) -> io::Result<()> {
        write!(self.out, "}}")
    }
}
