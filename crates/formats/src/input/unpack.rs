//! Unwraps compression.

use std::cell::Cell;
use std::io::{self, Cursor, Read};

use crate::error::{ImportError, Result};

const MAX_LAYERS: usize = 4;
const HEAD_BYTES: u64 = 4096;

/// Returns the first bytes of the content, and a reader of all of it. Compressed data that stops
/// early reads as a shorter file, and sets `cut_off`.
pub(crate) fn unpack<'a>(
    input: impl Read + 'a,
    cut_off: &'a Cell<bool>,
) -> Result<(Vec<u8>, Box<dyn Read + 'a>)> {
    let mut input: Box<dyn Read + 'a> = Box::new(Caller(input));
    for _ in 0..=MAX_LAYERS {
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
                None => return Ok((head, Box::new(whole))),
            },
        };
        input = Box::new(Layer { name, decoder, cut_off, ended: false });
    }
    Err(ImportError::OverLimit { what: "the compression".into(), limit: "4 layers" })
}

/// `atrace -z` prints its progress, then `TRACE:` on a line, then a zlib stream.
fn atrace_stream(head: &[u8]) -> Option<usize> {
    const MARK: &[u8] = b"TRACE:\n";
    let start = memchr::memmem::find(&head[..head.len().min(256)], MARK)? + MARK.len();
    let header = u16::from_be_bytes(*head[start..].first_chunk()?);
    (header >> 8 == 0x78 && header % 31 == 0).then_some(start)
}

/// Marks the caller's errors, so that a broken upload is never taken for a short file.
struct Caller<R>(R);

impl<R: Read> Read for Caller<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.0.read(buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => return result.map_err(|e| io::Error::other(ImportError::Read(e))),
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
