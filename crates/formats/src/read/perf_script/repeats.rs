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

    pub fn find(&mut self, text: &mut Text) -> Found {
        let (rest, start) = (text.rest_bytes(), text.offset());
        if start < self.searched || !matches!(rest.first(), Some(b'\t' | b' ')) {
            return Found::Nothing;
        }
        let length = self.blank_line.find(rest).map(|at| at + self.blank_line.needle().len());
        self.searched = start + length.unwrap_or(rest.len()) as u64;
        let Some(length) = length else { return Found::Nothing };
        let hash = XxHash3_128::oneshot(&rest[..length]);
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
