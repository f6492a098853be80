//! The Firefox Profiler's two formats: Gecko, which Firefox writes, and processed, which the
//! Firefox Profiler and samply write.
//!
//! Versions differ in where a table lives and in which columns it has, so the reader goes by what
//! is there and never by the version number.

mod allocations;
mod early;
mod file;
mod markers;
mod payload;
mod samples;
mod stacks;
mod table;

use std::collections::VecDeque;
use std::ops::Range;

use flamewatch_profile::{Builder, Metric, ProcessId, Profile, StackId, ThreadId, Time, cores};
use hashbrown::HashMap;
use serde_json::Value;

use self::allocations::{ALLOCATED, Allocations};
use self::early::Converted;
use self::file::{File, PausedRange, Thread};
use self::markers::MarkerSource;
use self::payload::{Context, Schemas};
use self::samples::{Metrics, ThreadSamples};
use self::stacks::{Categories, KnownFrames, StackSource};
use crate::build::cut_off::{keep_if_cut_off, unless_empty};
use crate::error::Result;
use crate::input::time;
use crate::input::{Json, Text};

const NEWEST_GECKO: u64 = 36;
const NEWEST_PROCESSED: u64 = 75;
/// It does not follow the cores, since it decides the order in which rows are added.
const THREADS_AT_ONCE: usize = 4;

pub(crate) fn recognise(key: &str, _start: &str) -> bool {
    matches!(key, "meta" | "threads" | "libs" | "pausedRanges" | "profile")
}

pub(crate) fn read(text: &mut Text) -> Result<Profile> {
    let (mut file, mut result) = (File::default(), Ok(()));
    let mut reader = Reader { builder: Builder::new("gecko", true), ..Reader::default() };
    reader.early =
        early::convert_beside(&mut reader, |it| result = file.read(&mut Json(text), 0, it))?;
    let builder = &mut reader.builder;
    if file.threads.first().is_some_and(|thread| !thread.samples.in_rows) {
        builder.meta().format = "processed".into();
    }
    let result = result.and_then(|()| Json(text).end(builder));
    keep_if_cut_off(builder, result, file.has_whole_thread())?;
    describe(builder, &file.meta);
    if file.has_samples() {
        builder.sample_count_metric();
    }

    let mut files = vec![file];
    while let Some(mut file) = files.pop() {
        files.extend(file.processes.drain(..).rev());
        reader.add_file(file);
    }
    reader.finish()
}

/// A file's times are milliseconds since its own start.
#[derive(Clone, Copy)]
struct Clock(Time);

impl Clock {
    #[inline]
    fn at(self, milliseconds: f64) -> Option<Time> {
        time::add(self.0, time::from_milliseconds(milliseconds)?)
    }

    fn shifted(self, milliseconds: Option<f64>) -> Self {
        milliseconds.and_then(|shift| self.at(shift)).map_or(self, Self)
    }
}

#[derive(Default)]
struct Reader {
    builder: Builder,
    frames: KnownFrames,
    early: Vec<Converted>,
    /// By the pid as written: samply tells a reused pid by a suffix, as in `18466.1`.
    processes: HashMap<String, ProcessId>,
    paused: Vec<Range<Time>>,
}

impl Reader {
    fn add_file(&mut self, file: File) {
        let clock = Clock(0).shifted(file.meta["startTime"].as_f64());
        let cpu_unit = samples::cpu_unit(&file.meta);
        let categories = Categories::new(&mut self.builder, &file.meta);
        let schemas = Schemas::new(&file.meta);
        file.threads.iter().for_each(|t| samples::declare_weights(&mut self.builder, &t.samples));
        let shared = &file.shared;
        let source = StackSource {
            tables: shared,
            shared,
            strings: &shared.strings,
            libs: file.libs.as_deref().unwrap_or_default(),
            categories: &categories,
        };
        let shared_stacks = source.convert(&mut self.builder, &mut self.frames);
        let unnumbered = format!("process {}", self.processes.len());
        let mut own_process = None;

        let (mut threads, mut converted) = (file.threads.into_iter(), VecDeque::new());
        loop {
            if converted.is_empty() {
                let batch = threads.by_ref().take(THREADS_AT_ONCE);
                converted = self.convert(batch, (source, &shared_stacks), clock, cpu_unit);
            }
            let Some((thread, own_stacks, samples)) = converted.pop_front() else { break };
            let strings = thread.strings(source.strings);
            let stacks = own_stacks.as_ref().unwrap_or(&shared_stacks);
            let id = self.add_thread(&thread, &unnumbered);
            own_process.get_or_insert(self.builder.profile()[id].process);
            samples.add_to(&mut self.builder, id);

            let shift = file.from_devtools.then(|| self.devtools_shift(&thread)).flatten();
            let markers = MarkerSource {
                table: &thread.markers,
                schemas: &schemas,
                categories: &categories,
                context: Context { strings, stacks },
                clock: clock.shifted(shift),
            };
            let mut allocations = Allocations::default();
            markers.add_to(&mut self.builder, id, &mut allocations);
            for table in &thread.allocations {
                allocations.add_table(&mut self.builder, table, stacks, clock);
            }
            allocations.add_to(&mut self.builder, id);
            // Processing leaves these on the clock of the thread's own process.
            self.pause(&thread.paused, clock.shifted(thread.about["processStartupTime"].as_f64()));
        }
        for counter in &file.counters {
            let named = id_text(&counter.about["pid"]).and_then(|pid| self.processes.get(&pid));
            if let Some(process) = named.copied().or(own_process) {
                samples::add_counter(&mut self.builder, process, counter, clock, cpu_unit);
            }
        }
        if !file.from_devtools {
            self.pause(&file.paused, clock);
        }
    }

    /// Gives each thread with the stacks of its own table, if it has one, and with its samples.
    fn convert(
        &mut self,
        threads: impl Iterator<Item = Thread>,
        (source, shared_stacks): (StackSource, &[StackId]),
        clock: Clock,
        cpu_unit: Option<f64>,
    ) -> VecDeque<(Thread, Option<Vec<StackId>>, ThreadSamples)> {
        let prepared = Vec::from_iter(threads.map(|mut thread| {
            let stacks = self.own_stacks(&mut thread, source);
            let metrics = Metrics::of(&mut self.builder, &thread.samples, cpu_unit);
            (thread, stacks, metrics)
        }));
        let samples = cores::map(&prepared, &|(thread, stacks, metrics)| {
            let stacks = stacks.as_deref().unwrap_or(shared_stacks);
            let convert = |metrics| samples::convert(&thread.samples, metrics, stacks, clock);
            metrics.as_ref().map(convert).unwrap_or_default()
        });
        let all = prepared.into_iter().zip(samples);
        all.map(|((thread, stacks, _), samples)| (thread, stacks, samples)).collect()
    }

    fn own_stacks(&mut self, thread: &mut Thread, shared: StackSource) -> Option<Vec<StackId>> {
        if let Some(place) = thread.early {
            let Converted { stacks, strings } = std::mem::take(&mut self.early[place]);
            thread.tables.strings = strings;
            return Some(stacks);
        }
        let (tables, strings) = (&thread.tables, thread.strings(shared.strings));
        let libs = if thread.libs.is_empty() { shared.libs } else { &thread.libs };
        let source = StackSource { tables, strings, libs, ..shared };
        tables.stacks.has("frame").then(|| source.convert(&mut self.builder, &mut self.frames))
    }

    fn add_thread(&mut self, thread: &Thread, unnumbered_process: &str) -> ThreadId {
        let text = |key: &str| thread.about[key].as_str().filter(|text| !text.is_empty());
        let number = |id: &str| id.split('.').next()?.parse().ok();
        let pid = id_text(&thread.about["pid"]).unwrap_or_else(|| unnumbered_process.into());
        let builder = &mut self.builder;
        let process = self.processes.entry(pid);
        let process = *process.or_insert_with_key(|pid| builder.add_process(number(pid), ""));
        let kind = text("processType").filter(|&kind| kind != "default");
        if let Some(name) = text("processName").or(kind)
            && builder.profile()[process].name.is_empty()
        {
            builder.process(process).name = name.into();
        }
        let name = text("name").unwrap_or_default();
        let tid = id_text(&thread.about["tid"]).and_then(|tid| number(&tid));
        let id = builder.add_thread(process, tid, name);
        let is_cpu = name == "CPU" || name.strip_prefix("CPU ").and_then(number).is_some();
        builder.thread(id).per_cpu = is_cpu && text("processName") == Some("CPU");
        // Firefox's main thread leads its process, whatever the names of the others.
        builder.thread(id).sort_index = -i64::from(name == "GeckoMain");
        id
    }

    /// The old Performance panel moved samples to a clock of its own, and did not save by how much.
    fn devtools_shift(&mut self, thread: &Thread) -> Option<f64> {
        let (samples, markers) = (&thread.samples["time"], &thread.markers["time"]);
        let first_marker = markers.numbers().reduce(f64::min)?;
        if first_marker <= samples.numbers().last()? {
            return None;
        }
        self.builder.warn("markers_moved", markers.len() as u64, || {
            "The file has markers and samples on different clocks. The markers were moved to \
             start with the samples, so the two line up only roughly."
                .into()
        });
        Some(samples.numbers().next()? - first_marker)
    }

    fn pause(&mut self, ranges: &[PausedRange], clock: Clock) {
        let at = |time: Option<f64>, open: Time| time.and_then(|t| clock.at(t)).unwrap_or(open);
        let ranges = ranges.iter().map(|r| at(r.start_time, Time::MIN)..at(r.end_time, Time::MAX));
        self.paused.extend(ranges);
    }

    fn finish(mut self) -> Result<Profile> {
        // Pauses from before the profile's first sample are listed too, and by every thread.
        let sampled = self.builder.profile().bounds().unwrap_or(0..0);
        self.paused.sort_by_key(|range| range.start);
        let paused = self.builder.paused();
        for range in self.paused {
            let range = range.start.max(sampled.start)..range.end.min(sampled.end);
            match paused.last_mut() {
                _ if range.is_empty() => {}
                Some(last) if range.start <= last.end => last.end = last.end.max(range.end),
                _ => paused.push(range),
            }
        }
        match [Metric::SAMPLES, ALLOCATED].map(|name| self.builder.profile().metric_named(name)) {
            [None, Some(allocated)] => self.builder.meta().default_metric = allocated,
            _ => _ = self.builder.sample_count_metric(),
        }
        unless_empty(self.builder.finish(), "this Firefox profile has no samples or markers")
    }
}

/// A pid or a tid, which may be a number or a string.
fn id_text(id: &Value) -> Option<String> {
    id.as_str().map(String::from).or_else(|| id.as_number().map(ToString::to_string))
}

fn describe(builder: &mut Builder, meta: &Value) {
    let text = |key: &str| meta[key].as_str().filter(|text| !text.is_empty());
    let interval = meta["interval"].as_f64().and_then(time::from_milliseconds);
    builder.meta().interval = interval.filter(|&interval| interval > 0);
    // Converters from formats that have no date leave it at zero, or at a time since boot.
    let start = meta["startTime"].as_f64().and_then(time::from_milliseconds);
    builder.meta().wall_clock_offset = start.is_some_and(time::is_date).then_some(0);
    builder.meta().product = text("product").unwrap_or_default().into();
    let facts = [
        ("Command", "arguments"),
        ("Version", "misc"),
        ("Build", "appBuildID"),
        ("System", "oscpu"),
        ("Device", "device"),
        ("CPU", "CPUName"),
        ("Imported from", "importedFrom"),
    ];
    let facts = facts.iter().filter_map(|&(label, key)| Some((label.into(), text(key)?.into())));
    builder.meta().facts.extend(facts);
    let sections = meta["extra"].as_array().into_iter().flatten();
    let entries = sections.filter_map(|section| section["entries"].as_array()).flatten();
    let facts =
        entries.filter_map(|e| Some((e["label"].as_str()?.into(), e["value"].as_str()?.into())));
    builder.meta().facts.extend(facts);

    let (version, newest) = match meta["preprocessedProfileVersion"].as_u64() {
        Some(version) => (version, NEWEST_PROCESSED),
        None => (meta["version"].as_u64().unwrap_or(0), NEWEST_GECKO),
    };
    builder.warn("newer_version", u64::from(version > newest), || {
        format!(
            "The file has format version {version}, and flamewatch knows those up to {newest}. \
             Parts of it may be missing."
        )
    });
}
