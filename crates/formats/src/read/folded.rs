//! Folded stacks: `main;parse;lex 12`, a stack to a line.

use std::num::NonZeroU32;

use flamewatch_profile::{
    Builder, Frame, FrameId, Function, FunctionKind, Metric, Profile, StackId,
};

use crate::build::totals::Totals;
use crate::error::Result;
use crate::input::Text;
use crate::input::decimal;
use crate::limits;

pub(crate) fn recognise(head: &str) -> bool {
    let lines = || head.lines().filter(|line| !is_remark(line));
    let counted = || lines().filter_map(split_count).filter(|(stack, _)| is_stack(stack));
    let (stacks, all) = (counted().count(), lines().count());
    // Tables of numbers and prose can end in numbers too, but have no stack of several frames.
    let is_nested = counted().any(|(stack, _)| {
        stack.split(';').skip(1).any(|name| name.starts_with(|c: char| !c.is_whitespace()))
    });
    let is_named = counted().any(|(stack, _)| stack.contains(char::is_alphabetic));
    is_named && if is_nested { stacks * 4 >= all } else { stacks == all }
}

/// Source code has lines that end in a number too, such as `#define SIZE 4` and `size = 4`.
fn is_stack(text: &str) -> bool {
    let mut words = text.split_whitespace();
    let (first, last) = (words.next(), words.next_back());
    let is_operator = |word: &str| word.chars().all(|c| "=<>+-*/%&|:,".contains(c));
    first.is_some_and(|first| first != "#define")
        && !last.is_some_and(is_operator)
        && (text.contains(';') || !text.contains(" = "))
}

pub(crate) fn read(text: &mut Text) -> Result<Profile> {
    let differential = is_differential(&text.head()?);
    let mut totals = Totals::new("folded");
    let builder = &mut totals.builder;
    let mut frames = Frames::default();
    let mut rows: Vec<(StackId, [Count; 2])> = Vec::new();
    // By stack, counted from 1. A repeated stack adds to its row, so memory does not grow with the lines.
    let mut row_of: Vec<Option<NonZeroU32>> = Vec::new();
    let mut ending = Ok(());
    while let Some(line) = text.line()? {
        if is_remark(line) {
            continue;
        }
        let Some((stack, count)) = split_count(line) else {
            // Many scripts leave the last line without an end, but none without its count.
            ending = text.line_ending();
            builder.warn("skipped_lines", ending.is_ok().into(), || {
                let line = text.line_number();
                format!("Lines that do not end in a count were left out. The first is line {line}.")
            });
            continue;
        };
        let before = differential.then(|| split_count(stack)).flatten();
        let (stack, before) = before.unwrap_or((stack, 0));
        let stack = frames.stack(builder, stack);
        row_of.resize(builder.profile().stacks.len(), None);
        match row_of[stack.index()] {
            Some(number) => {
                let sums = &mut rows[number.get() as usize - 1].1;
                *sums = [sums[0].saturating_add(count), sums[1].saturating_add(before)];
            }
            None => {
                rows.push((stack, [count, before]));
                row_of[stack.index()] = NonZeroU32::new(rows.len() as u32);
            }
        }
    }

    let mut metrics = vec![builder.sample_count_metric()];
    if differential {
        metrics.push(builder.metric("before", Metric::SAMPLES));
        builder.warn("two_counts", 1, || {
            "Lines end in two counts. The second is the metric `samples`, the first `before`."
                .into()
        });
    }
    let decimals = decimals_for(rows.iter().flat_map(|row| row.1))?;
    metrics.iter().for_each(|&metric| builder.widen_metric(metric, decimals));
    let unit = 10i128.pow((Metric::MAX_DECIMALS - decimals).into());
    for (stack, counts) in rows {
        let weight = |n: usize| (metrics[n % metrics.len()], (counts[n] / unit) as i64);
        totals.add(stack, &[weight(0), weight(1)][..metrics.len()]);
    }
    totals.finish(ending, "every count is 0")
}

/// In units of `10^-MAX_DECIMALS`.
type Count = i128;

/// As many as the counts need, and as their total leaves room for.
fn decimals_for(counts: impl Iterator<Item = Count>) -> Result<u8> {
    let (mut unit, mut total) = (10i128.pow(Metric::MAX_DECIMALS.into()), 0i128);
    for count in counts {
        total = total.saturating_add(count);
        while count % unit != 0 {
            unit /= 10;
        }
    }
    let needed = Metric::MAX_DECIMALS - unit.ilog10() as u8;
    let fits = |&decimals: &u8| {
        i64::try_from(total / 10i128.pow((Metric::MAX_DECIMALS - decimals).into())).is_ok()
    };
    (0..=needed).rev().find(fits).ok_or_else(|| limits::WEIGHT.exceeded())
}

/// `# interval: 100` is a remark, but Ruby's `#<Class:Foo>;bar 3` is a stack.
fn is_remark(line: &str) -> bool {
    let line = line.trim_ascii_start();
    line.is_empty()
        || ["# ", "#\t", "// "].iter().any(|start| line.starts_with(start))
        || line.starts_with('#') && split_count(line).is_none()
}

fn split_count(line: &str) -> Option<(&str, Count)> {
    let (stack, count) = line.trim_ascii_end().rsplit_once([' ', '\t'])?;
    let count = decimal::scaled(count, Metric::MAX_DECIMALS.into()).filter(|&count| count >= 0)?;
    Some((stack.trim_ascii(), count))
}

/// A name may end in a number, so it takes every line to tell.
fn is_differential(head: &str) -> bool {
    let mut stacks = head.lines().filter(|line| !is_remark(line)).filter_map(split_count);
    stacks.clone().any(|(stack, _)| stack.contains(';'))
        && stacks.all(|(stack, _)| split_count(stack).is_some())
}

/// py-spy names a root frame `process 7:"python -c a; b"`, and leaves the command's `;` as it is.
/// Gives the length of such a frame at the start of `text`.
fn length_of_command(text: &str) -> Option<usize> {
    let own = text.split_once(";process ").map_or(text, |(own, _)| own);
    own.strip_prefix("process ")?
        .trim_start_matches(|c: char| c.is_ascii_digit())
        .strip_prefix(":\"")?;
    if own.ends_with('"') { Some(own.len()) } else { Some(own.rfind("\";")? + 1) }
}

#[derive(Default)]
struct Frames {
    /// By the string of its name.
    by_name: Vec<Option<FrameId>>,
    /// Sorted files repeat most of the line before: its text, and where each of its frames ends.
    previous: String,
    path: Vec<(usize, StackId)>,
}

impl Frames {
    fn stack(&mut self, builder: &mut Builder, text: &str) -> StackId {
        let same = shared_length(text.as_bytes(), self.previous.as_bytes());
        self.path.truncate(self.path.partition_point(|&(end, _)| end < same));
        let (mut start, mut stack) =
            self.path.last().map_or((0, StackId::ROOT), |&(end, stack)| (end + 1, stack));
        let (offset, mut command_end) = (start, 0);
        let separators = memchr::memchr_iter(b';', &text.as_bytes()[offset..]);
        for end in separators.map(|index| offset + index).chain([text.len()]) {
            let name = &text[start..end];
            if command_end <= start && name.starts_with("process ") {
                command_end = start + length_of_command(&text[start..]).unwrap_or(0);
            }
            if end < command_end {
                continue;
            }
            if !name.is_empty() {
                let frame = self.frame(builder, name);
                stack = builder.stack(stack, frame);
            }
            self.path.push((end, stack));
            start = end + 1;
        }
        text.clone_into(&mut self.previous);
        stack
    }

    fn frame(&mut self, builder: &mut Builder, text: &str) -> FrameId {
        let name = builder.string(text);
        self.by_name.resize(builder.profile().strings.count(), None);
        *self.by_name[name.index()].get_or_insert_with(|| {
            let function =
                builder.function(Function { name, kind: kind(text), ..Function::default() });
            builder.frame(Frame::of(function))
        })
    }
}

/// How many bytes both start with.
fn shared_length(a: &[u8], b: &[u8]) -> usize {
    let chunks = a.as_chunks::<16>().0.iter().zip(b.as_chunks::<16>().0);
    let whole = 16 * chunks.take_while(|(a, b)| a == b).count();
    whole + a[whole..].iter().zip(&b[whole..]).take_while(|(a, b)| a == b).count()
}

fn kind(name: &str) -> FunctionKind {
    let is_in = |extension: &str| {
        name.contains(&format!("{extension}:")) || name.contains(&format!("{extension})"))
    };
    match () {
        () if name.ends_with("_[k]") => FunctionKind::Kernel,
        () if name.ends_with("_[j]") => FunctionKind::Script,
        () if name.contains(".py") && is_in(".py") => FunctionKind::Python,
        () if name.contains(".js") && is_in(".js") => FunctionKind::JavaScript,
        () => FunctionKind::Native,
    }
}
