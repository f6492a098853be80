//! A window onto a file as text.

use std::cell::Cell;
use std::io::Read;

use crate::error::{ImportError, Result};
use crate::limits;

/// Small enough to stay in the processor's cache between reading and parsing.
const CHUNK: usize = 128 << 10;

/// UTF-8, or UTF-16 with a byte order mark. Invalid bytes become U+FFFD.
pub(crate) struct Text<'a> {
    source: &'a mut dyn Read,
    /// `None` once the source has ended.
    decoder: Option<encoding_rs::Decoder>,
    bytes: Vec<u8>,
    window: String,
    position: usize,
    /// How many bytes of text came before the window.
    dropped: u64,
    /// Keeps what has been read, for [`Self::look_ahead`].
    keep: bool,
    line_number: u64,
    /// The last line has been read, and had no end.
    ends_mid_line: bool,
    /// Once set, a last line with no end is only part of a line.
    cut_off: Option<&'a Cell<bool>>,
}

impl<'a> Text<'a> {
    pub fn new(source: &'a mut dyn Read) -> Self {
        Self {
            source,
            decoder: Some(encoding_rs::UTF_8.new_decoder()),
            bytes: Vec::new(),
            window: String::new(),
            position: 0,
            dropped: 0,
            keep: false,
            line_number: 0,
            ends_mid_line: false,
            cut_off: None,
        }
    }

    pub fn maybe_cut_off(source: &'a mut dyn Read, cut_off: &'a Cell<bool>) -> Self {
        Self { cut_off: Some(cut_off), ..Self::new(source) }
    }

    /// What has arrived and has not been consumed.
    #[inline]
    pub fn rest(&self) -> &str {
        &self.window[self.position..]
    }

    #[inline]
    pub fn rest_bytes(&self) -> &[u8] {
        &self.window.as_bytes()[self.position..]
    }

    #[inline]
    pub fn consume(&mut self, bytes: usize) {
        self.position += bytes;
    }

    pub fn consume_lines(&mut self, bytes: usize, lines: u64) {
        self.position += bytes;
        self.line_number += lines;
    }

    pub fn replace_rest(&mut self, text: &str) {
        self.window.replace_range(self.position.., text);
    }

    pub fn offset(&self) -> u64 {
        self.dropped + self.position as u64
    }

    /// Of the line that [`Self::line`] returned last, counted from 1.
    pub fn line_number(&self) -> u64 {
        self.line_number
    }

    /// Doubles the rest at least, so that parsing it again stays linear. False at the end.
    #[cold]
    pub fn extend(&mut self) -> Result<bool> {
        if !self.keep {
            self.window.drain(..self.position);
            self.dropped += std::mem::take(&mut self.position) as u64;
        }
        let before = self.window.len();
        limits::LINE.check(before)?;
        let goal = (before + self.rest().len().max(1)).min(limits::LINE.most as usize + 1);
        self.bytes.resize(CHUNK, 0);
        while let Some(decoder) = self.decoder.as_mut().filter(|_| self.window.len() < goal) {
            let count = self.source.read(&mut self.bytes)?;
            self.window.reserve(decoder.max_utf8_buffer_length(count).unwrap_or(0));
            // With that much room, all of the input is taken.
            let _ = decoder.decode_to_string(&self.bytes[..count], &mut self.window, count == 0);
            if count == 0 {
                self.decoder = None;
            }
        }
        Ok(self.window.len() > before)
    }

    /// The next line, without its end or trailing spaces.
    #[inline]
    pub fn line(&mut self) -> Result<Option<&str>> {
        self.next_line(true)
    }

    /// As [`Self::line`], but a last line that has no end stays in [`Self::rest`].
    #[inline]
    pub fn ended_line(&mut self) -> Result<Option<&str>> {
        self.next_line(false)
    }

    /// Says that the file is cut off, if the line that was read last had no end.
    pub fn line_ending(&self) -> Result<()> {
        let cut_off = || ImportError::CutOff { place: format!("in line {}", self.line_number) };
        if self.ends_mid_line { Err(cut_off()) } else { Ok(()) }
    }

    #[inline]
    fn next_line(&mut self, takes_unended: bool) -> Result<Option<&str>> {
        let length = loop {
            let rest = self.rest_bytes();
            match memchr::memchr2(b'\n', b'\r', rest) {
                Some(index) if rest[index] == b'\n' => break index + 1,
                Some(index) if index + 1 < rest.len() => {
                    break index + 1 + usize::from(rest[index + 1] == b'\n');
                }
                _ if self.extend()? => {}
                Some(index) => break index + 1,
                None if self.rest().is_empty() || self.cut_off.is_some_and(Cell::get) => {
                    return Ok(None);
                }
                None if !takes_unended => return Ok(None),
                None => {
                    self.ends_mid_line = true;
                    break self.rest().len();
                }
            }
        };
        self.line_number += 1;
        self.position += length;
        Ok(Some(self.window[self.position - length..self.position].trim_ascii_end()))
    }

    /// Runs `read`, then goes back as if it had read nothing.
    pub fn look_ahead<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let before = (self.position, self.line_number, self.ends_mid_line, self.keep);
        self.keep = true;
        let result = read(self);
        (self.position, self.line_number, self.ends_mid_line, self.keep) = before;
        result
    }

    /// The first whole lines: enough to tell formats apart, however the input was split in reads.
    /// Each ends in a bare line feed. Consumes nothing.
    pub fn head(&mut self) -> Result<String> {
        self.look_ahead(|text| {
            let mut head = String::new();
            while let Some(line) = text.line()? {
                head.extend([line, "\n"]);
                if head.len() >= CHUNK {
                    break;
                }
            }
            Ok(head)
        })
    }

    /// The next `bytes` or a little less, without consuming them.
    pub fn start(&mut self, bytes: usize) -> Result<&str> {
        while self.rest().len() < bytes && self.extend()? {}
        Ok(&self.rest()[..self.rest().floor_char_boundary(bytes)])
    }
}
