//! A table that `xctrace export` writes, with a `<row>` for each sample. An element is written out
//! once, with an `id`, and is afterwards an empty element with that `ref`.
//!
//! ```text
//! <row><sample-time id="1">1000</sample-time><thread ref="2"/><weight ref="9"/>
//!   <backtrace id="10"><frame id="11" name="fill"><binary ref="12"/></frame><frame ref="13"/>
//! </backtrace></row>
//! ```

use std::borrow::Cow;
use std::io::{self, BufRead, Read};

use flamewatch_profile::{
    Builder, Frame, FrameId, Library, LibraryId, Metric, ProcessId, Profile, StackId, StringId,
    TagsId, ThreadId,
};
use hashbrown::HashMap;
use quick_xml::XmlVersion;
use quick_xml::events::{BytesStart, Event};

use crate::build::names::{self, UNKNOWN};
use crate::build::tasks::{Tasks, name_thread};
use crate::build::totals;
use crate::error::{ImportError, Result};
use crate::input::{Text, time};

const ROOT: &str = "trace-query-result";

pub(crate) fn recognise(head: &str) -> bool {
    head.trim_start().starts_with('<') && head.contains("<trace-query-result")
}

pub(crate) fn read(text: &mut Text) -> Result<Profile> {
    let mut table = Table { builder: Builder::new("xctrace", false), ..Table::default() };
    let reading = read_elements(text, &mut table);
    if reading.is_ok() && table.has_rows && table.builder.profile().frames.is_empty() {
        return Err(ImportError::Unsupported {
            label: "an xctrace table with no named stacks",
            cure: "With Xcode 14.3 or later, export the table `time-profile` or `cpu-profile`",
        });
    }
    let profile = table.builder.profile();
    let default = ["cpu", "cycles"].into_iter().find_map(|name| profile.metric_named(name));
    table.builder.meta().default_metric = default.unwrap_or_default();
    totals::finish(table.builder, reading, "the table has no rows")
}

fn read_elements(text: &mut Text, table: &mut Table) -> Result<()> {
    let mut reader = quick_xml::Reader::from_reader(Source { text, failure: None });
    reader.config_mut().expand_empty_elements = true;
    let (mut buffer, mut open, mut is_whole) = (Vec::new(), Vec::<Element>::new(), false);
    let fault = loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer) {
            Ok(Event::Start(start)) => open.push(Element::of(start.into_owned())),
            Ok(Event::Text(text)) => {
                if let Some(element) = open.last_mut() {
                    element.text.extend_from_slice(&text);
                }
            }
            Ok(Event::GeneralRef(name)) => {
                if let Some(element) = open.last_mut() {
                    element.text.extend([&b"&"[..], &name, b";"].concat());
                }
            }
            Ok(Event::End(_)) => {
                let Some(element) = open.pop() else { continue };
                is_whole = element.start.name().as_ref() == ROOT.as_bytes();
                let value = table.value(&element);
                if let Some(parent) = open.last_mut() {
                    parent.children.extend(value);
                }
            }
            Ok(Event::Eof) if is_whole => return Ok(()),
            Ok(Event::Eof) => break None,
            Ok(_) => {}
            Err(error) => break Some(error),
        }
    };
    let place = format!("in its XML, at byte {}", reader.buffer_position());
    let Source { text, failure } = reader.into_inner();
    match (failure, fault) {
        (Some(failure), _) => Err(failure),
        (None, Some(fault)) if !text.rest_bytes().is_empty() => {
            Err(ImportError::Damaged { place, cause: fault.to_string() })
        }
        _ => Err(ImportError::CutOff { place }),
    }
}

/// The parser would hide an error behind a shared pointer, so it sees the end of the file instead.
struct Source<'t, 'a> {
    text: &'t mut Text<'a>,
    failure: Option<ImportError>,
}

impl BufRead for Source<'_, '_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.text.rest_bytes().is_empty() && self.failure.is_none() {
            self.failure = self.text.extend().err();
        }
        Ok(self.text.rest_bytes())
    }

    fn consume(&mut self, bytes: usize) {
        self.text.consume(bytes);
    }
}

impl Read for Source<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

struct Element {
    start: BytesStart<'static>,
    /// With its escapes.
    text: Vec<u8>,
    children: Vec<Value>,
}

impl Element {
    fn of(start: BytesStart<'static>) -> Self {
        Self { start, text: Vec::new(), children: Vec::new() }
    }

    fn attribute(&self, name: &str) -> Option<Cow<'_, str>> {
        let attribute = self.start.try_get_attribute(name).ok()??;
        attribute.normalized_value(XmlVersion::Explicit1_0).ok()
    }

    fn text(&self) -> Option<Cow<'_, str>> {
        quick_xml::escape::unescape(str::from_utf8(&self.text).ok()?.trim()).ok()
    }

    fn number(&self) -> Option<i64> {
        self.text()?.parse().ok().filter(|&number| number >= 0)
    }
}

/// What an element stands for.
#[derive(Clone, Copy)]
enum Value {
    Time(i64),
    Pid(i64),
    Tid(i64),
    Process(ProcessId),
    Thread(ThreadId),
    IsRunning(bool),
    Nanoseconds(i64),
    Cycles(i64),
    Binary(LibraryId),
    Path(StringId),
    Source((StringId, u32)),
    Frame(FrameId),
    Stack(StackId),
}

/// The content of an element's first child of one kind.
macro_rules! child {
    ($element:expr, $kind:ident) => {
        $element.children.iter().find_map(|child| match *child {
            Value::$kind(content) => Some(content),
            _ => None,
        })
    };
}

#[derive(Default)]
struct Table {
    builder: Builder,
    tasks: Tasks,
    /// By id.
    values: HashMap<u64, Option<Value>>,
    has_rows: bool,
}

impl Table {
    /// `None` for an element that says nothing about a sample.
    fn value(&mut self, element: &Element) -> Option<Value> {
        let id = |name| element.attribute(name)?.parse::<u64>().ok();
        if let Some(id) = id("ref") {
            return match self.values.get(&id) {
                Some(&value) => value,
                None if element.start.name().as_ref() == b"frame" => {
                    Some(Value::Frame(names::missing_frame(&mut self.builder)))
                }
                None => {
                    self.builder.warn("broken_references", 1, || {
                        "Rows refer to elements that the file lacks.".into()
                    });
                    None
                }
            };
        }
        let value = self.define(element);
        self.values.extend(id("id").map(|id| (id, value)));
        value
    }

    fn define(&mut self, element: &Element) -> Option<Value> {
        let builder = &mut self.builder;
        Some(match element.start.name().as_ref() {
            b"sample-time" => Value::Time(time::checked(element.number()?)?),
            b"pid" => Value::Pid(element.number()?),
            b"tid" => Value::Tid(element.number()?),
            b"process" => Value::Process(self.process(element)),
            b"thread" => Value::Thread(self.thread(element)?),
            b"thread-state" => Value::IsRunning(element.text()? == "Running"),
            b"weight" => Value::Nanoseconds(element.number()?),
            b"cycle-weight" => Value::Cycles(element.number()?),
            b"binary" => {
                let path = element.attribute("path").or_else(|| element.attribute("name"))?;
                Value::Binary(builder.library(Library::at(&path)))
            }
            b"path" => Value::Path(builder.string(&element.text()?)),
            b"source" => {
                let line = element.attribute("line").and_then(|line| line.parse().ok());
                Value::Source((child!(element, Path)?, line.unwrap_or(0)))
            }
            b"frame" => Value::Frame(frame(builder, element)),
            // Xcode 26 has the second, around the first or in its place.
            b"backtrace" | b"tagged-backtrace" => {
                let frames = element.children.iter().rev().filter_map(|child| match *child {
                    Value::Frame(frame) => Some(frame),
                    _ => None,
                });
                Value::Stack(child!(element, Stack).unwrap_or_else(|| builder.stack_of(frames)))
            }
            b"row" => {
                self.add_row(element);
                return None;
            }
            _ => return None,
        })
    }

    /// Its label is `shop (2)`.
    fn process(&mut self, element: &Element) -> ProcessId {
        let process = self.tasks.process(&mut self.builder, child!(element, Pid));
        let label = element.attribute("fmt").unwrap_or_default();
        self.builder.process(process).name =
            label.rsplit_once(" (").map_or(&*label, |it| it.0).into();
        process
    }

    /// Its label is `main 0x1 (shop, pid: 2)`, and some versions put the tid in brackets.
    fn thread(&mut self, element: &Element) -> Option<ThreadId> {
        let pid = child!(element, Process).and_then(|process| self.builder.profile()[process].pid);
        let (tid, label) = (child!(element, Tid)?, element.attribute("fmt").unwrap_or_default());
        let thread = self.tasks.thread(&mut self.builder, pid, tid);
        let name = label.rsplit_once(&format!("{tid:#x}")).map_or(&*label, |it| it.0);
        name_thread(&mut self.builder, thread, name.trim_end_matches([' ', '(']));
        Some(thread)
    }

    fn add_row(&mut self, row: &Element) {
        let builder = &mut self.builder;
        let thread = child!(row, Thread).unwrap_or_else(|| {
            let process = child!(row, Process).unwrap_or_else(|| self.tasks.process(builder, None));
            self.tasks.track(builder, process, "Unknown thread")
        });
        // With "Record Waiting Threads", a row can be of a thread that is off the CPU.
        let is_running = child!(row, IsRunning).unwrap_or(true);
        let mut weights = vec![(builder.sample_count_metric(), is_running.into())];
        if let Some(weight) = child!(row, Nanoseconds) {
            let name = if is_running { "cpu" } else { "blocked" };
            weights.push((builder.metric(name, Metric::NANOSECONDS), weight));
        }
        if let Some(weight) = child!(row, Cycles) {
            weights.push((builder.metric("cycles", "cycles"), weight));
        }
        let (time, stack) = (child!(row, Time), child!(row, Stack).unwrap_or(StackId::ROOT));
        builder.meta().timed |= time.is_some();
        builder.thread(thread).samples.push(time.unwrap_or(0), stack, &weights, TagsId::NONE);
        self.has_rows = true;
    }
}

fn frame(builder: &mut Builder, element: &Element) -> FrameId {
    let name = element.attribute("name").or_else(|| element.attribute("addr"));
    let name = name.as_deref().unwrap_or(UNKNOWN);
    let mut function = names::native_function(builder, name, child!(element, Binary));
    let (file, line) = child!(element, Source).unwrap_or_default();
    function.file = file;
    let function = builder.function(function);
    builder.frame(Frame { line, ..Frame::of(function) })
}
