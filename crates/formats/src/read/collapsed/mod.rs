//! The formats that inferno folds for us: DTrace's stacks, macOS `sample` and xctrace's XML.

mod feed;

use std::io::BufReader;

use flamewatch_profile::{Frame, Library, Profile, StackId};
use hashbrown::HashMap;
use inferno::collapse::{Collapse, dtrace, sample, xctrace};

use self::feed::{Dialect, Feed, unescape};
use crate::build::names::{self, UNKNOWN};
use crate::build::totals::{COUNT, Totals};
use crate::error::{ImportError, Result};
use crate::input::Text;
use crate::limits;

/// Indented frames such as ``libc.so.1`read+0x15``, then a count alone.
pub(crate) fn is_dtrace(head: &str) -> bool {
    let mut pairs = head.lines().zip(head.lines().skip(1));
    pairs.any(|(frame, count)| {
        frame.starts_with(' ') && frame.contains('`') && count.trim().parse::<u64>().is_ok()
    })
}

pub(crate) fn is_sample(head: &str) -> bool {
    head.lines().take(10).any(|line| line.starts_with("Analysis of sampling "))
}

pub(crate) fn is_xctrace(head: &str) -> bool {
    head.trim_start().starts_with('<') && head.contains("<trace-query-result")
}

pub(crate) fn read_dtrace(text: &mut Text) -> Result<Profile> {
    let mut options = dtrace::Options::default();
    options.nthreads = 1;
    read("dtrace", dtrace::Folder::from(options), Feed::new(text, Dtrace::default()))
}

pub(crate) fn read_sample(text: &mut Text) -> Result<Profile> {
    read("macos-sample", sample::Folder::default(), Feed::new(text, Sample::default()))
}

pub(crate) fn read_xctrace(text: &mut Text) -> Result<Profile> {
    read("xctrace", xctrace::Folder::default(), Feed::new(text, Xctrace))
}

fn read(format: &str, mut folder: impl Collapse, mut feed: Feed<impl Dialect>) -> Result<Profile> {
    let mut folded = Vec::new();
    let folding = folder.collapse(BufReader::new(&mut feed), &mut folded);
    let mut left_out = feed.dialect.samples();
    let place = format!("near line {}", feed.line_number());
    let reading = feed.finish().and_then(|()| {
        folding.map_err(|error| {
            let cause = error.to_string().lines().next().unwrap_or_default().to_owned();
            ImportError::Damaged { place, cause: cause.trim_end_matches([':', '.']).into() }
        })
    });

    let mut totals = Totals::new(format);
    let metric = totals.builder.metric(COUNT, COUNT);
    let folded = String::from_utf8_lossy(&folded);
    let mut frames = HashMap::new();
    for (path, count) in folded.lines().filter_map(|line| line.rsplit_once(' ')) {
        let builder = &mut totals.builder;
        let mut stack = StackId::ROOT;
        for name in path.split(';').filter(|name| !name.is_empty()) {
            let frame = *frames.entry(name).or_insert_with(|| {
                let name = unescape(name);
                let (module, name) = name.split_once('`').unwrap_or(("", &name));
                let library = (!module.is_empty()).then(|| builder.library(Library::at(module)));
                let function = names::native_function(builder, name, library);
                let function = builder.function(function);
                builder.frame(Frame::of(function))
            });
            stack = builder.stack(stack, frame);
        }
        let count = count.parse().unwrap_or(i64::MAX);
        left_out = left_out.saturating_sub(count as u64);
        totals.add(stack, &[(metric, count)]);
    }
    totals.builder.warn("skipped_samples", left_out, || {
        "Samples were left out. inferno, which folds this format, keeps only the tips of the call \
         graph, one for each path of names, and none that waits."
            .into()
    });
    totals.finish(reading, "the file has no stacks of a running thread")
}

#[derive(Default)]
struct Dtrace {
    started: bool,
    samples: u64,
}

impl Dialect for Dtrace {
    fn add(&mut self, line: &str, held: &mut String) -> Result<bool> {
        // inferno skips all that comes before the first empty line.
        if !std::mem::replace(&mut self.started, true) {
            held.push('\n');
        }
        let Ok(count) = line.trim().parse::<u64>() else {
            // A paragraph with no count, such as the header `CPU ID FUNCTION:NAME`, is no stack.
            match line.trim() {
                "" => held.truncate(usize::from(held.starts_with('\n'))),
                frame => held.extend([frame, "\n"]),
            }
            return Ok(false);
        };
        self.samples = self.samples.saturating_add(count);
        limits::WEIGHT.check(self.samples)?;
        if held.trim().is_empty() {
            held.extend([UNKNOWN, "\n"]);
        }
        held.extend([line, "\n"]);
        Ok(true)
    }

    fn closing(&self, held: &str) -> Option<&'static str> {
        held.contains('`').then_some("")
    }

    fn samples(&self) -> u64 {
        self.samples
    }
}

#[derive(Default)]
struct Sample {
    in_graph: bool,
    ended: bool,
    samples: u64,
}

impl Sample {
    const END: &str = "Total number in stack\n";
}

impl Dialect for Sample {
    fn add(&mut self, line: &str, held: &mut String) -> Result<bool> {
        self.in_graph |= line.starts_with("Call graph:");
        self.ended |= line.starts_with(Self::END.trim_end());
        let thread = line.strip_prefix("    ").filter(|_| self.in_graph && !self.ended);
        let count = thread.and_then(|thread| thread.split(' ').next()?.parse().ok());
        self.samples = self.samples.saturating_add(count.unwrap_or(0));
        // inferno would take the `(serial)` after a thread's queue for a library.
        let bare = line.split_once("  (").filter(|_| count.is_some());
        held.extend([bare.map_or(line, |parts| parts.0), "\n"]);
        Ok(true)
    }

    fn closing(&self, _: &str) -> Option<&'static str> {
        (!self.ended).then_some(Self::END)
    }

    fn samples(&self) -> u64 {
        self.samples
    }
}

struct Xctrace;

impl Dialect for Xctrace {
    fn add(&mut self, line: &str, held: &mut String) -> Result<bool> {
        held.extend([line, "\n"]);
        Ok(line.ends_with("</row>") || line.contains("</trace-query-result>"))
    }

    /// inferno stops reading at the closing tag, so only a file that lacks it is read to its end.
    fn closing(&self, _: &str) -> Option<&'static str> {
        Some("</node></trace-query-result>")
    }
}
