//! Where a window of text gets more from.

use std::cell::Cell;
use std::io::Read;
use std::sync::mpsc::{Receiver, Sender, channel, sync_channel};

use flamewatch_profile::growth;

use super::Text;
use crate::error::Result;

/// Small enough to stay in the processor's cache between reading and parsing.
const BYTES_HERE: usize = 128 << 10;
/// Large enough that waking the other thread costs little beside it.
const BYTES_AHEAD: usize = 512 << 10;
const PIECES_AHEAD: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Supply {
    GoesOn,
    Ended,
    /// Its compression stopped early, so a last line with no end is only part of a line.
    CutOff,
}

pub(super) enum Source<'a> {
    Here(Decoder<'a>),
    /// Emptied pieces go back, to be filled again.
    Ahead(Receiver<Result<(String, Supply)>>, Sender<String>),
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

    fn append_to(&mut self, text: &mut String, most_bytes: usize) -> Result<Supply> {
        self.bytes.resize(most_bytes, 0);
        let count = self.input.read(&mut self.bytes)?;
        text.reserve(self.decoder.max_utf8_buffer_length(count).unwrap_or(0));
        // With that much room, all of the input is taken.
        let _ = self.decoder.decode_to_string(&self.bytes[..count], text, count == 0);
        Ok(if count == 0 { Supply::Ended } else { Supply::GoesOn })
    }
}

impl Source<'_> {
    pub fn append_to(&mut self, text: &mut String) -> Result<Supply> {
        match self {
            Self::Here(decoder) => decoder.append_to(text, BYTES_HERE),
            Self::Ahead(filled, emptied) => {
                // Nothing follows an error, which the caller has had already.
                let Ok(piece) = filled.recv() else { return Ok(Supply::Ended) };
                let (mut piece, supply) = piece?;
                text.push_str(&piece);
                piece.clear();
                emptied.send(piece).ok();
                Ok(supply)
            }
        }
    }
}

/// Runs `parse` on another thread, while this one reads, inflates and decodes ahead of it.
/// `cut_off` is left as if no more had been read than `parse` took.
pub(crate) fn parse_while_reading<T: Send>(
    input: &mut dyn Read,
    cut_off: &Cell<bool>,
    parse: impl FnOnce(&mut Text) -> Result<T> + Send,
) -> Result<T> {
    let ((to_parser, filled), (to_reader, emptied)) = (sync_channel(PIECES_AHEAD), channel());
    let was_cut_off = cut_off.get();
    let parser = move || {
        let text = &mut Text::of(Source::Ahead(filled, to_reader));
        (parse(text), text.is_cut_off())
    };
    let (parsed, is_cut_off) = growth::on_another_thread(parser, move || {
        let mut decoder = Decoder::new(input);
        // A small file is not worth a large buffer.
        for most_bytes in [BYTES_HERE].into_iter().chain(std::iter::repeat(BYTES_AHEAD)) {
            let mut piece = emptied.try_recv().unwrap_or_default();
            let supply = decoder.append_to(&mut piece, most_bytes).map(|supply| match supply {
                Supply::Ended if cut_off.get() => Supply::CutOff,
                supply => supply,
            });
            let goes_on = matches!(supply, Ok(Supply::GoesOn));
            if to_parser.send(supply.map(|supply| (piece, supply))).is_err() || !goes_on {
                break;
            }
        }
    })?;
    cut_off.set(was_cut_off || is_cut_off);
    parsed
}
