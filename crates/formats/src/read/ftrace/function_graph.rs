//! The `function_graph` tracer: `time | cpu) task-tid | duration | call`. Most columns are optional.
//!
//! Its times are coarser than its durations, or absent. So each thread keeps a clock that the
//! durations advance, and no call starts before the one before it has ended.

use flamewatch_profile::{Lane, StringId, ThreadId, Time};
use hashbrown::HashMap;

use super::line::split_task;
use crate::build::trace::Trace;
use crate::input::decimal;
use crate::input::time;

#[derive(Default)]
pub(super) struct FunctionGraph {
    /// By CPU, for traces with no task column.
    running: HashMap<u16, Option<ThreadId>>,
    calls: HashMap<ThreadId, Calls>,
}

#[derive(Default)]
struct Calls {
    clock: Time,
    open_starts: Vec<Time>,
}

pub(super) struct Line<'a> {
    time: Option<Time>,
    cpu: u16,
    task: Option<(&'a str, i64)>,
    duration: Option<Time>,
    call: &'a str,
}

impl<'a> Line<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let (start, rest) = line.split_once(')')?;
        let (time, cpu) = start.rsplit_once('|').unwrap_or(("", start));
        let time = time.split('|').next().and_then(|time| time::from_seconds(time.trim_ascii()));
        let cpu = cpu.trim_ascii().parse().ok()?;
        let mut parsed = Self { time, cpu, task: None, duration: None, call: "" };
        if let Some((_, next)) = rest.split_once(" => ").filter(|_| !rest.contains('|')) {
            return Some(Self { task: Some(split_task(next)?), ..parsed });
        }
        let columns = rest.split("/*").next()?;
        let bar = columns.rfind('|')?;
        parsed.call = rest[bar + 1..].trim_ascii();
        for column in columns[..bar].split('|').map(str::trim_ascii) {
            match column.strip_suffix(" us").and_then(|rest| rest.rsplit(' ').next()) {
                Some(number) => parsed.duration = time::checked(decimal::scaled(number, 3)?),
                None => parsed.task = parsed.task.or(split_task(column)),
            }
        }
        Some(parsed)
    }

    pub fn is_call(&self) -> bool {
        self.call.ends_with("() {") || self.call.ends_with("();")
    }
}

impl FunctionGraph {
    pub fn add(&mut self, trace: &mut Trace, line: &Line) -> Option<()> {
        // Every CPU has an idle task of its own, and all have tid 0. Those count as the CPU.
        if let Some((name, tid)) = line.task {
            self.running.insert(line.cpu, trace.scheduled_task(tid, name));
        }
        let thread = self.running.get(&line.cpu).copied().flatten().unwrap_or_else(|| {
            let process = trace.tasks.process(&mut trace.builder, None);
            trace.tasks.track(&mut trace.builder, process, &format!("CPU {}", line.cpu))
        });
        if line.call.is_empty() {
            return Some(());
        }
        trace.builder.warn("no_times", u64::from(line.time.is_none()), || {
            "Calls have durations but no times, so they are drawn end to end. Set the trace \
             option funcgraph-abstime."
                .into()
        });
        let calls = self.calls.entry(thread).or_default();
        let now = line.time.map_or(calls.clock, |time| time.max(calls.clock));
        let end_from = |start: Time| time::add(start, line.duration?.max(0));
        if let Some(text) = line.call.strip_prefix("/*") {
            trace.marker_write(thread, now, text.trim_end_matches("*/"));
        } else if line.call.starts_with('}') {
            let end = calls.open_starts.pop().and_then(end_from);
            calls.clock = end.map_or(now, |end| end.max(calls.clock));
            trace.builder.end_slice(thread, Lane::Kernel, calls.clock, StringId::EMPTY);
        } else {
            let (name, rest) = line.call.split_once('(')?;
            trace.enter_kernel(thread, now, name, "");
            calls.clock = now;
            if rest.contains(") {") {
                calls.open_starts.push(now);
            } else {
                calls.clock = end_from(now).unwrap_or(now);
                trace.builder.end_slice(thread, Lane::Kernel, calls.clock, StringId::EMPTY);
            }
        }
        Some(())
    }
}
