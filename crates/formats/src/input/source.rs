//! Where a window of text gets more from.

use std::io::Read;

use super::ahead::{Piece, Pieces, Scanned};
use crate::error::Result;

/// Small enough to stay in the processor's cache between reading and decoding.
const READ_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Supply {
    GoesOn,
    Ended,
    /// Its compression stopped early, so a last line with no end is only part of a line.
    CutOff,
}

pub(super) enum Source<'a> {
    Here(Decoder<'a>),
    Ahead(Pieces),
}

/// UTF-8, or UTF-16 with a byte order mark. Invalid bytes become U+FFFD.
pub(super) struct Decoder<'a> {
    input: &'a mut dyn Read,
    decoder: encoding_rs::Decoder,
    bytes: Vec<u8>,
}

impl<'a> Decoder<'a> {
    pub fn new(input: &'a mut dyn Read) -> Self {
        Self { input, decoder: encoding_rs::UTF_8.new_decoder(), bytes: Vec::new() }
    }

    pub fn append_to(&mut self, text: &mut String) -> Result<Supply> {
        self.bytes.resize(READ_BYTES, 0);
        let count = self.input.read(&mut self.bytes)?;
        text.reserve(self.decoder.max_utf8_buffer_length(count).unwrap_or(0));
        // With that much room, all of the input is taken.
        let _ = self.decoder.decode_to_string(&self.bytes[..count], text, count == 0);
        Ok(if count == 0 { Supply::Ended } else { Supply::GoesOn })
    }
}

impl Source<'_> {
    /// Also gives what another core has made of the new text.
    pub fn append_to(&mut self, window: &mut String) -> Result<(Supply, Option<Scanned>)> {
        let pieces = match self {
            Self::Here(decoder) => return Ok((decoder.append_to(window)?, None)),
            Self::Ahead(pieces) => pieces,
        };
        let Some(Piece { mut text, scanned, supply }) = pieces.next() else {
            return Ok((Supply::Ended, None));
        };
        match window.is_empty() {
            true => std::mem::swap(window, &mut text),
            false => window.push_str(&text),
        }
        pieces.give_back(text);
        Ok((supply?, scanned))
    }
}
