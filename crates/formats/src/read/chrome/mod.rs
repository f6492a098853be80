//! Chrome's trace-event JSON, as Chrome, Node.js, clang, PyTorch and many others write it.

mod event;
mod plain;
mod record;
mod samples;

use flamewatch_profile::{Lane, Part, Profile, Span, State, StateSlice, ThreadId, Time};
use hashbrown::HashMap;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

pub(crate) use self::event::Event;
use self::plain::Scanned;
use self::record::{Record, bare};
use self::samples::{Owner, Samples};
use crate::build::tasks;
use crate::build::trace::Trace;
use crate::error::{ImportError, Result};
use crate::input::time;
use crate::input::{Json, LongArray, Scanner, Text, first_value};
use crate::read::ftrace;
use crate::table::Signature;

pub(crate) fn recognise(key: &str, start: &str) -> bool {
    matches!(key, "traceEvents" | "systemTraceEvents" | "stackFrames")
        || key == Signature::ARRAY
            && (start.contains("\"ph\"") || start.contains("\"args\"") || !start.contains(':'))
}

pub(crate) fn read(text: &mut Text) -> Result<Profile> {
    let mut trace = Trace::new("chrome-trace");
    let mut beginning = None;
    let result = read_trace(&mut trace, &mut Json(text), &mut beginning)
        .and_then(|()| Json(text).end(&mut trace.builder));
    let mut profile = trace.finish(result)?;
    // Each of clang's files counts from its own start, so only the wall clock lines them up.
    let end = profile.bounds().map_or(0, |bounds| bounds.end);
    if let Some(shift) = beginning.filter(|&it| !time::is_date(end) && time::add(end, it).is_some())
    {
        profile.meta.wall_clock_offset = Some(shift);
        profile = profile.extract(&Part { shift, ..Part::default() });
    }
    Ok(profile)
}

pub(crate) fn read_into(trace: &mut Trace, json: &mut Json) -> Result<()> {
    read_trace(trace, json, &mut None)
}

/// `beginning` gets the date from which the file's times count, if clang gave one.
fn read_trace(trace: &mut Trace, json: &mut Json, beginning: &mut Option<Time>) -> Result<()> {
    let mut reader =
        Reader { trace, samples: Samples::default(), named: HashMap::new(), last_thread: None };
    let result = match json.peek()? {
        Some(b'[') => match reader.read_events(json) {
            // The format lets a writer that may be killed leave its array open.
            Err(ImportError::CutOff { .. }) if json.peek()?.is_none() => Ok(()),
            result => result,
        },
        _ => json.object(|json, key| match key {
            "beginningOfTime" => json.value().map(|date: Box<RawValue>| {
                *beginning = time::from_json_microseconds(&date).filter(|&it| time::is_date(it));
            }),
            _ => reader.read_member(json, key),
        }),
    };
    reader.samples.add_to(reader.trace);
    result
}

struct Reader<'a> {
    trace: &'a mut Trace,
    samples: Samples,
    /// Stand-in numbers for pids and tids that are names, as PyTorch's are, or that need 64 bits.
    named: HashMap<String, i64>,
    /// With its pid and tid as written. Events come in runs from one thread.
    last_thread: Option<(String, String, ThreadId)>,
}

impl Reader<'_> {
    fn read_member(&mut self, json: &mut Json, key: &str) -> Result<()> {
        match key {
            "traceEvents" => self.read_events(json),
            "systemTraceEvents" if json.peek()? == Some(b'"') => {
                let lines: String = json.value()?;
                ftrace::read_lines(self.trace, &mut Text::new(&mut lines.as_bytes()))
            }
            "stackFrames" => json.object(|json, id| {
                self.read_record(json, |reader, frame| {
                    reader.samples.add_frame(reader.trace, id, frame);
                    Some(())
                })
            }),
            "samples" => json.array(|json| {
                self.read_record(json, |reader, sample| {
                    let owner = Owner::Tid(bare(sample.tid).parse().unwrap_or(0));
                    reader.samples.add(owner, time::from_microseconds_text(sample.ts)?, sample);
                    Some(())
                })
            }),
            // PyTorch's, which is the same for months on end.
            "baseTimeNanoseconds" => json.value().map(|date: Value| {
                self.trace.builder.meta().wall_clock_offset = date.as_i64().and_then(time::checked);
            }),
            "metadata" | "otherData" if json.peek()? == Some(b'{') => {
                json.object(|json, key| self.read_fact(json, key))
            }
            _ => json.skip(),
        }
    }

    fn read_events(&mut self, json: &mut Json) -> Result<()> {
        let mut array = LongArray::<Vec<Scanned>>::new(json.0);
        json.array(|json| {
            json.peek()?;
            let Some(run) = array.scanned(json.0) else {
                return self.read_record(json, Self::add_event);
            };
            run.elements.iter().for_each(|event| self.add_scanned(event, json.0.rest()));
            json.0.consume(run.length);
            Ok(())
        })
    }

    fn add_scanned(&mut self, scanned: &Scanned, piece: &str) {
        match scanned {
            Scanned::Plain(plain) => {
                plain.event(piece, self.thread(plain.ids(piece))).add_to(self.trace);
            }
            &Scanned::Other(start) => {
                let (mut record, text) = (Record::default(), &piece[start..]);
                let scanned = record.scan(&mut Scanner::new(text));
                if scanned.and_then(|()| self.add_event(&record)).is_none() {
                    self.trace.skip_event();
                }
            }
        }
    }

    /// A record that is valid JSON but makes no sense is counted and skipped.
    fn read_record(
        &mut self,
        json: &mut Json,
        mut add: impl FnMut(&mut Self, &Record) -> Option<()>,
    ) -> Result<()> {
        let added = json.parse(|text| {
            let (mut record, mut scanner) = (Record::default(), Scanner::new(text));
            Ok(match record.scan(&mut scanner) {
                Some(()) => Some((add(self, &record), scanner.offset())),
                None => first_value::<IgnoredAny>(text)?.map(|(_, length)| (None, length)),
            })
        })?;
        if added.is_none() {
            self.trace.skip_event();
        }
        Ok(())
    }

    fn read_fact(&mut self, json: &mut Json, key: &str) -> Result<()> {
        let label = match key {
            "product-version" | "product" => None,
            "command_line" => Some("Command"),
            "os-name" => Some("System"),
            "cpu-brand" => Some("CPU"),
            "version" => Some("Version"),
            "startTime" | "trace-capture-datetime" => Some("Recorded"),
            // flamewatch's own export adds this.
            "sampleIntervalNanoseconds" => {
                let interval = json.value::<Value>()?.as_i64().and_then(time::checked);
                self.trace.builder.meta().interval = interval.filter(|&interval| interval > 0);
                return Ok(());
            }
            _ => return json.skip(),
        };
        let meta = self.trace.builder.meta();
        match (label, json.value()?) {
            (None, Value::String(product)) => meta.product = product,
            (Some(label), Value::String(value)) => meta.facts.push((label.into(), value)),
            _ => {}
        }
        Ok(())
    }

    fn add_event(&mut self, record: &Record) -> Option<()> {
        match record.phase {
            // Some writers end the array with `{}`, to be free of the last comma.
            0 => return (record.name.is_none() && record.ts.is_empty()).then_some(()),
            b'M' => return self.add_metadata(record),
            _ => {}
        }
        let event = record.event(self.thread([record.pid, record.tid]))?;
        match record.lane.as_deref() {
            Some("hint") => {}
            Some(lane @ ("kernel" | "state" | "paused")) => self.add_to_own_lane(lane, &event),
            _ if event.phase == b'P' && !record.sf.is_empty() => {
                self.samples.add(Owner::Thread(event.thread), event.time, record);
            }
            _ => event.add_to(self.trace),
        }
        Some(())
    }

    /// See the export. An event that only ends one of these is there for other viewers.
    fn add_to_own_lane(&mut self, lane: &str, event: &Event) {
        let (start, end) = (event.time, event.duration.and_then(|d| time::add(event.time, d)));
        match (lane, end.filter(|&end| end >= start)) {
            ("kernel", _) => {
                let frame = self.trace.kernel_label(event.name);
                let span = Span { frame, ..event.span(self.trace, event.name) };
                self.trace.builder.add_slice(event.thread, Lane::Kernel, span);
            }
            ("state", Some(end)) => {
                let cpu = event.name.strip_prefix("Running on CPU ").and_then(|n| n.parse().ok());
                let state = match (cpu, event.name) {
                    (Some(cpu), _) => State::Running { cpu },
                    (_, "Runnable") => State::Runnable,
                    (_, "Uninterruptible") => State::Uninterruptible,
                    _ => State::Blocked,
                };
                let states = &mut self.trace.builder.thread(event.thread).states;
                match states.last() {
                    Some(last) if last.end > start => self.trace.skip_event(),
                    _ => states.push(StateSlice { start, end, state }),
                }
            }
            (_, Some(end)) => self.trace.builder.paused().push(start..end),
            (_, None) => {}
        }
    }

    fn add_metadata(&mut self, record: &Record) -> Option<()> {
        let args: Value = match record.args {
            "" => Value::Null,
            args => serde_json::from_str(args).ok()?,
        };
        let thread = self.thread([record.pid, record.tid]);
        let builder = &mut self.trace.builder;
        let process = builder.profile()[thread].process;
        match record.name.as_deref()? {
            "thread_name" => tasks::name_thread(builder, thread, args["name"].as_str()?),
            "process_name" => builder.process(process).name = args["name"].as_str()?.into(),
            "thread_sort_index" => {
                builder.thread(thread).sort_index = args["sort_index"].as_i64()?
            }
            "process_sort_index" => {
                builder.process(process).sort_index = args["sort_index"].as_i64()?;
            }
            "process_labels" => self.trace.tasks.label_process(process, args["labels"].as_str()?),
            _ => {}
        }
        Some(())
    }

    #[inline]
    fn thread(&mut self, [pid, tid]: [&str; 2]) -> ThreadId {
        match &self.last_thread {
            Some(last) if last.0 == pid && last.1 == tid => last.2,
            _ => {
                let thread = self.find_thread(bare(pid), bare(tid));
                let last = self.last_thread.get_or_insert_default();
                pid.clone_into(&mut last.0);
                tid.clone_into(&mut last.1);
                last.2 = thread;
                thread
            }
        }
    }

    fn find_thread(&mut self, pid_text: &str, tid_text: &str) -> ThreadId {
        let (pid, tid) = (number(pid_text), number(tid_text));
        let mut stand_in = |name: &str| {
            let next = i64::MIN + self.named.len() as i64;
            *self.named.entry_ref(name).or_insert(next)
        };
        let key =
            (pid.unwrap_or_else(|| stand_in(pid_text)), tid.unwrap_or_else(|| stand_in(tid_text)));
        let builder = &mut self.trace.builder;
        let id = self.trace.tasks.thread(builder, Some(key.0), key.1);
        if tid.is_none() && builder.profile()[id].tid.is_some() {
            let thread = builder.thread(id);
            (thread.tid, thread.name) = (None, tid_text.into());
        }
        let process = builder.profile()[id].process;
        if pid.is_none() && builder.profile()[process].pid.is_some() {
            let process = builder.process(process);
            (process.pid, process.name) = (None, pid_text.into());
        }
        id
    }
}

fn number(id: &str) -> Option<i64> {
    id.strip_suffix(".0").unwrap_or(id).parse().ok()
}
