//! A window onto a file as text.

use std::io::Read;
use std::sync::Arc;

use super::ahead::{Prescan, Scanned};
use super::source::{Decoder, Source, Supply};
use crate::error::{ImportError, Result};
use crate::limits;

const HEAD_BYTES: usize = 128 << 10;

pub(crate) struct Text<'a> {
    source: Source<'a>,
    supply: Supply,
    window: String,
    position: usize,
    /// What another core has made of the newest text, and the offset of that.
    scanned: Option<(u64, Scanned)>,
    /// How many bytes of text came before the window.
    dropped: u64,
    /// Keeps what has been read, for [`Self::look_ahead`].
    keep: bool,
    line_number: u64,
    /// The last line has been read, and had no end.
    ends_mid_line: bool,
}

impl<'a> Text<'a> {
    pub fn new(source: &'a mut dyn Read) -> Self {
        Self::of(Source::Here(Decoder::new(source)))
    }

    pub(super) fn of(source: Source<'a>) -> Self {
        Self {
            source,
            supply: Supply::GoesOn,
            window: String::new(),
            position: 0,
            scanned: None,
            dropped: 0,
            keep: false,
            line_number: 0,
            ends_mid_line: false,
        }
    }

    pub(super) fn is_cut_off(&self) -> bool {
        self.supply == Supply::CutOff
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
        self.scanned = None;
    }

    /// Asks other cores to scan the text that has not been read yet.
    pub fn prescan(&mut self, prescan: Arc<dyn Prescan>) {
        if let Source::Ahead(pieces) = &self.source {
            pieces.prescan(prescan);
        }
    }

    /// What they have made of the newest piece, and its offset.
    #[inline]
    pub fn take_scanned<T: 'static>(&mut self) -> Option<(u64, T)> {
        let offset = self.offset();
        let (start, scanned) = self.scanned.take_if(|(start, _)| *start <= offset)?;
        Some((start, *scanned.downcast().ok()?))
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
        while self.supply == Supply::GoesOn && self.window.len() < goal {
            let start = self.dropped + self.window.len() as u64;
            let (supply, scanned) = self.source.append_to(&mut self.window)?;
            (self.supply, self.scanned) = (supply, scanned.map(|scanned| (start, scanned)));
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
                None if self.rest().is_empty() || self.is_cut_off() => {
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
                if head.len() >= HEAD_BYTES {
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
