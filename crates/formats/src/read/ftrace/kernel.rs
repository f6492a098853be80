//! Kernel events, as ftrace's text and Perfetto's bundles both carry them.

use flamewatch_profile::{Lane, Point, StringId, ThreadId, Time};

use crate::build::arguments::Arguments;
use crate::build::tasks;
use crate::build::trace::{AsyncEdge, Trace};

impl Trace {
    /// The kernel prints `<...>` for a name that it has forgotten.
    pub fn task(&mut self, tid: i64, name: &str) -> ThreadId {
        let thread = self.tasks.by_tid(&mut self.builder, tid);
        let name = if tid == 0 { "<idle>" } else { name };
        if !matches!(name, "" | "<...>") {
            tasks::name_thread(&mut self.builder, thread, name);
        }
        thread
    }

    /// `None` for the idle task, whose time on a CPU is nobody's work.
    pub fn scheduled_task(&mut self, tid: i64, name: &str) -> Option<ThreadId> {
        (tid != 0).then(|| self.task(tid, name))
    }

    pub fn enter_kernel(&mut self, thread: ThreadId, time: Time, name: &str, arguments: &str) {
        let (frame, args) = (self.kernel_label(name), self.one_argument("arguments", arguments));
        self.builder.begin_slice(thread, Lane::Kernel, time, frame, args);
    }

    pub fn leave_kernel(&mut self, thread: ThreadId, time: Time, result: &str) {
        let args = self.one_argument("result", result);
        self.builder.end_slice(thread, Lane::Kernel, time, args);
    }

    pub fn cpu_frequency(&mut self, time: Time, cpu: u32, kilohertz: u32) {
        let process = self.tasks.process(&mut self.builder, None);
        let point = Point { time, value: f64::from(kilohertz) / 1000.0 };
        self.count(process, &format!("CPU {cpu} frequency"), "MHz", point);
    }

    pub fn one_argument(&mut self, key: &str, value: &str) -> StringId {
        let mut arguments = Arguments::default();
        if !value.is_empty() {
            arguments.add(key, &value);
        }
        arguments.intern(&mut self.builder)
    }

    /// What a program wrote to `trace_marker`: one of atrace's records, or free text.
    pub fn marker_write(&mut self, thread: ThreadId, time: Time, text: &str) {
        let text = text.trim_ascii();
        if self.atrace_record(thread, time, text).is_none() {
            let frame = self.label(text, "");
            self.mark(thread, time, frame, StringId::EMPTY);
        }
    }

    /// `kind|pid|…`. Slices pair by the writing thread, whatever the pid says.
    fn atrace_record(&mut self, thread: ThreadId, time: Time, text: &str) -> Option<()> {
        let none = StringId::EMPTY;
        if text.starts_with("trace_event_clock_sync:") {
            return Some(());
        }
        if text == "E" || text.starts_with("E|") {
            self.builder.end_slice(thread, Lane::User, time, none);
            return Some(());
        }
        let (kind, rest) = text.split_once('|')?;
        let (pid, rest) = rest.split_once('|')?;
        let pid: i64 = pid.parse().ok()?;
        let edge = |trace: &mut Self, track: &str, name: &str, cookie: &str| AsyncEdge {
            key: trace.key(format_args!("atrace {pid} {cookie} {track}")),
            frame: trace.label(name, ""),
            thread,
            time,
            args: none,
        };
        match kind {
            "B" => {
                self.tasks.adopt(&mut self.builder, thread, pid);
                let frame = self.label(rest, "");
                self.builder.begin_slice(thread, Lane::User, time, frame, none);
            }
            "C" => {
                // Old versions of Chrome add a category after the value.
                let mut fields = rest.rsplitn(3, '|');
                let last = fields.next()?;
                let (name, value) = match last.parse() {
                    Ok(value) => (&rest[..rest.rfind('|')?], value),
                    Err(_) => {
                        fields.next()?.parse().ok().zip(fields.next()).map(|(v, n)| (n, v))?
                    }
                };
                let process = self.tasks.process(&mut self.builder, Some(pid));
                self.count(process, name, "", Point { time, value });
            }
            "S" | "G" | "F" | "H" => {
                let (name, cookie) = rest.rsplit_once('|')?;
                let (track, name) = match kind {
                    "G" => name.split_once('|')?,
                    "H" => (name.split('|').next()?, ""),
                    _ => (name, name),
                };
                let edge = edge(self, track, name, cookie);
                match kind {
                    "S" | "G" => self.async_slices.begin(edge),
                    _ => self.async_slices.end(edge),
                }
            }
            "I" | "N" => {
                let name = if kind == "N" { rest.split_once('|')?.1 } else { rest };
                let frame = self.label(name, "");
                self.mark(thread, time, frame, none);
            }
            _ => return None,
        }
        Some(())
    }
}
