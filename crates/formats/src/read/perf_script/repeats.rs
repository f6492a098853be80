//! Most call chains repeat. One that has been read before is known by a hash of its whole text,
//! and is skipped without looking at its lines.

use flamewatch_profile::StackId;
use hashbrown::HashMap;
use memchr::memmem::{self, Finder};
use twox_hash::XxHash3_128;

use crate::input::Text;

#[derive(Clone)]
pub(super) struct BlankLine(Finder<'static>);

pub(super) struct Repeats {
    blank_line: BlankLine,
    /// The stack and the number of lines. With 128 bits, the text need not be kept.
    known: HashMap<u128, (StackId, u64)>,
    /// No search starts before this offset, so no byte is searched twice.
    searched: u64,
}

/// The text from the end of a sample's first line to the end of the next blank line.
#[derive(Clone, Copy)]
pub(super) struct Block {
    hash: u128,
    end: u64,
    lines_before: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Hashed {
    pub hash: u128,
    pub length: usize,
}

pub(super) enum Found {
    /// The block has been consumed.
    Stack(StackId),
    New(Block),
    Nothing,
}

impl BlankLine {
    pub fn new(head: &str) -> Self {
        Self(Finder::new(if head.contains("\r\n") { "\n\r\n" } else { "\n\n" }))
    }

    /// Up to the end of the next blank line.
    pub fn hash_block(&self, bytes: &[u8]) -> Option<Hashed> {
        let length = self.0.find(bytes)? + self.0.needle().len();
        Some(Hashed { hash: XxHash3_128::oneshot(&bytes[..length]), length })
    }

    pub fn end_of_last(&self, bytes: &[u8]) -> Option<usize> {
        memmem::rfind(bytes, self.0.needle()).map(|at| at + self.0.needle().len())
    }
}

impl Repeats {
    pub fn new(blank_line: BlankLine) -> Self {
        Self { blank_line, known: HashMap::new(), searched: 0 }
    }

    /// `hashed` is the block that comes next, if it has been looked at already.
    pub fn find(&mut self, text: &mut Text, hashed: Option<Hashed>) -> Found {
        let (rest, start) = (text.rest_bytes(), text.offset());
        let is_chain = || hashed.is_some() || matches!(rest.first(), Some(b'\t' | b' '));
        if start < self.searched || !is_chain() {
            return Found::Nothing;
        }
        let hashed = hashed.or_else(|| self.blank_line.hash_block(rest));
        self.searched = start + hashed.map_or(rest.len(), |it| it.length) as u64;
        let Some(Hashed { hash, length }) = hashed else { return Found::Nothing };
        let Some(&(stack, lines)) = self.known.get(&hash) else {
            return Found::New(Block {
                hash,
                end: self.searched,
                lines_before: text.line_number(),
            });
        };
        text.consume_lines(length, lines);
        Found::Stack(stack)
    }

    /// Call it when the sample has ended. It counts only if that was at the block's own end.
    pub fn remember(&mut self, block: Block, stack: StackId, text: &Text) {
        if text.offset() == block.end {
            self.known.insert(block.hash, (stack, text.line_number() - block.lines_before));
        }
    }
}
