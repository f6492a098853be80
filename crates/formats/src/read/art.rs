//! Android's method traces, from `Debug.startMethodTracing`, `am profile` and Android Studio.
//!
//! ```text
//! regular    summary text, header, records
//! streaming  header, records; one with the tid 0 names a method or a thread, or holds the summary
//! header     "SLOW", version u16, header length u16, start in µs u64, record length u16
//! record     tid u16, method and action u32, then the µs since the start on each clock as a u32
//! ```

use std::io::Read;

use flamewatch_profile::{
    Builder, Frame, FrameId, Function, FunctionKind, Lane, Profile, StringId,
};
use hashbrown::HashMap;

use crate::build::cut_off::keep_if_cut_off;
use crate::build::names;
use crate::build::tasks::{Tasks, name_thread};
use crate::error::{ImportError, Result};
use crate::input::Binary;
use crate::input::time;

const STREAMING: u64 = 0xf0;
/// The low bits of a method's number. They are 0 on entry, 1 on return and 2 on a throw.
const ACTION: u32 = 3;

pub(crate) fn recognise(head: &[u8]) -> bool {
    head.starts_with(b"*version\n") || matches!(head, [b'S', b'L', b'O', b'W', 0xf1..=0xf3, 0, ..])
}

#[derive(Default)]
struct Trace {
    builder: Builder,
    /// Of the summary, such as `*threads`.
    section: String,
    pid: Option<i64>,
    start: u64,
    stated_records: u64,
    methods: HashMap<u32, FrameId>,
    /// By the low 16 bits of the tid, which are all that a record has.
    threads: HashMap<u16, (i64, String)>,
    /// The tid, the method and action, and the time.
    records: Vec<(u16, u32, u32)>,
}

pub(crate) fn read(input: &mut dyn Read) -> Result<Profile> {
    let mut trace = Trace { builder: Builder::new("art-trace", true), ..Trace::default() };
    let reading = trace.read_all(&mut Binary::new(input));
    keep_if_cut_off(&mut trace.builder, reading, !trace.records.is_empty())?;
    trace.finish()
}

impl Trace {
    fn read_all(&mut self, input: &mut Binary) -> Result<()> {
        if input.peek()?.starts_with(b"*") {
            while self.section != "*end" {
                self.add_summary(&input.line()?);
            }
        }
        let (magic, version, length) = (input.bytes(4)?, input.number(2)?, input.number(2)?);
        self.start = input.number(8)?;
        let (tid_size, clocks) = match (&magic[..], version & !STREAMING) {
            (b"SLOW", 1) => (1, 1),
            (b"SLOW", 2) => (2, 1),
            (b"SLOW", 3) => (2, 2),
            _ => return Err(input.damaged("its records have no header of a known version")),
        };
        input.bytes(length.saturating_sub(16))?;
        while !input.peek()?.is_empty() {
            let tid = input.number(tid_size)? as u16;
            if tid == 0 && version & STREAMING != 0 {
                self.read_definition(input)?;
                continue;
            }
            let method = input.number(4)? as u32;
            // Of two clocks, the first is the thread's CPU time and the second the wall's.
            let time = (input.number(4 * clocks)? >> (32 * (clocks - 1))) as u32;
            self.records.push((tid, method, time));
        }
        // A streamed trace ends in its summary.
        if self.section.is_empty() || (self.records.len() as u64) < self.stated_records {
            return Err(ImportError::CutOff { place: "among its records".into() });
        }
        Ok(())
    }

    fn read_definition(&mut self, input: &mut Binary) -> Result<()> {
        let text = |input: &mut Binary, size| input.number(size).and_then(|n| input.bytes(n));
        match input.number(1)? {
            1 => self.add_method(String::from_utf8_lossy(&text(input, 2)?).trim_end()),
            2 => {
                let tid = input.number(2)? as u16;
                let name = String::from_utf8_lossy(&text(input, 2)?).into();
                self.threads.insert(tid, (tid.into(), name));
            }
            3 => text(input, 4)?.split(|&byte| byte == b'\n').for_each(|it| self.add_summary(it)),
            _ => return Err(input.damaged("a record is of no known kind")),
        }
        Ok(())
    }

    fn add_summary(&mut self, line: &[u8]) {
        let line = String::from_utf8_lossy(line);
        match (&*self.section, line.split_once(['\t', '='])) {
            _ if line.starts_with('*') => self.section = line.into(),
            ("*methods", _) => self.add_method(&line),
            ("*threads", Some((tid, name))) => {
                self.threads.extend(tid.parse().ok().map(|tid| (tid as u16, (tid, name.into()))));
            }
            (_, Some(("pid", pid))) => self.pid = pid.parse().ok(),
            (_, Some(("num-method-calls", n))) => self.stated_records = n.parse().unwrap_or(0),
            (_, Some(("clock", clock))) => {
                self.builder.meta().facts.push(("Clock".into(), clock.into()));
            }
            (_, Some(("data-file-overflow", "true"))) => {
                self.builder.warn("lost_events", 1, || {
                    "The trace's buffer filled up, so it ends early. Record with a larger one."
                        .into()
                })
            }
            _ => {}
        }
    }

    /// From the number, class, name, signature and file, between tabs.
    fn add_method(&mut self, line: &str) {
        let mut cells = line.split('\t');
        let [number, class, name, _, file] = [(); 5].map(|()| cells.next().unwrap_or_default());
        let Ok(number) = u32::from_str_radix(number.trim_start_matches("0x"), 16) else { return };
        let function = Function {
            name: self.builder.string(&format!("{}.{name}", class.replace('/', "."))),
            file: self.builder.string(file),
            kind: FunctionKind::Java,
            ..Function::default()
        };
        let function = self.builder.function(function);
        self.methods.insert(number, self.builder.frame(Frame::of(function)));
    }

    fn finish(self) -> Result<Profile> {
        if self.records.is_empty() {
            return Err(ImportError::NoData { what: "this method trace has no calls" });
        }
        let (mut builder, mut tasks) = (self.builder, Tasks::default());
        let start = time::checked(u128::from(self.start) * 1000).unwrap_or(0);
        builder.meta().wall_clock_offset = time::is_date(start).then_some(0);
        for (short_tid, method, microseconds) in self.records {
            let known = self.threads.get(&short_tid);
            let (tid, name) = known.map_or((short_tid.into(), ""), |(tid, name)| (*tid, name));
            let thread = tasks.thread(&mut builder, self.pid, tid);
            name_thread(&mut builder, thread, name);
            let time = time::add(start, i64::from(microseconds) * 1000).unwrap_or(start);
            if method & ACTION == 0 {
                let frame = self.methods.get(&method).copied();
                let frame = frame.unwrap_or_else(|| names::missing_frame(&mut builder));
                builder.begin_slice(thread, Lane::User, time, frame, StringId::EMPTY);
            } else {
                builder.end_slice(thread, Lane::User, time, StringId::EMPTY);
            }
        }
        tasks.finish(&mut builder);
        Ok(builder.finish())
    }
}
