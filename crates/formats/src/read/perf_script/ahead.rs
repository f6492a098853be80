//! Hashes call chains and their lines on other cores, ahead of the reader. It changes no table, so
//! the reader gives the same profile without it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::frames::CallChain;
use super::repeats::{BlankLine, Hashed};
use crate::input::{Prescan, Scanned, Text};

const REMEMBERED_CHAINS: usize = 1 << 16;

/// What is left of the piece of text that is being read.
#[derive(Default)]
pub(super) struct Ahead {
    offset: u64,
    hashes: Hashes,
}

/// Each comes with its place in the piece.
#[derive(Default)]
struct Hashes {
    chains: VecDeque<(usize, Hashed)>,
    /// Of the chains that seem to be new. Their lengths count the line's end.
    lines: VecDeque<(usize, Hashed)>,
}

struct Hasher {
    blank_line: BlankLine,
    /// Some bits of the chains that were met lately.
    seen: Vec<AtomicU32>,
}

impl Ahead {
    pub fn new(text: &mut Text, blank_line: BlankLine) -> Self {
        let seen = (0..REMEMBERED_CHAINS).map(|_| AtomicU32::new(0)).collect();
        text.prescan(Arc::new(Hasher { blank_line, seen }));
        Self::default()
    }

    /// The chain that comes next.
    pub fn chain(&mut self, text: &mut Text) -> Option<Hashed> {
        if let Some((offset, hashes)) = text.take_scanned() {
            *self = Self { offset, hashes };
        }
        take(&mut self.hashes.chains, (text.offset() - self.offset) as usize)
    }

    /// Adds the lines that come next to `chain`, up to the first that it has not seen before.
    pub fn add_known_lines(&mut self, text: &mut Text, chain: &mut CallChain) {
        while let Some(line) = take(&mut self.hashes.lines, (text.offset() - self.offset) as usize)
            && let Some(entry) = chain.known_by_hash(line.hash)
        {
            chain.push(entry);
            text.consume_lines(line.length, 1);
        }
    }
}

/// Passes over those before `place`.
#[inline]
fn take(all: &mut VecDeque<(usize, Hashed)>, place: usize) -> Option<Hashed> {
    std::iter::from_fn(|| all.pop_front_if(|it| it.0 <= place))
        .find(|it| it.0 == place)
        .map(|it| it.1)
}

impl Prescan for Hasher {
    fn last_start(&self, piece: &str) -> Option<usize> {
        self.blank_line.end_of_last(piece.as_bytes())
    }

    fn scan(&self, piece: &str) -> Scanned {
        let (mut hashes, bytes, mut at) = (Hashes::default(), piece.as_bytes(), 0);
        while let Some(header) = memchr::memchr(b'\n', &bytes[at..]) {
            at += header + 1;
            if !matches!(bytes.get(at), Some(b'\t' | b' ')) {
                continue;
            }
            let Some(chain) = self.blank_line.hash_block(&bytes[at..]) else { break };
            hashes.chains.push_back((at, chain));
            let (seen, bits) =
                (&self.seen[chain.hash as usize % REMEMBERED_CHAINS], chain.hash >> 96);
            if seen.load(Relaxed) != bits as u32 {
                seen.store(bits as u32, Relaxed);
                hashes.add_lines(&bytes[..at + chain.length], at);
            }
            at += chain.length;
        }
        Box::new(hashes)
    }
}

impl Hashes {
    fn add_lines(&mut self, bytes: &[u8], first: usize) {
        let mut start = first;
        for end in memchr::memchr_iter(b'\n', &bytes[first..]).map(|at| first + at) {
            let line = &bytes[start..end];
            let hash = CallChain::hash(line.strip_suffix(b"\r").unwrap_or(line));
            self.lines.push_back((start, Hashed { hash, length: end + 1 - start }));
            start = end + 1;
        }
    }
}
