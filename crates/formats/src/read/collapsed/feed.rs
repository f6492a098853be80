//! Hands a file to one of inferno's collapsers in a form that it is safe with.
//!
//! They give nothing for a file that ends early, so each gets whole stacks and then a proper end.
//! They cut names at byte offsets, which panics inside a character, so each gets only ASCII.

use std::fmt::Write;
use std::io::{self, Cursor, Read};

use crate::error::{ImportError, Result};
use crate::input::Text;

/// On both sides of the decimal number of a character.
const ESCAPE: char = '\x01';

pub(super) trait Dialect {
    /// Adds a line to what is held back. True once that is whole, and may be passed on.
    fn add(&mut self, line: &str, held: &mut String) -> Result<bool>;

    /// Asked at the end of the file. If it is cut off, gives the text that ends it properly.
    fn closing(&self, held: &str) -> Option<&'static str>;

    /// How many the file says that it has, if it does.
    fn samples(&self) -> u64 {
        0
    }
}

pub(super) struct Feed<'t, 'a, D> {
    text: &'t mut Text<'a>,
    pub dialect: D,
    ready: Cursor<String>,
    /// How the file ended, once it has.
    end: Option<Result<()>>,
}

impl<'t, 'a, D: Dialect> Feed<'t, 'a, D> {
    pub fn new(text: &'t mut Text<'a>, dialect: D) -> Self {
        Self { text, dialect, ready: Cursor::default(), end: None }
    }

    pub fn line_number(&self) -> u64 {
        self.text.line_number()
    }

    /// Reads what the collapser left, which also checks a compressor's checksum.
    pub fn finish(self) -> Result<()> {
        self.end.unwrap_or(Ok(()))?;
        while self.text.line()?.is_some() {}
        Ok(())
    }

    fn next_piece(&mut self) -> Result<String> {
        let mut held = String::new();
        while let Some(line) = self.text.line()? {
            if self.dialect.add(&escape(line), &mut held)? {
                return Ok(held);
            }
        }
        let closing = self.dialect.closing(&held);
        let cut_off = closing.map(|_| ImportError::CutOff { place: "in its stacks".into() });
        self.end = Some(cut_off.map_or(Ok(()), Err));
        Ok(closing.unwrap_or_default().into())
    }
}

impl<D: Dialect> Read for Feed<'_, '_, D> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.ready.position() == self.ready.get_ref().len() as u64 && self.end.is_none() {
            match self.next_piece() {
                Ok(piece) => self.ready = Cursor::new(piece),
                Err(error) => self.end = Some(Err(error)),
            }
        }
        self.ready.read(buffer)
    }
}

/// XML's `&#233;` would bring a wide character back, so its `&` is escaped too.
fn escape(line: &str) -> String {
    let mut escaped = String::with_capacity(line.len());
    for (at, c) in line.char_indices() {
        if !c.is_ascii() || c == ESCAPE || line[at..].starts_with("&#") {
            let _ = write!(escaped, "{ESCAPE}{}{ESCAPE}", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    escaped
}

pub(super) fn unescape(name: &str) -> String {
    let mut plain = String::new();
    for (index, part) in name.split(ESCAPE).enumerate() {
        match part.parse().ok().and_then(char::from_u32).filter(|_| index % 2 == 1) {
            Some(c) => plain.push(c),
            None => plain.push_str(part),
        }
    }
    plain
}
