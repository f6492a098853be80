//! The JSON of stackprof, Ruby's sampler.

use flamewatch_profile::{
    Builder, CategoryPair, Frame, Function, FunctionKind, Profile, StackId, TagsId, Time,
};
use hashbrown::HashMap;
use serde::Deserialize;

use crate::build::cut_off::keep_if_cut_off;
use crate::build::names::{self, UNKNOWN};
use crate::build::totals::OBJECTS;
use crate::error::{ImportError, Result};
use crate::input::time;
use crate::input::{Json, Text};

pub(crate) fn recognise(key: &str, _: &str) -> bool {
    matches!(key, "gc_samples" | "missed_samples" | "raw_timestamp_deltas")
}

#[derive(Deserialize)]
struct Method {
    name: Option<String>,
    file: Option<String>,
    line: Option<u32>,
    /// Those in which it is the leaf.
    samples: Option<u32>,
}

#[derive(Default)]
struct File {
    builder: Builder,
    mode: String,
    /// In object mode, the allocations from one sample to the next.
    interval: Option<f64>,
    frames: HashMap<u64, Frame>,
    leaves: Vec<(Frame, u32)>,
    /// Runs of equal samples. Each is a depth, that many frames from the root, and a count.
    raw: Vec<u64>,
    /// Laid out as `raw` is, with a line for each frame.
    lines: Vec<u32>,
    /// Both in microseconds.
    timestamps: Vec<f64>,
    deltas: Vec<f64>,
}

pub(crate) fn read(text: &mut Text) -> Result<Profile> {
    let mut file = File { builder: Builder::new("stackprof", false), ..File::default() };
    let reading = Json(text).object(|json, key| file.read_member(json, key));
    let reading = reading.and_then(|()| Json(text).end(&mut file.builder));
    let runs = if file.raw.is_empty() { file.runs_of_leaves() } else { file.runs() };
    keep_if_cut_off(&mut file.builder, reading, !runs.is_empty() && !file.frames.is_empty())?;
    if runs.is_empty() {
        return Err(ImportError::NoData { what: "this stackprof profile has no samples" });
    }
    Ok(file.finish(runs))
}

impl File {
    fn read_member(&mut self, json: &mut Json, key: &str) -> Result<()> {
        match key {
            "mode" => self.mode = json.value()?,
            "interval" => self.interval = json.value()?,
            "frames" => json.object(|json, id| json.value().map(|it| self.add_method(id, it)))?,
            "raw" => json.numbers(|number| self.raw.push(number as u64))?,
            "raw_lines" => json.numbers(|line| self.lines.push(line as u32))?,
            "raw_sample_timestamps" => json.numbers(|time| self.timestamps.push(time))?,
            "raw_timestamp_deltas" => json.numbers(|delta| self.deltas.push(delta))?,
            "missed_samples" => self.builder.warn("lost_events", json.value()?, || {
                "stackprof missed samples. Record with a longer interval.".into()
            }),
            _ => json.skip()?,
        }
        Ok(())
    }

    fn add_method(&mut self, id: &str, method: Method) {
        let name = method.name.as_deref().unwrap_or(UNKNOWN);
        let file = method.file.as_deref().filter(|&file| file != "<cfunc>");
        let function = Function {
            name: self.builder.string(name),
            file: self.builder.string(file.unwrap_or_default()),
            line: method.line.unwrap_or(0),
            kind: FunctionKind::Script,
            unnamed: method.name.is_none(),
            ..Function::default()
        };
        let category = (name == "(garbage collection)").then(|| CategoryPair::GCCC.into());
        let frame = Frame { category, ..Frame::of(self.builder.function(function)) };
        self.frames.extend(id.parse().ok().map(|id: u64| (id, frame)));
        self.leaves.extend(method.samples.filter(|&count| count > 0).map(|count| (frame, count)));
    }

    fn runs(&mut self) -> Vec<(StackId, u32)> {
        let (mut runs, mut start) = (Vec::new(), 0);
        while let Some(&depth) = self.raw.get(start) {
            let end = (start + 1).saturating_add(depth as usize);
            let Some(count) = self.raw.get(end).and_then(|&count| u32::try_from(count).ok()) else {
                self.builder.warn("skipped_rows", 1, || {
                    "The list of stacks breaks off. The rest of it was left out.".into()
                });
                break;
            };
            let mut stack = StackId::ROOT;
            for index in start + 1..end {
                let line = self.lines.get(index).copied().unwrap_or(0);
                let frame = match self.frames.get(&self.raw[index]) {
                    Some(&frame) => self.builder.frame(Frame { line, ..frame }),
                    None => names::missing_frame(&mut self.builder),
                };
                stack = self.builder.stack(stack, frame);
            }
            runs.extend((count > 0).then_some((stack, count)));
            start = end + 1;
        }
        runs
    }

    fn runs_of_leaves(&mut self) -> Vec<(StackId, u32)> {
        let builder = &mut self.builder;
        builder.warn("no_stacks", 1, || {
            "The file has no stacks, so only self weights are shown. Record with `raw: true`."
                .into()
        });
        let runs = self.leaves.iter().map(|&(frame, count)| {
            let frame = builder.frame(frame);
            (builder.stack_of([frame]), count)
        });
        runs.collect()
    }

    fn times(&self) -> Vec<Time> {
        let mut times = self.timestamps.clone();
        for delta in self.deltas.iter().skip(times.len()) {
            times.push(times.last().unwrap_or(&0.0) + delta);
        }
        times.into_iter().map_while(time::from_microseconds).collect()
    }

    fn finish(mut self, runs: Vec<(StackId, u32)>) -> Profile {
        let times = self.times();
        // A run is spelt out only where each sample has a time, so the file's size bounds the rows.
        let timed = !self.raw.is_empty()
            && runs.iter().map(|run| u64::from(run.1)).sum::<u64>() <= times.len() as u64;
        let builder = &mut self.builder;
        builder.meta().timed = timed;
        builder.meta().facts.push(("Mode".into(), self.mode.clone()));
        let objects = (self.mode == "object").then(|| builder.metric(OBJECTS, OBJECTS));
        let samples = builder.sample_count_metric();
        let process = builder.add_process(None, "");
        let thread = builder.add_thread(process, None, "Ruby");
        let mut times = times.into_iter().filter(|_| timed);
        for (stack, count) in runs {
            let (rows, weight) = if timed { (count, 1) } else { (1, i64::from(count)) };
            let mut weights = vec![(samples, weight)];
            let allocated = weight.saturating_mul(self.interval.unwrap_or(1.0).max(1.0) as i64);
            weights.extend(objects.map(|objects| (objects, allocated)));
            for _ in 0..rows {
                let time = times.next().unwrap_or(0);
                builder.thread(thread).samples.push(time, stack, &weights, TagsId::NONE);
            }
        }
        self.builder.finish()
    }
}
