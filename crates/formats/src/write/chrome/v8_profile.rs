//! Writes a thread's samples as an embedded V8 profile, the form that viewers of traces read.
//! Weights, libraries and categories go in members that only flamewatch knows.

use std::io;

use flamewatch_profile::{FunctionKind, Metric, MetricId, MetricSource, Profile, ThreadId, Time};
use hashbrown::HashMap;
use serde_json::json;

use super::{LATEST_EXACT_TIME, Writer};
use crate::input::decimal::Decimal;
use crate::write::frame_tree::{FrameTree, Row};
use crate::write::timeline::{self, Sample};

const CHUNK_SAMPLES: usize = 10_000;
const MILLISECOND: Time = 1_000_000;
const ROOT_ID: u32 = 1;

fn node_id(row: Option<u32>) -> u32 {
    row.map_or(ROOT_ID, |row| row + ROOT_ID + 1)
}

/// Viewers of traces weigh samples by time alone. So with no time axis, samples lie end to end, and
/// last a millisecond for each unit of a weight that is no time.
#[derive(Clone, Copy)]
pub(super) struct Spacing {
    metric: MetricId,
    nanoseconds_per_weight: f64,
}

impl Spacing {
    /// `None` if there are no samples to write.
    pub fn of(profile: &Profile) -> Option<Self> {
        // The slices give their own metric back.
        let id = match profile[profile.meta.default_metric].source {
            MetricSource::Samples | MetricSource::Memory(_) => profile.meta.default_metric,
            MetricSource::SliceSelfTime => profile.metric_named(Metric::SAMPLES)?,
        };
        let samples = profile.threads.iter().flat_map(|it| timeline::samples(profile, it, id));
        let total: f64 = samples.map(|sample| sample.weight as f64).sum();
        let unit = if profile[id].unit == Metric::NANOSECONDS { 1.0 } else { MILLISECOND as f64 };
        let most = LATEST_EXACT_TIME as f64 / total.max(1.0);
        Some(Self { metric: id, nanoseconds_per_weight: (unit * profile[id].value(1)).min(most) })
    }

    /// Each sample with the time that it stands for.
    fn spans(self, profile: &Profile, thread: ThreadId) -> impl Iterator<Item = (Sample, Time)> {
        let mut end: Time = 0;
        timeline::samples(profile, &profile[thread], self.metric).map(move |sample| {
            if profile.meta.timed {
                return (sample, profile.meta.interval.unwrap_or(MILLISECOND));
            }
            let length = ((sample.weight as f64 * self.nanoseconds_per_weight) as Time).max(1);
            let time = end;
            end = end.saturating_add(length);
            (Sample { time, ..sample }, length)
        })
    }
}

impl Writer<'_> {
    pub(super) fn write_samples(
        &mut self,
        thread: ThreadId,
        spacing: Spacing,
        tree: &mut FrameTree,
    ) -> io::Result<()> {
        let (profile, id) = (self.profile, spacing.metric);
        let samples = || spacing.spans(profile, thread).map(|(sample, _)| sample);
        let Some(first) = samples().next() else { return Ok(()) };
        self.write_gaps(thread, spacing, first.time)?;
        let Metric { name, unit, decimals, .. } = &profile[id];
        let is_weighted =
            name != Metric::SAMPLES || *decimals > 0 || samples().any(|s| s.weight != 1);

        self.begin_profile_event("Profile", thread, first.time)?;
        write!(self.out, r#""startTime":{}"#, Decimal(first.time.saturating_sub(self.zero), 3))?;
        if is_weighted {
            let metric = json!({ "name": name, "unit": unit, "decimals": decimals });
            write!(self.out, r#","metric":{metric}"#)?;
        }
        write!(self.out, "}}}}}}")?;

        tree.clear();
        let (mut samples, mut previous) = (samples(), None);
        loop {
            let chunk: Vec<Sample> = samples.by_ref().take(CHUNK_SAMPLES).collect();
            let Some(last) = chunk.last() else { return Ok(()) };
            self.begin_profile_event("ProfileChunk", thread, last.time)?;
            self.write_stacks(&chunk, tree, previous.is_none())?;
            self.write_deltas(&chunk, previous.unwrap_or(first.time))?;
            if is_weighted {
                let weights: Vec<i64> = chunk.iter().map(|sample| sample.weight).collect();
                write!(self.out, r#","weights":{weights:?}"#)?;
            }
            write!(self.out, "}}}}}}")?;
            previous = Some(last.time);
        }
    }

    /// DevTools lets a sample last until the thread's next sample or slice, however long the thread
    /// slept. So a slice of no length ends each run of samples.
    fn write_gaps(&mut self, thread: ThreadId, spacing: Spacing, start: Time) -> io::Result<()> {
        self.write_hint('I', thread, start, "Samples start")?;
        let mut spans = spacing.spans(self.profile, thread).peekable();
        while let Some((Sample { time, .. }, length)) = spans.next() {
            let gap = spans.peek().map(|(next, _)| next.time.saturating_sub(time));
            if gap.is_none_or(|gap| gap / 2 >= length) {
                self.write_hint('X', thread, time.saturating_add(length), "Samples stop")?;
            }
        }
        Ok(())
    }

    /// Leaves the event, its `args` and their `data` open.
    fn begin_profile_event(&mut self, name: &str, thread: ThreadId, time: Time) -> io::Result<()> {
        const CATEGORY: &str = "disabled-by-default-v8.cpu_profiler";
        self.begin_on('P', thread, time)?;
        let id = thread.0 + 1;
        write!(self.out, r#","name":"{name}","cat":"{CATEGORY}","id":"{id:#x}","args":{{"data":{{"#)
    }

    fn write_stacks(
        &mut self,
        chunk: &[Sample],
        tree: &mut FrameTree,
        is_first: bool,
    ) -> io::Result<()> {
        let known = tree.rows.len();
        let ids: Vec<u32> = chunk.iter().map(|sample| node_id(tree.row(sample.stack))).collect();
        write!(self.out, r#""cpuProfile":{{"nodes":["#)?;
        if is_first {
            let frame = json!({ "functionName": "(root)", "scriptId": 0 });
            write!(self.out, r#"{{"callFrame":{frame},"id":{ROOT_ID}}}"#)?;
        }
        // Every node repeats its frame in full, and nodes far outnumber frames.
        let mut frames = HashMap::new();
        for (row, index) in tree.rows.iter().zip(0..).skip(known) {
            let comma = if is_first || index as usize > known { "," } else { "" };
            let frame = frames
                .entry((row.frame, row.category))
                .or_insert_with(|| self.call_frame(row).to_string());
            let (id, parent) = (node_id(Some(index)), node_id(row.parent));
            write!(self.out, r#"{comma}{{"callFrame":{frame},"id":{id},"parent":{parent}}}"#)?;
        }
        write!(self.out, r#"],"samples":{ids:?}}}"#)
    }

    fn call_frame(&self, row: &Row) -> serde_json::Value {
        let (profile, categories) = (self.profile, &self.profile.categories);
        let (function, category) =
            (profile[profile[row.frame].function], categories.category(row.category));
        let mut frame = json!({
            "functionName": profile[function.name],
            "url": profile[function.file],
            "lineNumber": i64::from(function.line) - 1,
            "columnNumber": i64::from(function.column) - 1,
            "scriptId": function.file.0,
            "codeType": if function.kind == FunctionKind::JavaScript { "JS" } else { "other" },
            "category": [
                categories.label(category),
                categories.color(category),
                categories.subcategory_label(row.category),
            ],
        });
        if let Some(library) = function.library.map(|library| &profile[library]) {
            frame["library"] =
                json!(if library.path.is_empty() { &library.name } else { &library.path });
        }
        frame
    }

    fn write_deltas(&mut self, chunk: &[Sample], mut previous: Time) -> io::Result<()> {
        let deltas = chunk.iter().map(|sample| {
            let delta = sample.time.saturating_sub(std::mem::replace(&mut previous, sample.time));
            Decimal(delta, 3).to_string()
        });
        write!(self.out, r#","timeDeltas":[{}]"#, deltas.collect::<Vec<_>>().join(","))
    }
}
