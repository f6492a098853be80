//! A recording exported from the Timelines tab of Safari's Web Inspector. Times are in seconds.

use flamewatch_profile::{
    Builder, CategoryPair, Frame, Function, FunctionKind, Lane, Marker, ProcessId, Profile, Span,
    StackId, StringId, TagsId, ThreadId, Time,
};
use serde::Deserialize;

use crate::build::cut_off::keep_if_cut_off;
use crate::build::names::ANONYMOUS;
use crate::error::{ImportError, Result};
use crate::input::time;
use crate::input::{Json, Str, Text, first_value};

pub(crate) fn recognise(key: &str, _: &str) -> bool {
    key == "recording"
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StackTrace<'a> {
    timestamp: f64,
    /// Leaf first.
    #[serde(borrow)]
    stack_frames: Vec<StackFrame<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct StackFrame<'a> {
    #[serde(borrow)]
    name: Str<'a>,
    url: Str<'a>,
    /// Counted from 1. Native code has none, or -1 in some width.
    line: f64,
    column: f64,
    expression_location: Option<Location>,
}

#[derive(Deserialize)]
struct Location {
    line: f64,
}

/// A record or a marker.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Record {
    r#type: String,
    event_type: Option<String>,
    #[serde(alias = "time")]
    start_time: Option<f64>,
    end_time: Option<f64>,
}

#[derive(Deserialize)]
struct Target {
    name: Option<String>,
    r#type: Option<String>,
}

struct Recording {
    builder: Builder,
    process: ProcessId,
    page: ThreadId,
    has_data: bool,
}

pub(crate) fn read(text: &mut Text) -> Result<Profile> {
    let mut builder = Builder::new("safari", true);
    let process = builder.add_process(None, "");
    let page = builder.add_thread(process, None, "Page");
    let mut file = Recording { builder, process, page, has_data: false };
    let reading = Json(text).object(|json, key| match key {
        "recording" => json.object(|json, key| file.read_member(json, key)),
        _ => json.skip(),
    });
    let reading = reading.and_then(|()| Json(text).end(&mut file.builder));
    keep_if_cut_off(&mut file.builder, reading, file.has_data)?;
    if !file.has_data {
        return Err(ImportError::NoData { what: "this Safari timeline has no samples or events" });
    }
    Ok(file.builder.finish())
}

impl Recording {
    fn read_member(&mut self, json: &mut Json, key: &str) -> Result<()> {
        match key {
            "displayName" => json.value().map(|name| self.builder.meta().product = name),
            "records" | "markers" => json.array(|json| json.value().map(|it| self.add_record(it))),
            "sampleStackTraces" => {
                let mut samples = Vec::new();
                let reading = self.read_samples(json, &mut samples);
                self.add_samples(self.page, samples);
                reading
            }
            // Where Safari samples workers too, there is an entry for each target.
            "samples" => json.array(|json| self.read_target(json)),
            _ => json.skip(),
        }
    }

    fn read_target(&mut self, json: &mut Json) -> Result<()> {
        let (mut samples, mut target) = (Vec::new(), None::<Target>);
        let reading = json.object(|json, key| match key {
            "target" => json.value().map(|value| target = value),
            "stackTraces" => self.read_samples(json, &mut samples),
            _ => json.skip(),
        });
        let worker = target.filter(|target| target.r#type.as_deref() == Some("worker"));
        let thread = worker.map_or(self.page, |worker| {
            let name = worker.name.filter(|name| !name.is_empty());
            self.builder.add_thread(self.process, None, name.as_deref().unwrap_or("Worker"))
        });
        self.add_samples(thread, samples);
        reading
    }

    fn read_samples(&mut self, json: &mut Json, samples: &mut Vec<(f64, StackId)>) -> Result<()> {
        json.array(|json| {
            samples.push(json.parse(|text| {
                Ok(first_value::<StackTrace>(text)?
                    .map(|(trace, length)| ((trace.timestamp, self.stack(&trace)), length)))
            })?);
            Ok(())
        })
    }

    fn stack(&mut self, trace: &StackTrace) -> StackId {
        let line = |line: f64| i32::try_from(line as i64).map_or(0, |line| line.max(0) as u32);
        let builder = &mut self.builder;
        trace.stack_frames.iter().rev().fold(StackId::ROOT, |caller, call| {
            let function = Function {
                name: builder.string(if call.name.is_empty() { ANONYMOUS } else { &call.name }),
                file: builder.string(&call.url),
                line: line(call.line),
                column: line(call.column),
                kind: FunctionKind::JavaScript,
                ..Function::default()
            };
            let line = call.expression_location.as_ref().map_or(0, |place| line(place.line));
            let frame = Frame { line, ..Frame::of(builder.function(function)) };
            let frame = builder.frame(frame);
            builder.stack(caller, frame)
        })
    }

    fn add_samples(&mut self, thread: ThreadId, samples: Vec<(f64, StackId)>) {
        for (seconds, stack) in samples {
            let Some(time) = from_seconds(seconds) else {
                self.skip("sample");
                continue;
            };
            let weights = [(self.builder.sample_count_metric(), 1)];
            self.builder.thread(thread).samples.push(time, stack, &weights, TagsId::NONE);
            self.has_data = true;
        }
    }

    fn add_record(&mut self, record: Record) {
        let kind = record.r#type.trim_start_matches("timeline-record-type-");
        let Some(start) = record.start_time.and_then(from_seconds) else { return self.skip(kind) };
        let (category, lane) = match kind {
            "script" => (Some(CategoryPair::JavaScript), Lane::User),
            "layout" => (Some(CategoryPair::Layout), Lane::User),
            _ => (None, Lane::Async),
        };
        let name = record.event_type.as_deref().unwrap_or(kind);
        let frame = self.builder.named_frame(name, FunctionKind::Label, category.map(Into::into));
        let args = StringId::EMPTY;
        match record.end_time.and_then(from_seconds).filter(|&end| end > start) {
            None => {
                self.builder.thread(self.page).markers.push(Marker { time: start, frame, args })
            }
            end => self.builder.add_slice(self.page, lane, Span { start, end, frame, args }),
        }
        self.has_data = true;
    }

    fn skip(&mut self, kind: &str) {
        self.builder.warn("skipped_events", 1, || {
            format!("Records with no span, as of network and CPU use, were left out. The first is {kind}.")
        });
    }
}

fn from_seconds(seconds: f64) -> Option<Time> {
    time::from_milliseconds(seconds * 1e3)
}
