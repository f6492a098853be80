//! The protobuf of `simpleperf report-sample --protobuf`, which Android Studio saves as `.trace`.
//!
//! After the magic and a version, each record is a 32-bit length and a message. A length of 0 ends
//! the file. The tables of files and threads follow the samples, so frames are named last.

use std::io::Read;

use flamewatch_profile::{
    Builder, Frame, FrameId, FunctionKind, Library, LibraryId, Metric, Profile, StackId, TagsId,
};
use hashbrown::HashMap;
use prost::Message;

use crate::build::cut_off::keep_if_cut_off;
use crate::build::names;
use crate::build::tasks::{Tasks, name_thread};
use crate::build::totals::COUNT;
use crate::error::{ImportError, Result};
use crate::input::Binary;
use crate::input::time;
use crate::limits;

const MAGIC: &[u8] = b"SIMPLEPERF";

pub(crate) fn recognise(head: &[u8]) -> bool {
    head.starts_with(MAGIC)
}

#[derive(Message)]
struct Record {
    #[prost(message, optional, tag = "1")]
    sample: Option<Sample>,
    #[prost(message, optional, tag = "2")]
    lost: Option<Lost>,
    #[prost(message, optional, tag = "3")]
    file: Option<File>,
    #[prost(message, optional, tag = "4")]
    thread: Option<Thread>,
    #[prost(message, optional, tag = "5")]
    meta: Option<Meta>,
    #[prost(message, optional, tag = "6")]
    switch: Option<Switch>,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, tag = "1")]
    time: u64,
    #[prost(uint32, tag = "2")]
    tid: u32,
    /// Leaf first.
    #[prost(message, repeated, tag = "3")]
    calls: Vec<Call>,
    #[prost(int64, tag = "4")]
    event_count: i64,
    #[prost(uint32, tag = "5")]
    event_type: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Message)]
struct Call {
    #[prost(uint64, tag = "1")]
    address: u64,
    #[prost(uint32, tag = "2")]
    file: u32,
    /// -1 if there is none.
    #[prost(int32, tag = "3")]
    symbol: i32,
    /// 1 is an interpreted method, and 2 one that the JIT compiled.
    #[prost(int32, tag = "4")]
    execution: i32,
}

#[derive(Message)]
struct Lost {
    #[prost(uint64, tag = "2")]
    count: u64,
}

#[derive(Message)]
struct File {
    #[prost(uint32, tag = "1")]
    id: u32,
    #[prost(bytes, tag = "2")]
    path: Vec<u8>,
    #[prost(bytes, repeated, tag = "3")]
    symbols: Vec<Vec<u8>>,
}

#[derive(Message)]
struct Thread {
    #[prost(uint32, tag = "1")]
    tid: u32,
    #[prost(uint32, tag = "2")]
    pid: u32,
    #[prost(bytes, tag = "3")]
    name: Vec<u8>,
}

#[derive(Message)]
struct Meta {
    #[prost(string, repeated, tag = "1")]
    event_types: Vec<String>,
    #[prost(string, tag = "2")]
    package: String,
}

#[derive(Message)]
struct Switch {
    #[prost(bool, tag = "1")]
    on: bool,
    #[prost(uint64, tag = "2")]
    time: u64,
    #[prost(uint32, tag = "3")]
    tid: u32,
}

#[derive(Default)]
struct Report {
    builder: Builder,
    tasks: Tasks,
    event_types: Vec<String>,
    files: HashMap<u32, (LibraryId, Vec<Vec<u8>>)>,
    /// Stacks that have no names yet, as a parent and a call. Row `n` is stack `n + 1`.
    stacks: Vec<(usize, Call)>,
    stack_numbers: HashMap<(usize, Call), usize>,
    /// Each with its stack in place of its calls.
    samples: Vec<(Sample, usize)>,
    /// The tid and time of each return to a CPU.
    resumptions: Vec<(u32, u64)>,
}

pub(crate) fn read(input: &mut dyn Read) -> Result<Profile> {
    let mut report = Report { builder: Builder::new("simpleperf", true), ..Report::default() };
    let reading = report.read_records(&mut Binary::new(input));
    keep_if_cut_off(&mut report.builder, reading, !report.samples.is_empty())?;
    report.finish()
}

impl Report {
    fn read_records(&mut self, input: &mut Binary) -> Result<()> {
        input.bytes(MAGIC.len() as u64 + 2)?;
        while let length @ 1.. = input.number(4)? {
            let record = Record::decode(&input.bytes(length)?[..]);
            self.add(record.map_err(|error| input.damaged(error))?);
        }
        Ok(())
    }

    fn add(&mut self, record: Record) {
        let builder = &mut self.builder;
        if let Some(mut sample) = record.sample {
            let calls = std::mem::take(&mut sample.calls);
            let stack = calls.into_iter().rev().fold(0, |parent, call| {
                *self.stack_numbers.entry((parent, call)).or_insert_with(|| {
                    self.stacks.push((parent, call));
                    self.stacks.len()
                })
            });
            self.samples.push((sample, stack));
        } else if let Some(file) = record.file {
            let library = builder.library(Library::at(&String::from_utf8_lossy(&file.path)));
            self.files.insert(file.id, (library, file.symbols));
        } else if let Some(Thread { tid, pid, name }) = record.thread {
            let thread = self.tasks.thread(builder, Some(pid.into()), tid.into());
            name_thread(builder, thread, &String::from_utf8_lossy(&name));
        } else if let Some(meta) = record.meta {
            (self.event_types, builder.meta().product) = (meta.event_types, meta.package);
        } else if let Some(Switch { on: true, time, tid }) = record.switch {
            self.resumptions.push((tid, time));
        } else if let Some(lost) = record.lost {
            builder.warn("lost_events", lost.count, || {
                "simpleperf lost samples. Record at a lower frequency.".into()
            });
        }
    }

    fn frame(&mut self, call: Call) -> FrameId {
        let builder = &mut self.builder;
        let Some((library, symbols)) = self.files.get(&call.file) else {
            return names::missing_frame(builder);
        };
        let symbol = usize::try_from(call.symbol).ok().and_then(|row| symbols.get(row));
        let name = symbol.map(|name| String::from_utf8_lossy(name));
        let name = name.unwrap_or_else(|| format!("{:#x}", call.address).into());
        let mut function = names::native_function(builder, &name, Some(*library));
        let file = &builder.profile()[*library].name;
        if matches!(call.execution, 1 | 2) || file.ends_with(".oat") || file.ends_with(".odex") {
            function.kind = FunctionKind::Java;
        }
        let function = builder.function(function);
        builder.frame(Frame::of(function))
    }

    fn finish(mut self) -> Result<Profile> {
        if self.samples.is_empty() {
            return Err(ImportError::NoData { what: "this simpleperf report has no samples" });
        }
        limits::METRICS.check(self.event_types.len())?;
        let (mut stacks, mut frames) = (vec![StackId::ROOT], HashMap::new());
        for (parent, call) in std::mem::take(&mut self.stacks) {
            let key = Call { address: if call.symbol < 0 { call.address } else { 0 }, ..call };
            let frame = *frames.entry(key).or_insert_with(|| self.frame(call));
            stacks.push(self.builder.stack(stacks[parent], frame));
        }
        let Self { mut builder, mut tasks, mut resumptions, .. } = self;
        let count = builder.sample_count_metric();
        let events = self.event_types.iter().map(|name| {
            let is_clock = name.starts_with("cpu-clock") || name.starts_with("task-clock");
            let unit = if is_clock { Metric::NANOSECONDS } else { COUNT };
            (builder.metric(name, unit), name == "sched:sched_switch")
        });
        let events: Vec<_> = events.collect();
        resumptions.sort_unstable();
        for (Sample { time, tid, event_count, event_type, .. }, stack) in self.samples {
            let mut weights = vec![(count, 1)];
            let event = events.get(event_type as usize);
            weights.extend(event.map(|&(metric, _)| (metric, event_count.max(0))));
            // With `--trace-offcpu`, this sample is where the thread left the CPU.
            let next = resumptions.get(resumptions.partition_point(|&at| at < (tid, time)));
            if let (Some((_, true)), Some(&(_, back))) = (event, next.filter(|at| at.0 == tid)) {
                let away = time::checked(back - time).unwrap_or(0);
                weights.push((builder.metric("off-cpu", Metric::NANOSECONDS), away));
            }
            let Some(time) = time::checked(time) else {
                builder.warn("skipped_rows", 1, || "Samples at no real time were left out.".into());
                continue;
            };
            let thread = tasks.by_tid(&mut builder, tid.into());
            builder.thread(thread).samples.push(time, stacks[stack], &weights, TagsId::NONE);
        }
        tasks.finish(&mut builder);
        Ok(builder.finish())
    }
}
