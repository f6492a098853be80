//! Hashes call chains and looks their lines up on every core, ahead of the reader. It changes no
//! table, so the reader gives the same profile without it.

use std::collections::VecDeque;
use std::ops::Range;

use flamewatch_profile::cores;

use super::frames::{CallChain, Entry};
use super::repeats::{Hashed, Repeats};
use crate::error::Result;
use crate::input::{Text, parts};

#[derive(Default)]
pub(super) struct Ahead {
    parts: VecDeque<Part>,
    /// The offset up to which the text has been looked at.
    end: u64,
}

#[derive(Default)]
struct Part {
    chains: VecDeque<Chain>,
    entries: Vec<Entry>,
}

struct Chain {
    start: u64,
    hashed: Hashed,
    /// Its first lines, as far as they are known, and their length in bytes.
    entries: Range<usize>,
    known_bytes: usize,
}

impl Ahead {
    /// Call it between samples.
    pub fn keep_up(
        &mut self,
        text: &mut Text,
        repeats: &Repeats,
        frames: &CallChain,
    ) -> Result<()> {
        let offset = text.offset();
        if offset < self.end {
            return Ok(());
        }
        let Some(window) = text.worth_parts(offset as usize)? else { return Ok(()) };
        let parts = parts::cut(window, |bytes| repeats.length(bytes));
        let look = |part: &Range<usize>| {
            Part::of(&window[part.clone()], offset + part.start as u64, repeats, frames)
        };
        (self.parts, self.end) = (cores::map(&parts, &look).into(), offset + window.len() as u64);
        Ok(())
    }

    /// The chain that starts at `offset`, with its known lines and their length in bytes.
    pub fn take(&mut self, offset: u64) -> Option<(Hashed, &[Entry], usize)> {
        let is_past = |part: &mut Part| part.chains.back().is_none_or(|it| it.start < offset);
        while self.parts.pop_front_if(is_past).is_some() {}
        let Part { chains, entries } = self.parts.front_mut()?;
        while chains.pop_front_if(|chain| chain.start < offset).is_some() {}
        let chain = chains.pop_front_if(|chain| chain.start == offset)?;
        Some((chain.hashed, &entries[chain.entries], chain.known_bytes))
    }
}

impl Part {
    fn of(text: &str, offset: u64, repeats: &Repeats, frames: &CallChain) -> Self {
        let (mut part, mut at) = (Self::default(), 0);
        while let Some(header) = memchr::memchr(b'\n', &text.as_bytes()[at..]) {
            at += header + 1;
            if !text[at..].starts_with(['\t', ' ']) {
                continue;
            }
            let Some(hashed) = repeats.hash(&text.as_bytes()[at..]) else { break };
            let (first, chain) = (part.entries.len(), &text[at..at + hashed.length]);
            let known_bytes = if repeats.has(hashed) { 0 } else { part.add_lines(chain, frames) };
            let (start, entries) = (offset + at as u64, first..part.entries.len());
            part.chains.push_back(Chain { start, hashed, entries, known_bytes });
            at += hashed.length;
        }
        part
    }

    /// Stops at the first line that is new, and gives the length of those before it.
    fn add_lines(&mut self, chain: &str, frames: &CallChain) -> usize {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', chain.as_bytes()) {
            let line = &chain[start..end];
            let Some(entry) = frames.known(line.strip_suffix('\r').unwrap_or(line)) else { break };
            self.entries.push(entry);
            start = end + 1;
        }
        start
    }
}
