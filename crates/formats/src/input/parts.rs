//! Cuts text into parts that are scanned at the same time, one on each core.

use std::ops::Range;

use flamewatch_profile::cores;

use super::{Scanner, Text};
use crate::error::Result;

/// Less is not worth a thread.
pub(super) const LEAST_PART: usize = 128 << 10;
const MOST_PART: usize = 256 << 10;

impl Text<'_> {
    /// The text that comes next, if it is worth cutting up after `taken` bytes of its kind. It is no
    /// longer than they were, so little is scanned in vain where that kind ends.
    pub fn worth_parts(&mut self, taken: usize) -> Result<Option<&str>> {
        if cores::count() == 1 || taken < 2 * LEAST_PART {
            return Ok(None);
        }
        let text = self.start(taken.min(cores::count() * MOST_PART))?;
        Ok(Some(text).filter(|text| text.len() >= LEAST_PART))
    }
}

/// `next_start` gives the first place in some bytes at which a part may start.
pub(crate) fn cut(text: &str, next_start: impl Fn(&[u8]) -> Option<usize>) -> Vec<Range<usize>> {
    let count = cores::count().min(text.len().div_ceil(LEAST_PART));
    let wanted = (1..count).map(|part| part * text.len() / count);
    let starts = wanted.map_while(|at| Some(at + next_start(&text.as_bytes()[at..])?));
    let mut ends: Vec<usize> = [0].into_iter().chain(starts).chain([text.len()]).collect();
    ends.dedup();
    ends.windows(2).map(|pair| pair[0]..pair[1]).collect()
}

/// Scans the elements of a JSON array that `text` starts with. Gives what `scan` made of each part,
/// and the length up to the end of the last element that it took.
///
/// Where an element starts is only guessed. A part counts if the one before it ends just there.
pub(crate) fn scan_elements<'a, P: Default + Send>(
    text: &'a str,
    scan: impl Fn(&mut P, &mut Scanner<'a>) -> Option<()> + Sync,
) -> (Vec<P>, usize) {
    let opening = text.bytes().next().filter(|byte| b"[{".contains(byte));
    let parts = cut(text, |bytes| {
        let mut starts = memchr::memchr_iter(b',', bytes).map(|comma| comma + 1);
        starts.find(|&at| {
            opening.is_none_or(|it| bytes[at..].trim_ascii_start().first() == Some(&it))
        })
    });
    let scanned = cores::map(&parts, &|part: &Range<usize>| {
        let (mut made, mut scanner, mut end) =
            (P::default(), Scanner::new(&text[part.start..]), None);
        while scanner.offset() < part.len() && scan(&mut made, &mut scanner).is_some() {
            end = Some(part.start + scanner.offset());
            if !scanner.eat(b',') {
                break;
            }
            if scanner.offset() == part.len() {
                return (made, end, true);
            }
        }
        (made, end, false)
    });
    let (mut all, mut taken) = (Vec::new(), 0);
    for (made, end, meets_next) in scanned {
        all.push(made);
        taken = end.unwrap_or(taken);
        if !meets_next {
            break;
        }
    }
    (all, taken)
}
