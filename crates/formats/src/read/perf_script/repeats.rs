//! Most call chains repeat. One that has been read before is known by a hash of its whole text,
//! and is skipped without looking at its lines.

use flamewatch_profile::StackId;
use hashbrown::HashMap;
use memchr::memmem::Finder;
use twox_hash::XxHash3_128;

use crate::input::Text;

pub(super) struct Repeats {
    blank_line: Finder<'static>,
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
    hash: u128,
    pub length: usize,
}

pub(super) enum Found {
    /// The block has been consumed.
    Stack(StackId),
    New(Block),
    Nothing,
}

impl Repeats {
    pub fn new(head: &str) -> Self {
        let blank_line = Finder::new(if head.contains("\r\n") { "\n\r\n" } else { "\n\n" });
        Self { blank_line, known: HashMap::new(), searched: 0 }
    }

    /// Up to the end of the next blank line.
    pub fn length(&self, bytes: &[u8]) -> Option<usize> {
        self.blank_line.find(bytes).map(|at| at + self.blank_line.needle().len())
    }

    pub fn hash(&self, bytes: &[u8]) -> Option<Hashed> {
        let length = self.length(bytes)?;
        Some(Hashed { hash: XxHash3_128::oneshot(&bytes[..length]), length })
    }

    pub fn has(&self, block: Hashed) -> bool {
        self.known.contains_key(&block.hash)
    }

    /// `hashed` is the block that comes next, if it has been looked at already.
    pub fn find(&mut self, text: &mut Text, hashed: Option<Hashed>) -> Found {
        let (rest, start) = (text.rest_bytes(), text.offset());
        if start < self.searched || !matches!(rest.first(), Some(b'\t' | b' ')) {
            return Found::Nothing;
        }
        let hashed = hashed.or_else(|| self.hash(rest));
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
