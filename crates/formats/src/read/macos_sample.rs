//! The report of macOS's `sample`. Its call graph has a tree for each thread. A line is a call site
//! with the samples at or below it, and its depth is the column of that count.
//!
//! ```text
//!     100 Thread_1: worker
//!     + 100 main  (in shop) + 41  [0x2000]  main.c:12
//!     +   60 crunch  (in shop) + 10,20,...  [0x3000,0x3010,...]
//! ```

use flamewatch_profile::{
    Builder, Frame, FrameId, FunctionKind, Library, MetricId, ProcessId, Profile, StackId, TagsId,
    ThreadId,
};

use crate::build::names::{self, UNKNOWN};
use crate::build::totals::{self, COUNT};
use crate::error::{ImportError, Result};
use crate::input::Text;

const TITLE: &str = "Analysis of sampling ";

pub(crate) fn recognise(head: &str) -> bool {
    head.lines().take(10).any(|line| line.starts_with(TITLE))
}

pub(crate) fn read(text: &mut Text) -> Result<Profile> {
    let mut builder = Builder::new("macos-sample", false);
    let (count, process) = (builder.metric(COUNT, COUNT), builder.add_process(None, ""));
    let mut graph = Graph { builder, count, process, path: Vec::new() };
    while let Some(line) = text.ended_line()?.filter(|line| !line.starts_with("Call graph:")) {
        if let Some((name, pid)) = line.strip_prefix(TITLE).and_then(name_and_pid) {
            let process = graph.builder.process(process);
            (process.name, process.pid) = (name.into(), Some(pid));
        }
    }
    let mut is_whole = false;
    while let Some(line) = text.ended_line()? {
        if line.starts_with("Total number in stack") || line.starts_with("Binary Images:") {
            is_whole = true;
            break;
        }
        let is_understood = line.is_empty() || graph.add(line).is_some();
        graph.builder.warn("skipped_lines", (!is_understood).into(), || {
            let line = text.line_number();
            format!("Lines that make no sense were left out. The first is line {line}.")
        });
    }
    // The rest repeats the graph's sums. Reading it checks a compressor's checksum.
    while let Some(line) = text.line()? {
        is_whole |= line.starts_with("Total number in stack");
    }
    graph.close(0, is_whole);
    let cut_off = (!is_whole).then(|| ImportError::CutOff { place: "in its call graph".into() });
    totals::finish(graph.builder, cut_off.map_or(Ok(()), Err), "the call graph is empty")
}

/// From `shop (pid 100) every 1 millisecond`.
fn name_and_pid(title: &str) -> Option<(&str, i64)> {
    let (name, rest) = title.rsplit_once(" (pid ")?;
    Some((name, rest.split_once(')')?.0.parse().ok()?))
}

struct Graph {
    builder: Builder,
    count: MetricId,
    process: ProcessId,
    /// From a thread to the last line.
    path: Vec<Node>,
}

struct Node {
    column: usize,
    thread: ThreadId,
    stack: StackId,
    /// Its samples, without those of the callees so far.
    rest: i64,
}

impl Graph {
    fn add(&mut self, line: &str) -> Option<()> {
        let row = line.trim_start_matches([' ', '+', '!', ':', '|']);
        let (count, name) = row.split_once(' ')?;
        let (column, rest) = (line.len() - row.len(), count.parse::<u32>().ok()?.into());
        self.close(column, true);
        let (thread, stack) = match self.path.last_mut() {
            Some(caller) => {
                caller.rest -= rest;
                let frame = frame(&mut self.builder, name);
                (caller.thread, self.builder.stack(caller.stack, frame))
            }
            None => {
                let (tid, name) = tid_and_name(name);
                (self.builder.add_thread(self.process, tid, name), StackId::ROOT)
            }
        };
        self.path.push(Node { column, thread, stack, rest });
        Some(())
    }

    /// Ends the nodes at this column or deeper. What their callees leave over is their self weight,
    /// unless the file was cut before it had listed them all.
    fn close(&mut self, column: usize, has_all_callees: bool) {
        while let Some(node) = self.path.pop_if(|node| node.column >= column) {
            let Node { thread, mut stack, rest: rest @ 1.., .. } = node else { continue };
            if !has_all_callees {
                let frame = self.builder.named_frame("[cut off]", FunctionKind::Label, None);
                stack = self.builder.stack(stack, frame);
            }
            self.builder.thread(thread).samples.push(0, stack, &[(self.count, rest)], TagsId::NONE);
        }
    }
}

/// From `Thread_7`, `Thread_7: name` or `Thread_7   DispatchQueue_1: name  (serial)`.
fn tid_and_name(text: &str) -> (Option<i64>, &str) {
    let tid = text.strip_prefix("Thread_").and_then(|rest| rest.split([' ', ':']).next());
    let name = text.split_once(": ").map_or(text, |(_, name)| name);
    (tid.and_then(|tid| tid.parse().ok()), name.split("  ").next().unwrap_or(name))
}

/// From `name  (in library) + 41  [0x2000]  file.c:12`. Code with no symbol is `???`, and has
/// `load address 0x1000 + 0x41` after its library.
fn frame(builder: &mut Builder, text: &str) -> FrameId {
    let (place, source) = text.rsplit_once("  [0x").map_or((text, ""), |(place, after)| {
        (place, after.split_once("]  ").map_or("", |(_, source)| source))
    });
    let (name, located) = place.rsplit_once("  (in ").unwrap_or((place, ""));
    let (library, offset) = located.rsplit_once(')').unwrap_or_default();
    let symbol = match offset.rsplit_once(" + ") {
        // Swift's labels in brackets are part of a name, so only this mark of a copy is cut off.
        _ if name != "???" => name.split_once(" (.llvm.").map_or(name, |(bare, _)| bare),
        Some((_, offset)) => offset,
        None => UNKNOWN,
    };
    let library = (!library.is_empty()).then(|| builder.library(Library::at(library)));
    let mut function = names::native_function(builder, symbol, library);
    let (file, line) = source.rsplit_once(':').unwrap_or_default();
    let line = line.parse().unwrap_or(0);
    // A line of 0 comes with a made-up file, such as `<compiler-generated>`.
    function.file = builder.string(if line == 0 { "" } else { file });
    let function = builder.function(function);
    builder.frame(Frame { line, ..Frame::of(function) })
}
