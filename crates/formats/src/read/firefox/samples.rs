//! Converts a thread's samples, and a process's counters.

use flamewatch_profile::{
    Builder, Metric, MetricId, Point, ProcessId, Samples, StackId, TagsId, ThreadId, Time,
};
use serde_json::Value;

use super::Clock;
use super::file::Counter;
use super::stacks::warn_of_broken_links;
use super::table::Table;

const CPU: &str = "cpu";
const COUNTS: &str = "weight";
/// Samples are added a column at a time, so that the misses of the cache overlap.
const BATCH: usize = 2048;
const FRACTION_DECIMALS: u8 = 6;

/// The nanoseconds in one unit of `threadCPUDelta`. Windows counts cycles, which are no time.
pub(super) fn cpu_unit(meta: &Value) -> Option<f64> {
    match meta["sampleUnits"]["threadCPUDelta"].as_str()? {
        "ns" => Some(1.0),
        "µs" => Some(1e3),
        _ => None,
    }
}

/// The name and unit of the metric for a table's `weight` column, and the factor to that unit.
fn weight_kind(table: &Table) -> (&'static str, &'static str, f64) {
    match table.setting("weightType") {
        Some("tracing-ms") => ("time", Metric::NANOSECONDS, 1e6),
        Some("bytes") => (Metric::BYTES, Metric::BYTES, 1.0),
        _ => (COUNTS, Metric::SAMPLES, 1.0),
    }
}

/// Call it for all threads before converting any: one weighted thread makes all of them count.
pub(super) fn declare_weights(builder: &mut Builder, table: &Table) {
    let ((name, unit, factor), weights) = (weight_kind(table), &table["weight"]);
    if weights.numbers().any(|weight| weight != 1.0 || name != COUNTS) {
        let metric = builder.metric(name, unit);
        builder.meta().default_metric = metric;
        if factor == 1.0 && weights.numbers().any(|weight| weight.fract() != 0.0) {
            builder.widen_metric(metric, FRACTION_DECIMALS);
        }
    }
}

/// The metrics of one thread's samples. Two come with the factor from the file's numbers.
pub(super) struct Metrics {
    count: MetricId,
    own: Option<(MetricId, f64)>,
    cpu: Option<(MetricId, f64)>,
}

impl Metrics {
    /// `None` if the table has no rows.
    pub fn of(builder: &mut Builder, table: &Table, cpu_unit: Option<f64>) -> Option<Self> {
        let count = (table["stack"].len() > 0).then(|| builder.sample_count_metric())?;
        let (name, _, factor) = weight_kind(table);
        let own = builder.profile().metric_named(name);
        let own = own.map(|id| (id, factor * 10f64.powi(builder.profile()[id].decimals.into())));
        let cpu_unit = cpu_unit.filter(|_| table["threadCPUDelta"].numbers().any(|it| it > 0.0));
        let cpu = cpu_unit.map(|unit| (builder.metric(CPU, Metric::NANOSECONDS), unit));
        Some(Self { count, own, cpu })
    }
}

/// A thread's samples, and how many of them had a fault.
#[derive(Default)]
pub(super) struct ThreadSamples {
    samples: Samples,
    broken: u64,
    untimed: u64,
}

impl ThreadSamples {
    /// The thread must have none yet.
    pub fn add_to(self, builder: &mut Builder, thread: ThreadId) {
        builder.thread(thread).samples = self.samples;
        warn_of_broken_links(builder, self.broken);
        warn_of_untimed_rows(builder, self.untimed);
    }
}

/// It needs no builder, so several threads can be converted at once.
pub(super) fn convert(
    table: &Table,
    &Metrics { count, own, cpu }: &Metrics,
    stacks: &[StackId],
    clock: Clock,
) -> ThreadSamples {
    let [stack, weight, cpu_delta] = ["stack", "weight", "threadCPUDelta"].map(|name| &table[name]);
    let ThreadSamples { mut samples, mut broken, mut untimed } = ThreadSamples::default();
    let mut all_times = times(table, clock);
    let (mut rows, mut times) = (Vec::with_capacity(BATCH), Vec::with_capacity(BATCH));
    let (ages, tags) = ([0; BATCH], [TagsId::NONE; BATCH]);
    for first in (0..stack.len()).step_by(BATCH) {
        rows.clear();
        times.clear();
        for (row, time) in (first..stack.len().min(first + BATCH)).zip(&mut all_times) {
            if let Some(time) = time {
                rows.push(row);
                times.push(time);
            }
        }
        untimed += (BATCH.min(stack.len() - first) - rows.len()) as u64;
        let stack_of = |&row: &usize| {
            let stack = stack.index(row).map_or(Some(StackId::ROOT), |i| stacks.get(i).copied());
            broken += u64::from(stack.is_none());
            stack.unwrap_or(StackId::ROOT)
        };
        let stacks = Vec::from_iter(rows.iter().map(stack_of));
        let mut weights = vec![(count, vec![1; rows.len()])];
        let scaled = |(id, unit): (MetricId, f64), value: &dyn Fn(usize) -> f64| {
            (id, rows.iter().map(|&row| (value(row) * unit).round() as i64).collect())
        };
        weights.extend(own.map(|own| scaled(own, &|row| weight.number(row).unwrap_or(1.0))));
        // The first delta covers the time before the profile began.
        let cpu_time = |row| cpu_delta.number(row).filter(|_| row > 0).unwrap_or(0.0);
        weights.extend(cpu.map(|cpu| scaled(cpu, &cpu_time)));
        samples.extend(&times, &ages[..rows.len()], &stacks, &weights, &tags[..rows.len()]);
    }
    ThreadSamples { samples, broken, untimed }
}

pub(super) fn warn_of_untimed_rows(builder: &mut Builder, count: u64) {
    builder.warn("skipped_rows", count, || "Rows with no valid time were left out.".into());
}

/// Goes on for ever: rows past the end have no time.
pub(super) fn times(table: &Table, clock: Clock) -> impl Iterator<Item = Option<Time>> {
    let (time, delta, mut sum) = (&table["time"], &table["timeDeltas"], 0.0);
    (0..).map(move |row| match delta.number(row) {
        Some(delta) => {
            sum += delta;
            clock.at(sum)
        }
        None => clock.at(time.number(row)?),
    })
}

/// Each count is the change since the one before. Some are shown as their sum, others as a rate.
pub(super) fn add_counter(
    builder: &mut Builder,
    process: ProcessId,
    counter: &Counter,
    clock: Clock,
    cpu_unit: Option<f64>,
) {
    const SECOND: f64 = 1e9;
    const JOULES_PER_PICOWATT_HOUR: f64 = 3600e-12;
    let text = |value| Value::as_str(value).unwrap_or_default();
    let (about, display) = (&counter.about, &counter.about["display"]);
    let name = text(&about["name"]);
    let (name, unit, rate) = match (text(&about["category"]), cpu_unit) {
        ("Memory", _) => (name, Metric::BYTES, None),
        ("CPU", Some(unit)) if name == "processCPU" => ("CPU", "percent", Some(unit * 100.0)),
        ("CPU", None) if name == "processCPU" => ("CPU", "cycles per second", Some(SECOND)),
        ("power", _) => (name, "watts", Some(JOULES_PER_PICOWATT_HOUR * SECOND)),
        ("Bandwidth", _) => (name, "bytes per second", Some(SECOND)),
        _ if display["graphType"] == "line-rate" => (name, "per second", Some(SECOND)),
        _ => (name, text(&display["unit"]), None),
    };
    let counts = &counter.samples["count"];
    let (mut points, mut sum, mut previous) = (Vec::new(), 0.0, None);
    for (row, time) in times(&counter.samples, clock).take(counts.len()).enumerate() {
        let (Some(time), Some(count)) = (time, counts.number(row)) else { continue };
        sum += count;
        match (rate, previous.replace(time)) {
            (None, _) => points.push(Point { time, value: sum }),
            (Some(factor), Some(start)) if start < time => {
                let value = count * factor / (time - start) as f64;
                points.push(Point { time: start, value });
            }
            _ => {}
        }
    }
    points.retain(|point| point.value.is_finite());
    if !points.is_empty() {
        let id = builder.add_counter(process, name, unit);
        builder.counter(id).points = points.into_iter().collect();
    }
}
