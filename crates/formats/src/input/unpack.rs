//! Unwraps compression.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufWriter, Cursor, Read, Seek};

use super::Budget;
use crate::error::{ImportError, Result};
use crate::limits;

const HEAD_BYTES: u64 = 4096;

/// What lies inside all compression.
pub(crate) struct Content<'a> {
    pub head: Vec<u8>,
    /// Of all of it, from the start.
    pub reader: Box<dyn Read + 'a>,
    pub budget: &'a Budget,
    /// Holds the same bytes.
    file: Option<&'a File>,
}

impl Content<'_> {
    /// For a format that is not read from front to back. A copy has no name, so nobody else can
    /// open it and it never outlives the process.
    pub fn into_file(mut self) -> Result<File> {
        let mut file = match self.file {
            Some(file) => {
                self.budget.earn_all(file.metadata()?.len())?;
                file.try_clone()?
            }
            None => {
                let file = tempfile::tempfile().map_err(ImportError::Temporary)?;
                let mut copy = BufWriter::with_capacity(1 << 18, Temporary(&file));
                io::copy(&mut self.reader, &mut copy)?;
                io::Write::flush(&mut copy)?;
                drop(copy);
                file
            }
        };
        file.rewind()?;
        Ok(file)
    }
}

/// Marks its errors, so that a full disk is never blamed on the input.
struct Temporary<'a>(&'a File);

impl io::Write for Temporary<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).map_err(|error| io::Error::other(ImportError::Temporary(error)))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Compressed data that stops early reads as a shorter file, and sets `cut_off`. `file`, if given,
/// holds the same bytes as `input`.
pub(crate) fn unpack<'a>(
    mut input: Box<dyn Read + 'a>,
    mut file: Option<&'a File>,
    cut_off: &'a Cell<bool>,
    budget: &'a Budget,
) -> Result<Content<'a>> {
    for _ in 0..=limits::COMPRESSION_DEPTH.most {
        let mut head = Vec::new();
        input.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
        let mut whole = Cursor::new(head.clone()).chain(input);
        let (name, decoder): (_, Box<dyn Read + 'a>) = match head[..] {
            [0x1f, 0x8b, ..] => ("gzip", Box::new(flate2::read::MultiGzDecoder::new(whole))),
            // The second is a frame to skip, which pzstd writes first.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                ("zstd", Box::new(zstd::Decoder::new(whole)?))
            }
            _ => match atrace_stream(&head) {
                Some(start) => {
                    whole.get_mut().0.set_position(start as u64);
                    ("zlib", Box::new(flate2::read::ZlibDecoder::new(whole)))
                }
                None => return Ok(Content { head, reader: Box::new(whole), budget, file }),
            },
        };
        input = Box::new(budget.charging(1, Layer { name, decoder, cut_off, ended: false }));
        file = None;
    }
    Err(limits::COMPRESSION_DEPTH.exceeded())
}

/// `atrace -z` prints its progress, then `TRACE:` on a line, then a zlib stream.
fn atrace_stream(head: &[u8]) -> Option<usize> {
    const MARK: &[u8] = b"TRACE:\n";
    let start = memchr::memmem::find(&head[..head.len().min(256)], MARK)? + MARK.len();
    let header = u16::from_be_bytes(*head[start..].first_chunk()?);
    (header >> 8 == 0x78 && header % 31 == 0).then_some(start)
}

/// Marks the caller's errors, so that a broken upload is never taken for a short file.
pub(crate) struct Caller<'a, R>(pub R, pub &'a Budget);

impl<R: Read> Read for Caller<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.0.read(buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(io::Error::other(ImportError::Read(error))),
                Ok(count) => {
                    return self.1.earn(count as u64).map(|()| count).map_err(io::Error::other);
                }
            }
        }
    }
}

struct Layer<'a> {
    name: &'static str,
    decoder: Box<dyn Read + 'a>,
    cut_off: &'a Cell<bool>,
    ended: bool,
}

impl Read for Layer<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.ended {
            return Ok(0);
        }
        match self.decoder.read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                self.ended = true;
                self.cut_off.set(true);
                Ok(0)
            }
            Err(error) => Err(io::Error::other(error.downcast().unwrap_or_else(|error| {
                let place = format!("in its {} compression", self.name);
                ImportError::Damaged { place, cause: error.to_string() }
            }))),
            read => read,
        }
    }
}
