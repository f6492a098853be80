//! heaptrack's data file. A line is a letter and numbers in hex. Each of the first four kinds adds
//! a row to its table, and refers to earlier rows.
//!
//! ```text
//! s LENGTH TEXT                             a string, counted from 1
//! i ADDRESS MODULE [NAME [FILE LINE]]...    a place and what is inlined there, innermost first, from 1
//! t PLACE CALLER                            a stack, from 1
//! a SIZE STACK                              a kind of allocation, from 0
//! + KIND    - KIND                          an allocation, and a free
//! c MILLISECONDS    R PAGES                 the clock, about every 10 ms, and the resident size
//! ```

mod heap;
mod stacks;

use flamewatch_profile::{Builder, Profile};

use self::heap::Heap;
use self::stacks::Stacks;
use crate::build::totals;
use crate::error::{ImportError, Result};
use crate::input::{Text, time};

const NEWEST_VERSION: u64 = 3;

/// `v RELEASE [VERSION]`, and then another of its lines.
pub(crate) fn recognise(head: &str) -> bool {
    let mut lines = head.lines();
    let release = lines.next().and_then(|line| Numbers(line.strip_prefix("v ")?).next());
    let is_own =
        |line: &str| matches!(line.as_bytes(), [b'X' | b'x' | b'I' | b's', b' ', ..] | b"A");
    release.is_some_and(|release| release >= 0x10000) && lines.next().is_none_or(is_own)
}

/// `heaptrack --raw` leaves addresses unnamed, and lists the modules that they lie in.
pub(crate) fn is_raw(head: &str) -> bool {
    recognise(head) && head.lines().take(10).any(|line| line.starts_with("m "))
}

pub(crate) fn read(text: &mut Text) -> Result<Profile> {
    let mut builder = Builder::new("heaptrack", true);
    let heap = Heap::new(&mut builder);
    let mut reader = Reader {
        builder,
        heap,
        stacks: Stacks::default(),
        version: 1,
        page_size: 4096,
        is_whole: false,
    };
    while let Some(line) = text.ended_line()? {
        if reader.add(line).is_none() {
            reader.builder.warn("skipped_lines", 1, || {
                let line = text.line_number();
                format!("Lines that make no sense were left out. The first is line {line}.")
            });
        }
    }
    let Reader { mut builder, heap, stacks, is_whole, .. } = reader;
    heap.finish(&mut builder, &stacks.into_suppressed());
    let place = format!("at line {}", text.line_number());
    let reading = if is_whole { Ok(()) } else { Err(ImportError::CutOff { place }) };
    totals::finish(builder, reading, "heaptrack saw no allocation")
}

struct Reader {
    builder: Builder,
    heap: Heap,
    stacks: Stacks,
    version: u64,
    page_size: u64,
    is_whole: bool,
}

impl Reader {
    /// `None` if it makes no sense.
    #[inline]
    fn add(&mut self, line: &str) -> Option<()> {
        let Some(&letter) = line.as_bytes().first() else { return Some(()) };
        let (builder, rest) = (&mut self.builder, line.get(2..).unwrap_or_default());
        let mut numbers = Numbers(rest);
        match letter {
            b'+' => self.heap.allocate(numbers.index()?)?,
            b'-' => self.heap.free(numbers.index()?)?,
            // A row that makes no sense still takes its number, or all later ones would shift.
            b'a' => {
                let size = numbers.next().and_then(|size| size.try_into().ok());
                let trace = numbers.index().and_then(|trace| self.stacks.trace(trace));
                self.heap.add_kind(size.zip(trace))?;
            }
            b't' => self.stacks.add_trace(builder, numbers.index(), numbers.index())?,
            b'i' => self.stacks.add_place(builder, numbers)?,
            b's' if self.version < 3 => self.stacks.add_string(rest),
            b's' => self.stacks.add_string(rest.split_once(' ').map_or("", |(_, text)| text)),
            b'c' => {
                self.heap.tick(builder, time::checked(numbers.next()?.checked_mul(1_000_000)?)?)
            }
            b'R' => self.heap.resident(builder, numbers.next()?.checked_mul(self.page_size)?),
            b'I' => self.page_size = numbers.next()?,
            b'X' => self.heap.describe(builder, rest),
            b'v' => {
                self.version = numbers.nth(1).unwrap_or(1);
                builder.warn("newer_version", (self.version > NEWEST_VERSION).into(), || {
                    format!("The file is newer than version {NEWEST_VERSION}, and may be misread.")
                });
            }
            b'#' => self.is_whole |= rest.starts_with("strings:"),
            // heaptrack was attached to a running program, or the program has suppressions.
            b'A' | b'S' => {}
            _ => return None,
        }
        Some(())
    }
}

/// Ends at the first word that is no number.
struct Numbers<'a>(&'a str);

impl Numbers<'_> {
    #[inline]
    fn index(&mut self) -> Option<usize> {
        self.next()?.try_into().ok()
    }
}

impl Iterator for Numbers<'_> {
    type Item = u64;

    #[inline]
    fn next(&mut self) -> Option<u64> {
        let (mut number, mut len) = (0u64, 0);
        for byte in self.0.bytes().take_while(|&byte| byte != b' ') {
            number = number.checked_mul(16)? | u64::from(char::from(byte).to_digit(16)?);
            len += 1;
        }
        self.0 = self.0.get(len + 1..).unwrap_or_default();
        (len > 0).then_some(number)
    }
}
