//! The text of Linux's ftrace, as tracefs, atrace and `trace-cmd report` print it, and systrace's
//! HTML pages that hold it.

mod function_graph;
pub(crate) mod html;
mod kernel;
mod line;

use flamewatch_profile::{Profile, State, ThreadId};

use self::function_graph::FunctionGraph;
use self::line::Line;
use crate::build::trace::{Switch, Trace};
use crate::error::Result;
use crate::input::{Text, time};

pub(crate) fn recognise(head: &str) -> bool {
    let is_event = |line| {
        Line::parse(line).is_some()
            || function_graph::Line::parse(line).is_some_and(|l| l.is_call())
    };
    let mut lines = head.lines().take(100);
    // Without tids, perf's `worker-1 [000] 1.5: cycles:` looks the same, but its frames follow.
    lines.clone().any(is_event) && !head.contains("\n\t")
        || lines.any(|l| l.starts_with("# tracer: "))
}

pub(crate) fn read(text: &mut Text) -> Result<Profile> {
    let mut trace = Trace::new("ftrace");
    // The kernel ends every line.
    let result = read_lines(&mut trace, text).and_then(|()| text.line_ending());
    trace.finish(result)
}

pub(crate) fn read_lines(trace: &mut Trace, text: &mut Text) -> Result<()> {
    let mut reader = Reader::default();
    while let Some(line) = text.line()? {
        if reader.add_line(trace, line).is_none() && text.line_ending().is_ok() {
            skip_line(trace, text.line_number());
        }
    }
    Ok(())
}

fn skip_line(trace: &mut Trace, number: u64) {
    trace.builder.warn("skipped_lines", 1, || {
        format!("Lines that are not ftrace events were left out. The first is line {number}.")
    });
}

#[derive(Default)]
struct Reader {
    graph: FunctionGraph,
}

impl Reader {
    /// `None` if the line makes no sense.
    fn add_line(&mut self, trace: &mut Trace, text: &str) -> Option<()> {
        const NOISE: [&str; 5] = ["#", "TRACE:", "capturing trace", "cpus=", " ------"];
        if let Some(line) = Line::parse(text) {
            return add_event(trace, &line);
        }
        if let Some(lost) = lost_events(text) {
            trace.lose_events(lost);
        } else if let Some(line) = function_graph::Line::parse(text) {
            return self.graph.add(trace, &line);
        } else if !text.is_empty() && !NOISE.iter().any(|start| text.starts_with(start)) {
            return None;
        }
        Some(())
    }
}

fn lost_events(line: &str) -> Option<u64> {
    if let Some(counts) = line.strip_prefix("# entries-in-buffer/entries-written: ") {
        let (kept, written) = counts.split(' ').next()?.split_once('/')?;
        return written.parse::<u64>().ok()?.checked_sub(kept.parse().ok()?);
    }
    line.strip_prefix("CPU:")?.split_once("[LOST ")?.1.split(' ').next()?.parse().ok()
}

fn add_event(trace: &mut Trace, line: &Line) -> Option<()> {
    let &Line { time, event, details, .. } = line;
    if let Some(clock) = details.strip_prefix("trace_event_clock_sync:") {
        let milliseconds = clock.strip_prefix(" realtime_ts=").and_then(|it| it.parse().ok());
        if let Some(date) = milliseconds.and_then(time::from_milliseconds) {
            trace.builder.meta().wall_clock_offset = time::add(date, -time);
        }
        return Some(());
    }
    trace.scheduler.reach(time);
    let thread = trace.task(line.tid, line.task);
    if let Some(tgid) = line.tgid {
        trace.tasks.adopt(&mut trace.builder, thread, tgid);
    }
    match event {
        "tracing_mark_write" | "0" => trace.marker_write(thread, time, details),
        "print" => {
            trace.marker_write(thread, time, details.trim_start_matches("tracing_mark_write:"))
        }
        "sched_switch" => add_switch(trace, line)?,
        "sched_wakeup" | "sched_waking" | "sched_wakeup_new" => {
            let raw = line.field("comm=", " pid=").zip(line.number(" pid="));
            let (name, tid) = raw.or_else(|| Some(pretty_task(details)?.0))?;
            if let Some(woken) = trace.scheduled_task(tid, name) {
                trace.scheduler.wake(time, woken);
            }
        }
        "cpu_frequency" => {
            trace.cpu_frequency(time, line.number("cpu_id=")?, line.number("state=")?)
        }
        _ if event.starts_with("sys_") && !details.starts_with("<-") => {
            add_system_call(trace, thread, line)?;
        }
        _ => {
            let (frame, args) =
                (trace.label(event, "ftrace"), trace.one_argument("details", details));
            trace.mark(thread, time, frame, args);
        }
    }
    Some(())
}

fn add_switch(trace: &mut Trace, line: &Line) -> Option<()> {
    let (previous, state, next) = match line.field("prev_comm=", " prev_pid=") {
        Some(name) => (
            (name, line.number(" prev_pid=")?),
            line.field(" prev_state=", " ")?,
            (line.field(" next_comm=", " next_pid=")?, line.number(" next_pid=")?),
        ),
        None => {
            let (previous, next) = line.details.split_once(" ==> ")?;
            let (previous, state) = pretty_task(previous)?;
            (previous, state, pretty_task(next)?.0)
        }
    };
    let previous_state = match (state.parse(), state.bytes().next()?) {
        (Ok(bits), _) => Switch::state_from_bits(bits),
        (_, b'R') => Some(State::Runnable),
        (_, b'D') => Some(State::Uninterruptible),
        (_, b'X' | b'Z' | b'x') => None,
        _ => Some(State::Blocked),
    };
    let [previous, next] = [previous, next].map(|(name, tid)| trace.scheduled_task(tid, name));
    let switch = Switch { cpu: line.cpu, previous, previous_state, next, is_compact: false };
    trace.scheduler.switch(line.time, switch);
    Some(())
}

/// trace-cmd prints `name:tid [priority] rest`.
fn pretty_task(text: &str) -> Option<((&str, i64), &str)> {
    let (task, rest) = text.rsplit_once(" [")?;
    let (name, tid) = task.rsplit_once(':')?;
    Some(((name, tid.parse().ok()?), rest.split_once(']')?.1.trim_ascii()))
}

/// Raw events give a number, whose meaning depends on an architecture that the text does not name.
fn add_system_call(trace: &mut Trace, thread: ThreadId, line: &Line) -> Option<()> {
    let &Line { time, event, details, .. } = line;
    if event == "sys_enter" {
        let (number, arguments) = details.strip_prefix("NR ")?.split_once(' ')?;
        trace.enter_kernel(thread, time, &format!("syscall {number}"), arguments);
    } else if let Some(name) = event.strip_prefix("sys_enter_") {
        trace.enter_kernel(thread, time, &format!("sys_{name}"), details);
    } else if event.starts_with("sys_exit") && !details.starts_with('(')
        || details.starts_with("->")
    {
        trace.leave_kernel(thread, time, details.rsplit(' ').next()?);
    } else {
        trace.enter_kernel(thread, time, event, details);
    }
    Some(())
}
