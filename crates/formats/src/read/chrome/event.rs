//! One event of Chrome's trace-event model, from JSON or from inside a Perfetto trace.

use std::collections::BTreeMap;

use flamewatch_profile::{FlowEnd, Lane, Point, Span, StringId, ThreadId, Time};
use serde_json::Value;

use crate::build::arguments::Arguments;
use crate::build::trace::{AsyncEdge, FlowStep, Key, Trace};
use crate::input::time;

/// Snapshots and memory dumps can be megabytes each, and are not for reading.
const MAX_SNAPSHOT_BYTES: usize = 16 << 10;

#[derive(Default)]
pub(crate) struct Event<'a> {
    pub phase: u8,
    pub name: &'a str,
    pub category: &'a str,
    pub thread: ThreadId,
    pub time: Time,
    pub duration: Option<Time>,
    /// The text of a JSON object, or empty.
    pub args: &'a str,
    pub id: &'a str,
    pub id_scope: &'a str,
    /// Whether the id is unique only within its process.
    pub id_is_local: bool,
    /// For a flow's end.
    pub binds_to_enclosing: bool,
    /// For a slice that is a step of a flow: the flow's id, and whether it comes in and goes out.
    pub flow: Option<(&'a str, bool, bool)>,
    /// For a counter.
    pub unit: &'a str,
}

impl Event<'_> {
    pub fn add_to(&self, trace: &mut Trace) {
        let &Self { thread, time, name, .. } = self;
        match self.phase {
            b'X' => {
                let span = self.span(trace, name);
                trace.builder.add_slice(thread, Lane::User, span);
            }
            b'B' => {
                let Span { frame, args, .. } = self.span(trace, name);
                trace.builder.begin_slice(thread, Lane::User, time, frame, args);
            }
            b'E' => {
                let args = self.intern_args(trace);
                trace.builder.end_slice(thread, Lane::User, time, args);
            }
            b'P' if matches!(name, "Profile" | "ProfileChunk") => self.add_v8_profile(trace),
            b'i' | b'I' if name == "CpuProfile" => self.add_v8_profile(trace),
            b'i' | b'I' | b'R' | b'n' | b'c' | b'P' | b'v' | b'V' => self.mark(trace, name),
            b'N' => self.mark(trace, &format!("{name} created")),
            b'O' => self.mark(trace, &format!("{name} snapshot")),
            b'D' => self.mark(trace, &format!("{name} destroyed")),
            b'T' | b'p' => self.mark(trace, &format!("{name} step")),
            b'(' => self.mark(trace, &format!("{name} entered")),
            b')' => self.mark(trace, &format!("{name} left")),
            b'=' => self.mark(trace, &format!("{name} linked")),
            b'b' | b'e' | b'S' | b'F' => self.add_async_edge(trace),
            b's' | b't' | b'f' => self.add_flow_event(trace),
            b'C' => self.add_counters(trace),
            _ => trace.skip_event(),
        }
        if let Some((id, comes_in, goes_out)) = self.flow {
            let key = trace.key(format_args!("flow {id}"));
            match (comes_in, goes_out) {
                (true, true) => self.add_flow_step(trace, key, FlowStep::Pass),
                (true, false) => self.add_flow_step(trace, key, FlowStep::Finish),
                (false, true) => self.add_flow_step(trace, key, FlowStep::Start),
                (false, false) => {}
            }
        }
    }

    /// With no duration, the slice was still open when the trace was written.
    pub fn span(&self, trace: &mut Trace, name: &str) -> Span {
        let end = self.duration.filter(|&d| d >= 0).and_then(|d| time::add(self.time, d));
        let frame = trace.label(name, self.category);
        Span { start: self.time, end, frame, args: self.intern_args(trace) }
    }

    fn intern_args(&self, trace: &mut Trace) -> StringId {
        let members = self.args.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
        if members.is_none_or(|members| members.trim_ascii().is_empty()) {
            return StringId::EMPTY;
        }
        let is_snapshot = matches!(self.phase, b'O' | b'v' | b'V') || self.name == "Screenshot";
        if is_snapshot && self.args.len() > MAX_SNAPSHOT_BYTES {
            let mut arguments = Arguments::default();
            arguments.add("bytes left out", &self.args.len());
            return arguments.intern(&mut trace.builder);
        }
        trace.builder.string(self.args)
    }

    fn mark(&self, trace: &mut Trace, name: &str) {
        let Span { frame, args, .. } = self.span(trace, name);
        trace.mark(self.thread, self.time, frame, args);
    }

    /// Events match by category and id, and some kinds by `name` too.
    fn key(&self, trace: &mut Trace, kind: char, name: &str) -> Key {
        let process = self.id_is_local.then(|| trace.builder.profile()[self.thread].process.0);
        let Self { category, id, id_scope, .. } = self;
        trace.key(format_args!("{kind}{process:?}\0{category}\0{name}\0{id_scope}\0{id}"))
    }

    fn add_async_edge(&self, trace: &mut Trace) {
        let nests = self.phase.is_ascii_lowercase();
        let key = self.key(trace, 'a', if nests { "" } else { self.name });
        let Span { frame, args, .. } = self.span(trace, self.name);
        let edge = AsyncEdge { key, thread: self.thread, time: self.time, frame, args };
        match self.phase {
            b'b' | b'S' => trace.async_slices.begin(edge),
            _ => trace.async_slices.end(edge),
        }
    }

    fn add_flow_event(&self, trace: &mut Trace) {
        let step = match self.phase {
            b's' => FlowStep::Start,
            b't' => FlowStep::Pass,
            _ if self.binds_to_enclosing => FlowStep::Finish,
            _ => FlowStep::FinishAtNextSlice,
        };
        let key = self.key(trace, 'f', self.name);
        self.add_flow_step(trace, key, step);
    }

    pub fn add_flow_step(&self, trace: &mut Trace, key: Key, step: FlowStep) {
        let name = trace.builder.string(self.name);
        trace.flows.add(key, name, FlowEnd { thread: self.thread, time: self.time }, step);
    }

    /// Each argument is a series of its own.
    fn add_counters(&self, trace: &mut Trace) {
        let Ok(series) = serde_json::from_str::<BTreeMap<String, Value>>(self.args) else {
            return trace.skip_event();
        };
        let process = trace.builder.profile()[self.thread].process;
        for (key, value) in &series {
            let mut name = self.name.to_owned();
            if !self.id.is_empty() {
                name = format!("{name} [{}]", self.id);
            }
            if key != "value" && key != self.name {
                name = format!("{name} {key}");
            }
            let value = value.as_f64().or_else(|| value.as_str()?.parse().ok());
            let point = Point { time: self.time, value: value.unwrap_or(f64::NAN) };
            trace.count(process, &name, self.unit, point);
        }
    }

    fn add_v8_profile(&self, trace: &mut Trace) {
        let key = match self.phase {
            b'P' => trace.key(format_args!("v8 {}", self.id)),
            _ => trace.key(format_args!("v8 {} {}", self.thread.0, self.time)),
        };
        let (place, is_chunk) = ((self.thread, key, self.time), self.name == "ProfileChunk");
        if trace.v8.add_event(&mut trace.builder, place, is_chunk, self.args).is_none() {
            trace.skip_event();
        }
    }
}
