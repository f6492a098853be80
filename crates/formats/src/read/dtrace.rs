//! The aggregations that DTrace prints: an entry's keys, and then its value.
//!
//! A key that is a stack starts a new line and has an indented line for each frame, leaf first.
//! Other keys and the value are appended to the current line. So `@[execname, stack(), ustack()]` is
//!
//! ```text
//!   shop
//!               zfs`zfs_write+0x475
//!
//!               libc.so.1`__pwrite+0xa
//!               shop`main+0x20
//!                 7
//! ```

use flamewatch_profile::{
    Builder, Frame, FrameId, FunctionKind, Library, MetricId, Profile, StackId,
};

use crate::build::names::{self, UNKNOWN, hex_address};
use crate::build::totals::{COUNT, Totals};
use crate::error::{ImportError, Result};
use crate::input::Text;
use crate::input::text_map::TextMap;

/// DTrace pads a value to this column.
const VALUE_WIDTH: usize = 17;

pub(crate) fn recognise(head: &str) -> bool {
    let has_header = head.lines().take(20).any(is_header);
    let lines = head.lines().filter(|line| !line.is_empty());
    lines.clone().zip(lines.skip(1).chain([""])).any(|(line, next)| {
        let Line::Frame(frame, None) = Line::of(line) else { return false };
        let is_located = frame.split_once('`').is_some_and(|(module, name)| {
            !module.is_empty() && !module.contains(['=', '(', '"']) && !name.contains('`')
        });
        // A value stands alone, or after a key that is padded to 50 columns.
        let has_value = matches!(
            Line::of(next),
            Line::Keys(keys, Some(_)) if keys.is_empty() || next.len() > 50
        );
        is_located && (has_header || has_value)
            || hex_address(frame).is_some() && has_value && next.len() == VALUE_WIDTH
    })
}

fn is_header(line: &str) -> bool {
    line.split_whitespace().eq(["CPU", "ID", "FUNCTION:NAME"])
}

enum Line<'a> {
    Blank,
    /// Each of these two may end in a number.
    Frame(&'a str, Option<i64>),
    Keys(&'a str, Option<i64>),
    /// A header, a message, a probe that fired or a row of a histogram.
    Other,
}

impl<'a> Line<'a> {
    fn of(line: &'a str) -> Self {
        let text = line.trim_ascii_start();
        let (before, last) = text.rsplit_once("  ").unwrap_or(("", text));
        let number = last.trim_ascii_start().parse().ok();
        let words = if number.is_some() { before.trim_ascii_end() } else { text };
        let mut numbers = words.split_whitespace().map(|word| word.parse::<i64>().is_ok());
        let starts_with_number = numbers.next().unwrap_or(true);
        let is_probe = starts_with_number && numbers.next() == Some(true) && words.contains(':');
        let is_histogram =
            starts_with_number && words.contains(" |") || words.starts_with("value  -");
        match line.len() - text.len() {
            _ if text.is_empty() => Self::Blank,
            _ if is_probe || is_histogram => Self::Other,
            _ if starts_with_number => Self::Keys(words, number),
            0 => Self::Other,
            1 | 2 if !words.contains('`') && hex_address(words).is_none() => {
                Self::Keys(words, number)
            }
            _ => Self::Frame(words, number),
        }
    }
}

pub(crate) fn read(text: &mut Text) -> Result<Profile> {
    let mut totals = Totals::new("dtrace");
    let count = totals.builder.metric(COUNT, COUNT);
    let mut reader = Reader { totals, count, entry: Entry::default(), frames: Default::default() };
    let mut last_width = 0;
    while let Some(line) = text.line()? {
        last_width = line.len();
        let is_kept = reader.add(Line::of(line));
        reader.totals.builder.warn("skipped_lines", (!is_kept).into(), || {
            let line = text.line_number();
            format!("Stacks without a plain count were left out. The first is at line {line}.")
        });
    }
    let is_value_cut = text.line_ending().is_err() && last_width < VALUE_WIDTH;
    if let Some(value) = reader.entry.number.take() {
        reader.end_entry(value);
    }
    let is_cut = is_value_cut || !reader.entry.is_empty();
    let cut_off = is_cut.then(|| ImportError::CutOff { place: "in a stack".into() });
    reader.totals.finish(cut_off.map_or(Ok(()), Err), "this DTrace output has no counts")
}

struct Reader {
    totals: Totals,
    count: MetricId,
    entry: Entry,
    /// Of user code, and of the kernel.
    frames: [TextMap<FrameId>; 2],
}

#[derive(Default)]
struct Entry {
    /// The keys that are not stacks, such as `execname`.
    labels: Vec<String>,
    /// A line for each frame, and an empty line between two stacks.
    stacks: String,
    /// A number before any frame. It is a key, such as `pid`, or else the value of an empty stack.
    number: Option<i64>,
}

impl Entry {
    fn is_empty(&self) -> bool {
        self.labels.is_empty() && self.stacks.is_empty()
    }
}

impl Reader {
    /// False if a stack was left out.
    fn add(&mut self, line: Line) -> bool {
        if let Some(number) = self.entry.number.take() {
            // Only a key is followed at once by a stack or by a value.
            match line {
                Line::Frame(_, None) => self.entry.labels.push(number.to_string()),
                Line::Keys("", Some(_)) if self.entry.is_empty() => {
                    self.entry.labels.push(number.to_string());
                }
                _ => _ = self.end_entry(number),
            }
        }
        let entry = &mut self.entry;
        match line {
            Line::Blank if entry.stacks.is_empty() => true,
            Line::Blank => {
                entry.stacks.push('\n');
                true
            }
            Line::Frame(frame, value) => {
                entry.stacks.extend([frame, "\n"]);
                value.is_none_or(|value| self.end_entry(value))
            }
            Line::Keys(keys, number) => {
                let keys = keys.split("  ").map(str::trim).filter(|key| !key.is_empty());
                entry.labels.extend(keys.map(String::from));
                if entry.stacks.is_empty() {
                    entry.number = number;
                    return true;
                }
                number.is_none_or(|value| self.end_entry(value))
            }
            Line::Other => std::mem::take(entry).stacks.is_empty(),
        }
    }

    /// Labels go at the root. Of two stacks the first is the inner, unless the other is the kernel's.
    fn end_entry(&mut self, value: i64) -> bool {
        let (Entry { labels, stacks, .. }, builder) =
            (std::mem::take(&mut self.entry), &mut self.totals.builder);
        let mut stack = StackId::ROOT;
        for label in &labels {
            let frame = builder.named_frame(label, FunctionKind::Label, None);
            stack = builder.stack(stack, frame);
        }
        let stacks = if stacks.is_empty() { UNKNOWN } else { &stacks };
        let mut stacks = Vec::from_iter(stacks.split("\n\n").map(|it| (is_kernel_stack(it), it)));
        stacks.sort_by_key(|&(in_kernel, _)| !in_kernel);
        for (in_kernel, lines) in stacks.into_iter().rev() {
            for line in lines.lines().rev().filter(|line| !line.is_empty()) {
                let known = &mut self.frames[usize::from(in_kernel)];
                let frame = known.get_or_insert_with(line, || frame(builder, line, in_kernel));
                stack = builder.stack(stack, frame);
            }
        }
        self.totals.add(stack, &[(self.count, value.max(0))]);
        value >= 0
    }
}

/// The output does not say, but a kernel stack passes through the kernel's own module. These are
/// its names on illumos, the BSDs, macOS and Linux.
fn is_kernel_stack(lines: &str) -> bool {
    const MODULES: [&str; 6] = ["unix", "genunix", "kernel", "netbsd", "mach_kernel", "vmlinux"];
    let mut modules = lines.lines().filter_map(|line| Some(line.split_once('`')?.0));
    modules.any(|module| MODULES.contains(&module) || module.starts_with("kernel."))
}

/// From ``module`name+0x1f``, where only the name is always there.
fn frame(builder: &mut Builder, line: &str, in_kernel: bool) -> FrameId {
    let (module, name) = line.split_once('`').unwrap_or(("", line));
    let library = (!module.is_empty()).then(|| builder.library(Library::at(module)));
    let offset = name.rsplit_once('+').filter(|(_, offset)| hex_address(offset).is_some());
    let mut function = names::symbol_function(builder, offset.map_or(name, |it| it.0), library);
    if in_kernel {
        function.kind = FunctionKind::Kernel;
    }
    let function = builder.function(function);
    builder.frame(Frame::of(function))
}
