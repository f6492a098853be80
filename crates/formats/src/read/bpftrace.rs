//! The maps that bpftrace prints. An entry is `@name[KEY, KEY]: VALUE`, and a key that is a stack
//! has an indented line for each frame, leaf first.

use flamewatch_profile::{Builder, Frame, FrameId, FunctionKind, Library, Profile, StackId};

use crate::build::ebpf::is_kernel_entry;
use crate::build::names;
use crate::build::totals::{COUNT, Totals};
use crate::error::{ImportError, Result};
use crate::input::Text;
use crate::limits;

pub(crate) fn recognise(head: &str) -> bool {
    let mut lines = head.lines().skip_while(|line| opening(line).is_none());
    lines.any(|line| line.rsplit_once("]: ").is_some_and(|(_, n)| n.parse::<i64>().is_ok()))
}

/// The map's name, and the rest of the line.
fn opening(line: &str) -> Option<(&str, &str)> {
    let (name, rest) = line.strip_prefix('@')?.split_once('[')?;
    name.chars().all(|c| c.is_alphanumeric() || c == '_').then_some((name, rest))
}

#[derive(Default)]
struct Entry {
    map: String,
    /// The keys that are not stacks, such as `comm`.
    labels: Vec<String>,
    /// Frames are added to the last.
    stacks: Vec<Vec<String>>,
}

pub(crate) fn read(text: &mut Text) -> Result<Profile> {
    let mut totals = Totals::new("bpftrace");
    let mut open: Option<Entry> = None;
    let mut ends_in_count = false;
    while let Some(mut line) = text.line()? {
        let mut skipped = 0;
        ends_in_count = line.ends_with(|c: char| c.is_ascii_digit());
        if let Some((map, rest)) = opening(line) {
            skipped += u64::from(open.is_some());
            (open, line) = (Some(Entry { map: map.into(), ..Entry::default() }), rest);
        } else if let Some(stack) = open.as_mut().and_then(|entry| entry.stacks.last_mut())
            && line.starts_with([' ', '\t'])
        {
            stack.push(line.trim().into());
            continue;
        }
        if let Some(mut entry) = open.take() {
            let (keys, value) = line.rsplit_once("]:").map_or((line, None), |(k, v)| (k, Some(v)));
            let labels = keys.split(',').map(str::trim).filter(|key| !key.is_empty());
            entry.labels.extend(labels.map(String::from));
            entry.stacks.push(Vec::new());
            match value.map(|value| value.trim().parse::<i64>()) {
                Some(Ok(value @ 0..)) => entry.add_to(&mut totals, value)?,
                Some(_) => skipped += 1,
                None => open = Some(entry),
            }
        }
        totals.builder.warn("skipped_lines", skipped, || {
            let line = text.line_number();
            format!("Entries that are not plain counts were left out. The first is at line {line}.")
        });
    }
    let ending = if ends_in_count { Ok(()) } else { text.line_ending() };
    let cut_off = open.map(|_| ImportError::CutOff { place: "in a stack".into() });
    totals.finish(cut_off.map_or(ending, Err), "this bpftrace output has no counts")
}

impl Entry {
    /// Labels go at the root. Of two stacks the first is the inner, unless the other is the kernel's.
    fn add_to(mut self, totals: &mut Totals, value: i64) -> Result<()> {
        let builder = &mut totals.builder;
        let metric = builder.metric(if self.map.is_empty() { COUNT } else { &self.map }, COUNT);
        limits::METRICS.check(builder.profile().metrics.len())?;
        let mut stack = StackId::ROOT;
        for label in &self.labels {
            let frame = builder.named_frame(label, FunctionKind::Label, None);
            stack = builder.stack(stack, frame);
        }
        self.stacks.sort_by_key(|lines| !is_kernel_stack(lines));
        for lines in self.stacks.iter().rev() {
            let in_kernel = is_kernel_stack(lines);
            for line in lines.iter().rev() {
                let frame = frame(builder, line, in_kernel);
                stack = builder.stack(stack, frame);
            }
        }
        totals.add(stack, &[(metric, value)]);
        Ok(())
    }
}

fn is_kernel_stack(lines: &[String]) -> bool {
    lines.last().is_some_and(|root| is_kernel_entry(root))
}

/// From `name+12`, or in perf mode `7f3a10 name+12 (/lib/x.so)`.
fn frame(builder: &mut Builder, line: &str, in_kernel: bool) -> FrameId {
    let is_address = |word: &str| word.len() > 3 && u64::from_str_radix(word, 16).is_ok();
    let (mut name, mut library) = (line, None);
    if let Some((_, rest)) = line.split_once(' ').filter(|parts| is_address(parts.0)) {
        let located = rest.strip_suffix(')').and_then(|rest| rest.rsplit_once(" ("));
        name = located.map_or(rest, |parts| parts.0);
        library = located.map(|(_, path)| builder.library(Library::at(path)));
    }
    let offset = name.rsplit_once('+').filter(|(_, offset)| offset.parse::<u64>().is_ok());
    let mut function = names::symbol_function(builder, offset.map_or(name, |it| it.0), library);
    if in_kernel {
        function.kind = FunctionKind::Kernel;
    }
    let function = builder.function(function);
    builder.frame(Frame::of(function))
}
